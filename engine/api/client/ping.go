package client

import (
	"context"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// PingKey reads a monitor's key and URL.
func (c Operations) PingKey(ctx context.Context, project events.ProjectName, name events.ScheduleName) (wire.PingKey, error) {
	return Do(ctx, c, op.GetPingKey, op.Path{Project: project, Schedule: name}, none{})
}

// ReplacePingKey gives a monitor a new key. The last one stops working.
func (c Operations) ReplacePingKey(ctx context.Context, project events.ProjectName, name events.ScheduleName) (wire.PingKey, error) {
	return Do(ctx, c, op.ReplacePingKey, op.Path{Project: project, Schedule: name}, none{})
}

// AddressOf is the URL of the server that answered the client last.
func AddressOf(c *Client) string { return c.addresses[c.preferred.Load()] }
