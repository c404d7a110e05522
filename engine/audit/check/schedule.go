package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

type schedule struct {
	project *project
	name    events.ScheduleName
	id      events.ScheduleID
	trigger trigger.Trigger
	policy  *events.Policy
	// grace is zero unless it is a monitor.
	grace   time.Duration
	paused  bool
	deleted bool

	// Arming has the occurrence that must be accounted for next, and since is the commit that last changed when.
	events.Arming
	since uint64
	// settled is the latest occurrence that was accounted for, and spent says that it was this arming's once.
	settled time.Time
	spent   bool

	retries       []events.Retry
	going, queued int
}

// going counts the runs that a new one would overlap, which include those of deleted schedules with the name.
func (c *Checker) going(s *schedule) int {
	if c.rules < 1 {
		return s.going
	}
	return s.going + s.project.orphans[s.name]
}

func (s *schedule) define(spec *events.ScheduleSpec) {
	s.setTrigger(spec.Trigger)
	s.policy, s.paused, s.grace = &spec.Policy, !spec.Enabled, events.Seconds(spec.Target.GraceSecs)
}

func (c *Checker) onSchedule(use func(*schedule)) {
	c.onProject(func(p *project) { on(c, "schedule", p.schedules, c.about.Schedule, use) })
}

func (c *Checker) takeForSchedule(event events.Event) {
	switch e := event.(type) {
	case *events.ScheduleCreated:
		c.onProject(func(p *project) {
			if p.schedules[e.Schedule] != nil {
				c.breaks(Coherent, "it is created a second time")
			}
			s := &schedule{project: p, name: e.Schedule, id: e.ID}
			s.define(&e.Spec)
			p.schedules[e.Schedule] = s
			c.arm(s, e.Arming)
		})
	case *events.ScheduleUpdated:
		c.onSchedule(func(s *schedule) { c.update(s, e) })
	case *events.ScheduleDeleted:
		c.onSchedule(func(s *schedule) {
			c.owesNothing(s, "deleted")
			delete(s.project.schedules, s.name)
			s.deleted = true
			s.setTrigger(trigger.Trigger{})
			s.project.countOrphans(s.name, s.going+s.queued)
		})
	case *events.SchedulePaused:
		c.onSchedule(func(s *schedule) {
			// A once keeps its instant through a pause, and a trigger that cannot be read has no occurrences to count.
			// Nor could anything be decided about a schedule that was set aside.
			if s.trigger.Kind != trigger.Once && e.Reason != events.StartFailed && e.Reason != events.EngineFault {
				c.owesNothing(s, "paused")
			}
			s.paused = true
		})
	case *events.ScheduleResumed:
		c.onSchedule(func(s *schedule) { c.owesNothing(s, "resumed"); s.paused = false; c.arm(s, e.Arming) })
	case *events.ScheduleReset:
		c.onSchedule(func(s *schedule) { c.owesNothing(s, "reset"); s.settled = time.Time{}; c.arm(s, e.Arming) })
	case *events.ScheduleMissed:
		c.onSchedule(func(s *schedule) { c.miss(s, e) })
	case *events.RetryBooked:
		c.onSchedule(func(s *schedule) { c.bookRetry(s, e) })
	case *events.RetryCleared:
		c.onSchedule(func(s *schedule) { c.clearRetry(s, e) })
	}
}

// owesNothing is for a change after which the occurrence in waiting is forgotten.
func (c *Checker) owesNothing(s *schedule, change string) {
	if !s.paused && !s.NextDue.IsZero() && !s.NextDue.After(c.at) {
		c.breaks(Accounted, "it was %s with no record of the occurrence due at %s", change, clock(s.NextDue))
	}
}

func (c *Checker) update(s *schedule, e *events.ScheduleUpdated) {
	sameTrigger := e.Spec.Trigger == s.trigger
	kept := sameTrigger && e.Armed == s.Armed && e.NextDue.Equal(s.NextDue)
	if !sameTrigger || s.trigger.Kind != trigger.Once && (!kept || !e.Spec.Enabled) {
		c.owesNothing(s, "edited")
	}
	sameBounds := e.Spec.StartAt.Equal(s.policy.StartAt) && e.Spec.EndAt.Equal(s.policy.EndAt)
	s.define(&e.Spec)
	s.since = c.seq
	if !kept || !sameBounds {
		c.arm(s, e.Arming)
	}
}

// arm checks that a fresh start leaves out no occurrence and brings none back.
func (c *Checker) arm(s *schedule, arming events.Arming) {
	s.spent = s.spent && arming.Armed == s.Armed
	s.Arming, s.since = arming, c.seq
	after := c.at
	for _, bound := range []time.Time{s.settled, s.policy.StartAt.Add(-1)} {
		if bound.After(after) {
			after = bound
		}
	}
	switch next := s.NextDue; {
	case s.spent && !next.IsZero():
		c.breaks(NeverTwice, "its once at %s is armed again under the same run id", clock(next))
	case s.spent:
	case s.trigger.Kind == trigger.Once:
		if want := s.bounded(s.trigger.At); !next.Equal(want) {
			c.breaks(Accounted, "it is armed for %s, not %s", clock(next), clock(want))
		}
	case !next.IsZero() && !next.After(s.settled):
		c.breaks(NeverTwice, "it is armed for %s, and has already come to %s", clock(next), clock(s.settled))
	case s.trigger.Kind == trigger.Interval:
		// Any grid will do, so long as its first point is within one period.
		latest := after.Add(events.Seconds(s.trigger.EverySecs))
		if next.After(latest) || !next.After(after) && (!next.IsZero() || !s.bounded(latest).IsZero()) {
			c.breaks(Accounted, "it is armed for %s, which is not within a period after %s", clock(next), clock(after))
		}
	default:
		c.follows(s, after, next)
	}
}

func (s *schedule) bounded(due time.Time) time.Time {
	if due.Before(s.policy.StartAt) || !s.policy.EndAt.IsZero() && due.After(s.policy.EndAt) {
		return time.Time{}
	}
	return due
}

// settle accounts for the occurrences from one due time to another.
func (c *Checker) settle(s *schedule, from, to, next time.Time) {
	switch {
	case from.Equal(s.NextDue) && !from.IsZero():
		c.follows(s, to, next)
	case !from.After(s.settled):
		c.breaks(NeverTwice, "the occurrence due at %s is settled again", clock(from))
		return
	case s.NextDue.IsZero() || from.Before(s.NextDue):
		c.breaks(OnlyWhenDue, "nothing was due at %s; the next occurrence was %s", clock(from), clock(s.NextDue))
	default:
		c.breaks(Accounted, "there is no record of the occurrence due at %s, before the one at %s", clock(s.NextDue), clock(from))
	}
	if to.After(c.at) {
		c.breaks(OnlyWhenDue, "the occurrence due at %s is settled early, at %s", clock(to), clock(c.at))
	}
	s.settled, s.spent, s.NextDue, s.since = to, s.trigger.Kind == trigger.Once, next, c.seq
}

// occur is for an occurrence that has a run, whether or not that was skipped.
func (c *Checker) occur(s *schedule, due, next time.Time) {
	c.findings.Occurrences++
	c.settle(s, due, due, next)
	if want := events.OccurrenceID(s.id, s.Armed, due); c.about.Run != want {
		c.breaks(NeverTwice, "the run due at %s is called %s, not %s, so a host could not tell a repeat", clock(due), c.about.Run, want)
	}
}

// requireUnpaused is for a run that no person asked for.
func (c *Checker) requireUnpaused(s *schedule) bool {
	switch {
	case s.paused:
		c.breaks(OnlyWhenDue, "it fired while it was paused")
	case s.project.paused:
		c.breaks(OnlyWhenDue, "it fired while its project was paused")
	}
	return !s.paused && !s.project.paused
}

// mayFire is for a run that the clock starts. An event is still recorded while firing is held.
func (c *Checker) mayFire(s *schedule, notBefore time.Time) {
	switch {
	case !c.requireUnpaused(s):
	case c.held:
		c.breaks(OnlyWhenDue, "it fired while firing was held")
	case c.at.Before(notBefore):
		c.breaks(OnlyWhenDue, "it fired at %s, before %s", clock(c.at), clock(notBefore))
	}
}

func (c *Checker) skip(s *schedule, e *events.RunSkipped) {
	if e.Event != nil {
		c.onlyOnce()
		c.takeEvent(s, e.Event, e.DueAt)
	} else {
		c.compareZone(s, e.ZoneRules)
		c.occur(s, e.DueAt, e.NextDue)
	}
	busy := c.going(s)+len(s.retries) > 0
	if e.Reason == events.SkipOverlap && (!busy || s.policy.OnOverlap != events.OverlapSkip) ||
		e.Reason == events.SkipQueueFull && (!busy || s.policy.QueueCap == 0 || s.queued < s.policy.QueueCap) {
		c.breaks(Overlap, "the occurrence due at %s is skipped for %s, under policy %s with %d going and %d queued",
			clock(e.DueAt), e.Reason, s.policy.OnOverlap, c.going(s), s.queued)
	}
}

func (c *Checker) miss(s *schedule, e *events.ScheduleMissed) {
	c.findings.Occurrences += e.Count
	c.counts(s, e)
	c.settle(s, e.From, e.To, e.NextDue)
}

func (c *Checker) bookRetry(s *schedule, e *events.RetryBooked) {
	if _, twice := s.takeRetry(e.Request); twice {
		c.breaks(NeverTwice, "request %s has two retries booked", e.Request)
	}
	if failed := c.runs[e.Run]; failed != nil && e.Attempt != failed.attempt+1 || e.Attempt > s.policy.MaxAttempts {
		c.breaks(NeverTwice, "attempt %d of request %s is booked out of turn, or past max_attempts", e.Attempt, e.Request)
	}
	s.retries = append(s.retries, e.Retry)
}

func (s *schedule) takeRetry(request events.RunID) (retry events.Retry, booked bool) {
	at := slices.IndexFunc(s.retries, func(r events.Retry) bool { return r.Request == request })
	if at < 0 {
		return retry, false
	}
	retry = s.retries[at]
	s.retries = slices.Delete(s.retries, at, at+1)
	return retry, true
}

func (c *Checker) retry(s *schedule, e *events.RunCreated) {
	retry, booked := s.takeRetry(e.Request)
	if !booked || retry.Attempt != e.Attempt || e.Run != events.RetryID(e.Request, e.Attempt) {
		c.breaks(NeverTwice, "run %s is attempt %d of request %s, which was not booked", e.Run, e.Attempt, e.Request)
	}
	if booked && (retry.Event == nil) != (e.Event == nil) {
		c.breaks(Coherent, "run %s does not have the event of request %s", e.Run, e.Request)
	}
	c.mayFire(s, retry.RetryAt)
}

// overlooked finds the occurrences that a working leader left waiting.
func (c *Checker) overlooked() (found []wire.Violation) {
	for _, p := range c.projects {
		for name, s := range p.schedules {
			waits := s.paused || s.NextDue.IsZero() || p.paused && s.trigger.Kind == trigger.Once
			if waits || max(s.since, p.resumed) > c.caughtUp.seq || c.caughtUp.at.Sub(s.NextDue) <= s.delay()+grace {
				continue
			}
			found = append(found, wire.Violation{Commit: c.caughtUp.seq, At: c.caughtUp.at, Rule: Accounted, About: events.About{Project: p.name, Schedule: name},
				Message: "the leader was at work and made no record of the occurrence due at " + clock(s.NextDue)})
		}
	}
	slices.SortFunc(found, func(a, b wire.Violation) int {
		return cmp.Or(cmp.Compare(a.Project, b.Project), cmp.Compare(a.Schedule, b.Schedule))
	})
	return found
}
