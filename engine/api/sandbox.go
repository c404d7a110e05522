package api

import (
	"cmp"
	"context"
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() { addRoutes("Sandboxes", sandboxRoutes) }

func sandboxRoutes() []route {
	const one = "/v1/sandboxes/{hostId}"
	return []route{
		list(on("listSandboxes", "GET /v1/sandboxes", anyToken, "List the sandboxes that serve the token's projects"),
			func(c *call, paging wire.Paging) (wire.Page[wire.Sandbox], error) { return c.Sandboxes(c.ctx, paging) }),
		write(on("createSandbox", "POST /v1/sandboxes", serverAdmin, "Add a sandbox to the fleet and launch it").created(),
			func(c *call, spec events.SandboxSpec) (wire.Sandbox, error) { return c.CreateSandbox(c.ctx, spec) }),
		show(on("getSandbox", "GET "+one, viewer, "Read a sandbox"),
			func(c *call) (wire.Sandbox, error) { return c.Sandbox(c.ctx, c.host()) }),
		exchange(on("replaceSandbox", "PUT "+one, member, "Replace a sandbox's definition"),
			func(c *call, condition wire.SandboxPrecondition, spec events.SandboxSpec) (wire.Sandbox, error) {
				return c.ReplaceSandbox(c.ctx, c.host(), spec, condition)
			}),
		remove(on("deleteSandbox", "DELETE "+one, serverAdmin, "Forget a sandbox"),
			func(c *call, removal wire.Removal) error { return c.DeleteSandbox(c.ctx, c.host(), removal.Force) }),
		show(on("startSandbox", "POST "+one+"/start", member, "Launch a sandbox that is stopped or has failed"),
			func(c *call) (wire.Sandbox, error) { return c.StartSandbox(c.ctx, c.host()) }),
		show(on("stopSandbox", "POST "+one+"/stop", member, "Stop a sandbox until someone starts it"),
			func(c *call) (wire.Sandbox, error) { return c.StopSandbox(c.ctx, c.host()) }),
	}
}

func (s *Session) sandboxOf(h *projections.Host) wire.Sandbox {
	box := h.Sandbox
	view := wire.Sandbox{
		SandboxSpec: box.Spec, State: box.State, Online: h.Online, Message: box.Message, LauncherRun: box.LauncherRun,
		Relaunches: slices.Clone(box.Relaunches), InMaintenance: box.InMaintenance, MaintenanceUntil: box.MaintenanceUntil,
	}
	if view.Projects = s.visible(box.Spec.Projects); len(view.Projects) == len(box.Spec.Projects) {
		view.Version = box.Spec.Version()
	}
	if box.State == projections.SandboxStopped {
		view.StoppedBy = box.By
	}
	// A launch is a run of the first project.
	if !s.Sees(box.Spec.Projects[0]) {
		view.Inputs, view.LauncherRun = "", ""
	}
	return view
}

// Sandboxes lists those that serve the token's projects, by id.
func (s *Session) Sandboxes(ctx context.Context, paging wire.Paging) (wire.Page[wire.Sandbox], error) {
	return pageOfHosts(ctx, s, paging, func(h *projections.Host) bool { return h.Sandbox != nil }, s.sandboxOf)
}

// Sandbox reads one sandbox.
func (s *Session) Sandbox(ctx context.Context, id events.HostID) (wire.Sandbox, error) {
	host, err := s.Host(ctx, id)
	if wire.Is(err, events.NotFound) || err == nil && host.Sandbox == nil {
		err = events.Problemf(events.NotFound, "", "there is no sandbox %.100q", id).Try("check it against the list of sandboxes")
	}
	return wire.OrZero(host.Sandbox), err
}

// CreateSandbox joins a host to the fleet, and so takes a server admin.
func (s *Session) CreateSandbox(ctx context.Context, spec events.SandboxSpec) (wire.Sandbox, error) {
	if _, err := submit(ctx, s, "", events.RoleAdmin, decide.SaveSandbox{Spec: spec}); err != nil {
		return wire.Sandbox{}, err
	}
	return afterChange(s.Sandbox(ctx, spec.ID))
}

// ReplaceSandbox takes a member of every project that the sandbox has or would have.
func (s *Session) ReplaceSandbox(ctx context.Context, id events.HostID, spec events.SandboxSpec, condition wire.SandboxPrecondition) (wire.Sandbox, error) {
	if spec.ID = cmp.Or(spec.ID, id); spec.ID != id {
		return wire.Sandbox{}, events.Problemf(events.Invalid, "id", "%.80q is not the sandbox being replaced", spec.ID).Try("make it match the path")
	}
	projects := spec.Projects
	if len(projects) == 0 {
		projects = []events.ProjectName{events.DefaultProject}
	}
	return s.changeSandbox(ctx, id, projects, decide.SaveSandbox{Spec: spec, Replace: true, IfVersion: condition.Version})
}

// StartSandbox launches a sandbox that is stopped or has failed.
func (s *Session) StartSandbox(ctx context.Context, id events.HostID) (wire.Sandbox, error) {
	return s.changeSandbox(ctx, id, nil, decide.StartSandbox{ID: id})
}

// StopSandbox ends a sandbox's work and keeps the engine from waking it.
func (s *Session) StopSandbox(ctx context.Context, id events.HostID) (wire.Sandbox, error) {
	return s.changeSandbox(ctx, id, nil, decide.StopSandbox{ID: id})
}

// changeSandbox checks the projects that were granted, which a sandbox's own offer cannot narrow.
func (s *Session) changeSandbox(ctx context.Context, id events.HostID, gained []events.ProjectName, command decide.Command[decide.Done]) (wire.Sandbox, error) {
	_, err := lookAtHost(ctx, s, id, func(h *projections.Host) (none, error) {
		return none{}, s.mayInAll(slices.Concat(h.Granted, gained), events.RoleMember)
	})
	if err == nil {
		_, err = submitAs(ctx, s, command)
	}
	if err != nil {
		return wire.Sandbox{}, err
	}
	return afterChange(s.Sandbox(ctx, id))
}

// DeleteSandbox forgets a sandbox. Unless forced, it refuses one that is running.
func (s *Session) DeleteSandbox(ctx context.Context, id events.HostID, force bool) error {
	if err := cmp.Or(s.mustBeServerAdmin(), onlyError(s.Sandbox(ctx, id))); err != nil {
		return err
	}
	return s.RemoveHost(ctx, id, force)
}
