package client

import (
	"context"
	"io"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/doctor"

	"github.com/belfry/belfry/engine/api/wire"
)

// NeedsYou lists what a person must act on.
func (c Operations) NeedsYou(ctx context.Context) ([]wire.Need, error) {
	return whole(func(paging wire.Paging) (wire.Page[wire.Need], error) {
		return Do(ctx, c, op.NeedsYou, op.Path{}, paging)
	})
}

// Cluster says how the servers stand.
func (c Operations) Cluster(ctx context.Context) (wire.Cluster, error) {
	return Do(ctx, c, op.GetCluster, op.Path{}, none{})
}

// Firing says whether firing is held, and what a release would set off.
func (c Operations) Firing(ctx context.Context) (wire.Firing, error) {
	return Do(ctx, c, op.GetFiring, op.Path{}, none{})
}

// HoldFiring stops every project's schedules, retries and new dispatches.
func (c Operations) HoldFiring(ctx context.Context, hold wire.FiringHold) (wire.Firing, error) {
	return Do(ctx, c, op.HoldFiring, op.Path{}, hold)
}

// ReleaseFiring ends a hold.
func (c Operations) ReleaseFiring(ctx context.Context, release wire.FiringRelease) (wire.Firing, error) {
	return Do(ctx, c, op.ReleaseFiring, op.Path{}, release)
}

// Backup streams a backup of the whole system. The caller closes it. It takes a server admin.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return stream(ctx, c, op.BackUp, op.Path{}, none{})
}

// Diagnose has the servers check themselves. It takes a server admin.
func (c Operations) Diagnose(ctx context.Context) ([]doctor.Check, error) {
	return Do(ctx, c, op.Diagnose, op.Path{}, none{})
}
