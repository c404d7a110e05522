package server

import (
	"context"

	"github.com/belfry/belfry/engine/ingest"
)

// readSources starts the consumers of NATS triggers.
func (s *Server) readSources(context.Context) error {
	list := s.config.env(ingest.AllowVariable)
	if s.config.AllowLoopback {
		list += "," + ingest.Loopback
	}
	allowed, err := ingest.ParseAllowed(list)
	if err == nil {
		s.background(func(ctx context.Context) { ingest.ReadSources(ctx, s.Node, allowed, s.config.Log) })
	}
	return err
}
