package audit

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

func TestAForecastIsWhatThenHappens(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 8)
	w.create("skips", profile("slow"))
	w.create("queues", profile("slow"), `"on_overlap":"queue"`, `"queue_cap":1`, cron("7 * * * *"))
	w.create("spread", `"jitter_secs":900`, `"trigger":{"kind":"interval","every_secs":5000}`)
	w.create("rationed", `"max_runs_per_day":5`)
	w.create("quiet", `"blackouts":[{"cron":"30 8 * * *","duration_secs":7200}]`, `"end_at":"2027-01-04T12:00:00Z"`)
	w.create("once", `"trigger":{"kind":"once","at":"2027-01-04T09:09:09Z"}`)
	w.create("off", `"enabled":false`)
	// By now each has a length, and some runs are going and queued.
	w.until("03:20")

	forecast := both(w, func(a *Auditor) (wire.Forecast, error) {
		return a.Forecast(w.ctx, home, wire.ForecastQuery{Secs: 23 * 3600})
	})
	w.until(forecast.To.Format(time.RFC3339))
	var foreseen, happened []string
	for _, fire := range forecast.Fires {
		foreseen = append(foreseen, fmt.Sprint(fire.At, " ", fire.Name, " ", fire.Skip))
	}
	for _, entry := range paged(w, w.Auditor, everything, wire.EventFilter{Since: forecast.From, Type: "run.created,run.skipped"}, 1000) {
		var reason events.Reason
		if skipped, is := entry.Event.(*events.RunSkipped); is {
			reason = skipped.Reason
		}
		happened = append(happened, fmt.Sprint(entry.At, " ", entry.Event.Concerns().Schedule, " ", reason))
	}
	slices.Sort(foreseen)
	slices.Sort(happened)
	if diff := cmp.Diff(happened, foreseen); diff != "" || len(happened) < 80 {
		t.Errorf("of %d fires:\n%s", len(happened), diff)
	}
}

func TestAForecastSaysWhichCapsWillBeExceeded(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 2)
	away := w.host("away", 1)
	away.offer.Profiles = []events.ProfileOffer{{Name: "rare"}}
	away.boots().leaves()
	w.configure(`{"autonomy":{"parked_concurrency":1}}`)
	for _, name := range []string{"a", "b", "c"} {
		w.create("crowd-"+name, cron("0 2 * * *"))
	}
	w.create("full", cron("0 3 * * *"), `"locks":["db"]`)
	w.create("incremental", cron("0 3 * * *"), `"locks":["db"]`)
	w.create("stranded", cron("0 4,5 * * *"), profile("rare"), `"on_overlap":"parallel"`)
	do(w, decide.SaveHostSchedule{HostScheduleRef: decide.HostScheduleRef{Host: "db1"}, Profile: new(events.ProfileName("quick")), Cron: new("0 8 * * *"), Dir: new("/srv")})

	forecast := must(w.Forecast(w.ctx, home, wire.ForecastQuery{Secs: 12 * 3600}))
	var got []string
	for _, warning := range forecast.Warnings {
		got = append(got, fmt.Sprint(warning.First.Format("15:04 "), warning.Cap, " ", warning.Fires))
	}
	if diff := cmp.Diff([]string{"02:00 max_workers 1", "03:00 lock 1", "04:00 no_host 2", "05:00 parked_concurrency 1"}, got); diff != "" {
		t.Error(diff)
	}
	last := forecast.Schedules[len(forecast.Schedules)-1]
	if forecast.Total != 8 || last.Name != "db1/quick" || !last.First.Equal(monday("07:00")) || forecast.Schedules[0].Placements[0].Hosts[0].Host != "db1" {
		t.Errorf("the forecast is %s", indented(forecast))
	}
	if _, err := w.Forecast(w.ctx, home, wire.ForecastQuery{Secs: 400 * 86400}); !wire.Is(err, events.Invalid) {
		t.Errorf("over a year gives %v", err)
	}
}

func TestAForecastCountsLiveRunsAndEachStepAndChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 1)
	do(w, decide.SaveWorkflow{Project: home, Name: "ops/two", Spec: parse[events.WorkflowSpec](`{"steps":[{"id":"a","profile":"quick"},{"id":"b","needs":["a"],"profile":"slow"}]}`)})
	w.create("long", `"target":{"kind":"workflow","name":"ops/two"}`, cron("0 1,3 * * *"), `"locks":["db"]`)
	w.create("locked", cron("30 3 * * *"), `"locks":["db"]`)
	w.create("crowded", cron("45 3 * * *"))
	w.until("03:10")
	snapshot := func() []string {
		var text strings.Builder
		try(w.snapshot(&text))
		return slices.Sorted(strings.Lines(text.String()))
	}
	before := snapshot()
	forecast := must(w.Forecast(w.ctx, home, wire.ForecastQuery{Secs: 3 * 3600}))
	if diff := cmp.Diff(before, snapshot()); diff != "" {
		t.Errorf("the live state changed:\n%s", diff)
	}
	if got := forecast.Warnings; len(got) < 2 || got[0].Cap != "lock" || !strings.HasSuffix(got[0].Sentence, "wait is 1h3s.") && !strings.HasSuffix(got[0].Sentence, "wait is 1h0m3s.") ||
		!slices.ContainsFunc(got, func(w wire.ForecastWarning) bool { return w.Cap == "max_workers" }) {
		t.Errorf("the warnings are %s", indented(got))
	}
}

func TestAForecastPlaysOutHoldsReplacementsBoardsAndOfflineHosts(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	db1 := w.host("db1", 2)
	db1.offer.Profiles = append(db1.offer.Profiles, events.ProfileOffer{Name: "agent", Board: true})
	db1.boots()
	away := w.host("away", 1)
	for _, name := range []events.ProfileName{"quick", "slow"} {
		do(w, decide.SaveHostSchedule{HostScheduleRef: decide.HostScheduleRef{Host: "away"}, Profile: &name, Cron: new("0 8 * * *"), Dir: new("/srv")})
	}
	away.leaves()
	w.create("replaces", profile("slow"), `"on_overlap":"parallel"`, cron("0 1 * * *"))
	w.until("02:40")
	w.edit("replaces", profile("slow"), `"on_overlap":"replace"`)
	w.create("board", profile("agent"), cron("*/5 * * * *"))
	w.downUntil("02:41", decide.Term{Restored: true})

	forecast := must(w.Forecast(w.ctx, home, wire.ForecastQuery{Secs: 5 * 3600}))
	var got []string
	for _, s := range forecast.Schedules {
		got = append(got, fmt.Sprint(s.Name, " ", s.Fires, " ", s.Skipped))
	}
	for _, warning := range forecast.Warnings {
		got = append(got, fmt.Sprint(warning.Cap, " ", warning.Fires))
	}
	if diff := cmp.Diff([]string{"board 60 0", "replaces 5 0", "away/quick 1 0", "away/slow 1 1", "firing_held 65", "max_workers 1"}, got); diff != "" {
		t.Error(diff)
	}
}

func TestAForecastEndsWhereItsBacklogPassesTheLimit(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 1)
	steps := make([]events.Step, 1000)
	for i := range steps {
		steps[i] = events.Step{ID: events.StepID(fmt.Sprint("s", i)), Profile: "quick"}
		if i > 0 {
			steps[i].Needs = []events.StepID{steps[i-1].ID}
		}
	}
	do(w, decide.SaveWorkflow{Project: home, Name: "ops/big", Spec: events.WorkflowSpec{Steps: steps}})
	w.create("flood", `"target":{"kind":"workflow","name":"ops/big"}`, `"on_overlap":"parallel"`, `"trigger":{"kind":"interval","every_secs":10}`)
	forecast := must(w.Forecast(w.ctx, home, wire.ForecastQuery{Secs: 366 * 86400}))
	if forecast.Total > 51 || forecast.To.Sub(forecast.From) > time.Hour {
		t.Errorf("it has %d fires, up to %s", forecast.Total, forecast.To)
	}
}
