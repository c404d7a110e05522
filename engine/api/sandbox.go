package api

import (
	"cmp"
	"slices"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() {
	handle(op.ListSandboxes, func(c *call, paging wire.Paging) (wire.Page[wire.Sandbox], error) {
		return pageOfHosts(c, paging, func(h *projections.Host) bool { return h.Sandbox != nil }, c.sandboxOf)
	})
	handle(op.CreateSandbox, func(c *call, spec events.SandboxSpec) (wire.Sandbox, error) {
		c.Host = spec.ID
		return submitAndRead(c, decide.SaveSandbox{Spec: spec}, getSandbox)
	})
	handle(op.GetSandbox, getSandbox)
	handle(op.ReplaceSandbox, replaceSandbox)
	handle(op.DeleteSandbox, func(c *call, removal wire.Removal) (none, error) {
		if _, err := getSandbox(c, none{}); err != nil {
			return none{}, err
		}
		return removeHost(c, removal)
	})
	handle(op.StartSandbox, func(c *call, _ none) (wire.Sandbox, error) {
		return changeSandbox(c, nil, decide.StartSandbox{ID: c.Host})
	})
	handle(op.StopSandbox, func(c *call, _ none) (wire.Sandbox, error) {
		return changeSandbox(c, nil, decide.StopSandbox{ID: c.Host})
	})
}

func (s *Session) sandboxOf(h *projections.Host) wire.Sandbox {
	box := h.Sandbox
	shown := wire.Sandbox{
		SandboxSpec: box.Spec, State: box.State, Online: h.Online, Message: box.Message, LauncherRun: box.LauncherRun,
		Relaunches: slices.Clone(box.Relaunches), InMaintenance: box.InMaintenance, MaintenanceUntil: box.MaintenanceUntil,
	}
	shown.Projects = s.visible(box.Spec.Projects)
	if len(shown.Projects) == len(box.Spec.Projects) {
		shown.Version = box.Spec.Version()
	}
	if box.State == projections.SandboxStopped {
		shown.StoppedBy = box.By
	}
	// A launch is a run of the first project.
	if !s.Sees(box.Spec.Projects[0]) {
		shown.Inputs, shown.LauncherRun = "", ""
	}
	return shown
}

func getSandbox(c *call, _ none) (wire.Sandbox, error) {
	host, err := getHost(c, none{})
	if wire.Is(err, events.NotFound) || err == nil && host.Sandbox == nil {
		err = events.Problemf(events.NotFound, "", "there is no sandbox %.100q", c.Host).Try("check it against the list of sandboxes")
	}
	return wire.OrZero(host.Sandbox), err
}

// replaceSandbox takes a member of every project that the sandbox has or would have.
func replaceSandbox(c *call, in op.With[wire.SandboxPrecondition, events.SandboxSpec]) (wire.Sandbox, error) {
	spec := in.Body
	spec.ID = cmp.Or(spec.ID, c.Host)
	if spec.ID != c.Host {
		return wire.Sandbox{}, events.Problemf(events.Invalid, "id", "%.80q is not the sandbox being replaced", spec.ID).Try("make it match the path")
	}
	projects := spec.Projects
	if len(projects) == 0 {
		projects = []events.ProjectName{events.DefaultProject}
	}
	return changeSandbox(c, projects, decide.SaveSandbox{Spec: spec, Replace: true, IfVersion: in.Query.Version})
}

// changeSandbox checks the projects that were granted, which a sandbox's own offer cannot narrow.
func changeSandbox(c *call, gained []events.ProjectName, command decide.Command[decide.Done]) (wire.Sandbox, error) {
	_, err := readHost(c, func(h *projections.Host) (none, error) {
		return none{}, c.mayInAll(slices.Concat(h.Granted, gained), events.RoleMember)
	})
	if err != nil {
		return wire.Sandbox{}, err
	}
	return submitAndRead(c, command, getSandbox)
}
