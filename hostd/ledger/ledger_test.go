package ledger_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/ledger"
)

var (
	noon      = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	oneWorker = ledger.Plan{Members: []ledger.Member{{Profile: "job"}}, MaxWorkers: 1}
)

func dispatch(id events.DispatchID) *hostproto.Dispatch {
	return &hostproto.Dispatch{ID: id, Deadline: noon.Add(hostproto.DispatchDeadline), Work: hostproto.Work{DueAt: noon}}
}

func ended(status events.Status, reason events.Reason) *hostproto.WorkEnded {
	return &hostproto.WorkEnded{Ending: events.Ending{Status: status, Reason: reason}}
}

// expect acknowledges the outbox, which must say this.
func expect(t *testing.T, s *ledger.State, want ...string) {
	t.Helper()
	var got []string
	var last events.ReportNumber
	for _, r := range s.Outbox() {
		last = r.Number
		switch {
		case r.Refused != nil:
			got = append(got, fmt.Sprint(r.Dispatch, " refused ", r.Refused.Refusal))
		case r.Ended != nil && r.Ended.Outcome != "":
			got = append(got, string(r.Ended.Outcome))
		case r.Ended != nil:
			got = append(got, fmt.Sprint(r.Dispatch, " ", r.Ended.Status))
		case r.Fired != nil:
			got = append(got, fmt.Sprint(r.Fired.DueAt.Format("15:04 "), r.Fired.Outcome))
		case r.Missed != nil:
			got = append(got, fmt.Sprint("missed ", r.Missed.Count, r.Missed.To.Format(" to 15:04")))
		case r.Shed != nil:
			got = append(got, fmt.Sprintf("shed %+v", *r.Shed))
		}
	}
	s.Acknowledge(last)
	if !slices.Equal(got, want) {
		t.Fatalf("the outbox says %q, want %q", got, want)
	}
}

func TestADispatchStartsOnceAndARefusalStands(t *testing.T) {
	s := ledger.New(time.UTC)
	admit := func(id events.DispatchID, at time.Time, want ledger.Verdict) {
		t.Helper()
		if got := s.Admit(dispatch(id), oneWorker, at); got != want {
			t.Fatalf("%s: verdict %d, want %d", id, got, want)
		}
	}
	admit("a", noon, ledger.Start)
	if len(s.TakeRecords()) == 0 {
		t.Error("a start leaves no record")
	}
	admit("a", noon, ledger.Running)
	admit("b", noon, ledger.Answered)
	s.End("a", ended(events.Succeeded, ""))
	admit("a", noon, ledger.Answered)
	admit("late", noon.Add(time.Hour), ledger.Answered)
	s.Stop("stopped", noon)
	expect(t, s, "b refused cap", "a succeeded", "late refused late", "stopped refused stopped")

	// There is room now, and time to spare, and still each gets the answer that it had.
	for _, id := range []events.DispatchID{"b", "late", "stopped"} {
		admit(id, noon, ledger.Answered)
	}
	admit("a", noon.Add(time.Hour), ledger.Answered)
	expect(t, s, "b refused cap", "late refused late", "stopped refused stopped", "a succeeded")
	admit("c", noon, ledger.Start)
}

// host fires a ledger's schedule as the daemon would.
type host struct {
	*ledger.State
	spec  events.HostScheduleSpec
	awake time.Time
	work  events.DispatchID
}

func hostWith(zone *time.Location, cron string) *host {
	h := &host{State: ledger.New(zone), awake: noon, spec: events.HostScheduleSpec{ID: "s", Profile: "job", Cron: cron, Enabled: true, Version: 1}}
	h.Merge(hostproto.SyncedSchedule{Spec: h.spec}, noon)
	return h
}

func (h *host) at(minutes float64, plan ledger.Plan) *host {
	now := noon.Add(time.Duration(minutes * float64(time.Minute)))
	for _, firing := range h.Due(now, h.awake) {
		if fire := h.Fire("h", firing, plan, "", now); fire != nil {
			h.work = ledger.FireDispatch("h", fire)
		}
	}
	return h
}

func (h *host) succeed() { h.End(h.work, ended(events.Succeeded, "")) }

func TestTicksFireOnTimeOrNotAtAll(t *testing.T) {
	h := hostWith(time.UTC, "* * * * *")
	h.at(0.999, oneWorker)
	expect(t, h.State)
	h.at(1, oneWorker).at(1, oneWorker).succeed()
	expect(t, h.State, "12:01 started", "worked")

	h.at(5.5, oneWorker) // It slept.
	expect(t, h.State, "missed 4 to 12:05")
	h.at(8.01, oneWorker).succeed()
	expect(t, h.State, "missed 2 to 12:07", "12:08 started", "worked")

	h.awake = noon.Add(9*time.Minute + time.Second) // It started just after a tick.
	h.at(9.02, oneWorker)
	expect(t, h.State, "missed 1 to 12:09")
}

func TestAClockThatGoesBackRepeatsNoTickAndSilencesNone(t *testing.T) {
	h := hostWith(time.UTC, "* * * * *")
	h.at(2, oneWorker).succeed()
	h.at(600.5, oneWorker)
	expect(t, h.State, "missed 1 to 12:01", "12:02 started", "worked", "missed 598 to 22:00")
	h.ClockWentBack(noon)
	h.at(1, oneWorker).at(2, oneWorker).at(3, oneWorker)
	expect(t, h.State, "12:03 started")
}

func TestTicksFollowLocalTime(t *testing.T) {
	if next := hostWith(time.FixedZone("", 5*3600+1800), "0 18 * * *").NextTick(); !next.Equal(noon.Add(30 * time.Minute)) {
		t.Errorf("the next tick is at %v", next)
	}
}

func TestAWipedHostFiresNoTickAgain(t *testing.T) {
	h := hostWith(time.UTC, "* * * * *")
	h.Merge(hostproto.SyncedSchedule{Spec: h.spec, LastTick: noon.Add(2 * time.Minute)}, noon)
	h.at(1, oneWorker).at(2, oneWorker).at(3, oneWorker)
	expect(t, h.State, "12:03 started")
}

func TestAWipedHostGetsItsLastRunBack(t *testing.T) {
	for told, want := range map[events.Outcome]events.Outcome{events.OutcomeWorked: events.OutcomeWorked, events.OutcomeStarted: events.OutcomeError} {
		h := hostWith(time.UTC, "* * * * *")
		synced := hostproto.SyncedSchedule{Spec: h.spec, LastRunAt: noon, LastOutcome: told}
		h.Merge(synced, noon)
		if !h.Schedule("s").LastRunAt.Equal(noon) || h.Schedule("s").LastOutcome != want {
			t.Errorf("told %s, the host holds %+v", told, h.Schedule("s"))
		}
		h.at(1, oneWorker).Merge(synced, noon)
		if h.Schedule("s").LastOutcome != events.OutcomeStarted {
			t.Errorf("the server's older record replaced the host's: %+v", h.Schedule("s"))
		}
	}
}

func TestResumingFiresNothingForThePast(t *testing.T) {
	h := hostWith(time.UTC, "* * * * *")
	paused := h.spec
	paused.Enabled = false
	h.Edit(paused, noon)
	h.at(1, oneWorker).Edit(h.spec, noon.Add(5*time.Minute+time.Second))
	h.at(5.05, oneWorker).at(6, oneWorker)
	expect(t, h.State, "12:06 started")
}

func TestAnEditOnAHostWithAWrongClockIsOrderedByTheEngines(t *testing.T) {
	h := hostWith(time.UTC, "* * * * *")
	h.Learn(&hostproto.HostOrder{}, -24*time.Hour)
	edited, later := h.spec, h.spec
	edited.Cron = "@daily"
	h.Edit(edited, noon.Add(24*time.Hour))
	later.Cron, later.Version = "@weekly", h.spec.Version.Next(noon.Add(time.Minute))
	h.Merge(hostproto.SyncedSchedule{Spec: later}, noon)
	if h.Schedule("s").Spec != later {
		t.Errorf("the host holds %+v", h.Schedule("s").Spec)
	}
}

func TestACronThatThisHostCannotReadIsRefusedOnce(t *testing.T) {
	h := hostWith(time.UTC, "@fortnightly")
	h.Merge(hostproto.SyncedSchedule{Spec: h.spec}, noon.Add(time.Minute))
	expect(t, h.State, "12:00 refused_cron")
}

func TestARequestToRunNowCountsOnce(t *testing.T) {
	h := hostWith(time.UTC, "@daily")
	request := func(id events.RunID, now time.Time) *events.HostFire {
		return h.Fire("h", ledger.Firing{ID: "s", Request: id, Deadline: noon.Add(time.Minute)}, oneWorker, "", now)
	}
	h.work = ledger.FireDispatch("h", request("first", noon))
	request("second", noon)
	h.succeed()
	expect(t, h.State, "12:00 started", "12:00 skipped_busy", "worked")
	request("first", noon)
	request("second", noon)
	request("overdue", noon.Add(time.Hour))
	expect(t, h.State)
}

func TestSheddingKeepsWhatTheEngineWaitsFor(t *testing.T) {
	h := hostWith(time.UTC, "* * * * *")
	h.at(1, oneWorker)
	sent := h.Outbox()[1].Number
	h.succeed()
	h.Admit(dispatch("a"), oneWorker, noon)
	h.End("a", ended(events.Succeeded, ""))
	h.at(2, oneWorker).succeed()
	h.at(3, oneWorker).succeed()
	h.at(4, oneWorker)
	h.ShedOutput(99)
	h.ShedResults("h", sent, 0)
	h.ReportShed()
	h.ReportShed()
	expect(t, h.State, "12:01 started", "worked", "a succeeded", "12:04 started", "shed {LogBytes:99 Results:2}")
	if h.OutboxBytes() != 0 {
		t.Errorf("an empty outbox takes %d bytes", h.OutboxBytes())
	}
}
