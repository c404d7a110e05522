package trigger

import "time"

const day = 24 * time.Hour

// Calendar works out a trigger's occurrences. It is safe for concurrent use, and its results are in UTC.
type Calendar struct {
	kind Kind

	wall       wallPattern
	zone       *time.Location
	repeatHour bool

	every time.Duration
	at    time.Time
}

// Next is the first occurrence strictly after an instant, or zero if there is none.
// An interval keeps to the grid through anchor, which is any of its occurrences; with a zero
// anchor it starts one period from after. Cron and once ignore the anchor.
func (c *Calendar) Next(after, anchor time.Time) time.Time {
	after = after.UTC()
	switch c.kind {
	case Interval:
		if anchor.IsZero() {
			return after.Add(c.every)
		}
		// Truncate works from a fixed origin, so unlike Sub it cannot overflow.
		next := after.Truncate(c.every).Add(anchor.Sub(anchor.Truncate(c.every)))
		if !next.After(after) {
			next = next.Add(c.every)
		}
		return next
	case Once:
		if c.at.After(after) {
			return c.at
		}
		return time.Time{}
	}
	next := c.nextFirstPass(after)
	if c.repeatHour {
		if again := c.nextSecondPass(after); !again.IsZero() && (next.IsZero() || again.Before(next)) {
			return again
		}
	}
	return next
}

func (c *Calendar) nextFirstPass(after time.Time) time.Time {
	wall := after.Add(offsetAt(c.zone, after))
	for {
		wall = c.wall.next(wall)
		if wall.IsZero() {
			return time.Time{}
		}
		if instant := firstInstant(c.zone, wall); instant.After(after) {
			return instant
		}
	}
}

// nextSecondPass looks only at a clock change within a day of after: a match in any later
// repeated hour has a first pass that comes sooner.
func (c *Calendar) nextSecondPass(after time.Time) time.Time {
	before, later := offsetAt(c.zone, after.Add(-day)), offsetAt(c.zone, after.Add(day))
	if later >= before {
		return time.Time{}
	}
	change := lastChange(c.zone, after.Add(day))
	if after.Before(change) {
		after = change.Add(-time.Nanosecond)
	}
	wall := c.wall.next(after.Add(later))
	if wall.IsZero() || !wall.Before(change.Add(before)) {
		return time.Time{}
	}
	return wall.Add(-later)
}

// Span counts the occurrences in [first, until], where first is itself an occurrence, and returns
// the last two. Those that do not exist are zero.
func (c *Calendar) Span(first, until time.Time) (count int, previous, last time.Time) {
	if first.IsZero() || first.After(until) {
		return 0, previous, last
	}
	count, last = 1, first.UTC()
	switch c.kind {
	case Interval:
		last = c.Next(until, first).Add(-c.every)
		count += int((last.Unix() - first.Unix()) / int64(c.every/time.Second))
		if count > 1 {
			previous = last.Add(-c.every)
		}
	case Cron:
		for next := c.Next(last, first); !next.IsZero() && !next.After(until); next = c.Next(last, first) {
			count, previous, last = count+1, last, next
			if rest, beforeFinal, final := c.restOfDay(last); rest > 1 && !final.After(until) {
				count, previous, last = count+rest, beforeFinal, final
			}
		}
	}
	return count, previous, last
}

// restOfDay counts the occurrences that follow one on its local day, and returns the day's last two.
// Near a clock change it counts none, which leaves the caller to step through them.
func (c *Calendar) restOfDay(occurrence time.Time) (count int, beforeFinal, final time.Time) {
	offset := offsetAt(c.zone, occurrence)
	if offsetAt(c.zone, occurrence.Add(-day)) != offset || offsetAt(c.zone, occurrence.Add(day)) != offset {
		return 0, beforeFinal, final
	}
	count, beforeFinal, final = c.wall.restOfDay(occurrence.Add(offset))
	return count, beforeFinal.Add(-offset), final.Add(-offset)
}

// Upcoming lists at most n occurrences after an instant. It is never nil.
func (c *Calendar) Upcoming(after time.Time, n int) []time.Time {
	upcoming := []time.Time{}
	for range n {
		after = c.Next(after, time.Time{})
		if after.IsZero() {
			break
		}
		upcoming = append(upcoming, after)
	}
	return upcoming
}
