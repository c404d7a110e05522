package trigger

import (
	"fmt"
	"time"
)

// ClockChange is a change of a zone's clocks that moves, merges, drops or repeats some of a cron's fires.
type ClockChange struct {
	At       time.Time `json:"at" doc:"When the clocks change."`
	Sentence string    `json:"sentence" doc:"What that does to the fires, in the cron's zone."`
}

// ClockChanges lists the clock changes in (after, until] that affect the calendar's fires.
// Intervals and once triggers have none.
func (c *Calendar) ClockChanges(after, until time.Time) []ClockChange {
	var changes []ClockChange
	for at := after.UTC(); c.kind == Cron && at.Before(until); at = at.Add(day) {
		before, later := offsetAt(c.zone, at), offsetAt(c.zone, at.Add(day))
		if before == later {
			continue
		}
		change := lastChange(c.zone, at.Add(day))
		if sentence := c.describeJump(change.Add(before), change.Add(later)); sentence != "" && !change.After(until) {
			changes = append(changes, ClockChange{change, sentence})
		}
	}
	return changes
}

// describeJump takes the wall clock's readings on either side of a change.
func (c *Calendar) describeJump(from, to time.Time) string {
	const clock = "15:04"
	start, end, direction := from, to, "forward"
	if to.Before(from) {
		start, end, direction = to, from, "back"
	}
	first, count := c.wall.next(start.Add(-time.Second)), 0
	for match := first; !match.IsZero() && match.Before(end); match = c.wall.next(match) {
		count++
	}
	var effect string
	switch forward := direction == "forward"; {
	case count == 0:
		return ""
	case forward && count == 1:
		effect = fmt.Sprintf("the %s fire moves to %s", first.Format(clock), to.Format(clock))
	case forward:
		effect = fmt.Sprintf("the %d fires in between become one at %s", count, to.Format(clock))
	case c.repeatHour:
		effect = "fires in between happen twice, once in each pass"
	case count == 1:
		effect = fmt.Sprintf("the %s fire happens once, in the first pass", first.Format(clock))
	default:
		effect = "nothing fires in the second pass, unless it is a project's schedule with repeat_hour set"
	}
	return fmt.Sprintf("On %s clocks go %s from %s to %s: %s.", from.Format(time.DateOnly), direction, from.Format(clock), to.Format(clock), effect)
}
