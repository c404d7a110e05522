package decide_test

import (
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

const monitor = `"target":{"kind":"ping","grace_secs":300}`

func (w *world) pings(kind events.PingKind, rid string) events.RunID {
	w.t.Helper()
	s := w.schedule("job")
	return do(w, decide.ReceivePing{ScheduleRef: ref("job"), ID: s.ID, KeyNumber: s.Watched().PingKey, Ping: events.Ping{Kind: kind, RID: rid}})
}

func TestOccurrenceWithNoPingFailsAndTheNextPingRecovers(t *testing.T) {
	w := newWorld(t)
	w.create("job", cron("0 * * * *")+","+monitor)
	w.passTo("2027-01-04T12:59:58Z")
	w.is(w.pings(events.PingSuccess, ""), "succeeded done")
	w.passTo("2027-01-04T14:02:00Z")
	w.is(w.pings(events.PingLog, ""), "skipped done log")
	w.forget()
	w.passTo("2027-01-04T14:30:00Z")
	w.pings(events.PingSuccess, "")
	w.passTo("2027-01-04T15:05:00Z")
	w.saw("alert.raised kind=failure at=14:05:00 message~ping", "alert.raised kind=recovery", "alert.raised kind=failure at=15:05:00")
	w.is(w.schedule("job").LastRun, "failed done no_ping")
}

func TestIntervalMonitorCountsFromTheLastPing(t *testing.T) {
	w := newWorld(t)
	w.create("job", `"trigger":{"kind":"interval","every_secs":3600},`+monitor)
	w.pass(20 * time.Minute)
	for range 3 {
		w.pings(events.PingSuccess, "")
		w.pass(time.Hour)
	}
	w.saw("no alert.raised")
	w.pass(5 * time.Minute)
	w.saw("run.finished reason=no_ping at=15:25:00")
}

func TestStartAwaitsItsOwnEnd(t *testing.T) {
	w := newWorld(t)
	w.create("job", cron("0 0 1 1 *")+","+monitor)
	first, second, third := w.pings(events.PingStart, "a"), w.pings(events.PingStart, "b"), w.pings(events.PingStart, "c")
	equal(t, w.pings(events.PingLog, "a"), first)
	w.is(first, "running running")
	equal(t, w.pings(events.PingFail, "a"), first)
	w.is(first, "failed done ping_failed")
	w.cancel(third)
	w.is(third, "failed done cancelled")
	w.restartAfter(time.Second)
	w.pass(5 * time.Minute)
	w.is(second, "failed done no_ping")
}

func TestDowntimeIsNotBlamedOnTheJob(t *testing.T) {
	w := newWorld(t)
	w.create("job", cron("0 * * * *")+","+monitor)
	w.passTo("2027-01-04T12:59:00Z")
	started := w.pings(events.PingStart, "")
	w.restartAfter(2 * time.Minute)
	w.passTo("2027-01-04T13:30:00Z")
	w.is(started, "skipped done server_down")
	w.restartAfter(3 * time.Hour)
	w.saw("run.skipped reason=server_down due_at=13:00:00", "schedule.missed count=2", "run.skipped reason=server_down due_at=16:00:00", "no alert.raised")
	w.passTo("2027-01-04T17:05:00Z")
	w.saw("run.finished reason=no_ping")
}

func TestReplacedKeyStopsWorkingAndAMonitorStartsNothing(t *testing.T) {
	w := newWorld(t)
	old := decide.ReceivePing{ScheduleRef: ref("job"), ID: w.create("job", monitor).ID, Ping: events.Ping{Kind: events.PingSuccess}}
	do(w, decide.ReplacePingKey{ScheduleRef: ref("job")})
	refused(w, old, events.NotFound, "monitor")
	w.is(w.pings(events.PingSuccess, ""), "succeeded done")
	refused(w, decide.TriggerSchedule{ScheduleRef: ref("job")}, events.Conflict, "runs elsewhere")
	refused(w, decide.CreateSchedule{Project: home, Draft: draft("b", monitor+`,"max_attempts":2`)}, events.Invalid, "no effect on a monitor")
}
