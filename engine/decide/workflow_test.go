package decide_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

func gave(output events.JSON) *hostproto.WorkEnded {
	ended := exited(0)
	ended.Output = output
	return ended
}

func (w *world) saveScript(source string) {
	w.t.Helper()
	do(w, decide.SaveScript{Project: home, Name: "story/script", Source: source})
}

func TestStepsRunSideBySideAndPassOutputOn(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(job + `,{"id":"b","profile":"job"},{"id":"c","needs":["a"],"profile":"job"},{"id":"d","needs":["c","b"],"profile":"job"}`)
	equal(t, ash.steps(), []events.StepID{"a", "b"})
	ash.ends(gave(`{"rows": 3}`))
	ash.ends(gave(`"two"`))
	equal(t, ash.working[0].Work.Steps, `{"a":{"rows":3}}`)
	ash.exits(0)
	equal(t, ash.working[0].Work.Steps, `{"a":{"rows":3},"b":"two"}`)
	ash.exits(0)
	w.is(run, "succeeded done")
}

func TestOutputPastItsLimitsFailsTheStep(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	text := func(n int) events.JSON { return events.JSON(`"` + strings.Repeat("x", n) + `"`) }
	run := w.start(job)
	ash.ends(gave(text(events.MaxStepOutputBytes)))
	w.is(run, "failed done bad_output")
	steps := job
	for i := range events.MaxRunOutputBytes / events.MaxStepOutputBytes {
		steps += fmt.Sprintf(`,{"id":"s%d","profile":"job"}`, i)
	}
	run = w.start(steps)
	for len(ash.working) > 0 {
		ash.ends(gave(text(events.MaxStepOutputBytes - 10)))
	}
	w.is(run, "failed done bad_output")
}

func TestFailedStepEndsTheRunAndStopsTheRest(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(job + `,{"id":"b","profile":"job"},{"id":"c","needs":["a"],"profile":"job"}`)
	ash.exits(3)
	w.is(run, "running running exit_code")
	ash.kills()
	w.is(run, "failed done exit_code")
	equal(t, ash.steps(), []events.StepID{"a", "b"})
	equal(t, w.run(run).Message, "step a: it exited with an error")
}

func TestBadWorkflowsAreRefusedAtSave(t *testing.T) {
	w := newWorld(t)
	for steps, says := range map[string]string{
		``:                                    "at least one step",
		job + "," + job:                       "steps[1].id: two steps",
		`{"id":"a"}`:                          "exactly one",
		`{"id":"a","profile":"p","crew":"c"}`: "exactly one",
		`{"id":"a","script":"no/such"}`:       "steps[0].script",
		`{"id":"a","profile":"p","needs":["zed"]}`:                                      `no step "zed"`,
		`{"id":"a","profile":"p","needs":["b"]},{"id":"b","profile":"p","needs":["a"]}`: "a needs b needs a",
	} {
		refused(w, decide.SaveWorkflow{Project: home, Name: "a/b", Spec: parse[events.WorkflowSpec](`{"steps":[` + steps + `]}`)}, events.Invalid, says)
	}
}

func TestRunKeepsTheDraftItStartedWith(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"allow_scripts":true`)
	w.saveScript("one")
	w.saveWorkflow("story/flow", job+`,{"id":"b","needs":["a"],"script":"story/script"}`)
	w.create("tick", `"target":{"kind":"workflow","name":"story/flow"}`)
	w.saveScript("\ufefftwo\r\n")
	w.pass(time.Minute)
	w.saveScript("three")
	for range 20 { // long enough for a snapshot to hold the run
		do(w, decide.AddCard{Project: home, Spec: events.CardSpec{Title: "filler"}})
	}
	w.restartAfter(0)
	ash.exits(0)
	equal(t, ash.working[0].Source, "two\n")
}

func TestScriptsGoOnlyToHostsThatAllowThem(t *testing.T) {
	w := newWorld(t)
	w.host("ash", "")
	w.saveScript("date")
	w.is(w.start(`{"id":"a","script":"story/script"}`), "skipped done profile_not_offered")
}

func TestDeletedTargetFailsTheRun(t *testing.T) {
	w := newWorld(t)
	w.saveScript("date")
	target := w.create("tick", `"target":{"kind":"script","name":"story/script"}`).Target
	refused(w, decide.DeleteDefinition{Project: home, Target: target}, events.Conflict, "schedule tick")
	do(w, decide.DeleteDefinition{Project: home, Target: target, Force: true})
	w.pass(time.Minute)
	w.saw("run.finished reason=target_missing")
}

func TestEndpointFollowsItsPublication(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"allow_scripts":true`)
	ash.result = exited(0)
	w.saveScript("one")
	spec := events.EndpointSpec{Route: events.Route{Method: "POST", Path: "/report"}, Target: w.saveWorkflow("a/b", `{"id":"a","script":"story/script"}`)}
	publish, target := decide.PublishEndpoint{Project: home, Route: spec.Route}, `"target":{"kind":"endpoint","method":"POST","path":"/report"}`
	do(w, decide.SaveEndpoint{Project: home, Spec: spec})
	refused(w, decide.CreateSchedule{Project: home, Draft: draft("tick", target)}, events.Invalid, "not published")
	do(w, publish)
	w.create("tick", target)
	refused(w, decide.TriggerSchedule{ScheduleRef: ref("tick")}, events.Forbidden, "scheduler")
	w.pass(time.Minute)
	w.saw("run.finished reason=not_authorized")

	spec.Roles = []events.Role{events.RoleScheduler, events.RoleEditor}
	do(w, decide.SaveEndpoint{Project: home, Spec: spec})
	w.saveScript("two")
	w.trigger("tick")
	do(w, publish)
	do(w, publish)
	w.saw("endpoint.published")
	refused(w, decide.RunTarget{Project: home, Target: spec.Route.Target(), Caller: events.RoleMember}, events.Forbidden, "member")
	do(w, decide.RunTarget{Project: home, Target: spec.Route.Target(), Caller: events.RoleEditor})
	equal(t, []string{ash.started[0].Source, ash.started[1].Source}, []string{"one", "two"})
}

func TestLargeDispatchesAreSplitToFitAMessage(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"allow_scripts":true`).leaves()
	w.saveScript(strings.Repeat("\x01", events.MaxScriptBytes/6-1))
	for range 4 {
		w.start(`{"id":"a","script":"story/script"}`)
	}
	batch := w.round(func(e *decide.Engine) {
		e.Hear("ash", &hostproto.HostMessage{Ledger: ash.ledger, Boot: ash.boot + 1, Batch: 1, Offer: &ash.offer})
	})
	sent := map[events.DispatchID]bool{}
	for _, order := range batch.Orders {
		for _, d := range overTheWire(t, &order.HostOrder).Dispatches {
			sent[d.ID] = true
		}
	}
	equal(t, len(sent), 4)
}

func TestEachHostGetsItsTurnAndItsResult(t *testing.T) {
	w := newWorld(t)
	a, b, c := w.host("a", "").leaves(), w.host("b", ""), w.host("c", "")
	d := w.host("d", "")
	w.host("unrelated", noProfile)
	run := w.start(`{"id":"patch","profile":"job","each_host":{"max_parallel":2}},{"id":"after","needs":["patch"],"profile":"job"}`)
	equal(t, []int{len(b.working), len(c.working), len(d.working)}, []int{1, 1, 0})
	b.exits(1)
	c.exits(0)
	d.exits(0)
	w.is(run, "running waiting host_offline")
	a.boots().exits(0)
	w.is(run, "failed done exit_code")
	equal(t, w.run(run).Message, "step patch: 1 of 4 failed; host:b: it exited with an error")
	equal(t, w.run(run).Step("patch@c").Status, events.Succeeded)
}

func TestRunByHandSaysWhereItRuns(t *testing.T) {
	w := newWorld(t)
	w.host("ash", "")
	birch := w.host("birch", "")
	pinned := runJob
	pinned.Execution = &events.Execution{RunOn: "host:birch", TimeoutSecs: 5}
	do(w, pinned)
	do(w, pinned)
	equal(t, []int{len(birch.working), birch.working[0].TimeoutSecs}, []int{2, 5})
	pinned.Execution = &events.Execution{RunOn: "birch"}
	refused(w, pinned, events.Invalid, "runOn:")
}

func TestLocksAreSharedFairAndAlwaysReleased(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("full", `"locks":["db","tape"]`)
	w.create("incremental", `"locks":["db"]`)
	holder := w.start(`{"id":"a","profile":"job","locks":["tape"]}`)
	full, incremental := w.trigger("full"), w.trigger("incremental")
	step := w.start(`{"id":"a","profile":"job","locks":["db"]}`)
	// db is free, but the full backup asked for it first.
	w.is(incremental, "running queued lock")
	w.cancel(holder)
	w.is(full, "running queued lock")
	ash.kills()
	w.is(full, "running running")
	ash.exits(1)
	w.is(incremental, "running running")
	w.is(step, "running queued lock")
	w.configure(`{"locks":{"db":2}}`)
	w.is(step, "running running")
	ash.exits(0)
	ash.exits(0)
	equal(t, w.state.Projects[home].LockNames(), nil)
}

func TestCancelledWaiterUnblocksThoseBehindIt(t *testing.T) {
	w := newWorld(t)
	w.host("ash", "")
	w.start(`{"id":"a","profile":"job","locks":["x"]}`)
	both, behind := w.start(`{"id":"a","profile":"job","locks":["x","y"]}`), w.start(`{"id":"a","profile":"job","locks":["y"]}`)
	w.cancel(both)
	w.is(behind, "running running")
}
