package events_test

import (
	"testing"
	"time"

	"github.com/belfry/belfry/events"
)

func TestWindowsHoldTheirStartAndNotTheirEnd(t *testing.T) {
	for _, c := range []struct {
		window        events.Window
		opens, closes string
	}{
		{events.Window{Cron: "0 22 * * FRI", DurationSecs: 7200, Timezone: "Europe/London"}, "2027-07-02T21:00:00Z", "2027-07-02T23:00:00Z"},
		{events.Window{Date: "2027-12-25", Timezone: "Pacific/Kiritimati"}, "2027-12-24T10:00:00Z", "2027-12-25T10:00:00Z"},
		// That day had no midnight, and 23 hours.
		{events.Window{Date: "2018-11-04", Timezone: "America/Sao_Paulo"}, "2018-11-04T03:00:00Z", "2018-11-05T02:00:00Z"},
	} {
		opens, _ := time.Parse(time.RFC3339, c.opens)
		closes, _ := time.Parse(time.RFC3339, c.closes)
		for at, want := range map[time.Time]bool{opens.Add(-1): false, opens: true, closes.Add(-1): true, closes: false} {
			if c.window.Contains(at) != want {
				t.Errorf("%+v holds %s: want %v", c.window, at, want)
			}
		}
	}
}
