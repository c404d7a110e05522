package client

import (
	"context"

	"github.com/belfry/belfry/engine/api/wire"
)

// NeedsYou lists what a person must act on.
func (c *Client) NeedsYou(ctx context.Context) ([]wire.Need, error) {
	return whole(func(paging wire.Paging) (wire.Page[wire.Need], error) {
		return list[wire.Need](ctx, c, "/v1/needs-you", paging)
	})
}

// Cluster says how the servers stand.
func (c *Client) Cluster(ctx context.Context) (wire.Cluster, error) {
	return get[wire.Cluster](ctx, c, "/v1/cluster", none{})
}

// Firing says whether firing is held, and what a release would set off.
func (c *Client) Firing(ctx context.Context) (wire.Firing, error) {
	return get[wire.Firing](ctx, c, "/v1/firing", none{})
}

// HoldFiring stops every project's schedules, retries and new dispatches.
func (c *Client) HoldFiring(ctx context.Context, hold wire.FiringHold) (wire.Firing, error) {
	return post[wire.Firing](ctx, c, "/v1/firing/hold", hold)
}

// ReleaseFiring ends a hold.
func (c *Client) ReleaseFiring(ctx context.Context, release wire.FiringRelease) (wire.Firing, error) {
	return post[wire.Firing](ctx, c, "/v1/firing/release", release)
}
