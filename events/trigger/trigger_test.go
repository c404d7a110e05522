package trigger

import (
	"encoding/json"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

func instant(text string) time.Time {
	at, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return at
}

func compile(t testing.TB, trigger Trigger) *Calendar {
	t.Helper()
	calendar, err := trigger.Compile()
	if err != nil {
		t.Fatal(err)
	}
	return calendar
}

func cronIn(cron, zone string) Trigger { return Trigger{Kind: Cron, Cron: cron, Timezone: zone} }

type vector struct {
	Cron, Timezone, Why string
	After               time.Time
	Upcoming            []time.Time
	Invalid             bool
}

func readVectors(t testing.TB) []vector {
	data, err := os.ReadFile("testdata/cron.jsonl")
	if err != nil {
		t.Fatal(err)
	}
	var vectors []vector
	for line := range strings.Lines(string(data)) {
		var v vector
		if err := json.Unmarshal([]byte(line), &v); err != nil {
			t.Fatal(err)
		}
		vectors = append(vectors, v)
	}
	return vectors
}

func TestVectors(t *testing.T) {
	for _, v := range readVectors(t) {
		calendar, err := cronIn(v.Cron, v.Timezone).Compile()
		if (err != nil) != v.Invalid {
			t.Errorf("%s: %q in %s: error %v", v.Why, v.Cron, v.Timezone, err)
		}
		if err != nil {
			continue
		}
		if got := calendar.Upcoming(v.After, max(1, len(v.Upcoming))); !slices.Equal(got, v.Upcoming) {
			t.Errorf("%s: %q in %s:\n got %v\nwant %v", v.Why, v.Cron, v.Timezone, got, v.Upcoming)
		}
	}
}

func TestUpcoming(t *testing.T) {
	for _, c := range []struct{ why, cron, zone, after, want string }{
		{"a time in the gap fires once", "0 2 * * *", "America/New_York", "2019-03-10T00:00:00Z", "2019-03-10T07:00:00Z 2019-03-11T06:00:00Z"},
		{"never is not overdue", "0 0 31 2 *", "UTC", "2020-01-01T00:00:00Z", ""},
		{"Sunday ends a range", "45 4 * * 6-7", "UTC", "2020-05-07T19:00:00Z", "2020-05-09T04:45:00Z 2020-05-10T04:45:00Z 2020-05-16T04:45:00Z"},
		{"Sunday ends a range by name", "0 0 * * FRI-SUN", "UTC", "2020-05-09T19:00:00Z", "2020-05-10T00:00:00Z 2020-05-15T00:00:00Z"},
		{"a starred day needs the weekday too", "0 0 */2 * MON", "UTC", "2024-01-01T00:00:00Z", "2024-01-15T00:00:00Z 2024-01-29T00:00:00Z 2024-02-05T00:00:00Z"},
		{"a starred weekday needs the day too", "0 0 1-7 * */7", "UTC", "2024-01-01T00:00:00Z", "2024-01-07T00:00:00Z 2024-02-04T00:00:00Z"},
		{"last day", "0 0 L * ?", "UTC", "2024-02-01T00:00:00Z", "2024-02-29T00:00:00Z 2024-03-31T00:00:00Z"},
		{"last workday", "0 0 lw * *", "UTC", "2024-03-01T00:00:00Z", "2024-03-29T00:00:00Z"},
		{"nearest workday", "0 0 15W * *", "UTC", "2024-06-01T00:00:00Z", "2024-06-14T00:00:00Z 2024-07-15T00:00:00Z"},
		{"last Friday", "0 0 * * FRIL", "UTC", "2024-06-01T00:00:00Z", "2024-06-28T00:00:00Z"},
		{"third Sunday", "0 0 * * 7#3", "UTC", "2024-06-01T00:00:00Z", "2024-06-16T00:00:00Z"},
		{"macros in any case", "@MidNight", "UTC", "2024-06-01T00:00:00Z", "2024-06-02T00:00:00Z"},
		{"a step as long as its field", "*/60 */24 * * *", "UTC", "2024-06-01T00:00:00Z", "2024-06-02T00:00:00Z"},
		{"nothing fires after 2099", "* * * * *", "UTC", "2099-12-31T23:59:00Z", ""},
		{"nothing fires before 1970", "@yearly", "UTC", "0001-01-01T00:00:00Z", "1970-01-01T00:00:00Z"},
	} {
		var want []time.Time
		for text := range strings.FieldsSeq(c.want) {
			want = append(want, instant(text))
		}
		if got := compile(t, cronIn(c.cron, c.zone)).Upcoming(instant(c.after), max(1, len(want))); !slices.Equal(got, want) {
			t.Errorf("%s: got %v, want %v", c.why, got, want)
		}
	}
}

func TestRefusalsNameFieldRuleAndRemedy(t *testing.T) {
	now := instant("2026-01-01T00:00:00Z")
	for trigger, want := range map[Trigger]string{
		cronIn("0 25 * * *", ""):                         `cron: "0 25 * * *": hour 25 is outside 0-23`,
		cronIn("5-1 3 * * *", ""):                        "write 5-59,0-1 instead",
		cronIn("0 0 1 NOV-FEB *", ""):                    "write 11,12,1,2 instead",
		cronIn("0 22-2 * * *", ""):                       "write 22,23,0,1,2 instead",
		cronIn("0 0 * * FRI-MON", ""):                    "write 5,6,0,1 instead",
		cronIn("*/90 * * * *", ""):                       "interval trigger",
		cronIn("*,99 * * * *", ""):                       "minute 99",
		cronIn("1,,2 * * * *", ""):                       "empty item",
		cronIn("0 0 * * 5#6", ""):                        "is no weekday",
		cronIn("@every 5m", ""):                          "interval trigger",
		cronIn("@reboot", ""):                            "service manager",
		cronIn("CRON_TZ=UTC 0 2 * * *", ""):              "put the zone in timezone",
		cronIn("CRON_TZ=UTC", ""):                        "put the zone in timezone",
		cronIn(strings.Repeat("1,", 600), ""):            "over the limit",
		cronIn("@daily", "localtime"):                    "timezone:",
		cronIn("@daily", "local"):                        "timezone:",
		cronIn("@daily", "Europe//London"):               "timezone:",
		{}:                                               "kind: is required",
		{Kind: "daily"}:                                  "use cron, interval, once, webhook, nats or after",
		{Kind: Interval, EverySecs: 9}:                   "every_secs: 9 is outside 10-86400",
		{Kind: Interval, EverySecs: 86401}:               "every_secs:",
		{Kind: Interval, EverySecs: 10, Timezone: "UTC"}: "timezone: belongs to kind cron",
		{Kind: Once}:                                     "at: is required",
		{Kind: Once, At: now.AddDate(10, 0, 1)}:          "more than ten years ahead",
	} {
		_, err := trigger.Normalize("UTC", now)
		if _, ok := errors.AsType[*Error](err); !ok || !strings.Contains(err.Error(), want) {
			t.Errorf("%v: got %v, want %q", trigger, err, want)
		}
	}
}

func TestNormalize(t *testing.T) {
	now := instant("2026-01-01T00:00:00Z")
	for given, want := range map[Trigger]Trigger{
		cronIn(" 0\t2 * * * ", ""):                             cronIn("0 2 * * *", "Asia/Tokyo"),
		cronIn("@daily", "america/new_york"):                   cronIn("@daily", "America/New_York"),
		{Kind: Once, At: instant("2020-01-01T02:00:00+02:00")}: {Kind: Once, At: instant("2020-01-01T00:00:00Z")},
		{Kind: Interval, EverySecs: 10}:                        {Kind: Interval, EverySecs: 10},
	} {
		if got, err := given.Normalize("Asia/Tokyo", now); got != want || err != nil {
			t.Errorf("%v: got %v, %v, want %v", given, got, err, want)
		}
	}
}

func TestIntervalKeepsItsGrid(t *testing.T) {
	calendar := compile(t, Trigger{Kind: Interval, EverySecs: 70})
	created := instant("2026-01-01T00:00:00.25Z")
	first := calendar.Next(created, time.Time{})
	step := func(n int) time.Time { return created.Add(time.Duration(n) * 70 * time.Second) }
	if first != step(1) || calendar.Next(first, first) != step(2) || calendar.Next(step(1000).Add(-1), first) != step(1000) {
		t.Errorf("left the grid that starts at %v", first)
	}
	if count, previous, last := calendar.Span(first, step(1000).Add(time.Minute)); count != 1000 || previous != step(999) || last != step(1000) {
		t.Errorf("Span = %d, %v, %v", count, previous, last)
	}
	if count, previous, last := calendar.Span(first, first); count != 1 || !previous.IsZero() || last != first {
		t.Errorf("Span of one = %d, %v, %v", count, previous, last)
	}
}

func TestOnceFiresOnce(t *testing.T) {
	at := instant("2026-01-01T00:00:00Z")
	if got := compile(t, Trigger{Kind: Once, At: at}).Upcoming(at.Add(-1), 3); !slices.Equal(got, []time.Time{at}) {
		t.Errorf("got %v", got)
	}
}

func TestString(t *testing.T) {
	for secs, want := range map[int]string{10: "every 10s", 90: "every 1m30s", 600: "every 10m", 3600: "every 1h", 5400: "every 1h30m"} {
		if got := (Trigger{Kind: Interval, EverySecs: secs}).String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCalendarIsSafeToShare(t *testing.T) {
	calendar := compile(t, cronIn("0 0 L * *", "UTC"))
	var group sync.WaitGroup
	for month := time.January; month <= time.December; month++ {
		group.Go(func() {
			start := time.Date(2024, month, 1, 0, 0, 0, 0, time.UTC)
			for range 200 {
				if got := calendar.Next(start, time.Time{}); got != start.AddDate(0, 1, -1) {
					t.Errorf("after %v: got %v", start, got)
				}
			}
		})
	}
	group.Wait()
}

func FuzzCron(f *testing.F) {
	for _, v := range readVectors(f) {
		f.Add(v.Cron, v.After.Unix())
	}
	f.Fuzz(func(t *testing.T, cron string, unix int64) {
		calendar, err := cronIn(cron, "Australia/Lord_Howe").Compile()
		if _, parseErr := parseCron(cron); (err == nil) != (parseErr == nil) {
			t.Fatalf("the validator said %v, but compiling said %v", parseErr, err)
		}
		if err != nil {
			return
		}
		if cronIn(cron, "UTC").Words() == "" {
			t.Fatal("a valid cron has no words")
		}
		after := time.Unix(unix%(1<<33), 0)
		for _, next := range calendar.Upcoming(after, 3) {
			if !next.After(after) {
				t.Fatalf("%v does not follow %v", next, after)
			}
			after = next
		}
	})
}

func BenchmarkCompileAndNext(b *testing.B) {
	trigger, now := cronIn("*/15 9-17 * * MON-FRI", "Europe/Berlin"), instant("2026-01-01T00:00:00Z")
	for b.Loop() {
		compile(b, trigger).Next(now, now)
	}
}

func BenchmarkSpanOfTenYears(b *testing.B) {
	calendar, first := compile(b, cronIn("* * * * *", "Europe/Berlin")), instant("2026-01-01T00:00:00Z")
	for b.Loop() {
		calendar.Span(first, first.AddDate(10, 0, 0))
	}
}
