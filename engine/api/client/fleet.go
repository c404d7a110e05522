package client

import (
	"context"
	"net/http"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Hosts lists the hosts that serve the token's projects, by id.
func (c *Client) Hosts(ctx context.Context, paging wire.Paging) (wire.Page[wire.Host], error) {
	return list[wire.Host](ctx, c, "/v1/hosts", paging)
}

// Host reads one host.
func (c *Client) Host(ctx context.Context, id events.HostID) (wire.Host, error) {
	return get[wire.Host](ctx, c, "/v1/hosts/"+segment(id), none{})
}

// JoinHost issues a host's join token.
func (c *Client) JoinHost(ctx context.Context, host wire.NewHost) (wire.JoinedHost, error) {
	return post[wire.JoinedHost](ctx, c, "/v1/hosts", host)
}

// RemoveHost forgets a host, its schedules and its token. Unless forced, it refuses one that is in use.
func (c *Client) RemoveHost(ctx context.Context, id events.HostID, force bool) error {
	return remove(ctx, c, "/v1/hosts/"+segment(id), wire.Removal{Force: force})
}

// DrainHost lets a host's work finish and sends it no more.
func (c *Client) DrainHost(ctx context.Context, id events.HostID) (wire.Host, error) {
	return post[wire.Host](ctx, c, "/v1/hosts/"+segment(id)+"/drain", none{})
}

// UndrainHost undoes DrainHost.
func (c *Client) UndrainHost(ctx context.Context, id events.HostID) (wire.Host, error) {
	return post[wire.Host](ctx, c, "/v1/hosts/"+segment(id)+"/undrain", none{})
}

// Eligibility says of each host whether it could take some work, closest first.
func (c *Client) Eligibility(ctx context.Context, query wire.EligibilityQuery) ([]events.HostVerdict, error) {
	return whole(func(paging wire.Paging) (wire.Page[events.HostVerdict], error) {
		query.Paging = paging
		return list[events.HostVerdict](ctx, c, "/v1/factory/hosts/eligibility", query)
	})
}

// Sandboxes lists the sandboxes that serve the token's projects, by id.
func (c *Client) Sandboxes(ctx context.Context, paging wire.Paging) (wire.Page[wire.Sandbox], error) {
	return list[wire.Sandbox](ctx, c, "/v1/sandboxes", paging)
}

// Sandbox reads one sandbox.
func (c *Client) Sandbox(ctx context.Context, id events.HostID) (wire.Sandbox, error) {
	return get[wire.Sandbox](ctx, c, sandboxPath(id), none{})
}

// CreateSandbox adds a sandbox to the fleet.
func (c *Client) CreateSandbox(ctx context.Context, spec events.SandboxSpec) (wire.Sandbox, error) {
	return post[wire.Sandbox](ctx, c, "/v1/sandboxes", spec)
}

// ReplaceSandbox replaces a sandbox's whole definition.
func (c *Client) ReplaceSandbox(ctx context.Context, spec events.SandboxSpec) (wire.Sandbox, error) {
	return write[wire.Sandbox](ctx, c, http.MethodPut, sandboxPath(spec.ID), spec)
}

// EditSandbox is EditSchedule for a sandbox.
func (c *Client) EditSandbox(ctx context.Context, id events.HostID, edit func(*events.SandboxSpec) error) (wire.Sandbox, error) {
	return untilUnrivalled(func() (wire.Sandbox, error) {
		current, err := c.Sandbox(ctx, id)
		if err == nil {
			err = edit(&current.SandboxSpec)
		}
		if err != nil {
			return wire.Sandbox{}, err
		}
		return writeWith[wire.Sandbox](ctx, c, http.MethodPut, sandboxPath(id), wire.SandboxPrecondition{Version: current.Version}, current.SandboxSpec)
	})
}

// StartSandbox launches a sandbox that is stopped or has failed.
func (c *Client) StartSandbox(ctx context.Context, id events.HostID) (wire.Sandbox, error) {
	return post[wire.Sandbox](ctx, c, sandboxPath(id)+"/start", none{})
}

// StopSandbox stops a sandbox until someone starts it.
func (c *Client) StopSandbox(ctx context.Context, id events.HostID) (wire.Sandbox, error) {
	return post[wire.Sandbox](ctx, c, sandboxPath(id)+"/stop", none{})
}

// DeleteSandbox forgets a sandbox. Unless forced, it refuses one that is in use.
func (c *Client) DeleteSandbox(ctx context.Context, id events.HostID, force bool) error {
	return remove(ctx, c, sandboxPath(id), wire.Removal{Force: force})
}

// HostSchedules lists a host's own schedules, or with no host, every host's.
func (c *Client) HostSchedules(ctx context.Context, host events.HostID, paging wire.Paging) (wire.Page[wire.HostSchedule], error) {
	return list[wire.HostSchedule](ctx, c, hostSchedulesPath(host), paging)
}

// HostSchedule reads one of a host's schedules.
func (c *Client) HostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID) (wire.HostSchedule, error) {
	return get[wire.HostSchedule](ctx, c, hostSchedulePath(host, id), none{})
}

// CreateHostSchedule adds a schedule that the host fires itself.
func (c *Client) CreateHostSchedule(ctx context.Context, host events.HostID, schedule wire.NewHostSchedule) (wire.HostSchedule, error) {
	return post[wire.HostSchedule](ctx, c, "/v1/belai/hosts/"+segment(host)+"/schedules", schedule)
}

// PatchHostSchedule changes the fields that the patch names.
func (c *Client) PatchHostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID, patch wire.HostSchedulePatch) (wire.HostSchedule, error) {
	return write[wire.HostSchedule](ctx, c, http.MethodPatch, hostSchedulePath(host, id), patch)
}

// DeleteHostSchedule is final, also for a host that is offline.
func (c *Client) DeleteHostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID) error {
	return remove(ctx, c, hostSchedulePath(host, id), none{})
}

// RunHostSchedule asks the host to fire the schedule now. The run exists once the host has reported it.
func (c *Client) RunHostSchedule(ctx context.Context, host events.HostID, id events.HostScheduleID) (wire.HostRunRequested, error) {
	return post[wire.HostRunRequested](ctx, c, hostSchedulePath(host, id)+"/run", none{})
}

func sandboxPath(id events.HostID) string { return "/v1/sandboxes/" + segment(id) }

func hostSchedulesPath(host events.HostID) string {
	if host == "" {
		return "/v1/belai/schedules"
	}
	return "/v1/belai/hosts/" + segment(host) + "/schedules"
}

func hostSchedulePath(host events.HostID, id events.HostScheduleID) string {
	return "/v1/belai/hosts/" + segment(host) + "/schedules/" + segment(id)
}
