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
	handle(op.PreviewPush, func(c *call, in wire.Push) (events.PushPreview, error) {
		if refusal, err := c.unresolvedSinks(in.Changes); err != nil {
			return events.PushPreview{}, err
		} else if refusal != nil {
			return events.PushPreview{Refusals: []events.ItemRefusal{*refusal}}, nil
		}
		return decide.PreviewPush(c.ctx, c.Project, in.Changes, c.node.Status().DefaultZone, c.Now(), c.node.Read)
	})
	handle(op.Push, push)
}

func export(c *call, _ none) (events.Export, error) {
	// An export is as large as its project, so those of one project take turns.
	if err := c.reserveMemory(largeRequests.perProject); err != nil {
		return events.Export{}, err
	}
	definitions, err := readProject(c, func(p *projections.Project) (projections.Definitions, error) { return p.Definitions(), nil })
	if err != nil {
		return events.Export{}, err
	}
	return definitions.Export(c.node.Status().DefaultZone), nil
}

func push(c *call, in wire.Push) (none, error) {
	for _, change := range in.Changes {
		if err := c.May(c.Project, roleToChange(change.Kind)); err != nil {
			return none{}, events.Within(events.Clip(change.String()), err)
		}
	}
	if refusal, err := c.unresolvedSinks(in.Changes); err != nil {
		return none{}, err
	} else if refusal != nil {
		return none{}, events.Problemf(events.Invalid, "changes", "%s: %s", refusal.Item, &refusal.Problem).Try("none of the push was applied")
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
