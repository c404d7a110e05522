package projections

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// touch comes before any change to a run or its steps.
func (s *State) touch(run *Run) {
	s.capture.keepRun(run)
	if !run.touched {
		run.touched = true
		s.touched = append(s.touched, run)
	}
}

func (s *State) newRun(p *Project, at time.Time, about *events.About) *Run {
	run := &Run{
		ID: about.Run, Order: s.nextOrder(), Project: p.Name, Request: about.Run, Attempt: 1, By: about.By,
		Inputs: events.EmptyObject, CreatedAt: at, Ending: events.Ending{Status: events.Running},
		project: p, generation: s.generation,
	}
	s.touch(run)
	return run
}

func (r *Run) belongTo(schedule *Schedule) {
	r.Schedule, r.ScheduleID, r.Inputs, r.schedule = schedule.Name, schedule.ID, schedule.Inputs, schedule
	r.Timezone = schedule.Trigger.Timezone
}

func (s *State) createRun(p *Project, at time.Time, e *events.RunCreated) error {
	if s.Runs[e.Run] != nil {
		return exists("run", e.Run)
	}
	schedule := p.Schedule(e.Schedule)
	if schedule == nil && e.Schedule != "" {
		return unknown("schedule", e.Schedule)
	}
	run := s.newRun(p, at, &e.About)
	run.Execution = e.Execution
	defaults := cmp.Or(e.Execution, new(events.Execution))
	if schedule != nil {
		run.belongTo(schedule)
		defaults = &schedule.Policy.Execution
		s.changeSchedule(schedule, func(schedule *Schedule) { schedule.noteRun(at, e) })
	}
	run.Request, run.Inputs = cmp.Or(e.Request, e.Run), cmp.Or(e.Inputs, run.Inputs)
	run.Attempt, run.Cause, run.Target, run.Version, run.DueAt, run.Queued = e.Attempt, e.Cause, e.Target, e.Version, e.DueAt, e.Queued
	run.RerunOf, run.FailedOnly, run.JitterMs = e.RerunOf, e.FailedOnly, e.JitterMs
	run.Event, run.Keyed = e.Event, e.Keyed
	// A target that is gone leaves the run with no steps, and the engine fails it.
	if plan, err := p.PlanFor(e); err == nil {
		run.plan, run.Defaults, run.Locks = plan, defaults, RunLocks(plan, defaults)
		s.LastOrder += Order(len(plan.Steps))
		if run.Queued == "" {
			run.createSteps()
		}
	}
	s.adoptRun(run)
	run.CardID = e.Card
	s.startCard(p, run)
	return nil
}

// PlanFor returns what a new run is to run.
func (p *Project) PlanFor(e *events.RunCreated) (*Plan, error) {
	if !e.FailedOnly {
		return p.Plan(e.Target)
	}
	if plan := p.PlanAt(e.Target, e.Version); plan != nil {
		return plan, nil
	}
	return nil, events.Problemf(events.Conflict, "", "%s has changed since run %s, and the version that it ran is no longer kept", e.Target, e.RerunOf).Try("rerun all of it")
}

// RunLocks are the locks that a run of the plan holds throughout. A run that
// has any takes those of its steps too, so that it never holds one and waits for another.
func RunLocks(plan *Plan, defaults *events.Execution) []events.LockName {
	if len(defaults.Locks) == 0 {
		return nil
	}
	locks := slices.Clone(defaults.Locks)
	for i := range plan.Steps {
		locks = append(locks, plan.Steps[i].Locks...)
	}
	slices.Sort(locks)
	return slices.Compact(locks)
}

// FillStep returns the step as it runs under a schedule with these defaults.
func FillStep(step events.Step, defaults *events.Execution) events.Step {
	if step.Approval != nil {
		return step
	}
	step.Repo = cmp.Or(step.Repo, defaults.Repo)
	if step.SameHostAs == "" {
		step.RunOn, step.RunOnFallback = cmp.Or(step.RunOn, defaults.RunOn), cmp.Or(step.RunOnFallback, defaults.RunOnFallback)
	}
	if step.SameHostAs == "" && step.ForEach == "" {
		step.EachHost = cmp.Or(step.EachHost, defaults.EachHost)
	}
	step.MaxWaitSecs = cmp.Or(step.MaxWaitSecs, defaults.MaxWaitSecs)
	if len(step.Secrets) == 0 {
		step.Secrets = defaults.Secrets
	}
	if limit := defaults.TimeoutSecs; limit > 0 {
		step.TimeoutSecs = min(limit, cmp.Or(step.TimeoutSecs, limit))
	}
	if len(defaults.Locks) > 0 {
		step.Locks = nil
	}
	return step
}

// createSteps waits until the run begins, so that a long queue costs little. The steps take the orders that follow the run's.
func (r *Run) createSteps() {
	r.Steps = make([]*Step, len(r.plan.Steps))
	for i, definition := range r.plan.Steps {
		step := &Step{Step: FillStep(definition, r.Defaults), Order: r.Order + Order(1+i), Phase: events.PhasePending, Attempt: 1}
		step.script = r.plan.Scripts[step.Script]
		if step.script != nil {
			step.ScriptVersion = step.script.Version
		}
		r.Steps[i] = step
	}
	r.Defaults = nil
}

// adoptRun makes a new or loaded run live.
func (s *State) adoptRun(run *Run) {
	s.Runs[run.ID] = run
	run.project.runs.Set(run)
	s.indexRun(run, true)
	s.adoptSteps(run, run.Steps)
}

// adoptSteps links steps that are already in run.Steps.
func (s *State) adoptSteps(run *Run, steps []*Step) {
	if len(run.Steps) > 8 {
		run.byID = make(map[events.StepID]*Step, len(run.Steps))
		for _, step := range run.Steps {
			run.byID[step.ID] = step
		}
	}
	for _, step := range steps {
		step.run = run
		run.needs += len(step.Needs)
		if step.If != "" || step.ForEach.Expression() != "" {
			run.expressions++
		}
		if step.ForEach != "" || step.EachHost != nil {
			run.fansOut++
		}
		for _, id := range step.Needs {
			need := run.Step(id)
			step.needs, need.next = append(step.needs, need), append(need.next, step)
			if need.Phase != events.PhaseDone {
				step.unmet++
			}
		}
		if step.Parent != "" {
			parent := run.Step(step.Parent)
			parent.children = append(parent.children, step)
		}
		s.indexStep(step, true)
	}
}

func (s *State) indexRun(run *Run, present bool) {
	if run.Queued != events.WaitOverlap {
		run.project.indexLocks(Claimant{Run: run}, run.Queued == "", present)
	}
	s.timers.set(run.Order, run, present)
	if run.Event != nil {
		run.project.EventRuns += delta(present)
		run.project.EventBytes += delta(present) * run.Event.Size()
	}
	if run.RerunOf != "" {
		setIn(run.project.reruns, run.RerunOf, run.Order, run, present)
	}
	schedule := run.schedule
	if schedule == nil {
		if run.Schedule != "" {
			setIn(run.project.orphans, run.Schedule, run.Order, run, present)
		}
		return
	}
	if schedule.activity == nil {
		schedule.activity = new(activity)
	}
	if run.Queued != events.WaitOverlap {
		schedule.activity.going.set(run.Order, run, present)
	} else if run.Cause == events.CauseRetry {
		// The runs in the queue came after the attempt that failed.
		schedule.activity.queued.set(run.Order, run, present)
	} else {
		schedule.activity.queued.set(run.Order|1<<62, run, present)
	}
	if schedule.Going().Len()+schedule.Queued().Len() == 0 {
		schedule.activity = nil
	}
}

func (s *State) requeue(run *Run, reason events.Reason) {
	s.indexRun(run, false)
	run.Queued = reason
	s.indexRun(run, true)
	if reason == "" && run.Defaults != nil {
		run.createSteps()
		s.adoptSteps(run, run.Steps)
	}
}

func (s *State) skipRun(schedule *Schedule, at time.Time, e *events.RunSkipped) {
	run := s.newRun(schedule.project, at, &e.About)
	run.belongTo(schedule)
	run.Cause, run.Target, run.DueAt, run.Blocker = events.CauseSchedule, schedule.Target, e.DueAt, e.Blocker
	if e.Event != nil {
		run.Cause, run.Event = e.Event.Cause(), e.Event
	} else {
		schedule.settle(e.DueAt, e.NextDue)
		schedule.noteBlocked(e.Blocker != "")
	}
	s.retire(run, at, events.Ending{Status: events.Skipped, Reason: e.Reason, Message: e.Message})
	schedule.noteResult(run)
}

func (s *State) finishRun(run *Run, at time.Time, ending events.Ending) {
	for _, step := range run.Steps {
		if step.Phase != events.PhaseDone {
			s.finishStep(step, at, events.Ending{Status: events.Skipped, Reason: events.RunEnded, Message: "the run ended first"}, events.Result{})
		}
	}
	s.indexRun(run, false)
	s.detachCard(run)
	run.project.runs.Delete(run)
	delete(s.Runs, run.ID)
	p, schedule := run.project, run.schedule
	if run.HostSchedule != "" {
		// It began by the host's clock, and may be reported long after it ended.
		at = run.Steps[0].FinishedAt
	}
	s.retire(run, at, ending)
	if run.CardID == "" {
		p.noteUnplaced(run)
	}
	if schedule != nil {
		s.changeSchedule(schedule, func(schedule *Schedule) { schedule.noteResult(run) })
	} else if heir := p.Schedule(run.Schedule); heir != nil && heir.Watch != nil {
		s.changeSchedule(heir, func(heir *Schedule) { heir.Watch.Blocked = false })
	}
}

func (s *State) retire(run *Run, at time.Time, ending events.Ending) {
	run.Ending, run.FinishedAt, run.Queued, run.Stopping = ending, at, "", nil
	if ending.Status != events.Succeeded || run.unsuccessful > 0 {
		run.project.keepPlan(run.plan)
	}
	run.plan, run.Defaults, run.Carried = nil, nil, nil
	s.finished.Runs = append(s.finished.Runs, run)
}
