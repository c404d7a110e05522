package api

import (
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() {
	handle(op.Export, export)
	handle(op.PreviewPush, previewPush)
	handle(op.Push, push)
}

func export(c *call, _ none) (events.Export, error) {
	// An export is as large as its project, so those of one project take turns.
	if err := c.reserveMemory(largeRequests.perProject); err != nil {
		return events.Export{}, err
	}
	zone := c.node.Status().DefaultZone
	export, err := readProject(c, func(p *projections.Project) (events.Export, error) { return p.Export(zone), nil })
	export.AddVersions()
	return export, err
}

func previewPush(c *call, in wire.Push) (events.PushPreview, error) {
	push := decide.CheckPush(in.Changes, c.node.Status().DefaultZone, c.Now())
	return read(c, func(state *projections.State) (events.PushPreview, error) {
		return push.Preview(state, state.Projects[c.Project]), nil
	})
}

func push(c *call, in wire.Push) (none, error) {
	for _, change := range in.Changes {
		if err := c.May(c.Project, roleToChange(change.Kind)); err != nil {
			return none{}, events.Within(events.Clip(change.String()), err)
		}
	}
	return submitOnly(c, decide.Push{Project: c.Project, Changes: in.Changes})
}

func roleToChange(kind events.ItemKind) events.Role {
	switch kind {
	case events.ItemSchedule:
		return events.RoleMember
	case events.ItemSettings:
		return events.RoleAdmin
	}
	return events.RoleEditor
}
