package server

import (
	"context"

	"github.com/belfry/belfry/engine/ingest"
	"github.com/belfry/belfry/internal/egress"
)

// readSources starts the consumers of NATS triggers.
func (s *Server) readSources(context.Context) error {
	s.background(func(ctx context.Context) { ingest.ReadSources(ctx, s.Node, s.config.allowed, s.config.Log) })
	return nil
}

// settleAllowed reads what projects' addresses may reach.
func (c *Config) settleAllowed() (err error) {
	list := c.env(egress.AllowVariable)
	if c.AllowLoopback {
		list += "," + egress.Loopback
	}
	c.allowed, err = egress.ParseAllowed(list)
	return err
}
