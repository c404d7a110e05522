package hosttest

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/control"
)

// yearly never comes by itself during a test that sets the host's clock to June.
const yearly = "0 0 1 1 *"

func (f *fleet) inJune() *fleet {
	f.setClock(time.Date(time.Now().Year()-1, time.June, 1, 0, 0, 0, 0, time.UTC))
	return f
}

func (f *fleet) setClock(to time.Time) { f.ahead.Store(int64(time.Until(to))) }

func (f *fleet) held(id events.HostScheduleID) (held control.Schedule) {
	for _, schedule := range must(f.local.Schedules(f.ctx)) {
		if schedule.ID == id {
			held = schedule
		}
	}
	return held
}

func (f *fleet) schedule(profile events.ProfileName, dir string) events.HostScheduleID {
	f.Helper()
	created, err := f.api.CreateHostSchedule(f.ctx, hostID, wire.NewHostSchedule{Profile: profile, Cron: yearly, Dir: f.expand(dir)})
	f.check(err)
	f.until("the host has the schedule", func() bool { return must(f.api.HostSchedule(f.ctx, hostID, created.ID)).Heard })
	return created.ID
}

// tick moves the host's clock to the schedule's next tick, and returns the run that it fires.
func (f *fleet) tick(id events.HostScheduleID) events.RunID {
	f.Helper()
	due := *f.held(id).NextRunAt
	f.setClock(due)
	f.until("the tick is taken", func() bool { return f.held(id).NextRunAt.After(due) })
	return events.HostRunID(hostID, id, due, "")
}

func (f *fleet) outcome(id events.HostScheduleID, want events.Outcome) events.RunID {
	f.Helper()
	var seen wire.HostSchedule
	f.until("the outcome is "+string(want), func() bool {
		seen = must(f.api.HostSchedule(f.ctx, hostID, id))
		return seen.LastOutcome != nil && *seen.LastOutcome == want
	})
	return seen.LastRun
}

func (f *fleet) runNow(id events.HostScheduleID, want events.Outcome) events.RunID {
	f.Helper()
	must(f.api.RunHostSchedule(f.ctx, hostID, id))
	return f.outcome(id, want)
}

// The ledger's own tests have refused_cron, which needs a server of another version.
func TestOutcomes(t *testing.T) {
	f := newFleet(t).inJune()
	f.check(os.Mkdir(f.path("a"), 0o700))
	f.check(os.Symlink("a", f.path("link")))
	const profiles = `
max_workers: 1
profiles:
  hold: {command: [sh, -c, "pwd; echo $BELFRY_PROJECT; ` + untilReleased + `"]}
  idle: {command: [sh, -c, 'test "$0" = -drain'], board: true}
  fail: {command: ["false"]}
  lost: {command: [no-such-program]}`
	f.host("directories: [$DIR, $DIR/link]" + profiles + "\n  gone: {command: [date]}")
	hold, idle, fail, lost, gone := f.schedule("hold", "$DIR/link"), f.schedule("idle", "$DIR"), f.schedule("fail", "$DIR"), f.schedule("lost", "$DIR"), f.schedule("gone", "$DIR")

	held := f.runNow(hold, events.OutcomeStarted)
	f.awaitLogs(held, "$DIR/a\ndefault\n")
	f.runNow(f.schedule("hold", "$DIR"), events.OutcomeSkippedBusy)
	f.runNow(idle, events.OutcomeRefusedCap)
	f.write("go", "")
	f.outcome(hold, events.OutcomeWorked)
	f.ends(held, "", "")
	f.runNow(idle, events.OutcomeDrained)
	f.runNow(fail, events.OutcomeWorkerFailed)
	f.runNow(lost, events.OutcomeError)
	must(f.api.PatchHostSchedule(f.ctx, hostID, fail, wire.HostSchedulePatch{Enabled: new(false)}))
	f.runNow(fail, events.OutcomeRefusedDisabled)

	// A directory below an offered one is not offered.
	f.write("host.yaml", "id: db1\ndirectories: [$DIR]"+profiles)
	f.daemon.Reload()
	f.until("the offer has shrunk", func() bool { return len(must(f.api.Host(f.ctx, hostID)).Profiles) == 4 })
	f.runNow(gone, events.OutcomeRefusedProfile)
	f.runNow(hold, events.OutcomeRefusedDir)
}

func TestAHostIsEditedAndFiresWithNoServerAndTheHistoryArrivesLater(t *testing.T) {
	f := newFleet(t).inJune().host("directories: [$DIR]\nprofiles: {note: {command: [printenv, BELFRY_DUE_AT]}}")
	doomed := f.schedule("note", "$DIR")
	f.stopServer()
	f.stopHost()
	f.startHost()

	_, err := f.local.Edit(f.ctx, control.Edit{Profile: new(events.ProfileName("notes")), Cron: new(yearly), Dir: &f.dir})
	if err == nil || !strings.Contains(err.Error(), `did you mean "note"`) {
		t.Errorf("a misspelt profile gives %v", err)
	}
	must(f.local.Edit(f.ctx, control.Edit{ID: doomed, Delete: true}))
	created := must(f.local.Edit(f.ctx, control.Edit{Profile: new(events.ProfileName("note")), Cron: new("@hourly"), Dir: &f.dir}))
	if !created.Pending {
		t.Error("the edit does not show as unsent")
	}
	first := f.tick(created.ID)
	f.until("it has worked", func() bool { return f.status().Workers == 0 })
	f.setClock(f.now().Add(210 * time.Minute)) // The lid was shut.
	f.held(created.ID)
	second := f.tick(created.ID)

	f.startServer()
	f.ends(first, "", "")
	f.ends(second, "", "")
	f.awaitLogs(first, created.NextRunAt.Format(time.RFC3339))
	schedules, runs := must(f.api.HostSchedules(f.ctx, hostID, wire.Paging{})).Items, must(f.api.Runs(f.ctx, home, wire.RunQuery{})).Items
	if len(schedules) != 1 || schedules[0].ID != created.ID || len(runs) != 2 {
		t.Errorf("the server has the schedules %+v and %d runs", schedules, len(runs))
	}
	f.until("the edit shows as sent", func() bool { return !f.held(created.ID).Pending })
}

func TestAWipedHostGetsItsSchedulesBackAndFiresNoTickAgain(t *testing.T) {
	f := newFleet(t).inJune().host("directories: [$DIR]\nprofiles: {note: {command: [date]}}")
	id := f.schedule("note", "$DIR")
	due := *f.held(id).NextRunAt
	f.ends(f.tick(id), "", "")
	f.stopHost()
	f.check(os.RemoveAll(f.path("data")))
	f.setClock(due.Add(-time.Hour))
	f.startHost()
	f.until("it has the schedule again", func() bool { return f.held(id).ID == id })
	if next := f.held(id).NextRunAt; !next.After(due) {
		t.Errorf("it would fire at %v again", next)
	}
}

func TestAFullOutboxShedsOutputBeforeResultsAndSaysSo(t *testing.T) {
	f := newFleet(t).inJune().host("max_outbox: 64KiB\ndirectories: [$DIR]\nprofiles: {loud: {command: [seq, '30000']}}")
	id := f.schedule("loud", "$DIR")
	f.stopServer()
	var runs []events.RunID
	for range 3 {
		runs = append(runs, f.tick(id))
		f.until("it has worked", func() bool { return f.status().Workers == 0 })
	}
	if kept := f.status().UnsentBytes; kept > 64<<10 {
		t.Errorf("the outbox holds %d bytes", kept)
	}
	f.startServer()
	for _, run := range runs {
		f.ends(run, "", "")
	}
	f.until("the loss is told", func() bool { return strings.Contains(fmt.Sprint(must(f.api.NeedsYou(f.ctx))), "outbox") })
}

func TestTheAPIAndTheHostTakeTheSameEdits(t *testing.T) {
	f := newFleet(t).inJune()
	f.check(errors.Join(os.Mkdir(f.path("real"), 0o700), os.Symlink("real", f.path("listed")), os.Symlink("real", f.path("unlisted"))))
	f.host("directories: [$DIR/listed]\nprofiles: {note: {command: [date]}, theirs: {command: [date], projects: [other]}}")
	for _, c := range []struct {
		profile   events.ProfileName
		cron, dir string
		taken     bool
	}{
		{"note", yearly, "listed", true},
		{"note", yearly, "real/", true},
		{"note", yearly, "unlisted", false},
		{"note", "0 0 3 * * ?", "real", false},
		{"theirs", yearly, "real", false},
	} {
		dir := f.dir + "/" + c.dir
		_, byAPI := f.api.CreateHostSchedule(f.ctx, hostID, wire.NewHostSchedule{Profile: c.profile, Cron: c.cron, Dir: dir})
		_, onHost := f.local.Edit(f.ctx, control.Edit{Profile: &c.profile, Cron: &c.cron, Dir: &dir})
		if (byAPI == nil) != c.taken || (onHost == nil) != c.taken {
			t.Errorf("to %+v the API says %v, and the host %v", c, byAPI, onHost)
		}
	}
}

func TestAFireKnowsItsLocalDueTimeAndStartsWhenItsProcessDoes(t *testing.T) {
	f := newFleet(t).inJune()
	f.zone = time.FixedZone("Tokyo", 9*60*60)
	f.host(`directories: [$DIR]
profiles:
  hold: {command: [sh, -c, "echo $BELFRY_DUE_LOCAL; ` + untilReleased + `"]}
  lost: {command: [no-such-program]}`)
	before := time.Now()
	id := f.tick(f.schedule("hold", "$DIR"))
	f.awaitLogs(id, "-01-01T00:00:00+09:00\n")
	// The fire is dated by the host's clock, which is set back. The process is dated by the real one.
	f.until("the start is the process's", func() bool { return must(f.api.Run(f.ctx, home, id)).StartedAt.After(before) })
	f.write("go", "")
	f.ends(id, "", "")
	if run := f.ends(f.runNow(f.schedule("lost", "$DIR"), events.OutcomeError), events.StartFailed, ""); run.LateMs != nil {
		t.Errorf("work that never began was %d ms late", *run.LateMs)
	}
}
