package decide

import (
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// Upcoming lists at most n due times of a definition, starting with first. With a
// zero first, they are those that it would have if it were armed now.
func Upcoming(spec *events.ScheduleSpec, now, first time.Time, n int) (due []time.Time) {
	if first.IsZero() {
		first = firstDue(spec, now, time.Time{})
	}
	for at := first; !at.IsZero() && len(due) < n; at = dueAfter(spec, at, at) {
		due = append(due, at)
	}
	return due
}

// dueAfter is the first due time later than after, of a definition that was due at last.
func dueAfter(spec *events.ScheduleSpec, after, last time.Time) time.Time {
	if spec.Trigger.Kind == trigger.Once {
		return time.Time{}
	}
	return firstDue(spec, after, last)
}

// mostBlackoutsPassed ends the search in a schedule that is always blacked out.
const mostBlackoutsPassed = 400

// upcomingFires is Upcoming without the due times that fall in a blackout.
func upcomingFires(spec *events.ScheduleSpec, first time.Time, n int) (due []time.Time) {
	for at, passed := first, 0; !at.IsZero() && len(due) < n && passed < mostBlackoutsPassed; {
		after := at
		if i := slices.IndexFunc(spec.Blackouts, func(w events.Window) bool { return w.Contains(at) }); i >= 0 {
			_, closes := spec.Blackouts[i].Next(at)
			after, passed = closes.Add(-1), passed+1
		} else {
			due = append(due, at)
		}
		at = dueAfter(spec, after, at)
	}
	return due
}
