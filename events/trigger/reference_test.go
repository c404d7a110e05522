package trigger

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"
)

// randomField returns a field's text and, worked out without the parser, the values it stands for.
func randomField(r *rand.Rand, low, high, starPercent int) (string, map[int]bool) {
	values := map[int]bool{}
	add := func(first, last, step int) {
		for v := first; v <= last; v += step {
			values[v] = true
		}
	}
	if r.IntN(100) < starPercent {
		add(low, high, 1)
		return "*", values
	}
	var items []string
	for range 1 + r.IntN(3) {
		first, step := low+r.IntN(high-low+1), 1+r.IntN(5)
		last := first + r.IntN(high-first+1)
		switch r.IntN(3) {
		case 0:
			items = append(items, fmt.Sprint(first))
			add(first, first, 1)
		case 1:
			items = append(items, fmt.Sprintf("%d-%d/%d", first, last, step))
			add(first, last, step)
		case 2:
			items = append(items, fmt.Sprintf("*/%d", step))
			add(low, high, step)
		}
	}
	return strings.Join(items, ","), values
}

func randomCron(r *rand.Rand) (string, func(wall time.Time) bool) {
	minute, minutes := randomField(r, 0, 59, 10)
	hour, hours := randomField(r, 0, 23, 40)
	monthDay, monthDays := randomField(r, 1, 31, 60)
	month, months := randomField(r, 1, 12, 80)
	weekday, weekdays := randomField(r, 0, 7, 60)
	return strings.Join([]string{minute, hour, monthDay, month, weekday}, " "), func(wall time.Time) bool {
		if !minutes[wall.Minute()] || !hours[wall.Hour()] || !months[int(wall.Month())] {
			return false
		}
		onDay := monthDays[wall.Day()]
		onWeekday := weekdays[int(wall.Weekday())] || wall.Weekday() == time.Sunday && weekdays[7]
		if monthDay[0] == '*' || weekday[0] == '*' {
			return onDay && onWeekday
		}
		return onDay || onWeekday
	}
}

// watchClock looks at a zone's clock every minute, and fires when it has passed a matching
// reading for the first time or, with repeatHour, shows one again.
func watchClock(zone *time.Location, from, until time.Time, repeatHour bool, matches func(time.Time) bool) []time.Time {
	reading := func(at time.Time) time.Time { return at.Add(offsetAt(zone, at)) }
	var fires []time.Time
	highest := reading(from)
	for at := from.Add(time.Minute); !at.After(until); at = at.Add(time.Minute) {
		fire := repeatHour && matches(reading(at))
		for highest.Before(reading(at)) {
			highest = highest.Add(time.Minute)
			fire = fire || matches(highest)
		}
		if fire {
			fires = append(fires, at)
		}
	}
	return fires
}

func TestCronAgreesWithWatchingTheClock(t *testing.T) {
	changes := []struct{ zone, near string }{
		{"America/New_York", "2019-03-10"}, {"America/New_York", "2040-11-04"}, {"Europe/London", "2026-10-25"},
		{"Australia/Lord_Howe", "2025-04-05"}, {"Australia/Lord_Howe", "2025-10-04"}, {"Pacific/Apia", "2011-12-30"},
		{"America/Asuncion", "2023-10-01"}, {"America/Havana", "2024-11-03"}, {"Antarctica/Troll", "2024-10-27"},
		{"Pacific/Auckland", "2040-12-31"}, {"Asia/Kathmandu", "2024-02-29"},
	}
	for seed := range uint64(330) {
		r := rand.New(rand.NewPCG(seed, 0))
		change := changes[int(seed)%len(changes)]
		cron, matches := randomCron(r)
		trigger := Trigger{Kind: Cron, Cron: cron, Timezone: change.zone, RepeatHour: r.IntN(2) == 0}
		calendar := compile(t, trigger)
		from := instant(change.near + "T00:00:00Z").Add(-3 * day)
		until := from.Add(6*day + time.Duration(r.IntN(1440))*time.Minute)
		want := watchClock(calendar.zone, from, until, trigger.RepeatHour, matches)

		got := slices.DeleteFunc(calendar.Upcoming(from, len(want)+1), until.Before)
		if !slices.Equal(got, want) {
			t.Fatalf("seed %d, %+v: %d fires, want %d", seed, trigger, len(got), len(want))
		}
		if len(want) < 2 {
			continue
		}
		for range 50 {
			i := 1 + r.IntN(len(want)-1)
			between := want[i-1].Add(time.Duration(r.Int64N(int64(want[i].Sub(want[i-1])))))
			if next := calendar.Next(between, time.Time{}); next != want[i] {
				t.Fatalf("seed %d, %+v after %v: got %v, want %v", seed, trigger, between, next, want[i])
			}
		}
		count, previous, last := calendar.Span(want[0], until)
		if count != len(want) || previous != want[len(want)-2] || last != want[len(want)-1] {
			t.Fatalf("seed %d, %+v: Span = %d, %v, %v, want %d ending %v", seed, trigger, count, previous, last, len(want), want[len(want)-2:])
		}
	}
}
