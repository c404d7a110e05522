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

func nightly(profile events.ProfileName, dir string) decide.SaveHostSchedule {
	return decide.SaveHostSchedule{HostScheduleRef: decide.HostScheduleRef{Host: "ash"}, Profile: &profile, Cron: new("0 2 * * *"), Dir: &dir}
}

func hostWithSchedule(w *world) (*machine, decide.HostScheduleRef, *projections.HostSchedule) {
	ash := w.host("ash", `"directories":["/srv"]`)
	id := do(w, nightly("job", "/srv/")).Spec.ID
	ash.holds(ash.last.Schedules[0].Spec)
	return ash, decide.HostScheduleRef{Host: "ash", ID: id}, w.state.Hosts["ash"].Schedules[id]
}

func (m *machine) holds(spec events.HostScheduleSpec) {
	m.reports(hostproto.Report{Holds: &hostproto.HeldSchedule{Spec: spec}})
}

func TestHostScheduleMustFitTheOffer(t *testing.T) {
	w := newWorld(t)
	_, ref, _ := hostWithSchedule(w)
	refused(w, decide.SaveHostSchedule{HostScheduleRef: ref, Dir: new("")}, events.Invalid, "dir:")
	refused(w, nightly("other", "/srv"), events.Invalid, "profile:")
	refused(w, nightly("job", "/srv/below"), events.Invalid, "dir:")
}

func TestOfflineHostHearsOfAnEditOnItsReturn(t *testing.T) {
	w := newWorld(t)
	ash, ref, s := hostWithSchedule(w)
	equal(t, s.Heard, true)
	ash.leaves()
	equal(t, do(w, decide.SaveHostSchedule{HostScheduleRef: ref, Enabled: new(false)}).Heard, false)
	ash.boots().holds(ash.last.Schedules[0].Spec)
	equal(t, []bool{s.Heard, s.Spec.Enabled}, []bool{true, false})
}

func TestLaterEditWinsAndDeleteIsFinal(t *testing.T) {
	w := newWorld(t)
	ash, ref, s := hostWithSchedule(w)
	onHost := s.Spec
	onHost.Cron, onHost.Version = "0 3 * * *", onHost.Version.Next(w.now.Add(time.Hour))
	ash.holds(onHost)
	equal(t, s.Spec, onHost)
	// The host's clock ran ahead, and the server's next edit still wins.
	do(w, decide.SaveHostSchedule{HostScheduleRef: ref, Cron: new("0 4 * * *")})
	ash.holds(onHost)
	equal(t, s.Spec.Cron, "0 4 * * *")
	do(w, decide.DeleteHostSchedule{HostScheduleRef: ref})
	onHost.Version += 1 << 40
	ash.holds(onHost)
	equal(t, []bool{s.Spec.Deleted, ash.last.Schedules[0].Spec.Deleted}, []bool{true, true})
}

func TestHostFireBecomesOneRun(t *testing.T) {
	w := newWorld(t)
	ash, ref, s := hostWithSchedule(w)
	tick := instant("2027-01-04T02:00:00Z")
	run := events.HostRunID("ash", ref.ID, tick, "")
	failed := exited(1)
	failed.Outcome, failed.FinishedAt = events.OutcomeWorkerFailed, tick.Add(time.Minute)
	upload := []hostproto.Report{
		{Number: 1, Fired: &events.HostFire{ID: ref.ID, Profile: "job", DueAt: tick, FiredAt: tick, Outcome: events.OutcomeStarted}},
		{Number: 2, Dispatch: events.HostFireDispatch(run), Ended: failed},
		{Number: 3, Missed: &events.HostMiss{ID: ref.ID, Count: 1, From: tick.Add(time.Hour), To: tick.Add(time.Hour)}},
	}
	ash.reports(upload...)
	w.restartAfter(0)
	ash.reports(upload...)
	w.saw("host_schedule.fired", "run.finished", "alert.raised kind=failure", "host_schedule.missed")
	w.is(run, "failed done exit_code")
	equal(t, w.run(run).FinishedAt, failed.FinishedAt)
	equal(t, s.LastOutcome, events.OutcomeWorkerFailed)
	w.needs(projections.NeedHostSchedule)

	// A wiped host gets the definition back, with the last tick and run.
	ash.leaves().ledger = "second"
	equal(t, ash.boots().last.Schedules, []hostproto.SyncedSchedule{{Spec: s.Spec, LastTick: tick.Add(time.Hour), LastRunAt: s.LastRunAt, LastOutcome: events.OutcomeWorkerFailed}})
}

func TestRunNowIsRepeatedUntilTheHostFires(t *testing.T) {
	w := newWorld(t)
	ash, ref, _ := hostWithSchedule(w)
	run := do(w, decide.RunHostSchedule{HostScheduleRef: ref})
	w.pass(hostproto.HeartbeatEvery)
	ash.reports(hostproto.Report{Number: 1, Fired: &events.HostFire{
		ID: ref.ID, Profile: "job", Request: ash.last.RunNow[0].Request, DueAt: w.now, FiredAt: w.now, Outcome: events.OutcomeRefusedCap,
	}})
	w.is(run, "skipped done refused_cap")
	w.pass(hostproto.HeartbeatEvery)
	equal(t, len(ash.last.RunNow), 0)
	ash.leaves()
	refused(w, decide.RunHostSchedule{HostScheduleRef: ref}, events.Conflict, "offline")
}

func TestAFireOfAScheduleThatIsNotListedAsksForIt(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"directories":["/srv"]`)
	spec := events.HostScheduleSpec{ID: "stray", Profile: "job", Cron: "@hourly", Dir: "/srv", Enabled: true, Version: 1}
	ash.reports(hostproto.Report{Number: 1, Fired: &events.HostFire{ID: spec.ID, Profile: "job", DueAt: w.now, Outcome: events.OutcomeRefusedCap}})
	asked := ash.last.Schedules[0].Spec
	equal(t, asked.ID == spec.ID && spec.Supersedes(asked), true)

	// One that the server will not keep is switched off.
	spec.Dir = strings.Repeat("/long", events.MaxTextBytes)
	ash.holds(spec)
	answer := ash.last.Schedules[0].Spec
	equal(t, answer.Supersedes(spec) && !answer.Enabled, true)
}
