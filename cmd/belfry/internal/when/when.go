// Package when reads times and durations as people type them.
package when

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/userfile"
	"github.com/belfry/belfry/internal/words"
)

// Lean says which day is meant by a time of day alone, and which way a bare duration points.
type Lean int

const (
	Past   Lean = -1
	Future Lean = 1
)

const day = 24 * time.Hour

// Time reads RFC 3339, "2027-03-01 02:00", a date, "02:00", "yesterday 2am", "now", "2h ago" or "in 10m".
// A time is in now's zone unless it ends with an offset or a zone. The result is in UTC.
func Time(text string, now time.Time, lean Lean) (time.Time, error) {
	text = strings.Join(strings.Fields(text), " ")
	if at, ok := relative(strings.ToLower(text), now, lean); ok {
		return at.UTC(), nil
	}
	if at, ok := userfile.Instant(text); ok {
		return at, nil
	}
	wall, zone, abbreviation := text, now.Location(), ""
	if space := strings.LastIndexByte(text, ' '); space > 0 {
		if _, whole := wallClock(text, now, lean); !whole {
			wall, abbreviation = text[:space], text[space+1:]
		}
	}
	at, ok := wallClock(wall, now, lean)
	if !ok {
		return at, fmt.Errorf(`%.80q is not a time; write it like "2027-03-01 02:00", 02:00, "yesterday 14:00", "2h ago", "in 10m" or 2027-03-01T02:00:00Z`, text)
	}
	readings := instants(at, zone)
	if abbreviation != "" {
		readings = slices.DeleteFunc(readings, func(t time.Time) bool { return !strings.EqualFold(t.Format("MST"), abbreviation) })
	}
	if abbreviation != "" && len(readings) == 0 {
		zone, ok = zoneNamed(abbreviation)
		if !ok {
			return time.Time{}, fmt.Errorf("cannot tell what %.80q means in %.80q; end it with UTC, an offset such as +02:00, or a zone such as Europe/London", abbreviation, text)
		}
		at, _ = wallClock(wall, now.In(zone), lean)
		readings = instants(at, zone)
	}
	if len(readings) == 0 {
		return time.Time{}, fmt.Errorf("the clocks skip %s in zone %s; give a time before or after the change", at.Format("2006-01-02 15:04"), zone)
	}
	return readings[0].UTC(), nil
}

func relative(text string, now time.Time, lean Lean) (time.Time, bool) {
	if text == "now" {
		return now, true
	}
	if rest, past := strings.CutSuffix(text, " ago"); past {
		text, lean = rest, Past
	} else if rest, past := strings.CutPrefix(text, "-"); past {
		text, lean = rest, Past
	} else if rest := strings.TrimPrefix(strings.TrimPrefix(text, "in "), "+"); rest != text {
		text, lean = rest, Future
	}
	d, err := words.ParseDuration(text)
	return now.Add(time.Duration(lean) * d), err == nil
}

// wallClock returns what a clock in now's zone would read, as if it were UTC.
func wallClock(text string, now time.Time, lean Lean) (time.Time, bool) {
	text = strings.ToLower(text)
	if len(text) > len(time.DateOnly) && text[len(time.DateOnly)] == 't' {
		text = text[:len(time.DateOnly)] + " " + text[len(time.DateOnly)+1:]
	}
	today := time.Date(now.Year(), now.Month(), now.Day(), 0, 0, 0, 0, time.UTC)
	if since, ok := timeOfDay(text); ok {
		sinceNow, _ := timeOfDay(now.Format(time.TimeOnly))
		if time.Duration(lean)*(since-sinceNow) < 0 {
			since += time.Duration(lean) * day
		}
		return today.Add(since), true
	}
	dayText, clockText, _ := strings.Cut(text, " ")
	date, err := time.Parse(time.DateOnly, dayText)
	if i := slices.Index([]string{"yesterday", "today", "tomorrow"}, dayText); i >= 0 {
		date, err = today.AddDate(0, 0, i-1), nil
	}
	since, ok := timeOfDay(clockText)
	return date.Add(since), err == nil && (ok || clockText == "")
}

func timeOfDay(text string) (time.Duration, bool) {
	for _, layout := range []string{time.TimeOnly, "15:04", "3:04pm", "3:04 pm", "3pm", "3 pm"} {
		if t, err := time.Parse(layout, text); err == nil {
			return t.Sub(t.Truncate(day)), true
		}
	}
	return 0, false
}

// instants lists when a zone's clocks read wall, earliest first: twice in a repeated hour, never in a skipped one.
func instants(wall time.Time, zone *time.Location) (all []time.Time) {
	for _, near := range []time.Time{wall.Add(-day), wall.Add(day)} {
		_, offset := near.In(zone).Zone()
		at := wall.Add(-time.Duration(offset) * time.Second).In(zone)
		if _, then := at.Zone(); then == offset {
			all = append(all, at)
		}
	}
	return all
}

func zoneNamed(name string) (*time.Location, bool) {
	for _, layout := range []string{"Z07:00", "Z0700", "Z07"} {
		if t, err := time.Parse(layout, strings.ToUpper(name)); err == nil {
			_, offset := t.Zone()
			return time.FixedZone(name, offset), true
		}
	}
	// Abbreviations such as CET are zones too, but not with the offset that they seem to name.
	zone, err := trigger.Zone(name)
	return zone, err == nil && (strings.Contains(name, "/") || strings.EqualFold(name, "UTC") || strings.EqualFold(name, "GMT"))
}
