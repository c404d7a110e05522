package check

import (
	"fmt"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// calendarOf is nil for a trigger that cannot be read here.
func (c *Checker) calendarOf(s *schedule) *trigger.Calendar {
	calendar := c.calendars[s.trigger]
	if calendar != nil {
		return calendar
	}
	calendar, err := s.trigger.Compile()
	if err != nil {
		if _, lacking := trigger.Zone(s.trigger.Timezone); lacking != nil && s.trigger.Timezone != "" {
			c.zoneChanged(s, "this machine has no such zone, so due times in it are not checked")
		} else {
			c.breaks(Coherent, "its trigger cannot be read: %v", err)
		}
		return nil
	}
	if len(c.calendars) > 10_000 {
		clear(c.calendars)
	}
	c.calendars[s.trigger] = calendar
	return calendar
}

// follows checks that next is the first occurrence after an instant, which for an interval is an occurrence itself.
func (c *Checker) follows(s *schedule, after, next time.Time) {
	var want time.Time
	switch s.trigger.Kind {
	case trigger.Interval:
		want = s.bounded(after.Add(events.Seconds(s.trigger.EverySecs)))
	case trigger.Cron:
		calendar := c.calendarOf(s)
		if calendar == nil {
			return
		}
		want = s.bounded(calendar.Next(after, time.Time{}))
	}
	if next.Equal(want) {
		return
	}
	difference := fmt.Sprintf("the occurrence after %s is recorded as %s, and the calendar gives %s", clock(after), clock(next), clock(want))
	if otherRulesGive(s, after, next) {
		c.doubt(s, difference)
	} else {
		c.breaks(Accounted, "%s", difference)
	}
}

// counts checks a record of missed occurrences against the calendar.
func (c *Checker) counts(s *schedule, e *events.ScheduleMissed) {
	calendar := c.calendarOf(s)
	if calendar == nil {
		return
	}
	count, _, last := calendar.Span(e.From, e.To)
	if count == e.Count && last.Equal(e.To) {
		return
	}
	difference := fmt.Sprintf("%d occurrences are recorded as missed from %s to %s, and the calendar has %d, the last at %s",
		e.Count, clock(e.From), clock(e.To), count, clock(last))
	moved := func(due time.Time) bool {
		return !calendar.Next(due.Add(-1), due).Equal(due) && otherRulesGive(s, due.Add(-1), due)
	}
	switch {
	case c.zoneOf(s).change.Count > 0:
		// The first of them may have been set by an earlier leader, with other data.
		c.zoneChanged(s, difference)
	case moved(e.From) || moved(e.To):
		c.doubt(s, difference)
	default:
		c.breaks(Accounted, "%s", difference)
	}
}

// zone is what is known of the data that a journal's writers had for a time zone.
type zone struct {
	change wire.ZoneChange
	// same says that the present leader has the data that this machine has.
	same bool
	// doubts are the present leader's due times that other data would explain. They count in change until same is known.
	doubts []wire.Violation
}

func (c *Checker) zoneOf(s *schedule) *zone {
	name := s.trigger.Timezone
	if c.zones[name] == nil {
		c.zones[name] = new(zone)
	}
	return c.zones[name]
}

func (c *Checker) zoneChanged(s *schedule, message string) {
	z := c.zoneOf(s)
	if z.change.Count == 0 {
		z.change = wire.ZoneChange{Zone: s.trigger.Timezone, Commit: c.seq, Message: fmt.Sprintf("%s/%s: %s", c.about.Project, c.about.Schedule, message)}
	}
	z.change.Count++
}

// doubt is for a due time that is wrong unless its writer had other zone data.
func (c *Checker) doubt(s *schedule, message string) {
	z, v := c.zoneOf(s), c.violation(Accounted, "%s", message)
	if z.same {
		c.record(v)
		return
	}
	c.zoneChanged(s, message)
	if len(z.doubts) < mostViolations {
		z.doubts = append(z.doubts, v)
	}
}

// compareZone takes the digest of the zone's rules that the leader records with each fire.
func (c *Checker) compareZone(s *schedule, rules events.Digest) {
	if rules == "" || rules != events.ZoneRules(s.trigger.Timezone) {
		return
	}
	z := c.zoneOf(s)
	for _, v := range z.doubts {
		c.record(v)
	}
	z.change.Count -= len(z.doubts)
	z.doubts, z.same = nil, true
}

// shifts are the amounts by which governments move a zone's clocks.
var shifts = []time.Duration{0, time.Hour, -time.Hour, 30 * time.Minute, -30 * time.Minute, 2 * time.Hour, -2 * time.Hour}

// otherRulesGive reports whether next would follow after if the zone's offset were a little
// different, or changed in between.
func otherRulesGive(s *schedule, after, next time.Time) bool {
	zone, err := trigger.Zone(s.trigger.Timezone)
	if s.trigger.Kind != trigger.Cron || err != nil || next.IsZero() || isFixed(zone) {
		return false
	}
	wall, err := trigger.CompileIn(s.trigger.Cron, time.UTC)
	if err != nil {
		return false
	}
	_, secs := after.In(zone).Zone()
	for _, shift := range shifts {
		before := events.Seconds(secs) + shift
		match := wall.Next(after.Add(before), time.Time{})
		if next.Equal(match.Add(-before)) {
			return true
		}
		if !spansNight(after.Add(before), next.Add(before)) {
			continue
		}
		for _, jump := range shifts[1:] {
			// A time that the clocks jump over fires when they land, which is on the hour.
			if next.Equal(match.Add(-before-jump)) || next.Equal(match.Truncate(time.Hour).Add(-before)) {
				return true
			}
		}
	}
	return false
}

// isFixed is for zones such as UTC, whose rules nobody can change.
func isFixed(zone *time.Location) bool {
	start, end := time.Unix(0, 0).In(zone).ZoneBounds()
	return start.IsZero() && end.IsZero()
}

// spansNight reports whether a stretch of wall time touches the hours from 22:00 to 04:00, in which clocks are changed.
func spansNight(from, to time.Time) bool {
	morning := from.Truncate(24 * time.Hour).Add(4 * time.Hour)
	return !from.After(morning) || !to.Before(morning.Add(18*time.Hour))
}
