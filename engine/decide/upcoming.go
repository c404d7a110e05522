package decide

import (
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

// These end the search in a schedule that is always blacked out.
const (
	maxBlackoutsPassed = 400
	maxWindowsChecked  = 50_000
)

// upcomingFires is Upcoming without the due times that fall in a blackout.
func upcomingFires(spec *events.ScheduleSpec, first time.Time, n int) (due []time.Time) {
	for at, passed := first, 0; !at.IsZero() && len(due) < n && passed < maxBlackoutsPassed && passed*len(spec.Blackouts) < maxWindowsChecked; {
		after := at
		if _, closes := spec.Blackout(at); closes.IsZero() {
			due = append(due, at)
		} else {
			after, passed = closes.Add(-1), passed+1
		}
		at = dueAfter(spec, after, at)
	}
	return due
}
