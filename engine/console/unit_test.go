package console

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections"
)

func formOf(zone *time.Location, pairs ...string) *form {
	f := &form{values: url.Values{}, zone: zone}
	for i := 0; i < len(pairs); i += 2 {
		f.values.Set(pairs[i], pairs[i+1])
	}
	return f
}

func TestSecondsReadBackAsShown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		n := rapid.IntRange(0, 3660*86400).Draw(t, "seconds")
		if f := formOf(time.UTC, "x", secs(n)); f.seconds("x") != n || f.err != nil {
			t.Fatalf("%q is read as %d: %v", secs(n), f.seconds("x"), f.err)
		}
	})
	for _, text := range []string{"soon", "1.5", "500ms"} {
		if f := formOf(time.UTC, "x", text); f.seconds("x") >= 0 && f.err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}

func TestInstantsAcrossClockChanges(t *testing.T) {
	berlin, _ := trigger.Zone("Europe/Berlin")
	// Both passes of the repeated hour look the same in the field.
	for _, text := range []string{"2030-10-27T00:30:00.25Z", "2030-10-27T01:30:00.25Z"} {
		saved, _ := time.Parse(time.RFC3339, text)
		shown := (&frame{Zone: berlin}).Instant("at", "", saved)
		if got := formOf(berlin, "at", "2030-10-27T02:30", "at.exact", shown.Exact).instant("at"); !got.Equal(saved) {
			t.Errorf("%s, left alone, became %s", saved, got)
		}
		if got := formOf(berlin, "at", "2030-07-01T12:00", "at.exact", shown.Exact).instant("at"); instant(got) != "2030-07-01T10:00:00Z" {
			t.Errorf("noon in Berlin became %s", got)
		}
	}
	if f := formOf(berlin, "at", "2030-03-31T02:30"); f.instant("at").IsZero() || f.err == nil {
		t.Error("a time in the spring gap was taken")
	}
}

func TestProse(t *testing.T) {
	for text, want := range map[string]string{
		"run `a <b>` or `c": "run <code>a &lt;b&gt;</code> or `c",
		"run 011c5728-d345-8a71-a641-fa162f7a57e3 at 2030-01-02 03:04:05 UTC": `run 011c5728 at <time datetime="2030-01-02T03:04:05.000Z" data-as="at">2030-01-02 03:04:05 UTC</time>`,
	} {
		if got := string(prose(text)); got != want {
			t.Errorf("prose(%q) = %s", text, got)
		}
	}
}

func TestStepsNeverOverlapAndFollowTheirNeeds(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		nodes := make([]graphNode, rapid.IntRange(2, 14).Draw(t, "steps"))
		for i := range nodes {
			nodes[i].ID = events.StepID(fmt.Sprint(i))
			for _, earlier := range nodes[:i] {
				if rapid.IntRange(0, 3).Draw(t, "needs") == 0 {
					nodes[i].Needs = append(nodes[i].Needs, earlier.ID)
				}
			}
		}
		g := layOut(rapid.Permutation(nodes).Draw(t, "order"))
		for _, a := range g.Nodes {
			if a.Y < 0 || a.Y+nodeHeight > g.Height || a.X+nodeWidth > g.Width {
				t.Fatalf("%+v is outside the picture", a)
			}
			for _, b := range g.Nodes {
				if a.ID != b.ID && a.X == b.X && a.Y <= b.Y && b.Y < a.Y+nodeHeight || slices.Contains(a.Needs, b.ID) && a.X <= b.X {
					t.Fatalf("%+v and %+v are misplaced", a, b)
				}
			}
		}
	})
}

func TestALaneElidesOnlyFiresThatDoNotFit(t *testing.T) {
	v := &visit{frame: frame{Now: time.Date(2030, 1, 1, 12, 0, 45, 0, time.UTC), Zone: time.UTC}}
	minutely := &projections.Schedule{Routine: &projections.Routine{Trigger: trigger.Trigger{Kind: trigger.Cron, Cron: "* * * * *", Timezone: "UTC"}, Policy: &events.Policy{}}}
	minutely.NextDue = v.Now.Add(15 * time.Second)
	for back, want := range map[time.Duration][2]int{5 * time.Minute: {3, 0}, time.Hour: {30, 0}, day: {1, 1}} {
		var l lane
		v.drawComing(&l, axis{v.Now.Add(-back), v.Now.Add(back / 2)}, minutely)
		if got := [2]int{len(l.Coming), len(l.Elided)}; got != want {
			t.Errorf("over %s there are %v marks and dotted lines, want %v", back, got, want)
		}
	}
}

func TestTicksAreFewAndInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		zone, _ := trigger.Zone(rapid.SampledFrom([]string{"UTC", "Europe/Berlin", "Asia/Kathmandu", "America/Santiago"}).Draw(t, "zone"))
		from := time.Unix(rapid.Int64Range(1.8e9, 1.9e9).Draw(t, "from"), 0)
		ticks := axis{from, from.Add(events.Seconds(rapid.IntRange(60, 400*86400).Draw(t, "length")))}.ticks(9, zone)
		if len(ticks) < 2 || len(ticks) > 11 || !slices.IsSortedFunc(ticks, func(a, b tick) int { return cmp.Compare(a.At, b.At) }) {
			t.Fatalf("the ticks are %v", ticks)
		}
	})
}
