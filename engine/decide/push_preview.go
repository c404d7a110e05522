package decide

import (
	"cmp"
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Preview says what the push would refuse and, if nothing, what awaits the items that it saves. It only reads the state.
func (push CheckedPush) Preview(state *projections.State, p *projections.Project) events.PushPreview {
	t := push.try(p)
	if len(t.refusals) > 0 {
		return events.PushPreview{Refusals: t.refusals}
	}
	var preview events.PushPreview
	hosts := hostOutlook{state, p.Name, push.now, map[projections.Demand]string{}}
	for _, save := range t.saves {
		switch save.Kind {
		case events.ItemWorkflow:
			preview.Outlooks = append(preview.Outlooks, events.Outlook{Item: save.ItemKey, NoHost: hosts.obstacle(save.Workflow.Steps, &events.Execution{})})
		case events.ItemSchedule:
			outlook := events.Outlook{Item: save.ItemKey, Next: dueAfterSaving(p.Schedule(save.spec.Name), save.spec, push.now)}
			if plan, err := t.after.Resolve(save.spec.Target); err == nil {
				outlook.NoHost = hosts.obstacle(plan.Steps, &save.spec.Execution)
			}
			preview.Outlooks = append(preview.Outlooks, outlook)
		}
	}
	return preview
}

// dueAfterSaving lists the first few fires of a schedule, once spec has replaced old.
func dueAfterSaving(old *projections.Schedule, spec *events.ScheduleSpec, now time.Time) []time.Time {
	const listed = 3
	kept := old != nil && old.Trigger == spec.Trigger
	if !spec.Enabled || kept && old.Spent {
		return nil
	}
	var anchor time.Time
	if kept && old.Paused == nil && old.Policy.StartAt.Equal(spec.StartAt) {
		anchor = cmp.Or(old.NextDue, old.LastDue)
	}
	return upcomingFires(spec, firstDue(spec, now, anchor), listed)
}

// hostOutlook surveys the fleet once for each distinct demand.
type hostOutlook struct {
	state   *projections.State
	project events.ProjectName
	now     time.Time
	known   map[projections.Demand]string
}

// obstacle says why no host could take one of the steps. It is empty if each has a host.
func (o hostOutlook) obstacle(steps []events.Step, defaults *events.Execution) string {
	for _, step := range steps {
		step = projections.FillStep(step, defaults)
		kind, name := step.Work()
		demand := projections.Demand{Project: o.project, Kind: kind, Name: name, Repo: step.Repo, RunOn: step.RunOn, Fallback: step.RunOnFallback}
		why, surveyed := o.known[demand]
		if !surveyed {
			if survey := o.state.Survey(demand); survey.Able == 0 {
				why = survey.Summary(o.now)
			}
			o.known[demand] = why
		}
		if why != "" && len(steps) > 1 {
			return fmt.Sprintf("step %s: %s", step.ID, why)
		} else if why != "" {
			return why
		}
	}
	return ""
}
