package decide

import (
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// LateLimit is how late an occurrence may fire when catch_up is false.
const LateLimit = 60 * time.Second

func aboutSchedule(s *projections.Schedule) events.About {
	return events.About{Project: s.Project, Schedule: s.Name}
}

// wakeSchedule takes the schedule's earliest business; its timer brings the rest.
func (e *Engine) wakeSchedule(s *projections.Schedule) {
	at := s.WakeAt()
	switch retry, booked := s.NextRetry(); {
	case booked && retry.RetryAt.Equal(at):
		e.createRun(s, &events.RunCreated{
			About: events.About{Run: events.RetryID(retry.Request, retry.Attempt)}, Cause: events.CauseRetry,
			Request: retry.Request, Attempt: retry.Attempt, DueAt: retry.DueAt, Event: retry.Event,
		})
	case s.FireAt().Equal(at):
		e.fire(s)
	default:
		e.raise(aboutSchedule(s), alertOf(events.AlertOverdue, s.Details(), "%s has had no successful run in %s", s.Name, events.Seconds(s.Policy.ExpectSuccessWithinSecs)))
	}
}

// span is the occurrences that have come due, and the one after them.
type span struct {
	count                int
	previous, last, next time.Time
}

// spanKey lets the schedules of a burst share one walk of their calendar.
type spanKey struct {
	trigger      trigger.Trigger
	first, until time.Time
}

// dueBy returns the schedule's unsettled occurrences up to a time that its next has reached.
func (e *Engine) dueBy(s *projections.Schedule, until time.Time) (span, error) {
	if s.Trigger.Kind == trigger.Once {
		return span{count: 1, last: s.NextDue}, nil
	}
	key := spanKey{s.Trigger, s.NextDue, timing.Earliest(until, s.Bounds().EndAt)}
	due, known := e.spans[key]
	if !known {
		calendar, err := s.Trigger.Compile()
		if err != nil {
			return span{}, err
		}
		due.count, due.previous, due.last = calendar.Span(key.first, key.until)
		due.next = calendar.Next(due.last, due.last)
		e.spans[key] = due
	}
	due.next = s.Bounds().Within(due.next)
	return due, nil
}

// firstDue arms a calendar from after. An interval keeps the grid of anchor, if that is set.
func firstDue(spec *events.ScheduleSpec, after, anchor time.Time) time.Time {
	if spec.Trigger.Kind == trigger.Once {
		return projections.BoundsOf(&spec.Policy).Within(spec.Trigger.At)
	}
	calendar, err := spec.Trigger.Compile()
	if err != nil {
		return time.Time{}
	}
	if spec.StartAt.After(after) {
		after = spec.StartAt.Add(-1)
		if spec.Trigger.Kind == trigger.Interval {
			return spec.StartAt
		}
	}
	return projections.BoundsOf(&spec.Policy).Within(calendar.Next(after, anchor))
}

// fire settles every occurrence that is due: the latest runs or is skipped, and the rest are missed.
func (e *Engine) fire(s *projections.Schedule) {
	jitter := s.Delay()
	due, err := e.dueBy(s, e.now.Add(-jitter))
	if err != nil {
		e.pause(s, events.StartFailed, "this server cannot read its trigger: "+err.Error())
		return
	}
	if due.count > 1 {
		e.emit(&events.ScheduleMissed{About: aboutSchedule(s), Count: due.count - 1, From: s.NextDue, To: due.previous, NextDue: due.last})
	}
	about := aboutSchedule(s)
	about.Run = events.OccurrenceID(s.ID, s.Armed, due.last)
	if s.IsMonitor() {
		e.missPing(s, about, due)
		return
	}
	if skip := e.reasonToSkip(s, about.Run, due.last, e.now.Sub(due.last)-jitter); skip != nil {
		e.skipOccurrence(s, about, due, skip)
		return
	}
	if s.Policy.OnOverlap == events.OverlapReplace {
		e.replaceRuns(s, about.Run)
	}
	e.createRun(s, &events.RunCreated{
		About: about, Cause: events.CauseSchedule, Attempt: 1, DueAt: due.last, NextDue: due.next,
		JitterMs: jitter.Milliseconds(), DayEnds: e.dayEnds(s), ZoneRules: events.ZoneRules(s.Trigger.Timezone),
	})
}

func (e *Engine) skipOccurrence(s *projections.Schedule, about events.About, due span, skip *events.RunSkipped) {
	skip.About, skip.DueAt, skip.NextDue, skip.ZoneRules = about, due.last, due.next, events.ZoneRules(s.Trigger.Timezone)
	e.emit(skip)
	e.noticeBlocker(s, skip.Blocker)
}

func (e *Engine) reasonToSkip(s *projections.Schedule, run events.RunID, due time.Time, late time.Duration) *events.RunSkipped {
	skip := func(reason events.Reason, format string, args ...any) *events.RunSkipped {
		return &events.RunSkipped{Reason: reason, Message: fmt.Sprintf(format, args...)}
	}
	if s.Resumed { // a once, which then fires however late
		late = 0
	}
	policy, watch := s.Policy, s.Watched()
	switch paused, window := e.state.Projects[s.Project].Paused, events.Seconds(policy.CatchUpWindowSecs); {
	case e.state.Epoch.Recalled[run] != nil:
		return skip(events.SkipAlreadyStarted, "a host had already started it before the journal was restored")
	case paused != nil:
		return skip(events.SkipProjectPaused, "%s paused the project at %s", paused.By, words.Clock(paused.At))
	case !policy.CatchUp && late > LateLimit:
		return skip(events.SkipLate, "it was %s late, and catch_up is off", late.Round(time.Second))
	case window > 0 && late > window:
		return skip(events.SkipLate, "it was %s late, past the catch-up window of %s", late.Round(time.Second), window)
	case policy.MaxRunsPerDay > 0 && watch.RunsToday >= policy.MaxRunsPerDay && e.now.Before(watch.DayEnds):
		return skip(events.SkipDailyLimit, "it has had its %s for the day that ends at %s", words.Count(policy.MaxRunsPerDay, "run"), words.Clock(watch.DayEnds))
	}
	// A late or jittered fire must not slip into a blackout either.
	if opens, closes := policy.Blackout(due, e.now); !opens.IsZero() {
		return skip(events.SkipBlackout, "it fell in the blackout from %s to %s", words.Clock(opens), words.Clock(closes))
	}
	return overlapRefusal(s, events.CauseSchedule)
}

// dayEnds is zero unless the schedule counts its runs a day.
func (e *Engine) dayEnds(s *projections.Schedule) time.Time {
	if s.Policy.MaxRunsPerDay == 0 {
		return time.Time{}
	}
	if ends := s.Watched().DayEnds; e.now.Before(ends) {
		return ends
	}
	return midnightAfter(e.now, s.Trigger.Timezone)
}

func midnightAfter(t time.Time, zoneName string) time.Time {
	zone := time.UTC
	if named, err := trigger.Zone(zoneName); err == nil {
		zone = named
	}
	midnights, _ := trigger.CompileIn("@daily", zone) // a constant that parses
	return midnights.Next(t, time.Time{})
}

// catchUpWith comes before a change to a schedule, so that the change cannot
// swallow an occurrence whose timer has not had its turn yet.
func (e *Engine) catchUpWith(s *projections.Schedule) {
	e.asSystem(func() {
		for e.state.Hold == nil && e.broken == nil && e.reached(s.WakeAt()) {
			e.wakeSchedule(s)
			e.settle()
		}
	})
}

// forgo records as missed the occurrences that are due but kept back, by jitter or by a hold.
func (e *Engine) forgo(s *projections.Schedule) {
	if s.Paused != nil || !e.reached(s.NextDue) {
		return
	}
	if due, err := e.dueBy(s, e.now); err == nil {
		e.emit(&events.ScheduleMissed{About: aboutSchedule(s), Count: due.count, From: s.NextDue, To: due.last, NextDue: due.next})
	}
}
