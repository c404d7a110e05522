package trigger

import (
	"slices"
	"testing"
)

func TestWords(t *testing.T) {
	for cron, want := range map[string]string{
		"* * * * *":             "Every minute",
		"*/15 9-17 * * MON-FRI": "Every 15 minutes from 09:00 to 17:45, on Monday to Friday",
		"*/25 * * * *":          "At minutes 0, 25 and 50 of every hour",
		"17 * * * *":            "At minute 17 of every hour",
		"30 8-18 * * *":         "At minute 30 of every hour from 08:30 to 18:30 every day",
		"5 */2 * * *":           "Every 2 hours from 00:05",
		"@hourly":               "Every hour, on the hour",
		"0 2 * * *":             "At 02:00 every day",
		"0 2,14 * * 0,6":        "At 02:00 and 14:00, on Saturday and Sunday",
		"0 0 13 * FRI":          "At 00:00, on day 13 of the month and also on Friday",
		"0 0 1-31 * FRI":        "At 00:00 every day",
		"0 0 */10 * MON":        "At 00:00, on days 1, 11, 21 and 31 of the month if it falls on Monday",
		"0 0 L,15W 1-3 * 2030":  "At 00:00, on the last day and the weekday nearest day 15 of the month, in January to March, in 2030",
		"0 0 ? * 5#3":           "At 00:00, on the third Friday of the month",
		"nonsense":              "",
	} {
		if got := cronIn(cron, "UTC").Words(); got != want {
			t.Errorf("%s: got %q, want %q", cron, got, want)
		}
	}
	if got := (Trigger{Kind: Interval, EverySecs: 7200}).Words(); got != "Every 2 hours" {
		t.Errorf("got %q", got)
	}
}

func TestClockChanges(t *testing.T) {
	const spring, autumn = "On 2027-03-28 clocks go forward from 01:00 to 02:00: ", "On 2027-10-31 clocks go back from 02:00 to 01:00: "
	for trigger, want := range map[Trigger][]string{
		cronIn("30 1 * * *", "Europe/London"):                                          {spring + "the 01:30 fire moves to 02:00.", autumn + "the 01:30 fire happens once, in the first pass."},
		cronIn("*/5 * * * *", "Europe/London"):                                         {spring + "the 12 fires in between become one at 02:00.", autumn + "nothing fires in the second pass, unless it is a project's schedule with repeat_hour set."},
		{Kind: Cron, Cron: "0 1 * OCT *", Timezone: "Europe/London", RepeatHour: true}: {autumn + "fires in between happen twice, once in each pass."},
		cronIn("0 2 * * *", "Europe/London"):                                           nil,
		{Kind: Interval, EverySecs: 60}:                                                nil,
	} {
		var got []string
		for _, change := range compile(t, trigger).ClockChanges(instant("2027-01-01T00:00:00Z"), instant("2028-01-01T00:00:00Z")) {
			got = append(got, change.Sentence)
		}
		if !slices.Equal(got, want) {
			t.Errorf("%v: got %q, want %q", trigger, got, want)
		}
	}
}
