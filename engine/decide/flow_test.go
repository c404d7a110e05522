package decide_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

func (w *world) saveSpec(spec string) events.Target {
	w.t.Helper()
	do(w, decide.SaveWorkflow{Project: home, Name: "story/flow", Spec: parse[events.WorkflowSpec](spec)})
	return events.Target{Kind: events.TargetWorkflow, Name: "story/flow"}
}

// ended requires each of a run's steps as "id:status:reason".
func (w *world) ended(id events.RunID, want string) {
	w.t.Helper()
	var got []string
	for _, step := range w.run(id).Steps {
		got = append(got, strings.TrimRight(fmt.Sprintf("%s:%s:%s", step.ID, step.Status, step.Reason), ":"))
	}
	equal(w.t, strings.Join(got, " "), want)
}

// after is a step of profile "job" that needs another.
func after(need, id, fields string) string {
	return fmt.Sprintf(`,{"id":%q,"needs":[%q],"profile":"job"%s}`, id, need, fields)
}

func TestInlineScriptAndStepInputs(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"allow_scripts":true`)
	flow := w.saveWorkflow("story/flow", `{"id":"a","run":"echo hi\r\n","inputs":{"b":2,"c":3},"for_each":[1]}`)
	do(w, decide.RunTarget{Project: home, Target: flow, Inputs: `{"a":1,"b":1}`})
	equal(t, []string{ash.started[0].Source, string(ash.started[0].Work.Inputs)}, []string{"echo hi\n", `{"a":1,"b":2,"c":3}`})
}

func TestTypedInputsAreCheckedAndFilledIn(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(0)
	const steps = `,"steps":[` + job + `]}`
	flow := w.saveSpec(`{"inputs":{"env":{"type":"string","enum":["staging","prod"],"default":"staging"},"n":{"type":"number","required":true}}` + steps)
	for inputs, says := range map[events.JSON]string{
		`{}`: "inputs.n: is required", `{"n":"1"}`: "is not a number", `{"n":1,"env":"dev"}`: "is not allowed", `{"n":1,"evn":"prod"}`: `no input "evn"`,
	} {
		refused(w, decide.RunTarget{Project: home, Target: flow, Inputs: inputs}, events.Invalid, says)
		refused(w, decide.CreateSchedule{Project: home, Draft: draft("tick", `"target":{"kind":"workflow","name":"story/flow"},"inputs":`+string(inputs))}, events.Invalid, says)
	}
	w.create("tick", `"target":{"kind":"workflow","name":"story/flow"},"inputs":{"n":1}`)
	w.pass(time.Minute)
	equal(t, ash.started[0].Work.Inputs, `{"env":"staging","n":1}`)
	w.saveSpec(`{"inputs":{"n":{"type":"boolean"}}` + steps)
	w.pass(time.Minute)
	w.is(w.schedule("tick").LastRun, "failed done bad_inputs")
	equal(t, len(ash.started), 1)
}

func TestStepIsRetriedAloneAndItsWaitHoldsNoWorker(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.configure(`{"autonomy":{"concurrency":1}}`)
	run := w.start(job + after("a", "b", `,"max_attempts":3,"retry_backoff_secs":5,"retry_backoff":"exponential","no_retry_exit_codes":[9]`))
	ash.exits(0)
	ash.exits(1)
	w.is(run, "running queued retry")
	equal(t, []int{w.state.Hosts["ash"].Used, w.state.Projects[home].Working}, []int{0, 0})
	w.forget()
	w.restartAfter(time.Second)
	w.pass(4 * time.Second)
	ash.exits(1)
	w.pass(time.Minute)
	w.saw("step.dispatched at=12:00:05 dispatch_id~/b/2/1", "step.dispatched at=12:00:15 dispatch_id~/b/3/1")
	ash.exits(1)
	w.is(run, "failed done exit_code")
	equal(t, *w.run(run).Step("b").Earlier[0].ExitCode, 1)

	run = do(w, decide.RunTarget{Project: home, Target: w.run(run).Target})
	ash.exits(0)
	ash.exits(9)
	w.is(run, "failed done exit_code")
}

func TestLostStepIsRetriedOnlyIfItSaysSo(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	timid, bold := w.start(`{"id":"a","profile":"job","max_attempts":2}`), w.start(`{"id":"a","profile":"job","max_attempts":2,"retry_lost":true}`)
	w.host("birch", "").result = exited(0)
	ash.fallsSilent()
	w.pass(6*time.Hour + time.Minute)
	w.is(timid, "failed done host_lost")
	w.is(bold, "succeeded done")
}

var withCleanup = job + after("a", "b", "") + after("b", "undo", `,"when":"failure"`) + after("undo", "clean", `,"when":"always"`) + after("clean", "report", "")

func TestFailureAndAlwaysStepsRunAfterAFailureAndDoNotUndoIt(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(withCleanup)
	ash.exits(3)
	equal(t, ash.working[0].Work.Results,
		`{"a":{"status":"failed","reason":"exit_code","message":"it exited with an error","exit_code":3},"b":{"status":"skipped","reason":"run_ended","message":"the run ended first"}}`)
	ash.exits(0)
	w.restartAfter(time.Second)
	ash.exits(0)
	w.is(run, "failed done exit_code")
	w.ended(run, "a:failed:exit_code b:skipped:run_ended undo:succeeded clean:succeeded report:skipped:run_ended")

	ash.result = exited(0)
	run = w.start(withCleanup)
	w.is(run, "succeeded done")
	w.ended(run, "a:succeeded b:succeeded undo:skipped:condition clean:succeeded report:succeeded")
}

func TestCleanupWaitsForCancelledWorkAndASecondCancelStopsIt(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(withCleanup)
	w.cancel(run)
	equal(t, ash.steps(), []events.StepID{"a"})
	ash.kills()
	equal(t, ash.steps(), []events.StepID{"a", "undo"})
	w.cancel(run)
	ash.kills()
	w.is(run, "failed done cancelled")
	w.ended(run, "a:failed:cancelled b:skipped:run_ended undo:failed:cancelled clean:skipped:run_ended report:skipped:run_ended")
}

func TestCleanupFollowsCancelledItems(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(`{"id":"a","profile":"job","for_each":[1,2,3],"max_parallel":1}` + after("a", "clean", `,"when":"always"`))
	w.cancel(run)
	ash.kills()
	ash.exits(0)
	w.is(run, "failed done cancelled")
	equal(t, ash.steps(), []events.StepID{"a.0", "clean"})
}

func TestOptionalFailureAndFailFast(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(`{"id":"a","profile":"job","optional":true}` + after("a", "b", ""))
	ash.exits(1)
	ash.exits(0)
	w.is(run, "succeeded done exit_code")

	flow := w.saveSpec(`{"fail_fast":false,"steps":[` + job + `,{"id":"other","profile":"job"}` + after("a", "clean", `,"when":"always"`) + after("clean", "b", "") + after("other", "c", "") + `]}`)
	run = do(w, decide.RunTarget{Project: home, Target: flow})
	ash.exits(1)
	for range 3 {
		ash.exits(0)
	}
	w.is(run, "failed done exit_code")
	w.ended(run, "a:failed:exit_code other:succeeded clean:succeeded b:skipped:needs_failed c:succeeded")
}

func TestFalseConditionSkipsAStepAndAnErrorFailsIt(t *testing.T) {
	w := newWorld(t)
	w.quick(0).result = gave(`{"rows":0}`)
	run := w.start(job + after("a", "b", `,"if":"steps.a.rows > 0"`) + after("b", "c", `,"if":"due_at.getHours() == 12"`))
	w.is(run, "succeeded done")
	w.ended(run, "a:succeeded b:skipped:condition c:succeeded")
	w.is(w.start(job+after("a", "b", `,"if":"steps.a.missing"`)), "failed done bad_expression")
	w.is(w.start(`{"id":"a","profile":"job","if":"false"}`), "skipped done condition")
}

func TestBadStepsAreRefusedAtSave(t *testing.T) {
	w := newWorld(t)
	for fields, says := range map[string]string{
		`,"if":"1 +"`: "steps[1].if: at column", `,"if":"1"`: "must give true or false", `,"if":"steps.zed.ok"`: `"zed" is not a step`,
		`,"for_each":"true"`: "must give a list", `,"for_each":{}`: "must be a list", `,"max_parallel":2`: "only with for_each",
		`,"same_host_as":"b"`: "is not a step that this one needs", `,"same_host_as":"a","runOn":"own"`: "chooses the host",
		`,"run":"true"`: "exactly one", `,"when":"later"`: "steps[1].when", `,"max_attempts":11`: "max_attempts", `,"inputs":[]`: "JSON object",
	} {
		refused(w, decide.SaveWorkflow{Project: home, Name: "a/b", Spec: parse[events.WorkflowSpec](`{"steps":[` + job + after("a", "b", fields) + `]}`)}, events.Invalid, says)
	}
}

func TestItemsGoOnPastAFailureAndGiveAList(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(job + after("a", "part", `,"for_each":"steps.a","max_parallel":2,"optional":true`) + after("part", "z", ""))
	ash.ends(gave(`["x",{"n":2},null]`))
	equal(t, ash.steps(), []events.StepID{"a", "part.0", "part.1"})
	equal(t, []string{ash.working[0].Work.Item.Text(), ash.working[1].Work.Item.Text()}, []string{"x", `{"n":2}`})
	ash.exits(1)
	w.restartAfter(time.Second)
	ash.ends(gave(`2`))
	equal(t, *ash.working[0].Work.ItemIndex, 2)
	ash.ends(gave(`3`))
	equal(t, ash.working[0].Work.Steps.Members()["part"], `[null,2,3]`)
	equal(t, w.run(run).Step("part").Message, `1 of 3 failed; item 0 ("x"): it exited with an error`)
	ash.exits(0)
	w.is(w.start(`{"id":"a","profile":"job","for_each":[]}`), "succeeded done")
}

func TestItemsWaitForAHostOnceAndNotEachInTurn(t *testing.T) {
	w := newWorld(t)
	w.host("ash", "").leaves()
	run := w.start(`{"id":"a","profile":"job","for_each":"lists.range(50)","max_wait_secs":60}`)
	equal(t, w.count("crew.waiting"), 1)
	w.pass(time.Minute)
	w.is(run, "failed done no_host_timeout")
}

func TestLargeOutputsReachALaterStepInPartsAndNotEachItem(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	large := events.JSON(`"` + strings.Repeat("x", 500<<10) + `"`)
	w.start(job + after("a", "part", `,"for_each":[1,2]`) + after("part", "z", ""))
	ash.ends(gave(large))
	equal(t, ash.working[0].Work.Steps, "")
	ash.ends(gave(large))
	ash.ends(gave(large))
	if got := ash.working[0].Work.Steps; got != `{"a":`+large+`,"part":[`+large+","+large+`]}` {
		t.Fatalf("got %d bytes", len(got))
	}
}

func TestOlderHostIsNotGivenWorkThatItWouldMisread(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"level":0`)
	w.is(w.start(`{"id":"a","profile":"job","for_each":[1]}`), "failed done start_failed")
	equal(t, len(ash.started), 0)
}

func TestSameHostAs(t *testing.T) {
	w := newWorld(t)
	ash, birch := w.host("ash", ""), w.host("birch", "")
	run := w.start(`{"id":"a","profile":"job","runOn":"host:ash"}` + after("a", "b", `,"same_host_as":"a"`))
	do(w, decide.DrainHost{ID: "ash", Drained: true})
	ash.exits(0)
	w.is(run, "running waiting draining")
	do(w, decide.DrainHost{ID: "ash"})
	equal(t, [][]events.StepID{ash.steps(), birch.steps()}, [][]events.StepID{{"a", "b"}, nil})
	w.is(w.start(`{"id":"a","profile":"job","if":"false"}`+after("a", "b", `,"same_host_as":"a"`)), "skipped done needs_skipped")
}

const gate = `{"id":"gate","approval":{"role":"editor","timeout_secs":600}}`

func review(run events.RunID, approved bool, caller events.Role) decide.ReviewStep {
	return decide.ReviewStep{Project: home, Run: run, Step: "gate", Approved: approved, Comment: "looks right", Caller: caller}
}

func TestApprovalWaitsForAPersonThroughAFailover(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(gate + after("gate", "load", ""))
	w.is(run, "running queued approval")
	w.saw("alert.raised kind=approval")
	w.restartAfter(time.Second)
	w.needs(projections.NeedApproval)
	refused(w, review(run, true, events.RoleMember), events.Forbidden, "an editor")
	do(w, review(run, true, events.RoleEditor))
	refused(w, review(run, false, events.RoleEditor), events.Conflict, "approved by ada: looks right")
	w.needs()
	equal(t, ash.steps(), []events.StepID{"load"})
}

func TestRejectedOrUnansweredApprovalFailsTheRunForGood(t *testing.T) {
	w := newWorld(t)
	w.quick(0)
	run := w.start(gate + after("gate", "load", ""))
	equal(t, do(w, review(run, false, events.RoleAdmin)).Reason, events.Rejected)
	w.create("tick", once("2027-01-04T12:00:00Z")+`,"target":{"kind":"workflow","name":"story/flow"},"max_attempts":3`)
	w.forget()
	w.pass(time.Hour)
	w.saw("run.finished reason=rejected at=12:10:00", "no retry.booked", "no step.dispatched")
}

func left(bytes int64) *hostproto.WorkEnded {
	ended := exited(0)
	ended.Files = &events.Files{Dispatch: "another/run/1/1", Count: 1, Bytes: bytes, SHA256: "ab"}
	return ended
}

func TestFilesAreOfferedDownstreamWithinTheRunsLimit(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(job + after("a", "b", ""))
	first := ash.working[0].ID
	ash.ends(left(600 << 20))
	equal(t, ash.working[0].FilesIn, []hostproto.StepFiles{{Step: "a", Files: events.Files{Dispatch: first, Count: 1, Bytes: 600 << 20, SHA256: "ab"}}})
	equal(t, *ash.working[0].FilesRoom, 424<<20)
	ash.ends(left(600 << 20))
	w.is(run, "failed done bad_output")
}

func TestRerunOfWhatFailedKeepsTheVersionAndWhatWasAchieved(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	first := w.start(job + `,{"id":"gate","needs":["a"],"approval":{}}` + after("gate", "part", `,"for_each":["x","y"]`) + after("part", "z", "") + after("z", "clean", `,"when":"always"`))
	ash.ends(left(10))
	do(w, review(first, true, events.RoleMember))
	ash.ends(gave(`1`))
	ash.exits(1)
	ash.exits(0)
	w.saveWorkflow("story/flow", `{"id":"edited","profile":"job"}`)
	w.restartAfter(time.Hour)

	ash.started = nil
	original := w.run(first)
	rerun := do(w, decide.RunTarget{Project: home, Target: original.Target, Inputs: original.Inputs, Of: must(decide.OriginalOf(original, true))})
	equal(t, ash.working[0].FilesIn[0].Dispatch, original.Step("a").Dispatch)
	ash.ends(gave(`2`))
	equal(t, ash.working[0].Work.Steps, `{"part":[1,2]}`)
	ash.exits(0)
	ash.exits(0)
	w.is(rerun, "succeeded done")
	equal(t, ash.steps(), []events.StepID{"part.1", "z", "clean"})
	got := w.run(rerun)
	equal(t, fmt.Sprint(got.Version, got.DueAt, got.Step("gate").Review, got.Step("a").CarriedFrom), fmt.Sprint(original.Version, original.DueAt, original.Step("gate").Review, first))
	if _, err := decide.OriginalOf(got, true); err == nil {
		t.Error("a run in which nothing failed can be rerun for its failures")
	}
}
