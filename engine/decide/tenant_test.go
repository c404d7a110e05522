package decide_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// sharedHost serves the default project and project "other".
func (w *world) sharedHost(offerFields string) *machine {
	do(w, decide.CreateProject{Name: "other"})
	do(w, decide.JoinHost{ID: "ash", AllProjects: true})
	return w.machine("ash", offerFields).boots()
}

func (w *world) runJobIn(project events.ProjectName) events.RunID {
	return do(w, decide.RunTarget{Project: project, Target: events.Target{Kind: events.TargetProfile, Name: "job"}})
}

func TestProfileWithSecretsRunsOnlyForTheProjectsThatItNames(t *testing.T) {
	w := newWorld(t)
	ash := w.sharedHost(`"profiles":[{"name":"job","private":true}]`)
	w.needs(projections.NeedUnassigned)
	mine, theirs := w.runJobIn(home), w.runJobIn("other")
	w.is(mine, "running waiting profile_unassigned")
	w.is(theirs, "running waiting profile_unassigned")
	ash.offers(`"profiles":[{"name":"job","private":true,"projects":["other"]}]`)
	w.is(mine, "skipped done profile_not_offered")
	w.is(theirs, "running running")
	equal(t, len(ash.started), 1)
}

func TestLongBackfillIsAdmittedGraduallyAndDelaysNoOtherProject(t *testing.T) {
	w := newWorld(t)
	ash := w.sharedHost("")
	steps := make([]string, 100)
	for i := range steps {
		steps[i] = fmt.Sprintf(`{"id":"s%d","profile":"absent"}`, i)
	}
	w.saveWorkflow("story/flow", strings.Join(steps, ","))
	w.create("wide", `"target":{"kind":"workflow","name":"story/flow"},"on_overlap":"parallel","enabled":false`)
	runs := do(w, decide.Backfill{ScheduleRef: ref("wide"), From: w.now.Add(-99 * time.Minute), To: w.now, MaxRuns: 100})
	last := runs[len(runs)-1].Run
	w.is(last, "running queued overlap")
	equal(t, []int{len(w.run(last).Steps), w.run(last).StepCount()}, []int{0, 100})
	w.runJobIn("other")
	equal(t, len(ash.started), 1)
	if len(w.state.Runs) < 2 {
		t.Fatal("the other project's run waited for the whole backfill")
	}
	w.restartAfter(0)
	w.pass(0)
	w.is(last, "skipped done profile_not_offered")
	for _, c := range w.journal {
		if len(c.lines) > 6000 {
			t.Fatalf("one round decided %d events", len(c.lines))
		}
	}
}

func TestQueuedRunKeepsItsDraftThroughASnapshot(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"allow_scripts":true`)
	w.saveScript("one")
	w.create("tick", `"target":{"kind":"script","name":"story/script"},"on_overlap":"queue","timeout_secs":7`)
	w.trigger("tick")
	w.trigger("tick")
	w.replace("tick", `"target":{"kind":"script","name":"story/script"},"on_overlap":"queue"`)
	for i := range 40 { // long enough for a snapshot to hold the run
		w.saveScript(fmt.Sprint(i))
	}
	w.restartAfter(time.Second)
	ash.exits(0)
	equal(t, fmt.Sprint(ash.working[0].Source, ash.working[0].TimeoutSecs), "one7")
}

func TestWorkflowTooLargeToRecordIsRefused(t *testing.T) {
	w := newWorld(t)
	var spec events.WorkflowSpec
	var ids []events.StepID
	for i := range 600 {
		spec.Steps = append(spec.Steps, events.Step{ID: events.StepID(fmt.Sprintf("step-%04d", i)), Profile: "job", Needs: ids})
		ids = append(ids, spec.Steps[i].ID)
	}
	refused(w, decide.SaveWorkflow{Project: home, Name: "story/flow", Spec: spec}, events.Invalid, "bytes as JSON")
}

func TestScheduleThatPanicsIsSetAsideAndTheRestFire(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(0)
	w.saveWorkflow("story/flow", job)
	w.create("bad", `"target":{"kind":"workflow","name":"story/flow"}`)
	w.create("good", "")
	corrupt := func() { w.state.Projects[home].Workflows["story/flow"].Steps[0].Needs = []events.StepID{"ghost"} }
	corrupt()
	w.now = w.now.Add(time.Minute)
	w.engine.Begin(w.now)
	_, err := w.engine.End()
	fault, is := errors.AsType[*decide.TimerFault](err)
	if !is || fault.Schedule != "bad" {
		t.Fatalf("got %v", err)
	}
	w.state = w.recover(nil)
	w.engine = decide.New(w.state, w.config)
	corrupt()
	w.deliver(w.round(func(e *decide.Engine) { equal(t, e.SetAside(fault), true) }))
	w.pass(time.Minute)
	equal(t, len(ash.started), 2)
	w.needs(events.NeedKind(events.AlertPaused))
	w.restartAfter(0)
}
