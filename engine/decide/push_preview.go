package decide

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// StateReader calls look with the state locked.
type StateReader func(ctx context.Context, look func(*projections.State)) error

// PreviewPush says what a push would refuse and, if nothing, when and where the items that it saves would run.
// It locks the state only to copy definitions, and to survey hosts a little at a time.
func PreviewPush(ctx context.Context, project events.ProjectName, changes []events.Change, defaultZone string, now time.Time, read StateReader) (preview events.PushPreview, err error) {
	checked, err := checkChanges(changes, defaultZone, now)
	if err != nil {
		return preview, err
	}
	var p *projections.Project
	if err := read(ctx, func(state *projections.State) { p = copyConcerned(state.Projects[project], checked) }); err != nil {
		return preview, err
	}
	if p == nil {
		return preview, NotFound("project", project)
	}
	t := tryPush(p, checked)
	if len(t.refusals) > 0 {
		return events.PushPreview{Refusals: t.refusals}, nil
	}
	var placements []placement
	for _, save := range t.saves {
		switch {
		case ctx.Err() != nil:
			return preview, context.Cause(ctx)
		case save.Kind == events.ItemWorkflow:
			preview.Outlooks = append(preview.Outlooks, events.Outlook{Item: save.ItemKey})
			placements = append(placements, placement{save.Workflow.Steps, &events.Execution{}})
		case save.Kind == events.ItemSchedule:
			stored := save.storedSchedule(p)
			spec, resumes := save.effectOn(stored)
			spec.Enabled = spec.Enabled || resumes
			preview.Outlooks = append(preview.Outlooks, events.Outlook{Item: save.ItemKey, Next: dueAfterSaving(stored, &spec, now)})
			plan, _ := t.resolve(spec.Target) // The trial has resolved it.
			placements = append(placements, placement{plan.Steps, &save.spec.Execution})
		}
	}
	for next := 0; next < len(placements) && err == nil; {
		err = read(ctx, func(state *projections.State) {
			hosts := hostOutlook{state: state, project: project, now: now, known: map[projections.Demand]string{}}
			for ; next < len(placements) && hosts.work < maxSurveyWork; next++ {
				preview.Outlooks[next].NoHost = hosts.obstacle(placements[next])
			}
		})
	}
	return preview, err
}

// copyConcerned copies a project, which may be nil, with the schedules that are changed and, for each deleted target, one other that uses it.
func copyConcerned(p *projections.Project, changes []checkedChange) *projections.Project {
	if p == nil {
		return nil
	}
	concerned := map[*projections.Schedule]bool{}
	var deletes []events.ItemKey
	for i := range changes {
		if s := changes[i].storedSchedule(p); s != nil {
			concerned[s] = true
		}
		if s := p.Schedule(events.ScheduleName(changes[i].Name)); s != nil && changes[i].RenamedFrom != "" {
			concerned[s] = true
		}
		if changes[i].Save == nil {
			deletes = append(deletes, changes[i].ItemKey)
		}
	}
	deleted := deletedTargets(deletes)
	for s := range p.Schedules("") {
		if len(deleted) == 0 {
			break
		}
		if deleted[s.Target] && !concerned[s] {
			concerned[s] = true
			delete(deleted, s.Target)
		}
	}
	return p.CopyWith(slices.Collect(maps.Keys(concerned))...)
}

// dueAfterSaving lists the first few due times of a schedule, once spec has replaced old.
func dueAfterSaving(old *projections.Schedule, spec *events.ScheduleSpec, now time.Time) (due []time.Time) {
	const listed = 3
	for _, fire := range FiresAfterSaving(old, *spec, now, listed) {
		if fire.Attempt == 1 {
			due = append(due, fire.DueAt)
		}
	}
	return due
}

// placement is steps that each need a host, and the defaults that fill them in.
type placement struct {
	steps    []events.Step
	defaults *events.Execution
}

// maxSurveyWork is how many steps and hosts a preview looks at before it unlocks the state.
const maxSurveyWork = 20_000

// hostOutlook surveys the fleet once for each distinct demand.
type hostOutlook struct {
	state   *projections.State
	project events.ProjectName
	now     time.Time
	known   map[projections.Demand]string
	work    int
}

// obstacle says why no host could take one of the steps. It is empty if each has a host.
func (o *hostOutlook) obstacle(p placement) string {
	o.work += len(p.steps)
	for _, step := range p.steps {
		if step.Approval != nil {
			continue
		}
		step = projections.FillStep(step, p.defaults)
		kind, name := step.Work()
		demand := projections.Demand{Project: o.project, Kind: kind, Name: name, Repo: step.Repo, RunOn: step.RunOn, Fallback: step.RunOnFallback}
		why, surveyed := o.known[demand]
		if !surveyed {
			if survey := o.state.Survey(demand); survey.Able == 0 {
				why = survey.Summary(o.now)
			}
			o.known[demand] = why
			o.work += len(o.state.Fleet)
		}
		if why != "" && len(p.steps) > 1 {
			return fmt.Sprintf("step %s: %s", step.ID, why)
		} else if why != "" {
			return why
		}
	}
	return ""
}
