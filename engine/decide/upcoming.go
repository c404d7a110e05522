package decide

import (
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

// dueAfter is the first due time later than after, of a definition that was due at last.
func dueAfter(spec *events.ScheduleSpec, after, last time.Time) time.Time {
	if spec.Trigger.Kind == trigger.Once {
		return time.Time{}
	}
	return firstDue(spec, after, last)
}

// These end the search in a schedule that is always blacked out.
const (
	maxBlackoutsPassed = 400
	maxWindowsChecked  = 50_000
)

// ComingFires lists a schedule's next n fires and retries. It leaves out what a pause, a blackout, the daily
// limit or a booked retry will keep from running, and knows nothing of its project's pause or of a hold.
func ComingFires(s *projections.Schedule, n int) (fires []events.ComingFire) {
	if s.Paused != nil {
		return nil
	}
	retries, overlap := s.Watched().Retries, s.Policy.OnOverlap
	var heldUntil time.Time
	if len(retries) > 0 && (overlap == events.OverlapSkip || overlap == events.OverlapQueue) {
		heldUntil = retries[len(retries)-1].RetryAt
	}
	fires = comingOccurrences(s, heldUntil, n)
	var replacedAt time.Time
	if overlap == events.OverlapReplace && len(fires) > 0 {
		replacedAt = fires[0].At
	}
	for _, retry := range retries[:min(n, len(retries))] {
		if replacedAt.IsZero() || !retry.RetryAt.After(replacedAt) {
			fires = append(fires, events.ComingFire{At: retry.RetryAt, DueAt: retry.DueAt, Attempt: retry.Attempt})
		}
	}
	slices.SortStableFunc(fires, func(a, b events.ComingFire) int { return a.At.Compare(b.At) })
	return fires[:min(n, len(fires))]
}

func comingOccurrences(s *projections.Schedule, heldUntil time.Time, n int) (fires []events.ComingFire) {
	spec, watch := s.Spec(), s.Watched()
	var jitter time.Duration
	if !s.IsMonitor() {
		jitter = s.Delay()
	}
	for due, passed := s.NextDue, 0; !due.IsZero() && passed < maxBlackoutsPassed && passed*len(spec.Blackouts) < maxWindowsChecked; {
		at, after := due.Add(jitter), due
		if spec.MaxRunsPerDay > 0 && !at.Before(watch.DayEnds) {
			watch.RunsToday, watch.DayEnds = 0, midnightAfter(at, spec.Trigger.Timezone)
		}
		var skipUntil time.Time
		switch _, closes := spec.Blackout(due, at); {
		case !at.After(heldUntil):
			skipUntil = heldUntil.Add(1 - jitter)
		case spec.MaxRunsPerDay > 0 && watch.RunsToday >= spec.MaxRunsPerDay:
			skipUntil = watch.DayEnds.Add(-jitter)
		case spec.BlackedOut(due):
			skipUntil = closes
		case !closes.IsZero():
			skipUntil = closes.Add(-jitter)
		}
		if skipUntil.IsZero() {
			fires = append(fires, events.ComingFire{At: at, DueAt: due, Attempt: 1})
			watch.RunsToday++
		} else {
			after, passed = timing.Later(due, skipUntil.Add(-1)), passed+1
		}
		if len(fires) == n {
			break
		}
		due = dueAfter(&spec, after, due)
	}
	return fires
}

// FiresAfterSaving is ComingFires once spec has replaced old, which may be nil. A new schedule's jitter is not known yet.
func FiresAfterSaving(old *projections.Schedule, spec events.ScheduleSpec, now time.Time, n int) []events.ComingFire {
	kept := old != nil && old.Trigger == spec.Trigger
	if !spec.Enabled {
		return nil
	}
	s := new(projections.Schedule)
	if old == nil {
		spec.JitterSecs = 0
	} else {
		s = old.Copy()
	}
	var anchor time.Time
	if kept && s.Paused == nil && s.Bounds().StartAt.Equal(spec.StartAt) {
		anchor = timing.Later(s.NextDue, s.LastDue)
	}
	if !kept || !s.Spent {
		s.NextDue = firstDue(&spec, timing.Later(now, s.LastDue), gridOf(&spec, anchor, now))
	}
	if s.Watch != nil {
		s.Watch.Retries = slices.DeleteFunc(s.Watch.Retries, func(r events.Retry) bool { return !kept || r.Attempt > spec.MaxAttempts })
	}
	s.Paused = nil
	s.SetRoutine(&spec, "")
	return ComingFires(s, n)
}
