package trigger

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestCronsOfOtherDialectsAreRefusedWithBothReadings(t *testing.T) {
	for cron, wants := range map[string][]string{
		"0 0 3 * * ?":        {`seconds first, as in Spring and Quartz, it means "At 03:00 every day"`, "with the year last", `"0 3 * * *" or "0 0 3 * *"`},
		"0 */5 * * * *":      {"Every 5 minutes", `"*/5 * * * *" or "0 */5 * * *"`},
		"*/10 * * * * *":     {"at second */10", "interval trigger"},
		"0 0 12 * * MON":     {`write five fields: "0 12 * * MON"`},
		"0 15 10 ? * 6":      {`"15 10 * * 6"`, "from 1 for Sunday"},
		"0 18 ? * MON-FRI *": {`"0 18 * * MON-FRI"`},
		"0 12 ? * 2 *":       {"from 1 for Sunday"},
		"0 12 ? * 2 2030":    {"Tuesday in crontab is Monday in AWS", `"0 12 * * 2 2030"`},
		"0 12 ? * 6L 2030":   {"Saturday in crontab is Friday in AWS"},
		"0 0 1 1 * */4":      {"must name a year"},
		"0 0 12 * * ? *":     {`write "0 12 * * ?"`},
	} {
		_, err := CompileIn(cron, time.UTC)
		if err == nil {
			err = CheckDialect(cron)
		}
		for _, want := range wants {
			if !strings.Contains(fmt.Sprint(err), want) {
				t.Errorf("%s: want %q in %v", cron, want, err)
			}
		}
	}
	for _, cron := range []string{"0 3 * * *", "0 3 ? * 2", "@daily", "0 0 1 1 * 2030-2040/2", "0 12 ? * MON#2 2030", "0 12 * * 2 2030"} {
		if err := CheckDialect(cron); err != nil {
			t.Error(err)
		}
	}
}

func TestMayMatchMissesNoOccurrence(t *testing.T) {
	rapid.Check(t, func(rt *rapid.T) {
		var fields []string
		for _, choices := range [][]string{
			{"*", "0", "30", "*/7"}, {"*", "0", "1", "2", "23"}, {"*", "?", "*/2", "1", "31", "L", "LW", "1W", "15W", "31W", "8-14"},
			{"*", "2", "3,10,11"}, {"*", "0", "*/2", "5L", "0#2", "1-5"}, {"", "", "2028,2030"},
		} {
			fields = append(fields, rapid.SampledFrom(choices).Draw(rt, "field"))
		}
		cron := Trigger{Kind: Cron, Cron: strings.Join(fields, " "), Timezone: rapid.SampledFrom([]string{"UTC", "Europe/London", "America/Havana", "Australia/Lord_Howe"}).Draw(rt, "zone")}
		calendar, err := cron.Compile()
		if err != nil {
			rt.Fatal(err)
		}
		after := time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC).AddDate(0, 0, rapid.IntRange(0, 700).Draw(rt, "day"))
		length := time.Duration(rapid.IntRange(0, 3000).Draw(rt, "minutes")) * time.Minute
		for _, at := range calendar.Upcoming(after, 40) {
			if !MayMatch(cron.Cron, cron.Timezone, at.Add(-length), at) || !MayMatch(cron.Cron, cron.Timezone, at, at.Add(length)) {
				rt.Fatalf("%s is said not to match at %s", cron, at)
			}
		}
	})
	noon := time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	for _, cron := range []string{"0 22 * * *", "* * L * *", "* * * 2 *", "* * * * FRI", "* * * * * 2030"} {
		if MayMatch(cron, "UTC", noon.Add(-time.Hour), noon) {
			t.Errorf("%s was not ruled out", cron)
		}
	}
}
