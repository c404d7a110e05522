package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Push makes all of its changes in one commit, or refuses with the first that cannot be made.
type Push struct {
	Project events.ProjectName
	Changes []events.Change

	checked []checkedChange
}

// Prepare does the part of a command's work that needs no state, so that it can be done outside the leader's loop.
func Prepare[R any](command Command[R], defaultZone string, now time.Time) Command[R] {
	if push, isPush := any(command).(Push); isPush {
		push.checked, _ = checkChanges(push.Changes, defaultZone, now) // On failure, decide finds the error again.
		return any(push).(Command[R])
	}
	if save, isSave := any(command).(SaveWorkflow); isSave {
		return any(save.withChecks()).(Command[R])
	}
	return command
}

func (c Push) decide(e *Engine) (Done, error) {
	return inProject(e, c.Project, func(p *projections.Project) (_ Done, err error) {
		if c.checked == nil {
			c.checked, err = checkChanges(c.Changes, e.config.DefaultZone, e.now)
		}
		if err != nil {
			return Done{}, err
		}
		// What is already due runs wholly as it was, not as half of the push leaves it.
		for i := range c.checked {
			if s := c.checked[i].storedSchedule(p); s != nil {
				e.catchUpWith(s)
			}
		}
		t := tryPush(p, c.checked)
		if len(t.refusals) > 0 {
			first := t.refusals[0]
			return Done{}, events.Problemf(first.Problem.Kind, "changes", "%s: %s", first.Item, &first.Problem).Try("none of the push was applied")
		}
		for _, save := range t.saves {
			if save.RenamedFrom != "" {
				e.rename(p, save.storedSchedule(p), save.spec.Name)
			}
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
		e.saveWorkflow(p, save.Workflow.Name, save.Workflow.WorkflowSpec, "")
	case events.ItemEndpoint:
		e.saveEndpoint(p, save.Endpoint.EndpointSpec)
		if save.publishes {
			e.broken = cmp.Or(e.publish(p, p.Endpoint(save.Endpoint.Route)), e.broken)
		}
	case events.ItemSchedule:
		spec, resumes := save.effectOn(p.Schedule(save.spec.Name))
		s := e.saveSchedule(p, spec)
		if resumes {
			e.resume(s)
		}
	}
}

// effectOn says what to save over a stored schedule, which may be nil, and whether to resume it afterwards.
func (c *checkedChange) effectOn(stored *projections.Schedule) (spec events.ScheduleSpec, resumes bool) {
	spec = *c.spec
	if stored == nil || !stored.Paused.OutlivesPush() {
		return spec, false
	}
	staysSpent := stored.Spent && spec.Trigger == stored.Trigger
	resumes = c.Resume && spec.Enabled && !staysSpent
	spec.Enabled = false
	return spec, resumes
}
