package decide_test

import (
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

func TestSkipHoldsAcrossFailover(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("tick", "")
	long := w.trigger("tick")
	refused(w, decide.TriggerSchedule{ScheduleRef: ref("tick")}, events.Conflict, "is still going")
	w.restartAfter(time.Second)
	w.pass(time.Minute)
	w.saw("run.skipped reason=overlap blocked_by=" + string(long))
	equal(t, len(ash.started), 1)
	ash.exits(0)
	w.pass(time.Minute)
	equal(t, len(ash.started), 2)
}

func TestQueueKeepsOrderUpToItsCap(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("tick", `"on_overlap":"queue","queue_cap":2`)
	w.pass(4 * time.Minute)
	w.saw("run.created", "run.created queued=overlap", "run.created queued=overlap", "run.skipped reason=queue_full due_at=12:04:00")
	refused(w, decide.TriggerSchedule{ScheduleRef: ref("tick")}, events.Conflict, "cap of 2")
	do(w, decide.PauseSchedule{ScheduleRef: ref("tick")})
	for minute := 1; minute <= 3; minute++ {
		equal(t, len(ash.working), 1)
		equal(t, ash.working[0].Work.DueAt.Minute(), minute)
		ash.exits(0)
	}
}

func TestParallelOverlaps(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("tick", `"on_overlap":"parallel"`)
	w.pass(3 * time.Minute)
	equal(t, len(ash.working), 3)
}

func TestReplaceStartsOnceTheOldRunIsGone(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("tick", `"on_overlap":"replace","max_attempts":3`)
	w.pass(3 * time.Minute)
	equal(t, len(ash.started), 1)
	ash.kills()
	w.saw("run.finished reason=replaced", "run.finished reason=replaced", "no retry.booked")
	equal(t, ash.working[0].Work.DueAt.Minute(), 3)
}

func TestDeleteDropsTheQueueAndLetsWorkFinish(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("tick", `"on_overlap":"queue"`)
	first, second := w.trigger("tick"), w.trigger("tick")
	do(w, decide.DeleteSchedule{ScheduleRef: ref("tick")})
	w.is(second, "failed done cancelled")
	ash.exits(0)
	w.is(first, "succeeded done")
}

func TestRetriesUseUpTheirAttempts(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(1)
	w.create("single", once("2027-01-04T12:00:00Z")+`,"max_attempts":3,"retry_backoff_secs":10`)
	due, attempt := w.schedule("single").Next()
	equal(t, []any{due, attempt, w.schedule("single").Enabled()}, []any{instant("2027-01-04T12:00:10Z"), 1, true})
	w.pass(time.Hour)
	w.saw("run.created attempt=1", "run.created attempt=2 at=12:00:10", "run.created attempt=3 at=12:00:20 due_at=12:00:00", "alert.raised kind=failure")
	equal(t, ash.started[2].Work.Request, ash.started[0].Work.Run)
	equal(t, w.schedule("single").Enabled(), false)
}

func TestExponentialBackoff(t *testing.T) {
	w := newWorld(t)
	w.quick(1)
	w.create("single", once("2027-01-04T12:00:00Z")+`,"max_attempts":4,"retry_backoff_secs":10,"retry_backoff":"exponential"`)
	w.pass(2 * time.Minute)
	w.saw("retry.booked retry_at=12:00:10", "retry.booked retry_at=12:00:30", "retry.booked retry_at=12:01:10")
}

func TestSomeFailuresAreNotRetried(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("tick", `"max_attempts":5,"no_retry_exit_codes":[2]`)
	w.trigger("tick")
	ash.exits(1)
	w.pass(time.Minute)
	ash.exits(2)
	w.pass(time.Minute)
	w.cancel(ash.working[0].Work.Run)
	ash.kills()
	w.saw("run.finished reason=exit_code", "run.finished reason=exit_code", "run.finished reason=cancelled message~ada", "no retry.booked")
}

func TestBookedRetryCountsAsActive(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("tick", `"max_attempts":2,"retry_backoff_secs":90`)
	w.pass(time.Minute)
	ash.exits(1)
	w.pass(time.Minute)
	w.saw("run.skipped reason=overlap message~retry")
	w.trigger("tick")
	ash.exits(0)
	w.saw("retry.cleared reason=manual_success")
	w.pass(time.Minute)
	w.saw("run.created attempt=1 due_at=12:03:00")
}

func TestRetryGoesAheadOfTheQueue(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("tick", `"on_overlap":"queue","max_attempts":2,"retry_backoff_secs":10`)
	w.pass(2 * time.Minute)
	ash.exits(1)
	equal(t, len(ash.working), 0)
	w.trigger("tick")
	w.pass(10 * time.Second)
	ash.exits(1)
	equal(t, ash.working[0].Work.Attempt, 2)
	ash.exits(0)
	equal(t, ash.working[0].Work.DueAt.Minute(), 2)
}

func TestPauseClearsRetries(t *testing.T) {
	w := newWorld(t)
	w.quick(1)
	w.create("single", once("2027-01-04T12:00:00Z")+`,"max_attempts":3`)
	w.forget()
	do(w, decide.PauseSchedule{ScheduleRef: ref("single")})
	w.pass(5 * time.Minute)
	w.saw("retry.cleared reason=paused", "no run.created")
}

func TestPauseAfterFailuresCountsOccurrences(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(1)
	w.create("tick", `"pause_after_failures":2,"max_attempts":2,"retry_backoff_secs":1`)
	w.pass(10 * time.Minute)
	equal(t, len(ash.started), 4)
	w.saw("schedule.paused reason=pause_after_failures")
	w.needs("failure", "paused")
	ash.result = exited(0)
	do(w, decide.ResumeSchedule{ScheduleRef: ref("tick")})
	w.pass(time.Minute)
	w.needs()
}

func TestSilenceIsNotDeath(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	birch := w.host("birch", `"profiles":[]`)
	w.create("tick", `"max_attempts":3`)
	run := w.trigger("tick")
	ash.fallsSilent()
	birch.offers(`"profiles":[{"name":"job"}]`)
	w.pass(2 * time.Minute)
	w.is(run, "running unknown host_offline")
	equal(t, len(birch.started), 0)
	ash.up = true
	w.pass(hostproto.HeartbeatEvery)
	w.is(run, "running running")
	ash.exits(0)
	w.is(run, "succeeded done")
}

func TestLostRunIsRetriedOnlyOnRequest(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.configure(`{"autonomy":{"no_host_ttl_hours":0.5}}`)
	w.create("careful", once("2027-01-04T12:00:00Z")+`,"max_attempts":2`)
	w.create("bold", once("2027-01-04T12:00:00Z")+`,"max_attempts":2,"retry_lost":true`)
	ash.fallsSilent()
	w.pass(30 * time.Minute)
	w.saw("run.finished schedule=careful reason=host_lost", "retry.booked schedule=bold", "run.finished schedule=bold reason=host_lost")
	ash.boots()
	ash.kills()
	ash.kills()
	w.saw("dispatch.ended", "dispatch.ended")
	equal(t, w.state.Hosts["ash"].Used, 0)
}

func TestCancelOfASilentHostsRunEndsItAtOnce(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(`{"id":"a","profile":"job"}`)
	ash.fallsSilent()
	w.cancel(run)
	w.is(run, "failed done cancelled")
	ash.boots().kills()
}

func TestCancelThatComesTooLateKeepsTheTrueResult(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(`{"id":"a","profile":"job"}`)
	w.cancel(run)
	w.is(run, "running running cancelled")
	ash.exits(0)
	w.is(run, "succeeded done")
}

func TestLostDispatchIsResentToTheSameHostOnly(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	ash.deaf = true
	run := w.start(`{"id":"a","profile":"job"}`)
	birch := w.host("birch", "")
	w.pass(time.Minute)
	w.is(run, "running dispatched")
	ash.deaf = false
	w.pass(hostproto.HeartbeatEvery)
	equal(t, []int{len(ash.started), len(birch.started)}, []int{1, 0})
}

func TestWipedHostGetsNoOldDispatch(t *testing.T) {
	w := newWorld(t)
	w.host("ash", "").deaf = true
	run := w.start(`{"id":"a","profile":"job"}`)
	wiped := w.machine("ash", "")
	wiped.ledger = "second"
	wiped.boots()
	if wiped.last.Rejected == "" {
		t.Fatal("a second daemon was accepted while the first was live")
	}
	wiped.fallsSilent()
	wiped.boots()
	w.pass(time.Minute)
	w.is(run, "running unknown host_offline")
	equal(t, len(wiped.started), 0)
}

func TestHostCannotReportAnothersWork(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	run := w.start(`{"id":"a","profile":"job"}`)
	w.host("birch", "").reports(hostproto.Report{Dispatch: ash.working[0].ID, Ended: exited(0)})
	w.is(run, "running running")
}

func TestRestoreRepeatsNothingThatAHostStarted(t *testing.T) {
	w := newWorld(t)
	ash, birch := w.quick(0), w.host("birch", `"profiles":[]`)
	w.create("tick", "")
	backup := len(w.journal)
	w.pass(90 * time.Second)
	w.journal, w.snapshot, w.read, w.unread = w.journal[:backup], nil, backup, nil
	w.deliver(w.lead(decide.Term{Restored: true}))
	birch.offers(`"profiles":[{"name":"job"}]`)
	w.needs(projections.NeedFiringHeld)
	refused(w, decide.ReleaseFiring{}, events.Conflict, "has not said")
	epoch := ash.last.Recall.Epoch
	ash.reports(hostproto.Report{Dispatch: ash.started[0].ID, Recalled: true, Ended: exited(0)}, hostproto.Report{Reconciled: epoch})
	birch.reports(hostproto.Report{Reconciled: epoch})
	do(w, decide.ReleaseFiring{})
	w.saw("run.skipped reason=already_started due_at=12:01:00", "no step.dispatched")
}

func TestLiveRunOfADeletedScheduleCountsForItsNamesake(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	recreate := func(fields string) {
		do(w, decide.DeleteSchedule{ScheduleRef: ref("tick")})
		w.create("tick", fields)
	}
	w.create("tick", "")
	first := w.trigger("tick")
	recreate("")
	w.restartAfter(time.Second)
	refused(w, decide.TriggerSchedule{ScheduleRef: ref("tick")}, events.Conflict, string(first))
	w.pass(time.Minute)
	w.saw("run.skipped reason=overlap blocked_by=" + string(first))
	w.needs(events.NeedKind(events.AlertBlocked))

	recreate(`"on_overlap":"queue"`)
	second := w.trigger("tick")
	w.is(second, "running queued overlap")
	ash.exits(0)
	w.is(second, "running running")

	recreate(`"on_overlap":"replace"`)
	third := w.trigger("tick")
	ash.kills()
	w.is(second, "failed done replaced")
	w.is(third, "running running")
}

func TestBlockedNeedNamesTheRunThatIsGoingNow(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("tick", "")
	w.pass(time.Minute)
	for range 3 {
		w.pass(time.Minute)
		alerts := w.schedule("tick").Copy().CurrentAlerts()
		if going := ash.working[0].Work.Run; len(alerts) != 1 || !strings.Contains(alerts[0].Message, string(going)) {
			t.Fatalf("run %s is going, and the alerts are %v", going, alerts)
		}
		ash.exits(0)
		w.needs()
		w.pass(time.Minute)
	}
	equal(t, w.count("alert.raised kind=blocked"), 1)
}
