package history

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/google/go-cmp/cmp"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
)

func isProblem(err error, kind events.ProblemKind) bool {
	problem, is := errors.AsType[*events.Problem](err)
	return is && problem.Kind == kind
}

func TestListsJoinLiveAndFinishedRunsUnderEveryFilter(t *testing.T) {
	t.Parallel()
	w, random := newWorld(t), rand.New(rand.NewPCG(1, 2))
	var all []work
	status := map[events.RunID]events.Status{}
	statuses := []events.Status{events.Running, events.Succeeded, events.Failed, events.Skipped}
	for range 30 {
		var evs []events.Event
		for range 1 + random.IntN(5) {
			k := w.work([]events.ProjectName{"default", "other"}[random.IntN(2)], "a")
			if k.Project == "default" && random.IntN(2) == 0 {
				k.Schedule = "b"
			}
			all, status[k.Run], evs = append(all, k), events.Running, append(evs, k.start()...)
		}
		for _, k := range all {
			if status[k.Run] == events.Running && random.IntN(6) == 0 {
				status[k.Run] = statuses[1+random.IntN(3)]
				evs = append(evs, k.end(status[k.Run], 0)...)
			}
		}
		w.commit(evs...)
	}
	for _, name := range []events.ScheduleName{"", "a", "b"} {
		for _, wanted := range append(statuses, "") {
			q := RunQuery{Project: "default", Status: wanted, Limit: 1 + random.IntN(7)}
			if name != "" {
				q.Schedule, q.Name = scheduleID("default", name), []events.ScheduleName{"", name}[random.IntN(2)]
			}
			var want []events.RunID
			for _, k := range slices.Backward(all) {
				if k.Project == "default" && (name == "" || k.Schedule == name) && (wanted == "" || status[k.Run] == wanted) {
					want = append(want, k.Run)
				}
			}
			if diff := cmp.Diff(want, w.listed(q)); diff != "" || len(want) == 0 {
				t.Errorf("%+v lists %d runs:\n%s", q, len(want), diff)
			}
		}
	}
	if ids := w.listed(RunQuery{Project: "other", Schedule: scheduleID("default", "a")}); ids != nil {
		t.Errorf("another project lists the schedule's runs: %v", ids)
	}

	var want, got []events.RunID
	for _, k := range slices.Backward(all) {
		if k.Project == "default" && status[k.Run] != events.Succeeded && status[k.Run] != events.Skipped {
			want = append(want, k.Run)
		}
	}
	for q := (CardQuery{Project: "default", Statuses: []events.CardStatus{events.CardOpen, events.CardFailed}, Limit: 3}); got == nil || q.Cursor != ""; {
		cards, next, err := w.Cards(w.ctx, q)
		check(err)
		for _, card := range cards {
			got = append(got, card.Run)
		}
		q.Cursor = next
	}
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("the runs of the open and failed cards:\n%s", diff)
	}
}

func TestARunIsFoundByItsIDOrItsStartInItsOwnProjectOnly(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	k := w.work("default", "a")
	created := w.commit(k.start()...)
	for _, want := range []events.Status{events.Running, events.Failed} {
		for _, typed := range []events.RunID{k.Run, k.Run[:7], k.Run[:11], events.RunID(strings.ToUpper(string(k.Run)))} {
			if run := must(w.Run(w.ctx, "default", typed)); run.ID != k.Run || run.Status != want || run.Inputs != `{"n":1}` {
				t.Errorf("%s finds %+v", typed, run)
			}
			if _, err := w.Run(w.ctx, "other", typed); !isProblem(err, events.NotFound) {
				t.Errorf("another project asks for %s and gets %v", typed, err)
			}
		}
		if want == events.Running {
			w.commit(k.end(events.Failed, 0)...)
		}
	}
	for _, typed := range []events.RunID{"", "nightly", "------", k.Run + "0", "\x00\xff\xff\xff\xff\xff\xff"} {
		if _, err := w.Run(w.ctx, "default", typed); !isProblem(err, events.NotFound) {
			t.Errorf("%q gives %v", typed, err)
		}
	}
	if ids := w.listed(RunQuery{Project: "default", Before: projections.RunCursor{CreatedAt: noon.Add(2 * time.Second)}}); ids != nil {
		t.Errorf("before its own time, the list has %v", ids)
	}

	w.commit(&events.DispatchEnded{OfDispatch: k.OfDispatch})
	var types []events.Type
	entries := must(w.RunEvents(w.ctx, must(w.Run(w.ctx, "", k.Run))))
	for _, entry := range entries {
		types = append(types, events.TypeOf(entry.Event))
	}
	if want := []events.Type{"run.created", "step.dispatched", "step.finished", "run.finished", "dispatch.ended"}; !slices.Equal(types, want) {
		t.Errorf("its events are %v", types)
	}
	var back events.Entry
	check(json.Unmarshal(must(json.MarshalIndent(entries[0], "", " ")), &back))
	if diff := cmp.Diff(entries[0], back); diff != "" || back.Commit != created {
		t.Errorf("an entry of commit %d, through JSON:\n%s", back.Commit, diff)
	}
}

func TestHostScheduleRunsAndPeoplesCards(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	fire := func(id events.RunID, outcome events.Outcome) *events.HostScheduleFired {
		return &events.HostScheduleFired{About: events.About{Project: "default", Host: "db1", Run: id}, HostFire: events.HostFire{ID: "tidy", FiredAt: w.now, Outcome: outcome}}
	}
	w.commit(fire("first", events.OutcomeStarted))
	w.commit(fire("second", events.OutcomeSkippedBusy), &events.RunFinished{About: events.About{Project: "default", Run: "second"}, Ending: events.Ending{Status: events.Skipped}})
	if ids := w.listed(RunQuery{Host: "db1", HostSchedule: "tidy"}); !slices.Equal(ids, []events.RunID{"second", "first"}) {
		t.Errorf("the host schedule's runs are %v", ids)
	}

	about := events.About{Project: "default"}
	w.commit(&events.CardAdded{About: about, Card: "one"}, &events.CardAdded{About: about, Card: "two"})
	w.commit(&events.CardClosed{About: about, Card: "two", Status: events.CardDone, Message: "merged"})
	cards, next, err := w.Cards(w.ctx, CardQuery{Project: "default"})
	if err != nil || next != "" || len(cards) != 2 || cards[0].Message != "merged" || cards[1].Status != events.CardOpen {
		t.Errorf("the board is %+v, %v", cards, err)
	}
	if card := must(w.Card(w.ctx, "default", "two")); card.Status != events.CardDone {
		t.Errorf("the closed card is %+v", card)
	}
	if _, err := w.Card(w.ctx, "other", "two"); !isProblem(err, events.NotFound) {
		t.Errorf("another project gets %v", err)
	}
	if _, _, err := w.Cards(w.ctx, CardQuery{Project: "default", Cursor: "nonsense"}); !isProblem(err, events.Invalid) {
		t.Errorf("a bad cursor gives %v", err)
	}
}

func TestTrailsAndTimes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	about := events.About{Project: "default", Schedule: "a"}
	paused := w.commit(&events.SchedulePaused{About: about})
	resumed := w.commit(&events.ScheduleResumed{About: about})
	again := w.commit(&events.SchedulePaused{About: about})
	for _, c := range []struct {
		TrailQuery
		want []uint64
	}{
		{TrailQuery{}, []uint64{1, paused, resumed, again}},
		{TrailQuery{Limit: 2}, []uint64{resumed, again}},
		{TrailQuery{Limit: 2, Oldest: true, After: 1}, []uint64{paused, resumed}},
		{TrailQuery{Types: []events.Type{"schedule.paused"}, Before: again}, []uint64{paused}},
		{TrailQuery{After: again, Before: paused}, nil},
	} {
		c.Subject = OfSchedule("default", "a")
		var got []uint64
		for _, entry := range must(w.History.Trail(w.ctx, c.TrailQuery)) {
			got = append(got, entry.Commit)
		}
		if !slices.Equal(got, c.want) {
			t.Errorf("%+v gives commits %v, want %v", c.TrailQuery, got, c.want)
		}
	}

	last := w.now
	w.now = noon.AddDate(300, 0, 0)
	w.commit()
	w.now = last
	corrected := w.commit()
	for at, want := range map[time.Time]uint64{noon: 0, last.Add(-1): resumed, last: again, noon.AddDate(400, 0, 0): corrected} {
		if got := must(w.History.SeqAt(w.ctx, at)); got != want {
			t.Errorf("at %s the journal stood at %d, want %d", at, got, want)
		}
	}
}

func TestTheViewHealsItself(t *testing.T) {
	t.Parallel()
	tables := func(w *world) []string { return must(filepath.Glob(filepath.Join(w.config.Dir, storeDir, "*.sst"))) }
	for name, harm := range map[string]func(*world){
		"restart":     func(w *world) { w.reopen(func() {}) },
		"rebuild":     func(w *world) { check(w.History.Rebuild(w.ctx)) },
		"deleted":     func(w *world) { w.reopen(func() { check(os.RemoveAll(w.config.Dir)) }) },
		"a file lost": func(w *world) { w.reopen(func() { check(os.Remove(tables(w)[0])) }) },
		"a file overwritten": func(w *world) {
			w.reopen(func() {
				check(os.WriteFile(tables(w)[0], bytes.Repeat([]byte{7}, len(must(os.ReadFile(tables(w)[0])))), 0o600))
			})
		},
		"damage found later": func(w *world) {
			check(w.History.db.Set(in(tableRun).text("default").with(1).place(projections.RunCursor{CreatedAt: noon}), []byte("{"), pebble.NoSync))
			emptied := w.History.Changed()
			if _, _, err := w.Runs(w.ctx, RunQuery{Project: "default"}); !errors.Is(err, errUnreadable) {
				panic(err)
			}
			<-emptied
		},
		"commits not handed over": func(w *world) {
			w.deaf = true
			w.commit(&events.HostDrained{About: events.About{Host: "db1"}})
			w.deaf = false
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			first := w.finished("a", events.Succeeded)
			harm(w)
			second := w.finished("a", events.Failed)
			if ids := w.listed(RunQuery{Project: "default"}); !slices.Equal(ids, []events.RunID{second, first}) {
				t.Errorf("the runs are %v", ids)
			}
		})
	}
}

func TestAViewOfAnotherJournalIsEmptiedAndANewerOneRefused(t *testing.T) {
	t.Parallel()
	w, restored := newWorld(t), newWorld(t)
	w.finished("a", events.Succeeded)
	restored.finished("b", events.Failed)
	restored.config.Dir = w.config.Dir
	check(w.History.Close())
	restored.reopen(func() {})
	if head := restored.History.Head(); head != (events.Head{}) {
		t.Fatalf("it goes on from %+v", head)
	}
	soon, cancel := context.WithTimeout(w.ctx, 10*time.Millisecond)
	defer cancel()
	if _, _, err := restored.Runs(soon, RunQuery{Project: "default"}); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("a reader did not wait for the view: %v", err)
	}
	check(restored.History.CatchUp(w.ctx, restored.head.Seq))
	if runs, _, _ := restored.Runs(w.ctx, RunQuery{Project: "default"}); len(runs) != 1 || runs[0].Schedule != "b" {
		t.Errorf("the runs are %+v", runs)
	}

	check(restored.History.Close())
	check(os.WriteFile(filepath.Join(w.config.Dir, formatFile), []byte("3"), 0o600))
	if _, err := Open(w.ctx, restored.config); err == nil || !strings.Contains(err.Error(), "upgrade belfry") {
		t.Errorf("a newer view gives %v", err)
	}
}

func TestDroppingKeepsWhatIsRecentAndHowThingsStood(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	about := events.About{Project: "default", Schedule: "a"}
	var many []events.Event
	for range 1500 {
		k := w.work("default", "a")
		many = append(append(many, k.start()...), k.end(events.Succeeded, 0)...)
	}
	long := w.work("default", "a")
	w.commit(append(many, long.start()...)...)
	w.commit(&events.SchedulePaused{About: about})
	stood := w.commit(&events.SchedulePaused{About: about})
	cutoff := w.now.Add(time.Millisecond)
	w.commit(long.end(events.Failed, 0)...)
	recent := w.finished("a", events.Succeeded)

	check(w.History.DropBefore(w.ctx, cutoff))
	for _, id := range []events.ScheduleID{"", scheduleID("default", "a")} {
		if ids := w.listed(RunQuery{Project: "default", Schedule: id}); !slices.Equal(ids, []events.RunID{recent, long.Run}) {
			t.Errorf("%d runs are left", len(ids))
		}
	}
	trail := must(w.History.Trail(w.ctx, TrailQuery{Subject: OfSchedule("default", "a")}))
	if len(trail) != 2 || trail[1].Commit != stood || must(w.History.SeqAt(w.ctx, cutoff)) != stood {
		t.Errorf("the trail is %+v", trail)
	}
}

// BenchmarkAdd is the whole cost of a finished run, with flushes and compactions, among 100,000 schedules.
func BenchmarkAdd(b *testing.B) {
	w := newWorld(b)
	model := must(w.Run(w.ctx, "", w.finished("a", events.Succeeded)))
	owners := make([]events.ScheduleID, 100_000)
	for i := range owners {
		owners[i] = events.DeriveID[events.ScheduleID]("", int64(i))
	}
	runs := make([]*projections.Run, 100)
	for i := range runs {
		runs[i] = model.Copy()
	}
	commit, n := Commit{Commit: journal.Commit{Head: w.head, At: w.now}}, 0
	for b.Loop() {
		run := runs[n%len(runs)]
		run.ID, run.ScheduleID, run.Order = events.DeriveID[events.RunID]("", int64(n)), owners[n%len(owners)], projections.Order(n)
		run.Request, run.Steps[0].Dispatch = run.ID, events.HostFireDispatch(run.ID)
		n++
		if n%len(runs) == 0 {
			commit.Seq, commit.At = commit.Seq+1, commit.At.Add(time.Millisecond)
			check(w.History.Add(w.ctx, commit, projections.Finished{Runs: runs}))
		}
	}
	check(w.History.Sync(w.ctx))
	b.ReportMetric(float64(w.History.db.Metrics().Total().TablesSize)/float64(n), "disk-B/op")
}
