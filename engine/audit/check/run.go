package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

type run struct {
	project *project
	// schedule is nil for a run that has none.
	schedule *schedule
	cause    events.Cause
	attempt  int
	due      time.Time
	queued   events.Reason
	locks    []events.LockName
	steps    []*step
	byID     map[events.StepID]*step
}

type stepKey struct {
	run  events.RunID
	step events.StepID
}

type step struct {
	// Step has what it left out filled in from its schedule.
	events.Step
	run                 *run
	attempt, placements int
	// on is the dispatch that may be doing the work.
	on   events.DispatchID
	held []events.LockName
	// status is empty until the step has ended.
	status events.Status
	// needsSkipped says that it was skipped because a step that it needs was.
	needsSkipped bool
}

func (r *run) add(definition events.Step) *step {
	s := &step{Step: definition, run: r, attempt: 1}
	r.steps = append(r.steps, s)
	if len(r.steps) == 2 {
		r.byID = map[events.StepID]*step{r.steps[0].ID: r.steps[0]}
	}
	if r.byID != nil {
		r.byID[s.ID] = s
	}
	return s
}

func (r *run) step(id events.StepID) *step {
	if len(r.steps) == 1 && r.steps[0].ID == id {
		return r.steps[0]
	}
	return r.byID[id]
}

func (c *Checker) onRun(use func(*run)) { on(c, "live run", c.runs, c.about.Run, use) }

func (c *Checker) onStep(id events.StepID, use func(*step)) {
	c.onRun(func(r *run) {
		if s := r.step(id); s != nil {
			use(s)
		} else {
			c.breaks(Coherent, "run %s has no step %q", c.about.Run, id)
		}
	})
}

// newRun is nil if the event's run exists already, or its project does not.
func (c *Checker) newRun(cause events.Cause, attempt int) (r *run) {
	if c.runs[c.about.Run] != nil {
		c.breaks(NeverTwice, "run %s is created while it is going", c.about.Run)
		return nil
	}
	c.onProject(func(p *project) {
		r = &run{project: p, cause: cause, attempt: attempt}
		c.runs[c.about.Run] = r
	})
	return r
}

func (c *Checker) createRun(e *events.RunCreated) {
	r := c.newRun(e.Cause, e.Attempt)
	if r == nil {
		return
	}
	r.due = e.DueAt
	if original := c.runs[e.RerunOf]; original != nil && !original.due.Equal(e.DueAt) {
		c.breaks(Coherent, "run %s repeats %s, and does not keep its due time", e.Run, e.RerunOf)
	}
	if c.rules >= 1 && (e.Cause == events.CauseRerun) != (e.RerunOf != "") {
		c.breaks(Coherent, "run %s has the cause %s, and rerun_of %q", e.Run, e.Cause, e.RerunOf)
	}
	defaults := cmp.Or(e.Execution, new(events.Execution))
	if e.Schedule != "" {
		c.onSchedule(func(s *schedule) {
			r.schedule, defaults = s, &s.policy.Execution
			c.admit(s, e)
		})
	}
	for _, definition := range r.project.stepsOf(e.Target) {
		s := r.add(definition)
		s.Repo, s.RunOn, s.RunOnFallback = cmp.Or(s.Repo, defaults.Repo), cmp.Or(s.RunOn, defaults.RunOn), cmp.Or(s.RunOnFallback, defaults.RunOnFallback)
		// A run with locks of its own holds those of its steps as well.
		if len(defaults.Locks) > 0 {
			r.locks, s.Locks = append(append(r.locks, defaults.Locks...), s.Locks...), nil
		}
	}
	slices.Sort(r.locks)
	r.locks, r.queued = slices.Compact(r.locks), events.WaitOverlap
	r.count(1)
	c.move(r, e.Queued)
}

// admit checks that the schedule may have this run at all.
func (c *Checker) admit(s *schedule, e *events.RunCreated) {
	switch e.Cause {
	case events.CauseRetry:
		c.retry(s, e)
		return
	case events.CauseBackfill:
		return
	case events.CauseSchedule:
		c.compareZone(s, e.ZoneRules)
		c.occur(s, e.DueAt, e.NextDue)
		c.mayFire(s, e.DueAt.Add(s.policy.Jitter(s.id)))
	}
	switch limit := s.policy.QueueCap; {
	case e.Queued != events.WaitOverlap:
	case s.policy.OnOverlap == events.OverlapSkip:
		c.breaks(Overlap, "run %s is queued under policy skip", e.Run)
	case limit > 0 && s.queued >= limit:
		c.breaks(Overlap, "run %s joins a queue that is at its cap of %d", e.Run, limit)
	}
}

func (r *run) count(by int) {
	switch {
	case r.schedule == nil:
	case r.schedule.deleted:
		r.project.countOrphans(r.schedule.name, by)
	case r.queued == events.WaitOverlap:
		r.schedule.queued += by
	default:
		r.schedule.going += by
	}
}

// move takes a run from its schedule's queue to the queue for its locks, or to work.
func (c *Checker) move(r *run, queued events.Reason) {
	if s := r.schedule; s != nil && !s.deleted && r.queued == events.WaitOverlap && queued != r.queued && s.policy.OnOverlap != events.OverlapParallel {
		if c.going(s) > 0 {
			c.breaks(Overlap, "run %s begins while another is going, under policy %s", c.about.Run, s.policy.OnOverlap)
		} else if len(s.retries) > 0 && (r.cause == events.CauseSchedule || r.cause == events.CauseBackfill) {
			c.breaks(Overlap, "run %s begins while a retry is booked, under policy %s", c.about.Run, s.policy.OnOverlap)
		}
	}
	if queued == "" && r.queued != "" {
		c.takeLocks(r.project, r.locks)
	}
	r.count(-1)
	r.queued = queued
	r.count(1)
}

func (c *Checker) finishRun(r *run, ending events.Ending) {
	undone := slices.IndexFunc(r.steps, func(s *step) bool { return s.status == "" || s.status == events.Failed || s.isMissing() })
	if undone >= 0 && ending.Status == events.Succeeded && c.rules >= 1 {
		c.breaks(Coherent, "run %s succeeds, and the work of its step %s was not done", c.about.Run, r.steps[undone].ID)
	}
	for _, s := range r.steps {
		r.project.releaseLocks(s.held)
	}
	r.count(-1)
	if r.queued == "" {
		r.project.releaseLocks(r.locks)
	}
	delete(c.runs, c.about.Run)
}

func (c *Checker) finishStep(s *step, e *events.StepFinished) {
	s.run.project.releaseLocks(s.held)
	s.status, s.needsSkipped, s.held = e.Status, e.Reason == events.NeedsSkipped, nil
	if s.needsSkipped && s.missingNeed() == "" {
		c.breaks(Coherent, "step %s of run %s is skipped for its needs, and lacks none", s.ID, e.Run)
	}
}

// isMissing reports whether the step was skipped, and what follows may not do without it.
func (s *step) isMissing() bool {
	return s.status == events.Skipped && (s.needsSkipped || !s.Optional && s.Crew == "")
}

func (s *step) missingNeed() events.StepID {
	for _, id := range s.Needs {
		if need := s.run.step(id); need != nil && need.isMissing() {
			return id
		}
	}
	return ""
}

func (s *step) expand(hosts []events.HostID) {
	for _, host := range hosts {
		child := s.Step
		child.ID, child.RunOn, child.RunOnFallback, child.Locks = s.ID+"@"+events.StepID(host), events.RunOnHost(host), "", nil
		s.run.add(child)
	}
}

func (c *Checker) dispatch(e *events.StepDispatched) {
	c.findings.Dispatches++
	if c.runs[e.Run] == nil {
		c.breaks(NeverTwice, "%s is dispatched, and its run is not going", e.Dispatch)
		return
	}
	c.onStep(e.Step, func(s *step) {
		s.placements++
		unmet := slices.IndexFunc(s.Needs, func(id events.StepID) bool { need := s.run.step(id); return need == nil || need.status == "" })
		switch {
		case s.status != "":
			c.breaks(NeverTwice, "%s is dispatched after its step has ended", e.Dispatch)
		case s.on != "":
			c.breaks(NeverTwice, "%s is dispatched, and no host has refused %s", e.Dispatch, s.on)
		case c.recalled[stepKey{e.Run, e.Step}]:
			c.breaks(NeverTwice, "%s is dispatched, and a host had started its step before the restore", e.Dispatch)
		case e.Dispatch != events.NewDispatchID(e.Run, e.Step, s.attempt, s.placements):
			c.breaks(NeverTwice, "%s is not the id of placement %d of attempt %d", e.Dispatch, s.placements, s.attempt)
		case c.held:
			c.breaks(OnlyWhenDue, "%s is dispatched while firing is held", e.Dispatch)
		case unmet >= 0:
			c.breaks(OnlyWhenDue, "%s is dispatched before step %s has ended", e.Dispatch, s.Needs[unmet])
		case c.rules >= 1 && s.missingNeed() != "":
			c.breaks(OnlyWhenDue, "%s is dispatched, and step %s, which it needs, was skipped", e.Dispatch, s.missingNeed())
		case s.run.queued != "":
			c.breaks(Overlap, "%s is dispatched while its run is queued", e.Dispatch)
		case len(s.Locks) > len(s.held):
			c.breaks(Overlap, "%s is dispatched without its locks", e.Dispatch)
		}
		s.on = e.Dispatch
		c.place(s, e)
	})
}
