package trigger

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Words says the trigger in plain English, without its zone: "At 02:30, on Monday to Friday".
// It is empty for a cron that is not valid.
func (t Trigger) Words() string {
	switch t.Kind {
	case Interval:
		return "Every " + periodWords(t.EverySecs)
	case Once:
		return "Once, at " + t.At.UTC().Format(time.DateTime) + " UTC"
	case Webhook:
		return "On each webhook, verified as " + string(t.Verify)
	case NATS:
		return "On each message of stream " + t.Stream
	case After:
		return "When " + t.Schedule + " " + map[On]string{OnSuccess: "succeeds", OnFailure: "fails", OnAny: "ends"}[t.On]
	}
	c, err := parseCron(t.Cron)
	if err != nil {
		return ""
	}
	clock, dates := c.clockWords(), c.dateWords()
	if dates != "" {
		return clock + ", " + dates
	}
	if strings.HasPrefix(clock, "At ") && !c.hour.full() {
		return clock + " every day"
	}
	return clock
}

func periodWords(secs int) string {
	count, unit := secs, "second"
	if secs%3600 == 0 {
		count, unit = secs/3600, "hour"
	} else if secs%60 == 0 {
		count, unit = secs/60, "minute"
	}
	if count == 1 {
		return unit
	}
	return fmt.Sprintf("%d %ss", count, unit)
}

func (f field) full() bool { return f.unrestricted() || len(f.values) == f.unit.max-f.unit.min+1 }

func (f field) all() []int {
	if !f.unrestricted() {
		return f.values
	}
	values := make([]int, f.unit.max-f.unit.min+1)
	for i := range values {
		values[i] = f.unit.min + i
	}
	return values
}

// stride is the gap between a field's values if it is always the same, also from the last
// round to the first. So */25 has none: it is not every 25 minutes.
func (f field) stride() int {
	values, size := f.all(), f.unit.max-f.unit.min+1
	stride := size / len(values)
	for i, value := range values {
		if value != values[0]+i*stride || size%len(values) != 0 {
			return 0
		}
	}
	return stride
}

func (c cronFields) clockWords() string {
	const maxListed = 6
	minutes, hours := c.minute.all(), c.hour.all()
	switch {
	case len(minutes) == 1 && minutes[0] == 0 && c.hour.full():
		return "Every hour, on the hour"
	case len(minutes)*len(hours) <= maxListed:
		var times []string
		for _, hour := range hours {
			for _, minute := range minutes {
				times = append(times, clockText(hour, minute))
			}
		}
		return "At " + listWords(times)
	case len(minutes) == 1 && !c.hour.full() && c.hour.stride() > 0:
		return fmt.Sprintf("Every %d hours from %s", c.hour.stride(), clockText(hours[0], minutes[0]))
	}
	words := "At " + plural("minute", len(minutes)) + " " + runWords(minutes, strconv.Itoa) + " of every hour"
	if len(minutes) > 1 && minutes[0] == 0 && c.minute.stride() > 0 {
		words = "Every " + periodWords(60*c.minute.stride())
	}
	if c.hour.full() {
		return words
	}
	var stretches []string
	for _, run := range runs(hours) {
		first, last := clockText(run[0], minutes[0]), clockText(run[len(run)-1], minutes[len(minutes)-1])
		if first != last {
			first = "from " + first + " to " + last
		} else {
			first = "at " + first
		}
		stretches = append(stretches, first)
	}
	return words + " " + listWords(stretches)
}

func (c cronFields) dateWords() string {
	var parts []string
	switch {
	case c.needsBothDays() && !c.day.full() && !c.weekday.full():
		parts = append(parts, c.dayWords()+" if it falls "+c.weekdayWords())
	case c.day.starred() || c.weekday.starred():
		if !c.day.full() {
			parts = append(parts, c.dayWords())
		} else if !c.weekday.full() {
			parts = append(parts, c.weekdayWords())
		}
	case !c.day.full() && !c.weekday.full():
		parts = append(parts, c.dayWords()+" and also "+c.weekdayWords())
	}
	if !c.month.full() {
		parts = append(parts, "in "+runWords(c.month.values, monthUnit.nameOf))
	}
	if !c.year.full() {
		parts = append(parts, "in "+runWords(c.year.values, strconv.Itoa))
	}
	return strings.Join(parts, ", ")
}

func (c cronFields) dayWords() string {
	var days []string
	if values := c.day.values; len(values) > 0 {
		days = append(days, plural("day", len(values))+" "+runWords(values, strconv.Itoa))
	}
	for _, r := range c.day.relative {
		switch {
		case r.last && r.workday:
			days = append(days, "the last weekday")
		case r.last:
			days = append(days, "the last day")
		default:
			days = append(days, fmt.Sprintf("the weekday nearest day %d", r.value))
		}
	}
	return "on " + listWords(days) + " of the month"
}

func (c cronFields) weekdayWords() string {
	var days []string
	if values := c.weekday.values; len(values) > 0 {
		if values[0] == 0 && slices.Contains(values, int(time.Saturday)) {
			values = append(slices.Clone(values[1:]), sundayAsSeven) // Keeps the weekend together.
		}
		days = append(days, runWords(values, weekdayUnit.nameOf))
	}
	for _, r := range c.weekday.relative {
		which := [...]string{"last", "first", "second", "third", "fourth", "fifth"}[r.nth]
		days = append(days, fmt.Sprintf("the %s %s of the month", which, weekdayUnit.nameOf(r.value)))
	}
	return "on " + listWords(days)
}

func (u *unit) nameOf(value int) string { return u.names[u.fold(value)-u.min] }

// runs splits ascending values wherever one is skipped.
func runs(values []int) [][]int {
	var all [][]int
	start := 0
	for i := range values {
		if i+1 == len(values) || values[i+1] != values[i]+1 {
			all, start = append(all, values[start:i+1]), i+1
		}
	}
	return all
}

func runWords(values []int, name func(int) string) string {
	var items []string
	for _, run := range runs(values) {
		if len(run) > 2 {
			items = append(items, name(run[0])+" to "+name(run[len(run)-1]))
			continue
		}
		for _, value := range run {
			items = append(items, name(value))
		}
	}
	return listWords(items)
}

func listWords(items []string) string {
	last := len(items) - 1
	if last == 0 {
		return items[0]
	}
	return strings.Join(items[:last], ", ") + " and " + items[last]
}

func plural(noun string, count int) string {
	if count == 1 {
		return noun
	}
	return noun + "s"
}

func clockText(hour, minute int) string { return fmt.Sprintf("%02d:%02d", hour, minute) }
