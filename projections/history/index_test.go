package history

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
)

// inventRun makes the nth of a series of finished runs, which are created a second apart.
func inventRun(r *rand.Rand, n, schedules, hosts int) *projections.Run {
	owner, created := r.IntN(schedules), noon.Add(time.Duration(n)*time.Second)
	name := events.ScheduleName(fmt.Sprint("s", owner))
	run := &projections.Run{
		ID: events.DeriveID[events.RunID]("invented", int64(n)), Order: projections.Order(n + 1), Project: "default", Schedule: name, ScheduleID: scheduleID("default", name),
		Attempt: 1, Cause: Causes[r.IntN(2)*r.IntN(3)], Target: events.Target{Kind: events.TargetScript, Name: fmt.Sprint("jobs/", owner%50)}, Inputs: events.EmptyObject,
		DueAt: created, CreatedAt: created, Ending: events.Ending{Status: []events.Status{events.Succeeded, events.Failed, events.Skipped}[r.IntN(2)*r.IntN(3)]},
	}
	run.Request, run.FinishedAt = run.ID, created.Add(time.Duration(r.IntN(600_000))*time.Millisecond+time.Second)
	for i := 0; i < 1+r.IntN(10)/9 && run.Status != events.Skipped; i++ {
		step := &projections.Step{Phase: events.PhaseDone, Attempt: 1}
		step.ID, step.Host, step.Ending = events.StepID(fmt.Sprint("step", i)), events.HostID(fmt.Sprint("h", r.IntN(hosts))), run.Ending
		step.Dispatch, step.StartedAt, step.FinishedAt = events.NewDispatchID(run.ID, step.ID, 1, 1), created.Add(time.Duration(r.IntN(900))*time.Millisecond), run.FinishedAt
		run.Steps = append(run.Steps, step)
	}
	return run
}

// store hands runs to the history in a commit that the journal does not have.
func (w *world) store(runs []*projections.Run) {
	head := w.History.Head()
	head.Seq++
	check(w.History.Add(w.ctx, Commit{Commit: journal.Commit{Head: head, At: w.now}}, projections.Finished{Runs: runs}))
}

// storeInvented stores runs in commits of any size and, but for a few, in about the order of their creation.
func (w *world) storeInvented(r *rand.Rand, count int) (all []*projections.Run) {
	for n := range count {
		all = append(all, inventRun(r, n, 12, 5))
	}
	arriving := slices.Clone(all)
	for range count / 10 {
		a, b := r.IntN(count), r.IntN(count)
		arriving[a], arriving[b] = arriving[b], arriving[a]
	}
	for len(arriving) > 0 {
		n := min(1+r.IntN(1+r.IntN(4)/3*700), len(arriving))
		w.store(arriving[:n])
		arriving = arriving[n:]
	}
	return all
}

// checkAgainst compares pages and statistics with what a plain reading of the runs gives.
func (w *world) checkAgainst(t *testing.T, r *rand.Rand, all []*projections.Run) {
	t.Helper()
	for trial := range 12 {
		q, wanted := RunQuery{Project: "default", Limit: 200}, slices.Clone(all)
		sometimes := func(narrow func(), passes func(*projections.Run) bool) {
			if trial > 0 && r.IntN(5) < 2 {
				narrow()
				wanted = slices.DeleteFunc(wanted, func(run *projections.Run) bool { return !passes(run) })
			}
		}
		sometimes(func() { q.RanOn = "h1" }, func(run *projections.Run) bool {
			return slices.ContainsFunc(run.Steps, func(s *projections.Step) bool { return s.Host == "h1" })
		})
		sometimes(func() { q.Target = "jobs/3" }, func(run *projections.Run) bool { return run.Target.Name == "jobs/3" })
		sometimes(func() { q.Cause = events.CauseRetry }, func(run *projections.Run) bool { return run.Cause == events.CauseRetry })
		sometimes(func() { q.Status = events.Failed }, func(run *projections.Run) bool { return run.Status == events.Failed })
		sometimes(func() { q.Since = all[r.IntN(len(all)/2)].CreatedAt }, func(run *projections.Run) bool { return !run.CreatedAt.Before(q.Since) })
		sometimes(func() { q.Until = all[len(all)/2+r.IntN(len(all)/2)].CreatedAt }, func(run *projections.Run) bool { return !run.CreatedAt.After(q.Until) })
		sometimes(func() {
			q.Schedules = map[events.ScheduleID]bool{scheduleID("default", "s3"): true, scheduleID("default", "s4"): true}
		}, func(run *projections.Run) bool { return run.Schedule == "s3" || run.Schedule == "s4" })
		var ids []events.RunID
		var took []int64
		failed := 0
		for _, run := range slices.Backward(wanted) {
			ids = append(ids, run.ID)
			if len(run.Steps) > 0 {
				took = append(took, run.FinishedAt.Sub(run.StartedAt()).Milliseconds())
			}
			if run.Status == events.Failed {
				failed++
			}
		}
		if got := w.listed(q); !slices.Equal(got, ids) {
			t.Fatalf("%+v lists %d runs, want %d", q, len(got), len(ids))
		}
		stats, grouped := must(w.Stats(w.ctx, StatsQuery{RunQuery: q})), 0
		for _, g := range stats.Groups {
			grouped += g.Runs()
		}
		if stats.Total.Runs() != len(ids) || grouped != len(ids) || stats.Total.Failed != failed {
			t.Fatalf("%+v counts %d runs, %d in groups and %d failed, want %d and %d failed", q, stats.Total.Runs(), grouped, stats.Total.Failed, len(ids), failed)
		}
		slices.Sort(took)
		if got := stats.Total.Duration(); len(took) > 0 {
			want := took[(len(took)*95+99)/100-1]
			if off := max(got.P95-want, want-got.P95); got.Max != took[len(took)-1] || off*100 > want || off > 0 && len(took) <= mostExact {
				t.Fatalf("%+v gives %+v for %d runs, want a p95 of %d", q, got, len(took), want)
			}
		}
	}
}

func TestTheIndexAgreesWithTheRunsAfterAnUpgradeAndADrop(t *testing.T) {
	t.Parallel()
	w, r := newWorld(t), rand.New(rand.NewPCG(1, 2))
	all := w.storeInvented(r, 2500)
	w.checkAgainst(t, r, all)

	// The journal has none of these runs, as if it had been trimmed.
	check(write(w.History.db, func(ws *writes) {
		ws.delete(indexedKey)
		ws.deleteRange(in(tableTags), in(tableFigures).end())
		setRecord(ws, headKey, &position{w.head, w.now})
	}))
	w.reopen(func() { check(os.WriteFile(filepath.Join(w.config.Dir, formatFile), []byte("1"), 0o600)) })
	w.checkAgainst(t, r, all)

	cutoff := all[1400].CreatedAt
	check(w.History.DropBefore(w.ctx, cutoff))
	late := inventRun(r, -5, 12, 5)
	w.store([]*projections.Run{late})
	w.checkAgainst(t, r, append([]*projections.Run{late}, slices.DeleteFunc(all, func(run *projections.Run) bool { return run.FinishedAt.Before(cutoff) })...))
}

func TestAnIndexWhoseColumnsDisagreeIsDamage(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.finished("a", events.Succeeded)
	check(w.History.db.Merge(w.History.blocks["default"].key(tableFigures), []byte{1}, pebble.NoSync))
	if _, err := w.Stats(w.ctx, StatsQuery{RunQuery: RunQuery{Project: "default"}}); !isDamage(err) {
		t.Errorf("got %v", err)
	}
}

// BenchmarkQueries reads a million runs of 1,000 schedules on 100 hosts, or 20,000 with -short.
func BenchmarkQueries(b *testing.B) {
	w, r, count := newWorld(b), rand.New(rand.NewPCG(1, 2)), 1_000_000
	if testing.Short() {
		count = 20_000
	}
	w.ctx = b.Context()
	var created []events.Event
	team := map[events.ScheduleID]bool{}
	for i := range 1000 {
		s := schedule("default", events.ScheduleName(fmt.Sprint("s", i)))
		created = append(created, s)
		if i%100 == 0 {
			team[s.ID] = true
		}
	}
	w.commit(created...)
	for n := 0; n < count; n += 4 {
		w.store([]*projections.Run{inventRun(r, n, 1000, 100), inventRun(r, n+1, 1000, 100), inventRun(r, n+2, 1000, 100), inventRun(r, n+3, 1000, 100)})
	}
	check(w.History.Sync(w.ctx))
	end := noon.Add(time.Duration(count) * time.Second)
	for _, c := range []struct {
		name   string
		filter RunFilter
	}{
		{"range", RunFilter{Since: noon, Until: noon.Add(time.Hour)}},
		{"host", RunFilter{RanOn: "h7"}},
		{"target", RunFilter{Target: "jobs/7"}},
		{"label", RunFilter{Schedules: team}},
		{"cause", RunFilter{Cause: events.CauseManual}},
		{"host+target+cause", RunFilter{RanOn: "h7", Target: "jobs/7", Cause: events.CauseManual}},
		{"no-match", RunFilter{RanOn: "absent"}},
	} {
		b.Run("page/"+c.name, func(b *testing.B) {
			for b.Loop() {
				_, _, err := w.Runs(w.ctx, RunQuery{Project: "default", RunFilter: c.filter})
				check(err)
			}
		})
	}
	all := RunQuery{Project: "default", Limit: 1000, RunFilter: RunFilter{Since: noon, Until: end}}
	one := all
	one.Schedule, one.Name = scheduleID("default", "s7"), "s7"
	for name, q := range map[string]StatsQuery{"all": {RunQuery: all, Order: "duration"}, "chart": {RunQuery: one, Bucket: end.Sub(noon) / 100}} {
		b.Run("stats/"+name, func(b *testing.B) {
			for b.Loop() {
				for _, g := range must(w.Stats(w.ctx, q)).Groups {
					_, _ = g.Duration(), g.Lateness()
				}
			}
		})
	}
}
