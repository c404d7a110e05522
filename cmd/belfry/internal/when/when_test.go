package when

import (
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/events/trigger"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	london, _ := trigger.Zone("Europe/London")
	now := time.Date(2027, 7, 10, 14, 0, 0, 0, london)
	for _, c := range []struct {
		text string
		lean Lean
		want string
	}{
		{"now", Past, "2027-07-10T13:00:00Z"},
		{"2h ago", Future, "2027-07-10T11:00:00Z"},
		{"In 10 minutes", Past, "2027-07-10T13:10:00Z"},
		{"2d", Past, "2027-07-08T13:00:00Z"},
		{"02:00", Past, "2027-07-10T01:00:00Z"},
		{"02:00", Future, "2027-07-11T01:00:00Z"},
		{"3 PM", Past, "2027-07-09T14:00:00Z"},
		{"yesterday 2am", Future, "2027-07-09T01:00:00Z"},
		{"tomorrow", Past, "2027-07-10T23:00:00Z"},
		{" 2027-01-05  09:30 ", Past, "2027-01-05T09:30:00Z"},
		{"2027-07-01T09:30", Past, "2027-07-01T08:30:00Z"},
		{"2027-07-01t09:30:00z", Past, "2027-07-01T09:30:00Z"},
		{"2027-07-01 09:30 +02:00", Past, "2027-07-01T07:30:00Z"},
		{"2027-07-01 09:30 utc", Past, "2027-07-01T09:30:00Z"},
		{"09:00 Asia/Tokyo", Future, "2027-07-11T00:00:00Z"},
		{"2027-10-31 01:30", Past, "2027-10-31T00:30:00Z"},
		{"2027-10-31 01:30 GMT", Past, "2027-10-31T01:30:00Z"},
		{"2027-03-28 01:30", Past, "the clocks skip"},
		{"2027-07-01 09:30 CST", Past, "cannot tell"},
		{"01/02/2027", Past, "is not a time"},
		{"2027-02-30", Past, "is not a time"},
		{"", Past, "is not a time"},
	} {
		at, err := Time(c.text, now, c.lean)
		got := at.Format(time.RFC3339)
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, c.want) {
			t.Errorf("%q gives %s, not %s", c.text, got, c.want)
		}
	}
}

func TestAPrintedTimeReadsBack(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone, _ := trigger.Zone(rapid.SampledFrom([]string{"UTC", "Europe/London", "America/New_York", "Asia/Kathmandu", "Australia/Lord_Howe", "America/Sao_Paulo"}).Draw(t, "zone"))
		_, change := time.Unix(rapid.Int64Range(1.5e9, 2.1e9).Draw(t, "near"), 0).In(zone).ZoneBounds()
		if change.IsZero() {
			change = time.Unix(1.8e9, 0)
		}
		at := change.Add(time.Duration(rapid.IntRange(-7200, 7200).Draw(t, "seconds")) * time.Second)
		text := display.TimeIn(at, zone)
		if got, err := Time(text, at.In(zone), Past); err != nil || !got.Equal(at) {
			t.Fatalf("%s reads as %v, %v", text, got, err)
		}
	})
}
