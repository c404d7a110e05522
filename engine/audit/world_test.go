package audit

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/broker"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

var update = flag.Bool("update", false, "rewrite the transcripts in testdata and the list in docs/events.md")

const home = events.DefaultProject

var everything = Access{Everything: true}

func must[T any](value T, err error) T {
	try(err)
	return value
}

func try(err error) {
	if err != nil {
		panic(err)
	}
}

func parse[T any](text string) (value T) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	try(decoder.Decode(&value))
	return value
}

// monday reads a time of day on Monday 2027-01-04, or else a whole instant.
func monday(text string) time.Time {
	if len(text) <= len(time.TimeOnly) {
		text = "2027-01-04T" + (text + ":00")[:len(time.TimeOnly)] + "Z"
	}
	return must(time.Parse(time.RFC3339, text))
}

// world is the real engine, journal and history under a fake clock, with hosts that play their part.
type world struct {
	*Auditor
	t       testing.TB
	ctx     context.Context
	log     *journal.Journal
	history *history.History
	mu      sync.RWMutex
	state   *projections.State
	engine  *decide.Engine
	last    journal.Commit
	clock   time.Time
	hosts   map[events.HostID]*machine
	posts   []decide.Post
}

func newWorld(t testing.TB, start string) *world {
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	t.Cleanup(cancel)
	server := must(broker.Start(ctx, broker.Config{Name: "ash", Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(server.Stop)
	conn := must(server.Connect())
	t.Cleanup(conn.Close)
	w := &world{t: t, ctx: ctx, log: must(journal.Open(ctx, conn, 1)), state: projections.New(), clock: monday(start), hosts: map[events.HostID]*machine{}}
	w.history = must(history.Open(ctx, history.Config{Dir: t.TempDir(), Journal: w.log}))
	t.Cleanup(func() { w.history.Close() })
	view := history.View{History: w.history, Read: func(_ context.Context, read func(*projections.State) error) error {
		w.mu.RLock()
		defer w.mu.RUnlock()
		return read(w.state)
	}}
	w.Auditor = Live(view, w.log, journal.SnapshotDir(t.TempDir()), func() time.Time { return w.clock })
	w.lead(decide.Term{})
	return w
}

func encode(all []events.Event) (lines [][]byte) {
	for _, e := range all {
		lines = append(lines, must(events.AppendLine(nil, e)))
	}
	return lines
}

// commit records events that have been applied.
func (w *world) commit(all []events.Event) {
	if len(all) > 0 {
		w.last = must(w.log.Append(w.ctx, w.last.Head, w.clock, "ash", encode(all)))
		w.state.Committed(w.last.Seq, w.last.Hash.String(), w.clock)
		try(w.history.Add(w.ctx, history.Commit{Commit: w.last, Events: all}, w.state.TakeFinished()))
	}
}

func (w *world) lead(term decide.Term) {
	term.Node = "ash"
	claim := decide.Claim(w.state, term, w.clock)
	for _, e := range claim {
		try(w.state.Apply(w.clock, e))
	}
	w.commit(claim)
	w.engine = decide.New(w.state, decide.Config{})
	w.round((*decide.Engine).Lead)
}

func (w *world) round(input func(*decide.Engine)) {
	w.mu.Lock()
	w.engine.Begin(w.clock)
	input(w.engine)
	batch := must(w.engine.End())
	w.commit(batch.Events)
	w.mu.Unlock()
	w.posts = append(w.posts, batch.Posts...)
	for _, order := range batch.Orders {
		if m := w.hosts[order.Host]; m != nil && m.up {
			m.obey(order.HostOrder)
		}
	}
}

// do sends a command as ana.
func do[R any](w *world, command decide.Command[R]) (answer R) {
	w.round(func(e *decide.Engine) { answer = must(decide.Do(e, "ana", command)) })
	return answer
}

// until lets time go by, with every timer, heartbeat and end of work on the way.
func (w *world) until(text string) {
	for end := monday(text); ; {
		next := timing.Earliest(w.engine.Wake(), end)
		for _, m := range w.hosts {
			for _, work := range m.working {
				if m.up {
					next = timing.Earliest(next, work.FinishedAt)
				}
			}
		}
		w.clock = timing.Later(w.clock, next)
		for _, id := range slices.Sorted(maps.Keys(w.hosts)) {
			w.hosts[id].tick()
		}
		w.round(func(*decide.Engine) {})
		if wake := w.engine.Wake(); !w.clock.Before(end) && (wake.IsZero() || wake.After(end)) {
			return
		}
	}
}

// downUntil kills the server, and starts it again later.
func (w *world) downUntil(text string, term decide.Term) {
	w.clock = monday(text)
	w.lead(term)
}

// draft completes some of a schedule's fields: it runs profile quick on the hour.
func draft(name, fields string) events.ScheduleDraft {
	all := parse[map[string]json.RawMessage](`{"name":"` + name + `","trigger":{"kind":"cron","cron":"0 * * * *"},"target":{"kind":"profile","name":"quick"},"inputs":{}}`)
	maps.Copy(all, parse[map[string]json.RawMessage]("{"+fields+"}"))
	return parse[events.ScheduleDraft](string(must(json.Marshal(all))))
}

func cron(text string) string    { return `"trigger":{"kind":"cron","cron":"` + text + `"}` }
func profile(name string) string { return `"target":{"kind":"profile","name":"` + name + `"}` }

func ref(name string) decide.ScheduleRef {
	return decide.ScheduleRef{Project: home, Name: events.ScheduleName(name)}
}

func (w *world) create(name string, fields ...string) *projections.Schedule {
	return do(w, decide.CreateSchedule{Project: home, Draft: draft(name, strings.Join(fields, ","))})
}

func (w *world) edit(name string, fields ...string) {
	do(w, decide.ReplaceSchedule{ScheduleRef: ref(name), Draft: draft(name, strings.Join(fields, ","))})
}

func (w *world) configure(patch string) {
	do(w, decide.ConfigureProject{Project: home, Patch: parse[events.SettingsPatch](patch)})
}

// machine is a host. Its work takes 3 s and succeeds, except that of slow, which takes 90 minutes, and of broken, which fails.
// The first attempt of an item called flaky fails, as does each one of an item called bad. Work of export leaves files and an output.
type machine struct {
	w        *world
	id       events.HostID
	offer    events.Offer
	up       bool
	boot     uint64
	batch    uint64
	reported events.ReportNumber
	spokeAt  time.Time
	seen     map[events.DispatchID]bool
	working  []work
	// startDelay is how long its work takes to begin.
	startDelay time.Duration
}

type work struct {
	id events.DispatchID
	hostproto.WorkEnded
}

func (w *world) host(id events.HostID, workers int) *machine {
	do(w, decide.JoinHost{ID: id})
	w.hosts[id] = &machine{w: w, id: id, seen: map[events.DispatchID]bool{}, offer: events.Offer{
		Level: hostproto.Level, MaxWorkers: workers, AllowScripts: true, Timezone: "Europe/Paris", Directories: []string{"/srv"},
		Profiles: []events.ProfileOffer{{Name: "quick"}, {Name: "slow"}, {Name: "broken"}, {Name: "export"}},
	}}
	return w.hosts[id].boots()
}

func (m *machine) boots() *machine {
	m.boot, m.batch, m.up = m.boot+1, 1, true
	m.send(hostproto.HostMessage{Batch: 1, Offer: &m.offer})
	return m
}

func (m *machine) leaves() *machine {
	m.send(hostproto.HostMessage{Goodbye: true})
	m.up = false
	return m
}

func (m *machine) send(message hostproto.HostMessage) {
	message.Protocol, message.Ledger, message.Boot, m.spokeAt = hostproto.Version, "first", m.boot, m.w.clock
	m.w.round(func(e *decide.Engine) { e.Hear(m.id, &message) })
}

func (m *machine) reports(reports ...hostproto.Report) {
	for i := range reports {
		m.reported++
		reports[i].Number = m.reported
	}
	if len(reports) > 0 {
		m.batch++
		m.send(hostproto.HostMessage{Batch: m.batch, Reports: reports})
	}
}

func (m *machine) begin(id events.DispatchID, name events.ProfileName, at time.Time) *work {
	ended := hostproto.WorkEnded{Ending: events.Ending{Status: events.Succeeded}, Result: events.Result{StartedAt: at, FinishedAt: at.Add(3 * time.Second), ExitCode: new(0)}}
	switch name {
	case "slow":
		ended.FinishedAt = at.Add(90 * time.Minute)
	case "export":
		ended.Output, ended.Files = `{"parts":["eu","flaky","us"],"changed":false}`, &events.Files{Count: 2, Bytes: 2048}
	case "broken":
		ended.Ending, ended.ExitCode = events.Ending{Status: events.Failed, Reason: events.ExitCode, Message: "the disk is full"}, new(3)
	}
	m.seen[id], m.working = true, append(m.working, work{id, ended})
	return &m.working[len(m.working)-1]
}

func (m *machine) obey(order hostproto.HostOrder) {
	var reports []hostproto.Report
	for _, d := range order.Dispatches {
		if !m.seen[d.ID] {
			if item := d.Work.Item; item == `"bad"` || item == `"flaky"` && strings.HasSuffix(string(d.ID), "/1/1") {
				d.Name = "broken"
			}
			m.begin(d.ID, d.Name, m.w.clock.Add(m.startDelay))
			reports = append(reports, hostproto.Report{Dispatch: d.ID, Started: m.w.clock.Add(m.startDelay)})
		}
	}
	for i := range m.working {
		if work := &m.working[i]; slices.Contains(order.Stops, work.id) {
			work.Ending, work.Result = events.Ending{Status: events.Failed, Reason: events.Cancelled}, events.Result{StartedAt: work.StartedAt, FinishedAt: m.w.clock, Signal: "SIGTERM"}
		}
	}
	for _, s := range order.Schedules {
		reports = append(reports, hostproto.Report{Holds: &hostproto.HeldSchedule{Spec: s.Spec}})
	}
	m.reports(reports...)
}

func (m *machine) tick() {
	if !m.up {
		return
	}
	var reports []hostproto.Report
	m.working = slices.DeleteFunc(m.working, func(w work) bool {
		if !w.FinishedAt.After(m.w.clock) {
			reports = append(reports, hostproto.Report{Dispatch: w.id, Ended: &w.WorkEnded})
		}
		return !w.FinishedAt.After(m.w.clock)
	})
	m.reports(reports...)
	if m.w.clock.Sub(m.spokeAt) >= hostproto.HeartbeatEvery {
		m.send(hostproto.HostMessage{})
	}
}

// fired reports a tick of a host schedule.
func (m *machine) fired(id events.HostScheduleID, tick string, outcome events.Outcome) {
	due := monday(tick)
	if outcome == events.OutcomeStarted {
		m.begin(events.HostFireDispatch(events.HostRunID(m.id, id, due, "")), "quick", due).Outcome = events.OutcomeWorked
	}
	m.reports(hostproto.Report{Fired: &events.HostFire{ID: id, Profile: "quick", DueAt: due, FiredAt: due, Outcome: outcome}})
	m.tick()
}

func (w *world) exported(q wire.ExportQuery) string {
	var text strings.Builder
	try(must(w.Export(w.ctx, everything, q))(&text))
	return text.String()
}

func opened(t testing.TB, contents string) *Auditor {
	path := filepath.Join(t.TempDir(), "journal.jsonl")
	try(os.WriteFile(path, []byte(contents), 0o600))
	file := must(Open(path))
	t.Cleanup(func() { try(file.Close()) })
	return file
}

// offline returns an Auditor of an export made now.
func (w *world) offline() *Auditor {
	file := opened(w.t, w.exported(wire.ExportQuery{}))
	file.now = w.now
	return file
}

// trim drops all of the journal so far, behind a snapshot.
func (w *world) trim() {
	try(w.snapshots.Save(w.last.Head, w.last.At, w.snapshot))
	try(w.log.Trim(w.ctx, must(journal.OpenSnapshotFile(w.snapshots.Paths()[0])), func(*journal.Snapshot) error { return nil }))
}

func (w *world) snapshot(out io.Writer) error {
	for capture, more := w.state.StartSnapshot(), true; more; {
		part, again, err := capture.Next()
		try(err)
		more = again
		must(out.Write(part))
	}
	return nil
}

// both asks the server and an export the same, and requires one answer.
func both[T any](w *world, ask func(*Auditor) (T, error)) T {
	w.t.Helper()
	live := must(ask(w.Auditor))
	if diff := cmp.Diff(indented(live), indented(must(ask(w.offline())))); diff != "" {
		w.t.Errorf("the server and its export differ:\n%s", diff)
	}
	return live
}

func indented[T any](value T) string { return string(must(json.MarshalIndent(value, "", " "))) }

// golden compares text with a file, or with -update, writes it there.
func golden(t *testing.T, path, text string) {
	t.Helper()
	if *update {
		try(os.MkdirAll(filepath.Dir(path), 0o755))
		try(os.WriteFile(path, []byte(text), 0o644))
	}
	if diff := cmp.Diff(string(must(os.ReadFile(path))), text); diff != "" {
		t.Errorf("%s differs; if that is meant, run `go test ./engine/audit -update`:\n%s", path, diff)
	}
}

func refusal[T any](_ T, err error) string { return fmt.Sprint(err) }
