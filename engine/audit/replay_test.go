package audit

import (
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

func TestAReplayShowsWhatTheLiveStateShowedAndChangesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	db1 := w.host("db1", 1)
	w.create("long", profile("slow"))
	w.create("waits", cron("5 * * * *"))
	live := map[wire.ReplayQuery]string{}
	for i, moment := range []string{"00:59", "01:10", "02:40", "03:10"} {
		w.until(moment)
		for _, q := range []wire.ReplayQuery{{At: w.clock}, {Seq: w.last.Seq}, {At: w.clock, Prefix: "wa", Limit: 1}} {
			live[q] = indented(portray(w.state, home, q))
		}
		w.until(moment + ":01")
		if i == 1 {
			try(w.snapshots.Save(w.last.Head, w.last.At, w.snapshot))
		}
		if i == 2 {
			db1.leaves()
		}
	}
	head := w.last.Head
	for q, want := range live {
		if diff := cmp.Diff(want, indented(both(w, func(a *Auditor) (wire.Replay, error) { return a.Replay(w.ctx, home, q) }))); diff != "" {
			t.Errorf("%+v:\n%s", q, diff)
		}
	}
	then := must(w.Replay(w.ctx, home, wire.ReplayQuery{At: monday("01:10")}))
	if len(then.Runs) != 2 || then.Runs[0].Reason != events.DeferredCapacity || then.Hosts[0].Used != 1 || then.Eligibility[0].Hosts[0].State != events.Full {
		t.Errorf("at 01:10: %s", indented(then))
	}
	if before := must(w.Replay(w.ctx, home, wire.ReplayQuery{At: monday("00:00")})); before.Seq != 0 || len(before.Schedules) != 0 {
		t.Errorf("before the journal began: %+v", before)
	}
	if got := refusal(w.Replay(w.ctx, home, wire.ReplayQuery{Seq: 9999})); !strings.Contains(got, fmt.Sprint("up to ", head.Seq)) {
		t.Errorf("past its end: %s", got)
	}
	if info := must(w.log.Info(w.ctx)); info.Last != head.Seq {
		t.Errorf("the journal grew from %d to %d", head.Seq, info.Last)
	}
}

func TestAfterAWrongClockATimeMeansTheLastCommitMadeByThen(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.clock = w.clock.AddDate(3, 0, 0)
	w.create("ahead")
	w.clock = monday("00:40")
	w.create("corrected")
	if then := both(w, func(a *Auditor) (wire.Replay, error) {
		return a.Replay(w.ctx, home, wire.ReplayQuery{At: monday("00:45")})
	}); then.SchedulesTotal != 2 {
		t.Errorf("it shows %d schedules", then.SchedulesTotal)
	}
}

func TestADiffListsWhatChangedAndNotWhatMerelyFired(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	db1 := w.host("db1", 4)
	for _, name := range []string{"steady", "edited", "gone"} {
		w.create(name)
	}
	w.until("01:30")
	w.edit("edited", cron("0 6 * * *"), `"max_attempts":3`)
	do(w, decide.DeleteSchedule{ScheduleRef: ref("gone")})
	w.create("new", cron("0 6 * * *"))
	db1.leaves()
	w.until("01:45")
	var got []string
	for _, change := range both(w, func(a *Auditor) (wire.Diff, error) { return a.Diff(w.ctx, home, wire.DiffQuery{ToAt: monday("00:45")}) }).Changes {
		got = append(got, fmt.Sprint(change.Change, " ", change.Kind, " ", change.Name, " ", change.Fields))
	}
	if diff := cmp.Diff([]string{
		`changed schedule edited [max_attempts: 1 -> 3 trigger.cron: "0 * * * *" -> "0 6 * * *"]`,
		`removed schedule gone []`,
		`added schedule new []`,
		`changed host db1 [absence: (none) -> "has been offline since 2027-01-04 01:30:00 UTC" online: true -> false]`,
	}, got); diff != "" {
		t.Error(diff)
	}
}

func TestADiffSkipsToASnapshotBetweenItsMoments(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 4)
	w.create("edited")
	from := w.last.Seq
	since := wire.DiffQuery{ReplayQuery: wire.ReplayQuery{Seq: from}}
	do(w, decide.SaveScript{Project: home, Name: "ops/report", Source: "true"})
	w.until("05:30")
	try(w.snapshots.Save(w.last.Head, w.last.At, w.snapshot))
	w.edit("edited", cron("0 6 * * *"))
	diff := both(w, func(a *Auditor) (wire.Diff, error) { return a.Diff(w.ctx, home, since) })
	folded := uint64(0)
	must(w.Reporting(func(wire.Progress) { folded++ }).Diff(w.ctx, home, since))
	if diff.Total != 2 || folded > from {
		t.Errorf("it folded %d commits to find %s", folded, indented(diff))
	}
}

func TestAScheduleHistoryHasEachEditWithItsAuthorAndDiff(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	save := func(source string) {
		w.round(func(e *decide.Engine) {
			must(decide.Do(e, "bo", decide.SaveScript{Project: home, Name: "ops/report", Source: source}))
		})
	}
	const script = `"target":{"kind":"script","name":"ops/report"}`
	save("one\n")
	w.create("report", script)
	save("two\n")
	do(w, decide.PauseSchedule{ScheduleRef: ref("report")})
	w.edit("report", cron("0 6 * * *"))
	save("no longer its target\n")
	do(w, decide.DeleteSchedule{ScheduleRef: ref("report")})
	want := []string{
		`ana schedule.deleted [] ""`,
		`ana schedule.updated [enabled: false -> true target.kind: "script" -> "profile" target.name: "ops/report" -> "quick" trigger.cron: "0 * * * *" -> "0 6 * * *"] ""`,
		`ana schedule.paused [] ""`,
		`bo script.saved [] "@@ -1,1 +1,1 @@\n-one\n+two\n"`,
		`ana schedule.created [] ""`,
	}
	for _, limit := range []int{0, 1, 2} {
		var got []string
		for paging := (wire.Paging{Limit: limit}); got == nil || paging.Cursor != ""; {
			page := both(w, func(a *Auditor) (wire.Page[wire.Edit], error) {
				return a.ScheduleHistory(w.ctx, home, "report", paging)
			})
			for _, edit := range page.Items {
				got = append(got, fmt.Sprintf("%s %s %v %q", edit.By, edit.Type, edit.Fields, edit.Diff))
			}
			paging.Cursor = page.Next
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("in pages of %d:\n%s", limit, diff)
		}
	}
	if _, err := w.ScheduleHistory(w.ctx, home, "never", wire.Paging{}); !wire.Is(err, events.NotFound) {
		t.Errorf("a name that nothing had gives %v", err)
	}
}
