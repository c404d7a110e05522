package trigger

import (
	"crypto/sha256"
	"slices"
	"time"
)

// filter is a cron as sets of bits. It matches all that the cron does, and a little more: every day that a
// relative day could be, and every year from its first to its last.
type filter struct {
	clock                  wallPattern
	days, months, weekdays bitSet
	eitherDay              bool
	firstYear, lastYear    int
}

// filters are keyed by a hash, because a cron may be a kilobyte long and part of a far longer string.
var filters = cache[[sha256.Size]byte, filter]{limit: 1 << 16}

// MayMatch is false only if a cron has no occurrence from one instant to another. It is much cheaper
// than Compile and Next, and its cost grows with the days between the instants.
func MayMatch(cron, zoneName string, from, to time.Time) bool {
	f, badCron := filters.get(sha256.Sum256([]byte(cron)), func() (filter, error) { return newFilter(cron) })
	zone, badZone := Zone(zoneName)
	if badCron != nil || badZone != nil {
		return false
	}
	// Near a clock change, either offset may apply.
	first := from.UTC().Add(min(offsetAt(zone, from.Add(-day)), offsetAt(zone, from.Add(day))))
	last := to.UTC().Add(max(offsetAt(zone, to.Add(-day)), offsetAt(zone, to.Add(day))))
	for ; !first.After(last); first = first.Truncate(day).Add(day) {
		hour, minute, found := f.clock.timeFrom(first.Hour(), first.Minute())
		if found && !atClock(first.Truncate(day), hour, minute).After(last) && f.matchesDate(first) {
			return true
		}
	}
	return false
}

func newFilter(cron string) (filter, error) {
	c, err := parseCron(cron)
	if err != nil {
		return filter{}, err
	}
	years := c.year.all()
	return filter{
		clock: wallPattern{minutes: c.minute.bits(), hours: c.hour.bits()},
		days:  c.day.possible(), months: c.month.bits(), weekdays: c.weekday.possible(),
		eitherDay: !c.day.starred() && !c.weekday.starred(), firstYear: slices.Min(years), lastYear: slices.Max(years),
	}, nil
}

// possible adds to a field's values those that its relative days could fall on.
func (f field) possible() bitSet {
	set := f.bits()
	for _, r := range f.relative {
		switch {
		case f.unit == weekdayUnit:
			set |= 1 << r.value
		case r.last:
			set |= 0b111111 << 26 // The last workday of February can be the 26th.
		default:
			set |= 0b11111 << r.value >> 2 // The nearest workday is at most two days away.
		}
	}
	return set
}

func (f filter) matchesDate(wall time.Time) bool {
	year, month, dayOfMonth := wall.Date()
	isDay, isWeekday := f.days.has(dayOfMonth), f.weekdays.has(int(wall.Weekday()))
	return f.firstYear <= year && year <= f.lastYear && f.months.has(int(month)) && (isDay && isWeekday || f.eitherDay && (isDay || isWeekday))
}
