package events

import (
	"cmp"
	"time"

	"github.com/belfry/belfry/events/trigger"
)

// Window is a stretch of time: one that recurs, one calendar date, or one range.
type Window struct {
	Cron         string    `json:"cron,omitempty" doc:"When a recurring window opens"`
	DurationSecs int       `json:"duration_secs,omitempty" doc:"How long a recurring window lasts"`
	Date         string    `json:"date,omitempty" doc:"A whole day, as YYYY-MM-DD"`
	Timezone     string    `json:"timezone,omitempty" doc:"The zone of cron or date"`
	From         time.Time `json:"from,omitzero"`
	To           time.Time `json:"to,omitzero" doc:"The first instant after the range"`
}

const maxWindows = 1000

// CheckWindowDialects refuses a cron that other schedulers would read differently, unless one of the old windows has it.
func CheckWindowDialects(field string, windows, old []Window) error {
	stored := map[string]bool{"": true}
	for _, w := range old {
		stored[w.Cron] = true
	}
	return checkEach(field, windows, maxWindows, func(w Window) error {
		if stored[w.Cron] {
			return nil
		}
		return trigger.CheckDialect(w.Cron)
	})
}

func normalizeWindows(field string, windows []Window, zone string) ([]Window, error) {
	var normal []Window
	err := checkEach(field, windows, maxWindows, func(w Window) (err error) {
		w, err = w.normalize(zone)
		normal = append(normal, w)
		return err
	})
	return normal, err
}

func (w Window) normalize(zone string) (Window, error) {
	zone = cmp.Or(w.Timezone, zone)
	switch w {
	case Window{Cron: w.Cron, DurationSecs: w.DurationSecs, Timezone: w.Timezone}:
		opens, err := trigger.Trigger{Kind: trigger.Cron, Cron: w.Cron}.Normalize(zone, time.Time{})
		w.Cron, w.Timezone = opens.Cron, opens.Timezone
		return w, first(err, checkRange("duration_secs", w.DurationSecs, 1, 31*daySecs))
	case Window{Date: w.Date, Timezone: w.Timezone}:
		if _, err := time.Parse(time.DateOnly, w.Date); err != nil {
			return w, Problemf(Invalid, "date", "%.40q is not a date", w.Date).Try("write it like 2027-12-25")
		}
		location, err := trigger.Zone(zone)
		if err != nil {
			return w, err
		}
		return Window{Date: w.Date, Timezone: location.String()}, nil
	case Window{From: w.From, To: w.To}:
		if w.From.IsZero() || !w.To.After(w.From) {
			return w, Problemf(Invalid, "to", "a range needs a from and a later to").Try("give a date and time for both")
		}
		return Window{From: w.From.UTC(), To: w.To.UTC()}, first(CheckInstant("from", w.From), CheckInstant("to", w.To))
	}
	return w, Problemf(Invalid, "", "mixes kinds of window").Try("give cron and duration_secs, or date, or from and to")
}

// Next returns the window's stretch that holds t or else comes first after it.
// Both results are zero when there is none.
func (w Window) Next(t time.Time) (opens, closes time.Time) {
	opens, closes = w.From, w.To
	switch {
	case w.Cron != "":
		length := Seconds(w.DurationSecs)
		opens = w.firstMatch(w.Cron, t.Add(-length))
		closes = opens.Add(length)
	case w.Date != "":
		// Through cron, because some days have no midnight.
		day, _ := time.Parse(time.DateOnly, w.Date)
		opens = w.firstMatch(day.Format("0 0 2 1 * 2006"), day.AddDate(0, 0, -2))
		closes = w.firstMatch("0 0 * * *", opens)
	}
	if opens.IsZero() || !closes.After(t) {
		return time.Time{}, time.Time{}
	}
	return opens, closes
}

func (w Window) firstMatch(cron string, after time.Time) time.Time {
	calendar, err := trigger.Trigger{Kind: trigger.Cron, Cron: cron, Timezone: w.Timezone}.Compile()
	if err != nil {
		return time.Time{}
	}
	return calendar.Next(after, time.Time{})
}

// Contains reports whether t is in the window.
func (w Window) Contains(t time.Time) bool {
	if !w.mayContain(t) {
		return false
	}
	opens, _ := w.Next(t)
	return !opens.IsZero() && !opens.After(t)
}

// mayContain rules out most windows at a small part of the cost of Next.
func (w Window) mayContain(t time.Time) bool {
	switch {
	case w.Cron != "":
		return trigger.MayMatch(w.Cron, w.Timezone, t.Add(-Seconds(w.DurationSecs)), t)
	case w.Date != "":
		day, _ := time.Parse(time.DateOnly, w.Date)
		return t.Sub(day).Abs() < 2*Seconds(daySecs)
	}
	return true
}

// Blackout returns the stretch of the first blackout that holds one of the instants. Both results are zero if none does.
func (o *Options) Blackout(instants ...time.Time) (opens, closes time.Time) {
	for i := range o.Blackouts {
		for _, at := range instants {
			if o.Blackouts[i].Contains(at) {
				return o.Blackouts[i].Next(at)
			}
		}
	}
	return opens, closes
}

// BlackedOut says whether any of the instants falls in a blackout. An occurrence is
// skipped if either its due time or the time at which it would fire does.
func (o *Options) BlackedOut(instants ...time.Time) bool {
	opens, _ := o.Blackout(instants...)
	return !opens.IsZero()
}
