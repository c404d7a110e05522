package projections_test

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections"
)

var noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)

// apply goes through the event's line, as a reader of the journal does.
func apply(tb testing.TB, state *projections.State, event events.Event) {
	tb.Helper()
	line, err := events.AppendLine(nil, event)
	if err == nil {
		event, err = events.Decode(line)
	}
	if err == nil {
		err = state.Apply(noon, event)
	}
	if err != nil {
		tb.Fatal(err)
	}
}

func about(i int) events.About {
	return events.About{Project: events.DefaultProject, Schedule: events.ScheduleName(fmt.Sprintf("nightly-%07d", i))}
}

func created(i int) events.Event {
	return &events.ScheduleCreated{
		About: about(i), ID: events.DeriveID[events.ScheduleID]("", int64(i)), Arming: events.Arming{NextDue: noon.Add(time.Duration(i) * time.Second), Armed: 1},
		Spec: events.ScheduleSpec{
			Trigger: trigger.Trigger{Kind: trigger.Cron, Cron: fmt.Sprint(i%60, " 2 * * *"), Timezone: "UTC"},
			Target:  events.Target{Kind: events.TargetProfile, Name: "backup"}, Inputs: events.EmptyObject, Enabled: true,
			Policy: events.Policy{OnOverlap: events.OverlapSkip, MaxAttempts: 1, RetryBackoffSecs: 60, CatchUp: true},
		},
	}
}

func withSchedules(tb testing.TB, n int) *projections.State {
	state := projections.New()
	apply(tb, state, &events.ProjectCreated{About: events.About{Project: events.DefaultProject}})
	for i := range n {
		apply(tb, state, created(i))
	}
	return state
}

func snapshot(tb testing.TB, state *projections.State, betweenParts func()) (whole []byte) {
	snap := state.StartSnapshot()
	for more := true; more; betweenParts() {
		part, next, err := snap.Next()
		if err != nil {
			tb.Fatal(err)
		}
		whole, more = append(whole, part...), next
	}
	return whole
}

func TestSnapshotIsOfItsStartWhateverChangesMeanwhile(t *testing.T) {
	const n = 2200
	state, parts := withSchedules(t, n), 0
	want := snapshot(t, state, func() {})
	changing := snapshot(t, state, func() {
		parts++
		for _, i := range []int{parts * 3, n - parts*3} { // behind the walk, and ahead of it
			apply(t, state, &events.SchedulePaused{About: about(i)})
			apply(t, state, &events.ScheduleDeleted{About: about(i + 1)})
			apply(t, state, &events.ScheduleDeleted{About: about(i + 2)})
			apply(t, state, created(i+2))
		}
	})
	loaded, err := projections.Load(bytes.NewReader(changing))
	if err != nil || parts < 3 {
		t.Fatalf("%d parts: %v", parts, err)
	}
	if !bytes.Equal(snapshot(t, loaded, func() {}), want) {
		t.Fatal("the snapshot holds changes made after it began")
	}
}

func TestASnapshotKeepsEachOfASchedulesInstants(t *testing.T) {
	state, hour := withSchedules(t, 1), func(n time.Duration) time.Time { return noon.Add(n * time.Hour) }
	timed := created(1).(*events.ScheduleCreated)
	timed.Spec.Trigger = trigger.Trigger{Kind: trigger.Once, At: hour(1)}
	timed.Spec.StartAt, timed.Spec.EndAt, timed.Spec.Description = hour(2), hour(3), "a <b>"
	apply(t, state, timed)
	saved := state.Projects[events.DefaultProject]
	s := saved.Schedule(timed.Schedule)
	s.LastDue, s.LastFiredAt, s.LastSuccessAt = hour(4), hour(5), hour(6)

	loaded, err := projections.Load(bytes.NewReader(snapshot(t, state, func() {})))
	if err != nil {
		t.Fatal(err)
	}
	for want := range saved.Schedules("") {
		if diff := cmp.Diff(want, loaded.Projects[events.DefaultProject].Schedule(want.Name), cmpopts.IgnoreUnexported(projections.Schedule{})); diff != "" {
			t.Error(diff)
		}
	}
}

func TestDamagedSnapshotsAreRefused(t *testing.T) {
	whole := string(snapshot(t, withSchedules(t, 2), func() {}))
	for text, says := range map[string]string{
		"": "unexpected EOF",
		strings.TrimSuffix(whole, `{"end":true}`+"\n"):                    "unexpected EOF",
		whole[:len(whole)/2]:                                              "snapshot line",
		strings.Replace(whole, `"format":3`, `"format":99`, 1):            "its format is 99",
		strings.Replace(whole, `"project":"default"`, `"project":"x"`, 1): `no project "x"`,
	} {
		if _, err := projections.Load(strings.NewReader(text)); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want %q", err, says)
		}
	}
}

func TestEveryEventIsAppliedOrRefusedWithoutPanic(t *testing.T) {
	for _, kind := range events.Catalogue {
		if err := projections.New().Apply(noon, kind.New()); err != nil && strings.Contains(err.Error(), "projection of") {
			t.Error(err)
		}
	}
}

func heapInUse() float64 {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc)
}

// heapWatcher drops the text of scripts, and notes the most heap in use meanwhile.
type heapWatcher struct {
	sync.Mutex
	most float64
}

func (*heapWatcher) DropCard(*projections.Card) {}

func (w *heapWatcher) DropScript(script *projections.Script) {
	w.Lock()
	defer w.Unlock()
	script.Source = ""
	w.most = max(w.most, heapInUse())
}

func TestLoadingHoldsLittleOfTheTextThatItDrops(t *testing.T) {
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(2)) // It reads further ahead for each core.
	state, source := withSchedules(t, 1), strings.Repeat("x", events.MaxScriptBytes)
	for i := range 64 {
		apply(t, state, &events.ScriptSaved{About: events.About{Project: events.DefaultProject}, Name: events.SourceName(fmt.Sprint("large/", i)), Source: source})
	}
	whole := snapshot(t, state, func() {})
	before, watcher := heapInUse(), new(heapWatcher)
	if _, err := projections.LoadWithout(bytes.NewReader(whole), watcher); err != nil {
		t.Fatal(err)
	}
	if held := watcher.most - before; watcher.most == 0 || held > float64(len(whole))/2 {
		t.Errorf("it held %.0f bytes of a snapshot of %d", held, len(whole))
	}
	runtime.KeepAlive(state)
}

func BenchmarkSnapshot(b *testing.B) {
	const n = 200_000
	state := withSchedules(b, n)
	b.ReportAllocs()
	for b.Loop() {
		for snap, more := state.StartSnapshot(), true; more; {
			_, more, _ = snap.Next()
		}
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/n, "ns/schedule")
}

func BenchmarkLoad(b *testing.B) {
	const n = 200_000
	whole := snapshot(b, withSchedules(b, n), func() {})
	before := heapInUse()
	var state *projections.State
	for b.Loop() {
		state, _ = projections.Load(bytes.NewReader(whole))
	}
	b.ReportMetric(float64(b.Elapsed().Nanoseconds())/float64(b.N)/n, "ns/schedule")
	b.ReportMetric((heapInUse()-before)/float64(state.Projects[events.DefaultProject].ScheduleCount()), "bytes/schedule")
	runtime.KeepAlive(whole)
	runtime.KeepAlive(state)
}

func TestBoundsInAnOlderSnapshotsPolicyAreKept(t *testing.T) {
	older := bytes.Replace(snapshot(t, withSchedules(t, 2), func() {}), []byte(`"policy":{`), []byte(`"policy":{"end_at":"2027-01-04T12:00:00Z",`), 1)
	state, err := projections.Load(bytes.NewReader(older))
	if err != nil {
		t.Fatal(err)
	}
	project := state.Projects[events.DefaultProject]
	bounded, free := project.Schedule(about(0).Schedule), project.Schedule(about(1).Schedule)
	if !bounded.Spec().EndAt.Equal(noon) || !free.Spec().EndAt.IsZero() {
		t.Errorf("they end at %v and %v, want noon and never", bounded.Spec().EndAt, free.Spec().EndAt)
	}
	if bounded.Policy != free.Policy {
		t.Error("they differ only in their bounds, yet do not share a policy")
	}
}
