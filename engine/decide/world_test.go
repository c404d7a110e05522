package decide_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

const home = events.DefaultProject

// world tells a story: a real engine under a fake clock, with hosts that start
// what they are given and finish it when the story says so.
type world struct {
	*leader
	t     *testing.T
	hosts map[events.HostID]*machine
	posts []decide.Post
	// unread are the events since the story last looked, as JSON objects.
	unread []map[string]any
	read   int
}

// newWorld starts at noon on Monday 2027-01-04 unless given another time.
func newWorld(t *testing.T, start ...string) *world {
	t.Parallel()
	w := startWorld(t, append(start, "2027-01-04T12:00:00Z")[0])
	t.Cleanup(w.checkJournal)
	return w
}

func startWorld(t *testing.T, start string) *world {
	w := &world{leader: newLeader(t, instant(start)), t: t, hosts: map[events.HostID]*machine{}}
	w.deliver(w.lead(decide.Term{}))
	return w
}

func instant(text string) time.Time {
	t, err := time.Parse(time.RFC3339, text)
	if err != nil {
		panic(err)
	}
	return t
}

func parse[T any](text string) (value T) {
	decoder := json.NewDecoder(strings.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&value); err != nil {
		panic(fmt.Sprintf("%s: %v", text, err))
	}
	return value
}

func (w *world) deliver(batch decide.Batch) {
	w.posts = append(w.posts, batch.Posts...)
	for _, order := range batch.Orders {
		if m := w.hosts[order.Host]; m != nil && m.up {
			m.obey(order.HostOrder)
		}
	}
}

// try sends a command as "ada". It goes the way of a forwarded one, so that every story proves that way too.
func try[R any](w *world, command decide.Command[R]) (answer R, err error) {
	w.t.Helper()
	w.deliver(w.round(func(e *decide.Engine) {
		var encoded []byte
		forwarded, _ := decide.Forward(command)
		encoded, err = e.DoForwarded("ada", forwarded)
		if err == nil {
			err = events.Unmarshal(encoded, &answer)
		}
	}))
	return answer, err
}

func do[R any](w *world, command decide.Command[R]) R {
	w.t.Helper()
	answer, err := try(w, command)
	if err != nil {
		w.t.Fatalf("%T: %v", command, err)
	}
	return answer
}

// refused requires a problem of this kind that says this, and that nothing was recorded.
func refused[R any](w *world, command decide.Command[R], kind events.ProblemKind, says string) {
	w.t.Helper()
	before := w.state.Position.Seq
	_, err := try(w, command)
	if problem, is := errors.AsType[*events.Problem](err); !is || problem.Kind != kind || !strings.Contains(err.Error(), says) {
		w.t.Fatalf("%+v: got %#v, want %s saying %q", command, err, kind, says)
	}
	if w.state.Position.Seq != before {
		w.t.Fatalf("%T was refused and still recorded something", command)
	}
}

// pass lets time go by, with every timer and heartbeat on the way.
func (w *world) pass(d time.Duration) {
	w.t.Helper()
	for until := w.now.Add(d); ; {
		next := timing.Earliest(w.engine.Wake(), until)
		if next.After(w.now) {
			w.now = next
		}
		for _, id := range slices.Sorted(maps.Keys(w.hosts)) {
			if m := w.hosts[id]; m.up && w.now.Sub(m.spokeAt).Abs() >= hostproto.HeartbeatEvery {
				m.send(hostproto.HostMessage{})
			}
		}
		w.deliver(w.round(func(*decide.Engine) {}))
		if wake := w.engine.Wake(); !w.now.Before(until) && (wake.IsZero() || wake.After(w.now)) {
			return
		}
	}
}

func (w *world) passTo(text string) { w.t.Helper(); w.pass(instant(text).Sub(w.now)) }

// jump moves the clock with no round on the way.
func (w *world) jump(d time.Duration) { w.now = w.now.Add(d); w.pass(0) }

// restartAfter kills the engine, and starts another on what the journal holds.
func (w *world) restartAfter(d time.Duration) {
	w.now = w.now.Add(d)
	w.deliver(w.lead(decide.Term{}))
}

// draft completes some of a schedule's JSON fields: it runs profile "job" every minute.
func draft(name, fields string) events.ScheduleDraft {
	all := parse[map[string]json.RawMessage](`{"trigger":{"kind":"interval","every_secs":60},"target":{"kind":"profile","name":"job"},"inputs":{}}`)
	maps.Copy(all, parse[map[string]json.RawMessage](`{"name":"`+name+`"}`))
	maps.Copy(all, parse[map[string]json.RawMessage]("{"+fields+"}"))
	text, _ := json.Marshal(all)
	return parse[events.ScheduleDraft](string(text))
}

func cron(expression string) string { return `"trigger":{"kind":"cron","cron":"` + expression + `"}` }
func once(at string) string         { return `"trigger":{"kind":"once","at":"` + at + `"}` }

func ref(name string) decide.ScheduleRef {
	return decide.ScheduleRef{Project: home, Name: events.ScheduleName(name)}
}

func (w *world) create(name, fields string) *projections.Schedule {
	w.t.Helper()
	return do(w, decide.CreateSchedule{Project: home, Draft: draft(name, fields)})
}

func (w *world) replace(name, fields string) *projections.Schedule {
	w.t.Helper()
	return do(w, decide.ReplaceSchedule{ScheduleRef: ref(name), Draft: draft(name, fields)})
}

func (w *world) schedule(name string) *projections.Schedule {
	return w.state.Projects[home].Schedule(events.ScheduleName(name))
}

func (w *world) trigger(name string) events.RunID {
	w.t.Helper()
	return do(w, decide.TriggerSchedule{ScheduleRef: ref(name)})
}

func (w *world) cancel(run events.RunID) {
	w.t.Helper()
	do(w, decide.CancelRun{Project: home, Run: run})
}

func (w *world) configure(patch string) {
	w.t.Helper()
	do(w, decide.ConfigureProject{Project: home, Patch: parse[events.SettingsPatch](patch)})
}

func (w *world) saveWorkflow(name events.SourceName, steps string) events.Target {
	w.t.Helper()
	do(w, decide.SaveWorkflow{Project: home, Name: name, Spec: parse[events.WorkflowSpec](`{"steps":[` + steps + `]}`)})
	return events.Target{Kind: events.TargetWorkflow, Name: string(name)}
}

// start runs a workflow of these steps by hand.
func (w *world) start(steps string) events.RunID {
	w.t.Helper()
	return do(w, decide.RunTarget{Project: home, Target: w.saveWorkflow("story/flow", steps)})
}

// run finds a run, live or finished.
func (w *world) run(id events.RunID) *projections.Run {
	w.t.Helper()
	if run := w.state.Runs[id]; run != nil {
		return run
	}
	if w.finished[id] == nil {
		w.t.Fatalf("there is no run %s", id)
	}
	return w.finished[id]
}

// is requires a run's "status phase reason".
func (w *world) is(id events.RunID, want string) {
	w.t.Helper()
	run := w.run(id)
	phase, reason, message := run.Standing()
	if got := strings.TrimSpace(fmt.Sprint(run.Status, " ", phase, " ", reason)); got != want {
		w.t.Fatalf("the run is %q (%s), want %q", got, message, want)
	}
}

func (w *world) needs(want ...events.NeedKind) {
	w.t.Helper()
	var got []events.NeedKind
	for _, need := range w.state.NeedsYou(w.now, func(events.ProjectName) bool { return true }) {
		got = append(got, need.Kind)
		if need.Remedy == "" || need.Message == "" {
			w.t.Errorf("%+v lacks a message or remedy", need)
		}
	}
	equal(w.t, got, want)
}

func (w *world) catchUpOnEvents() {
	for ; w.read < len(w.journal); w.read++ {
		for _, line := range w.journal[w.read].lines {
			event := parse[map[string]any](string(line))
			event["at"] = w.journal[w.read].at.Format(time.RFC3339Nano)
			w.unread = append(w.unread, event)
		}
	}
}

// matches takes "type field=value field~part ...". A bare time of day stands for that time on any date.
func matches(event map[string]any, pattern string) bool {
	words := strings.Fields(pattern)
	for _, word := range words[1:] {
		field, want, exact := strings.Cut(word, "=")
		if !exact {
			field, want, _ = strings.Cut(word, "~")
		}
		got := fmt.Sprint(event[field])
		if exact && got != want && !strings.HasSuffix(got, "T"+want+"Z") || !exact && !strings.Contains(got, want) {
			return false
		}
	}
	return event["type"] == words[0]
}

// saw requires that the unread events of the types named are exactly these, in order, and reads them all.
func (w *world) saw(patterns ...string) {
	w.t.Helper()
	types := map[any]bool{}
	var wanted []string
	for _, pattern := range patterns {
		name, absent := strings.CutPrefix(pattern, "no ")
		types[strings.Fields(name)[0]] = true
		if !absent {
			wanted = append(wanted, pattern)
		}
	}
	w.catchUpOnEvents()
	got := slices.DeleteFunc(w.unread, func(event map[string]any) bool { return !types[event["type"]] })
	w.unread = nil
	if !slices.EqualFunc(got, wanted, matches) {
		var lines strings.Builder
		for _, event := range got[:min(len(got), 30)] {
			fmt.Fprintln(&lines, "  ", event)
		}
		w.t.Fatalf("want %q, got %d:\n%s", patterns, len(got), &lines)
	}
}

// count counts the unread events that match, and reads them all.
func (w *world) count(pattern string) (n int) {
	w.catchUpOnEvents()
	for _, event := range w.unread {
		if matches(event, pattern) {
			n++
		}
	}
	w.unread = nil
	return n
}

func (w *world) forget() { w.count("anything") }

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if g, w := fmt.Sprintf("%+v", got), fmt.Sprintf("%+v", want); g != w {
		t.Fatalf("got %s, want %s", g, w)
	}
}
