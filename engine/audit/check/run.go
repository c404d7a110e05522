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
	// card is the one that started it.
	card    *card
	request events.RunID
	cause   events.Cause
	attempt int
	due     time.Time
	queued  events.Reason
	locks   []events.LockName
	steps   []*step
	byID    map[events.StepID]*step
	// rules are those of the leader that created it.
	rules   int
	plan    plan
	version events.Digest
	// stopped leaves only the failure and always steps to run, and forced stops those too.
	stopped, forced bool
	failedOnly      bool
	// monitored marks the run of a job that runs elsewhere.
	monitored, pingedSuccess bool
	carried                  map[events.StepID]events.Carried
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
		s := r.step(id)
		if s == nil {
			c.breaks(Coherent, "run %s has no step %q", c.about.Run, id)
			return
		}
		// A backoff that was seen to end stays over, though the clock be set back.
		if !c.at.Before(s.retryAt) {
			s.retryAt = time.Time{}
		}
		use(s)
	})
}

// newRun is nil if the event's run exists already, or its project does not.
func (c *Checker) newRun(cause events.Cause, attempt int) (r *run) {
	if c.runs[c.about.Run] != nil {
		c.breaks(NeverTwice, "run %s is created while it is going", c.about.Run)
		return nil
	}
	c.onProject(func(p *project) {
		r = &run{project: p, cause: cause, attempt: attempt, rules: c.rules}
		c.runs[c.about.Run] = r
	})
	return r
}

func (c *Checker) createRun(e *events.RunCreated) {
	r := c.newRun(e.Cause, e.Attempt)
	if r == nil {
		return
	}
	r.due, r.version, r.failedOnly = e.DueAt, e.Version, e.FailedOnly
	r.request, r.monitored = cmp.Or(e.Request, e.Run), e.Target.Kind == events.TargetPing
	if e.Keyed || e.Cause.IsEvent() {
		c.onlyOnce()
	}
	if e.Cause == events.CauseCard {
		c.startCard(r, e.Card)
	}
	r.plan = r.project.planOf(e.Target)
	if earlier, kept := r.project.failedPlans[e.Version]; kept && e.FailedOnly {
		r.plan = earlier
	}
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
	for _, definition := range r.plan.steps {
		s := r.add(definition)
		s.Repo = cmp.Or(s.Repo, defaults.Repo)
		if s.SameHostAs == "" {
			s.RunOn, s.RunOnFallback = cmp.Or(s.RunOn, defaults.RunOn), cmp.Or(s.RunOnFallback, defaults.RunOnFallback)
		}
		if len(s.Secrets) == 0 {
			s.Secrets = defaults.Secrets
		}
		if s.ForEach == "" {
			s.EachHost = cmp.Or(s.EachHost, defaults.EachHost)
		}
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
	case events.CauseBackfill, events.CausePing:
		return
	case events.CauseWebhook, events.CauseNATS, events.CauseAfter:
		c.takeEvent(s, e.Event, e.DueAt)
		c.requireUnpaused(s)
	case events.CauseSchedule:
		c.compareZone(s, e.ZoneRules)
		c.occur(s, e.DueAt, e.NextDue)
		c.mayFire(s, e.DueAt.Add(s.delay()))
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
	if s := r.schedule; s != nil && !s.deleted && !s.isMonitor() && r.queued == events.WaitOverlap && queued != r.queued && s.policy.OnOverlap != events.OverlapParallel {
		if c.going(s) > 0 {
			c.breaks(Overlap, "run %s begins while another is going, under policy %s", c.about.Run, s.policy.OnOverlap)
		} else if len(s.retries) > 0 && (r.cause == events.CauseSchedule || r.cause == events.CauseBackfill || r.cause.IsEvent()) {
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
	// These end a run without giving its steps a turn.
	abrupt := r.queued != "" || r.forced || slices.Contains([]events.Reason{events.BadInputs, events.NotAuthorized, events.EngineFault}, ending.Reason) ||
		ending.Reason == events.BadExpression && r.cause.IsEvent() && !slices.ContainsFunc(r.steps, func(s *step) bool { return s.status != "" })
	flawless := ending.Status == events.Succeeded
	for _, s := range r.steps {
		r.project.releaseLocks(s.held)
		flawless = flawless && s.status == events.Succeeded
	}
	if i := slices.IndexFunc(r.steps, func(s *step) bool { return s.parent == nil && s.isMissing() }); i >= 0 && ending.Status == events.Succeeded && r.rules >= 1 {
		c.breaks(Coherent, "run %s succeeds, and the work of its step %s was not done", c.about.Run, r.steps[i].ID)
	} else if i := slices.IndexFunc(r.steps, func(s *step) bool { return s.When != "" && s.status == "" }); i >= 0 && !abrupt {
		c.breaks(Accounted, "run %s ends before its %s step %s has", c.about.Run, r.steps[i].When, r.steps[i].ID)
	}
	if r.monitored {
		c.finishMonitored(r, ending)
	}
	if r.card != nil && r.card.run == c.about.Run {
		r.card.run = ""
	}
	c.expectFollowers(r, ending)
	if !flawless && r.version != "" && len(r.plan.steps) > 0 {
		r.project.failedPlans[own(r.version)] = r.plan
	}
	r.count(-1)
	if r.queued == "" {
		r.project.releaseLocks(r.locks)
	}
	delete(c.runs, c.about.Run)
}
