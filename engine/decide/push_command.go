package decide

import (
	"cmp"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Push makes all of its changes in one commit, or refuses with the first that cannot be made.
type Push struct {
	Project events.ProjectName
	Changes []events.Change
}

func (c Push) decide(e *Engine) (Done, error) {
	return inProject(e, c.Project, func(p *projections.Project) (Done, error) {
		// What is already due runs wholly as it was, not as half of the push leaves it.
		for _, change := range c.Changes {
			if s := p.Schedule(events.ScheduleName(change.Name)); s != nil && change.Kind == events.ItemSchedule {
				e.catchUpWith(s)
			}
		}
		t := CheckPush(c.Changes, e.config.DefaultZone, e.now).try(p)
		if len(t.refusals) > 0 {
			first := t.refusals[0]
			return Done{}, events.Problemf(first.Problem.Kind, "changes", "%s: %s", first.Item, &first.Problem).Try("none of the push was applied")
		}
		for _, save := range t.saves {
			e.saveItem(p, save)
		}
		for _, key := range slices.Backward(t.deletes) {
			if key.Kind == events.ItemSchedule {
				e.deleteSchedule(p.Schedule(events.ScheduleName(key.Name)))
			} else {
				e.emit(e.deletion(p, key.Target()))
			}
		}
		return Done{}, nil
	})
}

func (e *Engine) saveItem(p *projections.Project, save checkedChange) {
	switch save.Kind {
	case events.ItemSettings:
		e.saveSettings(p, *save.Settings)
	case events.ItemScript:
		e.saveScript(p, save.Script.Name, events.PlainScript(save.Script.Source))
	case events.ItemWorkflow:
		e.saveWorkflow(p, save.Workflow.Name, save.Workflow.WorkflowSpec)
	case events.ItemEndpoint:
		if e.saveEndpoint(p, save.Endpoint.EndpointSpec); save.publishes {
			e.broken = cmp.Or(e.publish(p, p.Endpoint(save.Endpoint.Route)), e.broken)
		}
	case events.ItemSchedule:
		e.saveSchedule(p, *save.spec)
	}
}
