package engine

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
	for at := first; !at.IsZero() && len(due) < n; at = firstDue(spec, at, at) {
		if due = append(due, at); spec.Trigger.Kind == trigger.Once {
			break
		}
	}
	return due
}
