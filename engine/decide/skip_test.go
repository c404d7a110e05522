package decide_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

const dumpThenPrune = `{"id":"dump",%s},{"id":"check","needs":["dump"],"profile":"job","optional":true},{"id":"prune","needs":["check"],"profile":"job"}`

func TestStepThatNeedsASkippedStepIsSkipped(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(0)
	w.saveWorkflow("story/flow", fmt.Sprintf(dumpThenPrune, `"profile":"dump"`)+","+job)
	w.create("backup", `"target":{"kind":"workflow","name":"story/flow"},"expect_success_within_secs":90`)
	w.pass(100 * time.Second)
	run := w.run(w.schedule("backup").LastRun)
	w.is(run.ID, "skipped done profile_not_offered")
	equal(t, ash.steps(), []events.StepID{"a"})
	equal(t, []events.Reason{run.Step("check").Reason, run.Step("prune").Reason}, []events.Reason{events.NeedsSkipped, events.NeedsSkipped})
	equal(t, w.schedule("backup").LastSuccessAt.IsZero(), true)
	w.saw("alert.raised kind=unplaced", "alert.raised kind=overdue")
}

func TestSkippedCrewOrOptionalStepLetsTheRunGoOn(t *testing.T) {
	w := newWorld(t)
	w.quick(0)
	for _, dump := range []string{`"crew":"dump"`, `"profile":"dump","optional":true`} {
		run := w.start(fmt.Sprintf(dumpThenPrune, dump))
		w.is(run, "succeeded done profile_not_offered")
		equal(t, w.run(run).Step("prune").Status, events.Succeeded)
	}
}

func TestRunWhoseLastStepWasSkippedIsNoSuccess(t *testing.T) {
	w := newWorld(t)
	w.quick(0)
	w.is(w.start(job+`,{"id":"upload","needs":["a"],"profile":"upload"}`), "skipped done profile_not_offered")
}

func TestStepSkippedOnOneOfItsHostsIsNoSuccess(t *testing.T) {
	w := newWorld(t)
	w.host("ash", checkout).result = exited(0)
	w.host("bare", attached)
	run := w.start(`{"id":"a","profile":"job","repo":"acme/api","each_host":{}}`)
	w.pass(30 * time.Minute)
	w.is(run, "skipped done repo_not_cloned")
}

func TestReasonsToSkipAlsoShowAsAWaitAndOnTheCard(t *testing.T) {
	w := newWorld(t)
	check := func(step string, reason events.Reason) {
		run := w.run(w.start(step))
		w.saw("crew.waiting reason="+string(reason), "step.finished reason="+string(reason))
		equal(t, run.Cards()[0].Reason, reason)
	}
	check(job, events.NoMachine)
	w.host("ash", noProfile)
	check(job, events.ProfileNotOffered)
	check(build, events.RepoNotAttached)
}

func TestRerunKeepsTheDueTimeAndWorkIsToldItsZone(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(0)
	w.create("daily", `"trigger":{"kind":"cron","cron":"0 1 * * *","timezone":"Asia/Tokyo"}`)
	past := do(w, decide.Backfill{ScheduleRef: ref("daily"), From: instant("2026-12-27T12:00:00Z"), To: instant("2026-12-28T00:00:00Z")})[0]
	rerun := w.run(do(w, decide.TriggerSchedule{ScheduleRef: ref("daily"), Of: &decide.Original{Run: past.Run, DueAt: past.DueAt}}))
	equal(t, []string{string(rerun.Cause), string(rerun.RerunOf)}, []string{"rerun", string(past.Run)})
	equal(t, len(ash.started), 2)
	for _, d := range ash.started {
		equal(t, []string{d.Work.DueAt.Format(time.RFC3339), d.Work.DueLocal}, []string{"2026-12-27T16:00:00Z", "2026-12-28T01:00:00+09:00"})
	}
}

func TestLatenessCountsFromTheJitterThenInForceToTheRealStart(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	ash.deaf = true
	meant := w.create("tick", `"jitter_secs":30`).Copy()
	w.pass(meant.NextDue.Add(meant.Policy.Jitter(meant.ID)).Sub(w.now))
	run, fired := w.run(w.schedule("tick").LastRun), w.now
	_, known := run.Lateness()
	equal(t, known, false)
	w.replace("tick", "")
	w.pass(5 * time.Second)
	ended := exited(0)
	ended.StartedAt, ended.FinishedAt = fired.Add(time.Second), fired.Add(2*time.Second)
	ash.reports(hostproto.Report{Dispatch: run.Steps[0].Dispatch, Ended: ended})
	late, _ := run.Lateness()
	equal(t, []time.Duration{late, run.EndedAt().Sub(run.StartedAt())}, []time.Duration{time.Second, time.Second})
}
