package node

import (
	"context"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/notify"
	"github.com/belfry/belfry/events"
)

// Sender sends notices from this server.
func (n *Node) Sender() notify.Sender {
	c := &n.config
	return notify.Sender{
		Server: c.Name, Version: c.Version, Getenv: c.Getenv, Allowed: c.Allowed, Log: c.Log, Secret: n.secrets.Get,
		Tail: func(ctx context.Context, project events.ProjectName, run events.RunID, step events.StepID, most int) ([]byte, error) {
			return n.View().Tail(ctx, project, run, step, most)
		},
	}
}

// EngineConfig is what this server decides with, when it leads.
func (n *Node) EngineConfig() decide.Config { return n.config.Engine }
