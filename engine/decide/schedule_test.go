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

func TestIntervalFiresOnItsGrid(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(0)
	w.create("tick", `"inputs":{"b":1,"a":12345678901234567890}`)
	w.pass(2 * time.Minute)
	w.restartAfter(70 * time.Second)
	w.pass(50 * time.Second)
	w.saw("run.created due_at=12:01:00 at=12:01:00", "run.created due_at=12:02:00", "run.created due_at=12:03:00 at=12:03:10", "run.created due_at=12:04:00 at=12:04:00")
	work := ash.started[0].Work
	equal(t, work, hostproto.Work{
		Run: work.Run, Request: work.Run, Project: home, Schedule: "tick", Step: "main",
		DueLocal: "2027-01-04T12:01:00Z", DueAt: instant("2027-01-04T12:01:00Z"), Attempt: 1, Inputs: `{"a":12345678901234567890,"b":1}`,
	})
}

func TestBadDraftsNameTheirField(t *testing.T) {
	w := newWorld(t)
	w.create("taken", "")
	refused(w, decide.CreateSchedule{Project: home, Draft: draft("taken", "")}, events.Conflict, "exists")
	refused(w, decide.CreateSchedule{Project: "nope", Draft: draft("a", "")}, events.NotFound, "nope")
	refused(w, decide.ReplaceSchedule{ScheduleRef: ref("taken"), Draft: draft("other", "")}, events.Invalid, "name:")
	refused(w, decide.ReplaceSchedule{ScheduleRef: ref("taken"), Draft: draft("taken", ""), Precondition: decide.Precondition{IfUpdatedAt: w.now.Add(-time.Hour)}}, events.Conflict, "after it was read")
	for fields, field := range map[string]string{
		`"name":"Upper"`:  "name:",
		`"name":"1digit"`: "name:",
		`"name":"` + strings.Repeat("a", 64) + `"`:                   "name:",
		cron("CRON_TZ=UTC"):                                          "trigger.cron:",
		once("2040-01-01T00:00:00Z"):                                 "trigger.at:",
		`"trigger":{"kind":"interval","every_secs":9}`:               "trigger.every_secs:",
		`"target":{"kind":"script","name":"flat"}`:                   "target.name:",
		`"target":{"kind":"script","name":"no/such"}`:                "no script no/such",
		`"target":{"kind":"endpoint","method":"POST","path":"/a?b"}`: "target.path:",
		`"target":{"kind":"endpoint","method":"TRACE","path":"/a"}`:  "target.method:",
		`"inputs":null`:          "inputs:",
		`"inputs":{"a":1,"a":2}`: `duplicate object member name "a"`,
		`"inputs":[]`:            "inputs:",
		`"inputs":{"a":"` + strings.Repeat("x", events.MaxInputsBytes) + `"}`:     "inputs:",
		`"inputs":` + strings.Repeat(`{"a":`, 65) + "1" + strings.Repeat("}", 65): "nesting",
		`"queue_cap":3`:                       "queue_cap:",
		`"on_overlap":"queue","queue_cap":0`:  "queue_cap:",
		`"on_overlap":"later"`:                "on_overlap:",
		`"max_attempts":0`:                    "max_attempts:",
		`"max_attempts":11`:                   "max_attempts:",
		`"retry_backoff_secs":86401`:          "retry_backoff_secs:",
		`"runOn":"db1"`:                       "runOn:",
		`"blackouts":[{"date":"25/12/2027"}]`: "blackouts[0].date:",
		`"blackouts":[{"cron":"0 2 * * *"}]`:  "blackouts[0].duration_secs:",
	} {
		refused(w, decide.CreateSchedule{Project: home, Draft: draft("fine", fields)}, events.Invalid, field)
	}
}

func TestReplaceResetsWhatItLeavesOut(t *testing.T) {
	w := newWorld(t)
	w.create("tick", `"on_overlap":"queue","queue_cap":2,"max_attempts":3,"retry_backoff_secs":5,"catch_up":false,"enabled":false`)
	s := w.replace("tick", "")
	equal(t, *s.Policy, events.Policy{OnOverlap: "skip", MaxAttempts: 1, RetryBackoffSecs: 60, CatchUp: true})
	equal(t, s.Enabled(), true)
}

func TestGapStorm(t *testing.T) {
	w := newWorld(t, "2019-03-10T04:00:00Z")
	w.create("nightly", `"trigger":{"kind":"cron","cron":"0 2 * * *","timezone":"America/New_York"}`)
	w.passTo("2019-03-11T12:00:00Z")
	w.saw("run.created at=2019-03-10T07:00:00Z", "run.created at=2019-03-11T06:00:00Z")
}

func TestNeverIsNotOverdue(t *testing.T) {
	w := newWorld(t)
	equal(t, w.create("never", cron("0 0 31 2 *")).NextDue, time.Time{})
	equal(t, w.engine.Wake(), time.Time{})
}

func TestEarlyTimer(t *testing.T) {
	w := newWorld(t, "2027-01-04T01:00:00Z")
	w.create("nightly", cron("0 2 * * *"))
	w.jump(time.Hour - 2*time.Second)
	w.saw("no run.created")
	w.pass(time.Hour)
	w.saw("run.created at=02:00:00")
}

func TestClockJumpsAhead(t *testing.T) {
	w := newWorld(t)
	w.quick(0)
	w.create("tick", `"trigger":{"kind":"interval","every_secs":10}`)
	w.jump(time.Hour)
	w.saw("schedule.missed count=359 from=12:00:10 to=12:59:50", "run.created due_at=13:00:00", "no host.offline")
}

func TestClockJumpsAheadAndBack(t *testing.T) {
	w := newWorld(t, "2027-01-04T14:59:30Z")
	w.quick(0)
	w.create("tick", cron("* * * * *"))
	w.passTo("2027-01-04T15:00:00Z")
	w.jump(2 * time.Hour)
	w.saw("run.created due_at=15:00:00", "schedule.missed count=119", "run.created due_at=17:00:00")
	w.jump(-119 * time.Minute)
	w.needs(projections.NeedClockBehind)
	// Not even an edit or a resume brings an occurrence back.
	w.replace("tick", cron("*/1 * * * *"))
	do(w, decide.PauseSchedule{ScheduleRef: ref("tick")})
	do(w, decide.ResumeSchedule{ScheduleRef: ref("tick")})
	w.passTo("2027-01-04T17:01:00Z")
	w.saw("run.created due_at=17:01:00")
	w.needs()
}

func TestLongDowntime(t *testing.T) {
	w := newWorld(t)
	w.quick(0)
	w.create("eager", cron("* * * * *"))
	w.create("strict", cron("0 * * * *")+`,"catch_up":false`)
	w.create("windowed", cron("0 * * * *")+`,"catch_up_window_secs":120`)
	w.create("patient", cron("0 * * * *")+`,"catch_up_window_secs":600`)
	w.restartAfter(3*time.Hour + 5*time.Minute)
	w.saw("schedule.missed schedule=eager count=184 from=12:01:00 to=15:04:00", "run.created schedule=eager due_at=15:05:00",
		"schedule.missed schedule=strict count=2", "run.skipped schedule=strict due_at=15:00:00 reason=late",
		"schedule.missed schedule=windowed", "run.skipped schedule=windowed reason=late",
		"schedule.missed schedule=patient", "run.created schedule=patient")
	w.pass(time.Minute)
	w.saw("run.created due_at=15:06:00", "no schedule.missed")
}

func TestCatchUpWaitsToHearWhatEndedInTheOutage(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("hourly", cron("0 * * * *"))
	w.pass(time.Hour)
	w.forget()
	w.restartAfter(90 * time.Minute)
	ash.exits(0)
	w.saw("run.finished status=succeeded", "run.created due_at=14:00:00", "no run.skipped")
}

func TestEditIsNotAppliedToThePast(t *testing.T) {
	w := newWorld(t, "2027-01-07T22:00:00Z")
	w.create("weekly", cron("30 11 * * FRI"))
	w.pass(time.Hour)
	w.replace("weekly", cron("0 11 * * FRI"))
	w.pass(24 * time.Hour)
	w.saw("run.created at=2027-01-08T11:00:00Z")
}

func TestEditsDoNotMoveJitter(t *testing.T) {
	w := newWorld(t)
	const fields = `"trigger":{"kind":"cron","cron":"20 12 * * *"},"jitter_secs":600`
	w.create("spread", fields)
	at := w.schedule("spread").FireAt()
	if jitter := at.Sub(instant("2027-01-04T12:20:00Z")); jitter <= time.Second || jitter >= 10*time.Minute {
		t.Fatalf("the jitter is %s", jitter)
	}
	w.pass(at.Sub(w.now) - time.Second)
	w.forget()
	w.replace("spread", fields)
	w.saw("no schedule.updated")
	w.replace("spread", fields+`,"description":"edited"`)
	w.restartAfter(0)
	w.pass(time.Minute)
	w.saw("run.created due_at=12:20:00 at=" + at.Format(time.RFC3339Nano))
}

func TestAnEditCannotSwallowWhatIsDue(t *testing.T) {
	w := newWorld(t)
	w.create("tick", "")
	w.now = w.now.Add(time.Minute)
	do(w, decide.PauseSchedule{ScheduleRef: ref("tick")})
	w.saw("run.created due_at=12:01:00", "schedule.paused by=ada")
}

func TestResumeStartsFromNow(t *testing.T) {
	w := newWorld(t)
	w.create("tick", `"enabled":false`)
	w.pass(10*time.Minute + 5*time.Second)
	do(w, decide.ResumeSchedule{ScheduleRef: ref("tick")})
	do(w, decide.ResumeSchedule{ScheduleRef: ref("tick")})
	w.pass(time.Minute)
	w.saw("schedule.resumed", "run.created due_at=12:11:05", "no schedule.missed")
}

func TestOnceRearmsOnlyWhenAsked(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(0)
	past := once("2027-01-01T00:00:00Z")
	w.create("single", past)
	w.saw("run.created due_at=2027-01-01T00:00:00Z")
	equal(t, w.schedule("single").Enabled(), false)
	for _, enabled := range []string{"true", "false"} {
		equal(t, w.replace("single", past+`,"enabled":`+enabled).Enabled(), false)
	}
	w.saw("no schedule.updated", "no run.created")
	w.replace("single", past+`,"inputs":{"changed":true}`)
	w.saw("schedule.updated", "no run.created")
	do(w, decide.ResumeSchedule{ScheduleRef: ref("single")})
	w.saw("run.created due_at=2027-01-01T00:00:00Z")
	w.replace("single", once("2027-01-04T13:00:00Z"))
	w.pass(2 * time.Hour)
	w.saw("run.created at=13:00:00")
	if len(ash.started) != 3 {
		t.Fatalf("three armings started %d runs", len(ash.started))
	}
}

func TestStartAndEndDates(t *testing.T) {
	w := newWorld(t)
	const dates = `"start_at":"2027-01-04T13:00:00Z","end_at":"2027-01-04T13:01:00Z"`
	w.create("interval", dates)
	w.create("cron", cron("* * * * *")+","+dates)
	w.pass(3 * time.Hour)
	w.saw("run.created due_at=13:00:00", "run.created due_at=13:00:00", "run.created due_at=13:01:00", "run.created due_at=13:01:00")
	equal(t, w.schedule("cron").NextDue, time.Time{})
	w.pass(10 * time.Second)
	// A later end arms it again on the old grid.
	equal(t, w.replace("interval", `"start_at":"2027-01-04T13:00:00Z"`).NextDue, instant("2027-01-04T15:01:00Z"))
}

func TestBlackouts(t *testing.T) {
	w := newWorld(t)
	w.create("sixhourly", `"trigger":{"kind":"cron","cron":"0 */6 * * *","timezone":"Asia/Tokyo"},"blackouts":[
		{"cron":"30 5 * * *","duration_secs":3600},{"date":"2027-01-06"},{"from":"2027-01-05T09:00:00Z","to":"2027-01-05T09:00:01Z"}]`)
	w.passTo("2027-01-06T15:00:00Z")
	skip := "run.skipped reason=blackout"
	w.saw("run.created at=15:00:00", skip+" at=21:00:00", "run.created at=03:00:00", skip+" at=09:00:00", skip, skip, skip, skip, "run.created at=15:00:00")
}

func TestMaxRunsPerDay(t *testing.T) {
	w := newWorld(t)
	w.create("capped", cron("0 */4 * * *")+`,"max_runs_per_day":1`)
	w.passTo("2027-01-05T04:00:00Z")
	w.saw("run.created at=16:00:00", "run.skipped reason=max_runs_per_day", "run.created at=00:00:00", "run.skipped")
}

func TestPausedProjectSkipsTicksAndKeepsOnces(t *testing.T) {
	w := newWorld(t)
	w.create("tick", "")
	w.create("single", once("2027-01-04T12:00:30Z"))
	do(w, decide.PauseProject{Project: home, Paused: true})
	w.pass(90 * time.Second)
	w.saw("run.skipped schedule=tick reason=project_paused message~ada", "no run.created")
	do(w, decide.PauseProject{Project: home})
	w.saw("run.created schedule=single")
}

func TestBackfillTellsEachRunItsDueTime(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("daily", cron("0 2 * * *"))
	fill := decide.Backfill{ScheduleRef: ref("daily"), From: instant("2027-01-01T02:00:00Z"), To: instant("2027-01-03T02:00:00Z"), Preview: true}
	equal(t, len(do(w, fill)), 3)
	w.saw("no run.created")
	fill.Preview, fill.MaxRuns = false, 2
	refused(w, fill, events.Invalid, "end it at 2027-01-02T02:00:00Z")
	fill.MaxRuns = 0
	for i, run := range do(w, fill) {
		equal(t, len(ash.started), i+1)
		equal(t, ash.started[i].Work.DueAt, run.DueAt)
		ash.exits(0)
	}
	w.create("hourly", `"trigger":{"kind":"interval","every_secs":3600}`)
	equal(t, do(w, decide.Backfill{ScheduleRef: ref("hourly"), From: w.now.Add(-90 * time.Minute), To: w.now.Add(-time.Minute), Preview: true}),
		[]decide.BackfillRun{{DueAt: w.now.Add(-time.Hour)}})
}

func TestClockLeapHoldsUntilReset(t *testing.T) {
	w := newWorld(t)
	w.quick(0)
	w.create("daily", cron("0 2 * * *"))
	w.now = w.now.AddDate(1, 0, 0)
	do(w, decide.HoldFiring{Detail: "the clock leapt a year"})
	byHand := w.trigger("daily")
	w.is(byHand, "running queued firing_held")
	w.needs(projections.NeedFiringHeld)
	preview, total := decide.PreviewCatchUp(w.state, w.now, 10)
	equal(t, []int{total, preview[0].Missed}, []int{1, 364})
	do(w, decide.ReleaseFiring{})
	w.is(byHand, "succeeded done")
	// The clock was wrong after all, and is put right.
	w.now = w.now.AddDate(-1, 0, 0)
	do(w, decide.ReleaseFiring{Reset: true})
	equal(t, w.schedule("daily").NextDue, instant("2027-01-05T02:00:00Z"))
}
