package history

import (
	"context"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/broker"
	"github.com/belfry/belfry/projections"
)

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

var noon = time.Date(2027, 3, 1, 12, 0, 0, 0, time.UTC)

// world is a real journal, the state made from it, and a history that is fed as a server feeds it.
type world struct {
	View
	ctx     context.Context
	config  Config
	journal *journal.Journal
	mu      sync.RWMutex
	state   *projections.State
	head    events.Head
	now     time.Time
	made    int64
	// deaf keeps commits from the history.
	deaf bool
}

func newWorld(t testing.TB) *world {
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	t.Cleanup(cancel)
	server := must(broker.Start(ctx, broker.Config{Name: "ash", Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(server.Stop)
	conn := must(server.Connect())
	t.Cleanup(conn.Close)
	w := &world{ctx: ctx, journal: must(journal.Open(ctx, conn, 1)), state: projections.New(), now: noon}
	w.config = Config{Dir: filepath.Join(t.TempDir(), "history"), Journal: w.journal, Output: must(w.journal.OpenOutput(ctx))}
	w.View = View{History: must(Open(ctx, w.config)), Read: func(_ context.Context, read func(*projections.State) error) error {
		w.mu.RLock()
		defer w.mu.RUnlock()
		return read(w.state)
	}}
	t.Cleanup(func() { w.History.Close() })
	w.commit(&events.HostJoined{About: events.About{Host: "db1"}, Projects: []events.ProjectName{"default"}},
		&events.ProjectCreated{About: events.About{Project: "default"}}, &events.ProjectCreated{About: events.About{Project: "other"}},
		schedule("default", "a"), schedule("default", "b"), schedule("other", "a"))
	return w
}

func (w *world) reopen(meanwhile func()) {
	check(w.History.Close())
	meanwhile()
	w.History = must(Open(w.ctx, w.config))
}

func encode(evs []events.Event) (lines [][]byte) {
	for _, e := range evs {
		lines = append(lines, must(events.AppendLine(nil, e)))
	}
	return lines
}

// commit moves the clock a second on.
func (w *world) commit(evs ...events.Event) uint64 {
	w.now = w.now.Add(time.Second)
	commit := Commit{must(w.journal.Append(w.ctx, w.head, w.now, "ash", encode(evs))), evs}
	w.mu.Lock()
	finished := must(Fold(w.state, commit))
	w.mu.Unlock()
	w.head = commit.Head
	if !w.deaf {
		check(w.History.Add(w.ctx, commit, finished))
	}
	return commit.Seq
}

var backup = events.Target{Kind: events.TargetProfile, Name: "backup"}

func scheduleID(project events.ProjectName, name events.ScheduleName) events.ScheduleID {
	return events.DeriveID[events.ScheduleID](fmt.Sprint(project, "/", name))
}

func schedule(project events.ProjectName, name events.ScheduleName) *events.ScheduleCreated {
	draft := events.ScheduleDraft{Name: name, Trigger: trigger.Trigger{Kind: trigger.Interval, EverySecs: 10}, Target: backup, Inputs: `{"n":1}`}
	return &events.ScheduleCreated{About: events.About{Project: project, Schedule: name, By: "ana"}, ID: scheduleID(project, name), Spec: must(draft.Spec("UTC", noon))}
}

// work is one run of a schedule, on host db1.
type work struct{ events.OfDispatch }

func (w *world) work(project events.ProjectName, name events.ScheduleName) work {
	w.made++
	id := events.DeriveID[events.RunID]("run", w.made)
	return work{events.OfDispatch{
		About: events.About{Project: project, Schedule: name, Run: id, Host: "db1"},
		Step:  events.MainStep, Dispatch: events.NewDispatchID(id, events.MainStep, 1, 1),
	}}
}

func (k work) start() []events.Event {
	return []events.Event{
		&events.RunCreated{About: k.About, Cause: events.CauseSchedule, Target: backup, Attempt: 1, DueAt: noon},
		&events.StepDispatched{OfDispatch: k.OfDispatch},
	}
}

func (k work) end(status events.Status, logBytes int64) []events.Event {
	result := events.Result{StartedAt: noon.Add(time.Millisecond), FinishedAt: noon.Add(3 * time.Millisecond), ExitCode: new(0), LogBytes: logBytes}
	return []events.Event{
		&events.StepFinished{OfDispatch: k.OfDispatch, Ending: events.Ending{Status: status}, Result: result},
		&events.RunFinished{About: k.About, Ending: events.Ending{Status: status}},
	}
}

func (w *world) finished(name events.ScheduleName, status events.Status) events.RunID {
	k := w.work("default", name)
	w.commit(append(k.start(), k.end(status, 0)...)...)
	return k.Run
}

// listed pages through a query.
func (w *world) listed(q RunQuery) (ids []events.RunID) {
	for {
		runs, more, err := w.Runs(w.ctx, q)
		check(err)
		for _, run := range runs {
			ids = append(ids, run.ID)
		}
		if !more {
			return ids
		}
		q.Before = must(ParseCursor(FormatCursor(runs[len(runs)-1].Cursor())))
	}
}
