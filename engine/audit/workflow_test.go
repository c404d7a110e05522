package audit

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit/check"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

// flow is the target that saveWorkflow saves.
const flow = `"target":{"kind":"workflow","name":"etl/flow"}`

// pipeline fails at load, after two attempts.
const pipeline = `{"inputs":{"env":{"type":"string","default":"prod"}},"steps":[
	{"id":"extract","profile":"export"},
	{"id":"part","needs":["extract"],"profile":"quick","for_each":"steps.extract.parts","max_parallel":2,"max_attempts":3,"retry_backoff_secs":5},
	{"id":"index","needs":["part"],"profile":"quick","if":"steps.extract.changed"},
	{"id":"gate","needs":["index"],"if":"inputs.env == 'prod'","approval":{"role":"editor","timeout_secs":86400,"message":"Load into prod?"}},
	{"id":"load","needs":["gate"],"profile":"broken","max_attempts":2,"retry_backoff_secs":30},
	{"id":"report","needs":["load"],"profile":"quick"},
	{"id":"cleanup","needs":["report"],"when":"always","same_host_as":"extract","profile":"quick"}]}`

func (w *world) saveWorkflow(spec string) {
	do(w, decide.SaveWorkflow{Project: home, Name: "etl/flow", Spec: parse[events.WorkflowSpec](spec)})
}

var flowTarget = events.Target{Kind: events.TargetWorkflow, Name: "etl/flow"}

func (w *world) runWorkflow(spec string) events.RunID {
	w.saveWorkflow(spec)
	return do(w, decide.RunTarget{Project: home, Target: flowTarget})
}

func (w *world) review(run events.RunID, approved bool) {
	do(w, decide.ReviewStep{Project: home, Run: run, Step: "gate", Approved: approved, Comment: "I read the counts", Caller: events.RoleEditor})
}

func (w *world) rerunFailed(id events.RunID) events.RunID {
	return do(w, decide.RunTarget{Project: home, Target: flowTarget, Of: must(decide.OriginalOf(must(w.view.FindRun(w.ctx, id)), true))})
}

// ofStep returns the nth event of a type, from zero, that names a step and belongs to no schedule.
func ofStep[E events.Event](f *forged, step string, nth int) E {
	for i := 0; ; i++ {
		if e := find[E](f, "", i); strings.Contains(string(must(events.Marshal(e))), `"step":"`+step+`"`) {
			nth--
			if nth < 0 {
				return e
			}
		}
	}
}

func TestVerifyFindsEachBrokenPromiseOfAWorkflow(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 4)
	run := w.runWorkflow(pipeline)
	w.host("db2", 4)
	w.until("00:40")
	w.review(run, true)
	w.until("00:50")
	// The rerun keeps the version that failed.
	w.saveWorkflow(`{"steps":[{"id":"other","profile":"quick"}]}`)
	w.rerunFailed(run)
	w.until("00:55")
	if v := verified(t, forge(w).sealed()); !v.OK {
		t.Fatal(v.Violations)
	}

	dispatched, finished := ofStep[*events.StepDispatched], ofStep[*events.StepFinished]
	defined := func(f *forged, id events.StepID) *events.Step {
		steps := find[*events.WorkflowSaved](f, "", 0).Steps
		return &steps[slices.IndexFunc(steps, func(s events.Step) bool { return s.ID == id })]
	}
	dispatchOf := func(run events.RunID, step events.StepID) *events.StepDispatched {
		return &events.StepDispatched{OfDispatch: events.OfDispatch{About: events.About{Project: home, Run: run, Host: "db1"}, Step: step, Dispatch: events.NewDispatchID(run, step, 1, 1)}}
	}
	insteadOfEnd := func(step events.StepID, nth int) func(*forged) {
		return func(f *forged) { e := finished(f, string(step), nth); f.put(e, dispatchOf(e.Run, step)) }
	}
	stopped := func(step string, forced bool) func(*forged) {
		return func(f *forged) {
			e := dispatched(f, step, 0)
			f.put(e, &events.RunStopping{About: e.About, Forced: forced}, e)
		}
	}
	findsForgeries(t, w, []forgery{
		{check.NeverTwice, "no host has refused", func(f *forged) { e := dispatched(f, "part.0", 0); f.put(e, e, e) }},
		{check.NeverTwice, "after its step has ended", func(f *forged) { e := finished(f, "part.0", 0); f.put(e, e, dispatchOf(run, "part.0")) }},
		{check.NeverTwice, "is not the id of placement 1 of attempt 2", func(f *forged) { dispatched(f, "load", 1).Dispatch = dispatchOf(run, "load").Dispatch }},
		{check.NeverTwice, "is expanded again", func(f *forged) { e := ofStep[*events.StepExpanded](f, "part", 0); f.put(e, e, e) }},
		{check.NeverTwice, "ends a second time", func(f *forged) { e := finished(f, "extract", 0); f.put(e, e, e) }},
		{check.NeverTwice, "has not failed on a host", func(f *forged) { e := ofStep[*events.StepRetried](f, "part.1", 0); f.put(e, e, e) }},
		{check.NeverTwice, "past max_attempts", func(f *forged) { defined(f, "load").MaxAttempts = 1; ofStep[*events.StepRetried](f, "load", 0) }},
		{check.NeverTwice, "no_retry_exit_codes", func(f *forged) {
			defined(f, "load").NoRetryExitCodes = []int{3}
			ofStep[*events.StepRetried](f, "load", 0)
		}},
		{check.NeverTwice, "without retry_lost", func(f *forged) { ofStep[*events.StepRetried](f, "load", 0).Reason = events.HostLost }},
		{check.NeverTwice, "its result was carried over", insteadOfEnd("extract", 1)},
		{check.NeverTwice, "its result was carried over", insteadOfEnd("part.2", 1)},

		{check.OnlyWhenDue, "before its backoff ends", func(f *forged) { dispatched(f, "load", 1); f.at.At = f.at.At.Add(-time.Millisecond) }},
		{check.OnlyWhenDue, "before step report has ended", func(f *forged) { e := dispatched(f, "extract", 0); f.put(e, dispatchOf(run, "cleanup")) }},
		// What gate needs has ended, and what that needs has not.
		{check.OnlyWhenDue, "before step part has ended", func(f *forged) { f.put(finished(f, "part", 0)) }},
		{check.OnlyWhenDue, "step load, which it needs, failed", insteadOfEnd("report", 0)},
		{check.OnlyWhenDue, "no step before it failed", func(f *forged) { defined(f, "load").When = events.WhenFailure; dispatched(f, "load", 0) }},
		{check.OnlyWhenDue, "has stopped the run", stopped("part.2", false)},
		{check.OnlyWhenDue, "has stopped the run", stopped("cleanup", true)},

		{check.Overlap, "past the max_parallel of 2", func(f *forged) { e := dispatched(f, "part.1", 0); f.put(e, e, dispatchOf(run, "part.2")) }},
		{check.Eligible, "is not the host of step extract", func(f *forged) { dispatched(f, "cleanup", 0).Host = "db2" }},
		{check.Accounted, "before its always step cleanup has", func(f *forged) { f.put(finished(f, "cleanup", 0)) }},

		{check.Coherent, "nobody approved it", func(f *forged) { f.put(ofStep[*events.StepReviewed](f, "gate", 0)) }},
		{check.Coherent, "nobody approved it", func(f *forged) { ofStep[*events.StepReviewed](f, "gate", 0).Approved = false }},
		{check.Coherent, "nobody approved it", func(f *forged) { ofStep[*events.StepCarried](f, "gate", 0).Review = nil }},
		{check.Coherent, "takes an open approval", func(f *forged) { ofStep[*events.StepReviewed](f, "gate", 0).Step = "load" }},
		{check.Coherent, "no work of its own", insteadOfEnd("gate", 0)},
		{check.Coherent, "its step load was not done", func(f *forged) { find[*events.RunFinished](f, "", 0).Status = events.Succeeded }},
		{check.Coherent, "1 of its items or hosts did not", func(f *forged) { finished(f, "part.0", 0).Status = events.Failed; finished(f, "part", 0) }},
		{check.Coherent, "over other items", func(f *forged) { defined(f, "part").ForEach = "[1]"; ofStep[*events.StepExpanded](f, "part", 0) }},
		{check.Coherent, "skipped for condition, and should have run", func(f *forged) { defined(f, "index").If = ""; finished(f, "index", 0) }},
		{check.Coherent, "skipped for needs_failed, and should have run", func(f *forged) { finished(f, "index", 0).Reason = events.NeedsFailed }},
		{check.Coherent, "that was not carried", func(f *forged) { f.put(ofStep[*events.StepCarried](f, "extract", 0)) }},
		{check.Coherent, "that was not carried", func(f *forged) { ofStep[*events.StepCarried](f, "part.0", 0).Item = "another" }},
		{check.Coherent, "which must run it", func(f *forged) { ofStep[*events.StepCarried](f, "extract", 0).Step = "cleanup" }},
	})
}

func TestAWorkflowIsVerifiedFromASnapshotOfAnyMoment(t *testing.T) {
	t.Parallel()
	moments := []string{"00:30:04", "00:30:08", "00:35", "00:40:10", "00:40:37", "00:50"}
	for _, trimAt := range moments {
		w := newWorld(t, "00:30")
		w.host("db1", 4)
		run := w.runWorkflow(pipeline)
		w.saveWorkflow(`{"steps":[{"id":"other","profile":"quick"}]}`)
		for _, moment := range moments {
			if moment == "00:40:10" {
				w.until("00:40")
				w.review(run, true)
			}
			w.until(moment)
			if moment == trimAt {
				w.trim()
			}
		}
		w.rerunFailed(run)
		w.until("00:55")
		if v := must(w.Verify(w.ctx, wire.VerifyQuery{})); !v.OK {
			t.Errorf("trimmed at %s: %v", trimAt, v.Violations)
		}
	}
}

func TestAForecastGoesByPastApprovalsConditionsAndItems(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 2)
	w.saveWorkflow(`{"steps":[{"id":"extract","profile":"export"},
		{"id":"part","needs":["extract"],"profile":"quick","for_each":"steps.extract.parts.filter(p, p != 'flaky') + ['asia']"},
		{"id":"index","needs":["part"],"profile":"slow","if":"steps.extract.changed"},
		{"id":"gate","needs":["index"],"approval":{}}]}`)
	s := w.create("etl", flow, `"pause_after_failures":1`)
	forecast := func() (got []string) {
		forecast := both(w, func(a *Auditor) (wire.Forecast, error) {
			return a.Forecast(w.ctx, home, wire.ForecastQuery{Secs: 4 * 3600})
		})
		s := forecast.Schedules[0]
		got = append(got, fmt.Sprint(s.Fires, " fires, ", s.Skipped, " skipped, ", len(s.Placements), " kinds of work"))
		for _, warning := range forecast.Warnings {
			got = append(got, fmt.Sprint(warning.Cap, " ", warning.Fires))
		}
		return got
	}
	if diff := cmp.Diff([]string{"4 fires, 0 skipped, 3 kinds of work"}, forecast()); diff != "" {
		t.Errorf("with no past:\n%s", diff)
	}
	w.until("02:30")
	w.review(events.OccurrenceID(s.ID, s.Armed, monday("01:00")), true)
	w.until("03:10")
	// The run of 03:00 waits for approval, which takes 90 minutes. Three items do not fit on the host.
	if diff := cmp.Diff([]string{"4 fires, 2 skipped, 3 kinds of work", "overlap 2", "max_workers 2"}, forecast()); diff != "" {
		t.Errorf("after a success:\n%s", diff)
	}
}

func TestAReplayAndADiffShowAWorkflowsSteps(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.host("db1", 4)
	w.runWorkflow(pipeline)
	w.until("00:40")
	then := must(w.Replay(w.ctx, home, wire.ReplayQuery{}))
	if run := then.Runs[0]; run.Reason != events.WaitApproval || len(run.Steps) != 10 || len(then.Eligibility) != 0 {
		t.Errorf("it shows %s", indented(then))
	}
	w.runWorkflow(`{"steps":[{"id":"wide","profile":"slow","for_each":[` + strings.Repeat("0,", 99) + `0],"max_parallel":3}]}`)
	if steps := must(w.Replay(w.ctx, home, wire.ReplayQuery{})).Runs[0].Steps; len(steps) != 1 || *steps[0].Children != (wire.Tally{Total: 100, Running: 3}) {
		t.Errorf("of many items it shows %s", indented(steps))
	}
	changes := fmt.Sprint(must(w.Diff(w.ctx, home, wire.DiffQuery{ToAt: monday("00:30:07")})).Changes)
	for _, want := range []string{`steps.gate: "pending" -> "queued (approval)"`, `steps.part: "running, 1 of 3 done" -> "succeeded, 3 of 3 done"`, `"skipped (condition)"`} {
		if !strings.Contains(changes, want) {
			t.Errorf("%s lacks %s", changes, want)
		}
	}
}
