package client

import (
	"context"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Hosts lists the hosts that serve the token's projects, by id.
func (c Operations) Hosts(ctx context.Context, paging wire.Paging) (wire.Page[wire.Host], error) {
	return Do(ctx, c, op.ListHosts, op.Path{}, paging)
}

// Host reads one host.
func (c Operations) Host(ctx context.Context, id events.HostID) (wire.Host, error) {
	return Do(ctx, c, op.GetHost, op.Path{Host: id}, none{})
}

// JoinHost issues a host's join token.
func (c Operations) JoinHost(ctx context.Context, host wire.NewHost) (wire.JoinedHost, error) {
	return Do(ctx, c, op.JoinHost, op.Path{}, host)
}

// RemoveHost forgets a host, its schedules and its token. Unless forced, it refuses one that is in use.
func (c Operations) RemoveHost(ctx context.Context, id events.HostID, force bool) error {
	return errorOf(Do(ctx, c, op.RemoveHost, op.Path{Host: id}, wire.Removal{Force: force}))
}

// DrainHost lets a host's work finish and sends it no more.
func (c Operations) DrainHost(ctx context.Context, id events.HostID) (wire.Host, error) {
	return Do(ctx, c, op.DrainHost, op.Path{Host: id}, none{})
}

// UndrainHost undoes DrainHost.
func (c Operations) UndrainHost(ctx context.Context, id events.HostID) (wire.Host, error) {
	return Do(ctx, c, op.UndrainHost, op.Path{Host: id}, none{})
}

// Eligibility says of each host whether it could take some work, closest first.
func (c Operations) Eligibility(ctx context.Context, query wire.EligibilityQuery) ([]events.HostVerdict, error) {
	return whole(func(paging wire.Paging) (wire.Page[events.HostVerdict], error) {
		query.Paging = paging
		return Do(ctx, c, op.HostEligibility, op.Path{}, query)
	})
}

// Sandboxes lists the sandboxes that serve the token's projects, by id.
func (c Operations) Sandboxes(ctx context.Context, paging wire.Paging) (wire.Page[wire.Sandbox], error) {
	return Do(ctx, c, op.ListSandboxes, op.Path{}, paging)
}

// Sandbox reads one sandbox.
func (c Operations) Sandbox(ctx context.Context, id events.HostID) (wire.Sandbox, error) {
	return Do(ctx, c, op.GetSandbox, op.Path{Host: id}, none{})
}

// CreateSandbox adds a sandbox to the fleet.
func (c Operations) CreateSandbox(ctx context.Context, spec events.SandboxSpec) (wire.Sandbox, error) {
	return Do(ctx, c, op.CreateSandbox, op.Path{}, spec)
}

// ReplaceSandbox replaces a sandbox's whole definition.
func (c Operations) ReplaceSandbox(ctx context.Context, spec events.SandboxSpec) (wire.Sandbox, error) {
	return Do(ctx, c, op.ReplaceSandbox, op.Path{Host: spec.ID}, op.Both(wire.SandboxPrecondition{}, spec))
}

// EditSandbox is EditSchedule for a sandbox.
func (c Operations) EditSandbox(ctx context.Context, id events.HostID, edit func(*events.SandboxSpec) error) (wire.Sandbox, error) {
	return retryOnConflict(func() (wire.Sandbox, error) {
		current, err := c.Sandbox(ctx, id)
		if err == nil {
			err = edit(&current.SandboxSpec)
		}
		if err != nil {
			return wire.Sandbox{}, err
		}
		return Do(ctx, c, op.ReplaceSandbox, op.Path{Host: id}, op.Both(wire.SandboxPrecondition{Version: current.Version}, current.SandboxSpec))
	})
}

// StartSandbox launches a sandbox that is stopped or has failed.
func (c Operations) StartSandbox(ctx context.Context, id events.HostID) (wire.Sandbox, error) {
	return Do(ctx, c, op.StartSandbox, op.Path{Host: id}, none{})
}

// StopSandbox stops a sandbox until someone starts it.
func (c Operations) StopSandbox(ctx context.Context, id events.HostID) (wire.Sandbox, error) {
	return Do(ctx, c, op.StopSandbox, op.Path{Host: id}, none{})
}

// DeleteSandbox forgets a sandbox. Unless forced, it refuses one that is in use.
func (c Operations) DeleteSandbox(ctx context.Context, id events.HostID, force bool) error {
	return errorOf(Do(ctx, c, op.DeleteSandbox, op.Path{Host: id}, wire.Removal{Force: force}))
}

// HostSchedules lists a host's own schedules, or with no host, every host's.
func (c Operations) HostSchedules(ctx context.Context, host events.HostID, paging wire.Paging) (wire.Page[wire.HostSchedule], error) {
	return Do(ctx, c, ifNamed(host, op.ListHostSchedules, op.ListAllHostSchedules), op.Path{Host: host}, paging)
}

// HostSchedule reads one of a host's schedules.
func (c Operations) HostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID) (wire.HostSchedule, error) {
	return Do(ctx, c, op.GetHostSchedule, op.Path{Host: host, HostSchedule: id}, none{})
}

// CreateHostSchedule adds a schedule that the host fires itself.
func (c Operations) CreateHostSchedule(ctx context.Context, host events.HostID, schedule wire.NewHostSchedule) (wire.HostSchedule, error) {
	return Do(ctx, c, op.CreateHostSchedule, op.Path{Host: host}, schedule)
}

// PatchHostSchedule changes the fields that the patch names.
func (c Operations) PatchHostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID, patch wire.HostSchedulePatch) (wire.HostSchedule, error) {
	return Do(ctx, c, op.PatchHostSchedule, op.Path{Host: host, HostSchedule: id}, patch)
}

// DeleteHostSchedule is final, also for a host that is offline.
func (c Operations) DeleteHostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID) error {
	return errorOf(Do(ctx, c, op.DeleteHostSchedule, op.Path{Host: host, HostSchedule: id}, none{}))
}

// RunHostSchedule asks the host to fire the schedule now. The run exists once the host has reported it.
func (c Operations) RunHostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID) (wire.HostRunRequested, error) {
	return Do(ctx, c, op.RunHostSchedule, op.Path{Host: host, HostSchedule: id}, none{})
}
