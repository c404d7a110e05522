package server_test

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing/timingtest"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

type running = *servertest.Server

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func wantError(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Errorf("got %v, want an error that says %q", err, word)
		}
	}
}

func try[R any](t *testing.T, s running, command decide.Command[R]) (R, error) {
	return node.Submit(servertest.Context(t), s.Node, "tester", command)
}

func do[R any](t *testing.T, s running, command decide.Command[R]) R {
	t.Helper()
	answer, err := try(t, s, command)
	if err != nil {
		t.Fatalf("%T: %v", command, err)
	}
	return answer
}

func read[T any](t *testing.T, s running, look func(*projections.State) T) (seen T) {
	t.Helper()
	if err := s.Node.Read(servertest.Context(t), func(state *projections.State) { seen = look(state) }); err != nil {
		t.Fatal(err)
	}
	return seen
}

func hasProject(t *testing.T, s running, name events.ProjectName) bool {
	t.Helper()
	return read(t, s, func(state *projections.State) bool { return state.Projects[name] != nil })
}

func hold(t *testing.T, s running) events.HoldReason {
	t.Helper()
	return read(t, s, func(state *projections.State) events.HoldReason {
		if state.Hold == nil {
			return ""
		}
		return state.Hold.Reason
	})
}

func needs(s running, kind events.NeedKind) bool {
	return slices.ContainsFunc(s.Node.Needs(), func(need events.Need) bool { return need.Kind == kind })
}

// once schedules the profile "work" for one instant.
func once(name events.ScheduleName, at time.Time) decide.CreateSchedule {
	return decide.CreateSchedule{Project: events.DefaultProject, Draft: events.ScheduleDraft{
		Name: name, Trigger: trigger.Trigger{Kind: trigger.Once, At: at}, Target: events.Target{Kind: "profile", Name: "work"}, Inputs: events.EmptyObject,
	}}
}

// fire schedules work for now, and waits until its run has ended.
func fire(t *testing.T, s running, name events.ScheduleName) *projections.Run {
	t.Helper()
	do(t, s, once(name, s.Node.Now()))
	return finishedRun(t, s, name)
}

func finishedRun(t *testing.T, s running, name events.ScheduleName) (run *projections.Run) {
	t.Helper()
	timingtest.Eventually(t, fmt.Sprintf("the run of %s has ended", name), func() bool {
		runs, _, _ := s.Node.View().Runs(t.Context(), history.RunQuery{Project: events.DefaultProject, Limit: 200})
		at := slices.IndexFunc(runs, func(r *projections.Run) bool { return r.Schedule == name && !r.FinishedAt.IsZero() })
		if at >= 0 {
			run = runs[at]
		}
		return at >= 0
	})
	return run
}

func logOf(t *testing.T, s running, run *projections.Run) string {
	var text strings.Builder
	check(s.Node.View().WriteLog(servertest.Context(t), &text, run.Project, run.ID, history.LogOptions{}))
	return text.String()
}

func join(t *testing.T, s running, id events.HostID) string {
	token := events.NewTokenSecret()
	do(t, s, decide.JoinHost{ID: id, Hash: events.HashToken(token)})
	return s.Node.PinToken(token)
}

func natsOf(servers ...running) string {
	var urls []string
	for _, s := range servers {
		urls = append(urls, s.NATS)
	}
	return strings.Join(urls, ",")
}

// bareHost speaks version 1 of the host protocol with no daemon behind it, so a test sees just what the server sends.
// Its work prints "hello" and ends at once; it fails if its schedule is called "failing".
type bareHost struct {
	mu         sync.Mutex
	dispatches map[events.DispatchID]hostproto.Dispatch
	next       hostproto.HostMessage
	inFlight   *hostproto.HostMessage
	batches    uint64
}

func startHost(t *testing.T, id events.HostID, servers string, options ...nats.Option) *bareHost {
	h := &bareHost{dispatches: map[events.DispatchID]hostproto.Dispatch{}}
	offer := &events.Offer{MaxWorkers: 100, Profiles: []events.ProfileOffer{{Name: "work"}}, Version: "test"}
	h.next.Offer = offer
	conn := must(nats.Connect(servers, append(options, nats.MaxReconnects(-1), nats.ReconnectWait(20*time.Millisecond), nats.IgnoreAuthErrorAbort())...))
	t.Cleanup(conn.Close)
	var online atomic.Bool
	must(conn.Subscribe(hostproto.OrderSubject(id), func(m *nats.Msg) {
		var order hostproto.HostOrder
		check(events.Unmarshal(m.Data, &order))
		h.obey(&order, offer)
		online.Store(online.Load() || order.Ack > 0)
	}))
	go func() {
		for ; !conn.IsClosed(); time.Sleep(30 * time.Millisecond) {
			m := h.message()
			m.Protocol, m.Ledger, m.Boot, m.Reconnected = 1, events.LedgerID(id), 1, true
			_ = conn.Publish(hostproto.MessageSubject(id), must(events.Marshal(m)))
		}
	}()
	timingtest.Eventually(t, "the host is online", online.Load)
	return h
}

func (h *bareHost) message() hostproto.HostMessage {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.inFlight == nil && (h.next.Offer != nil || len(h.next.Reports) > 0) {
		batch := h.next
		h.batches++
		batch.Batch = h.batches
		h.inFlight, h.next = &batch, hostproto.HostMessage{}
	}
	if h.inFlight == nil {
		return hostproto.HostMessage{}
	}
	return *h.inFlight
}

func (h *bareHost) obey(order *hostproto.HostOrder, offer *events.Offer) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.inFlight != nil && order.Ack == h.inFlight.Batch {
		h.inFlight = nil
	}
	if order.Introduce {
		h.next.Offer = offer
	}
	for _, d := range order.Dispatches {
		if _, started := h.dispatches[d.ID]; !started {
			h.dispatches[d.ID] = d
			h.next.Logs = append(h.next.Logs, hostproto.LogChunk{Dispatch: d.ID, Data: []byte("hello\n")})
			h.next.Reports = append(h.next.Reports, ended(d, false))
		}
	}
	if order.Recall != nil {
		for _, d := range h.dispatches {
			h.next.Reports = append(h.next.Reports, ended(d, true))
		}
		h.next.Reports = append(h.next.Reports, hostproto.Report{Reconciled: order.Recall.Epoch})
	}
}

func ended(d hostproto.Dispatch, recalled bool) hostproto.Report {
	end := &hostproto.WorkEnded{Ending: events.Ending{Status: events.Succeeded}, Result: events.Result{StartedAt: time.Now(), FinishedAt: time.Now(), LogBytes: 6}}
	if d.Work.Schedule == "failing" {
		end.Status = events.Failed
	}
	return hostproto.Report{Dispatch: d.ID, Ended: end, Recalled: recalled}
}

func (h *bareHost) received() []hostproto.Dispatch {
	h.mu.Lock()
	defer h.mu.Unlock()
	return slices.Collect(maps.Values(h.dispatches))
}

// withHost joins a bare host through the first server, and connects it to all.
func withHost(t *testing.T, servers ...running) *bareHost {
	return startHost(t, "db1", natsOf(servers...), nats.Token(join(t, servers[0], "db1")))
}

// steppedClock is the system's, plus what a test has added.
type steppedClock struct{ wall, asleep atomic.Int64 }

var born = time.Now()

func (c *steppedClock) Now() time.Time {
	return time.Now().Add(time.Duration(c.wall.Load())).UTC()
}
func (c *steppedClock) Uptime() time.Duration {
	return time.Since(born) + time.Duration(c.asleep.Load())
}

// filesUnder lists the files of a tree, which may be changing.
func filesUnder(dir string) (paths []string) {
	check(filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			paths = append(paths, path)
		}
		if errors.Is(err, os.ErrNotExist) {
			return nil
		}
		return err
	}))
	return paths
}
