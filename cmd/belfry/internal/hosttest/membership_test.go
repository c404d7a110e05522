package hosttest

import (
	"io"
	"os"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/events"
)

const noteAndHold = `
directories: [$DIR]
profiles:
  note: {command: [date]}
  hold: {command: [sh, -c, "echo held; ` + untilReleased + `"]}`

func (f *fleet) joinAgain() {
	f.stopHost()
	f.token = must(f.api.JoinHost(f.ctx, wire.NewHost{ID: hostID, Rejoin: true})).Token
	f.startHost()
	f.awaitHost()
}

func (f *fleet) listed(id events.HostScheduleID) (seen wire.HostSchedule) {
	f.Helper()
	f.until("the server lists the schedule", func() bool {
		seen, _ = f.api.HostSchedule(f.ctx, hostID, id)
		return seen.Heard
	})
	return seen
}

func TestARemovedHostStopsItsSchedulesAndListsThemWhenJoinedAgain(t *testing.T) {
	f := newFleet(t).inJune().host(noteAndHold)
	id := f.schedule("hold", "$DIR")
	f.awaitLogs(f.tick(id), "held")
	f.check(f.api.RemoveHost(f.ctx, hostID, true))
	f.until("it has stopped the schedule and its run", func() bool { return f.held(id).NextRunAt == nil && f.status().Workers == 0 })
	f.joinAgain()
	if f.listed(id).Enabled || f.held(id).Enabled {
		t.Error("the schedule is on again")
	}
}

func TestAHostThatWasRemovedWhileOfflineStopsItsSchedulesWhenItIsBack(t *testing.T) {
	f := newFleet(t).inJune().host(noteAndHold)
	id := f.schedule("hold", "$DIR")
	f.awaitLogs(f.tick(id), "held")
	f.stopHost()
	f.check(f.api.RemoveHost(f.ctx, hostID, true))
	f.check(f.server.Stop())
	f.startServer()
	f.startHost()
	f.until("it has stopped the schedule and its run, and says why", func() bool {
		return f.held(id).NextRunAt == nil && f.status().Workers == 0 && strings.Contains(f.status().Trouble, "was removed")
	})
	f.joinAgain()
	must(f.api.PatchHostSchedule(f.ctx, hostID, f.listed(id).ID, wire.HostSchedulePatch{Enabled: new(true)}))
	f.until("it is on again", func() bool { return f.held(id).NextRunAt != nil })
}

func TestWhatAHostFiresAfterARemovalThatItMissedIsListedAndCanBeStopped(t *testing.T) {
	f := newFleet(t).inJune().host(noteAndHold)
	id := f.schedule("note", "$DIR")
	f.stopHost()
	f.check(f.api.RemoveHost(f.ctx, hostID, false))
	f.joinAgain()
	f.listed(id)
	f.ends(f.tick(id), "", "")
	must(f.api.PatchHostSchedule(f.ctx, hostID, id, wire.HostSchedulePatch{Enabled: new(false)}))
	f.until("it is off on the host", func() bool { return f.held(id).NextRunAt == nil })
}

func TestAReplacedTokenIsNoRemoval(t *testing.T) {
	f := newFleet(t).inJune().host(noteAndHold)
	id := f.schedule("note", "$DIR")
	must(f.api.JoinHost(f.ctx, wire.NewHost{ID: hostID, Rejoin: true}))
	f.until("the host is refused", func() bool { return strings.Contains(f.status().Trouble, "refuses the token") })
	run := f.tick(id)
	f.joinAgain()
	f.ends(run, "", "")
}

func TestAMovedDataDirectoryHearsOfADeleteThatItMissed(t *testing.T) {
	f := newFleet(t).inJune().host(noteAndHold)
	id := f.schedule("note", "$DIR")
	f.stopHost()
	f.check(f.api.DeleteHostSchedule(f.ctx, hostID, id))
	f.check(os.Rename(f.path("data/ledger-db1"), f.path("old")))
	f.check(os.CopyFS(f.path("data/ledger-db1"), os.DirFS(f.path("old"))))
	f.startHost()
	f.until("the schedule is deleted on the host", func() bool { return f.held(id).ID == "" })
}

func TestARestoreListsTheFiresThatRunAndEndsThoseThatDoNot(t *testing.T) {
	f := newFleet(t).inJune().host(noteAndHold)
	id := f.schedule("hold", "$DIR")
	over := f.tick(id)
	f.awaitLogs(over, "held")
	backup := must(f.api.Backup(f.ctx))
	f.check(os.WriteFile(f.path("backup"), must(io.ReadAll(backup)), 0o600))
	f.check(backup.Close())
	f.write("go", "")
	f.ends(over, "", "")
	f.check(os.Remove(f.path("go")))
	later := f.schedule("hold", "$DIR")
	running := f.runNow(later, events.OutcomeStarted)
	f.until("the host has nothing to send", func() bool { return f.status().UnsentReports == 0 })

	f.stopServer()
	f.server.Config.Dir = t.TempDir()
	must(server.StageRestore(f.ctx, f.path("backup"), f.server.Config.Dir))
	f.check(os.WriteFile(f.server.Config.Dir+"/admin.token", []byte(f.server.Token), 0o600))
	f.startServer()
	f.ends(over, events.Interrupted, "lost to a restore")
	f.listed(later)
	f.outcome(later, events.OutcomeStarted)
	f.write("go", "")
	f.ends(running, "", "")
}

func TestAHostWhoseDataIsDeletedOrReplacedStartsNothingAndSaysWhy(t *testing.T) {
	for name, lose := range map[string]func(*fleet){
		"deleted": func(f *fleet) { f.check(os.RemoveAll(f.path("data"))) },
		"replaced": func(f *fleet) {
			f.check(os.Rename(f.path("data/ledger-db1"), f.path("old")))
			f.check(os.CopyFS(f.path("data/ledger-db1"), os.DirFS(f.path("old"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFleet(t).host(`profiles:
  mark: {command: [touch, $DIR/started]}
  hold: {command: [sh, -c, "echo held; ` + untilReleased + `echo done"]}`)
			running := f.profile("hold")
			f.awaitLogs(running, "held")
			lose(f)
			f.profile("mark")
			var needs string
			f.until("status names the cause", func() bool {
				needs = string(must(events.Marshal(must(f.api.NeedsYou(f.ctx)))))
				return strings.Contains(needs, "was deleted or replaced")
			})
			f.write("go", "")
			f.ends(running, "", "")
			f.awaitLogs(running, "done")
			<-f.exited
			if err := f.endHost(); err == nil || !strings.Contains(err.Error(), "was deleted or replaced") {
				t.Errorf("the daemon ends with %v", err)
			}
			if _, err := os.Stat(f.path("started")); err == nil || strings.Contains(needs, "outbox") {
				t.Errorf("work has started (%t), or the outbox is blamed in %s", err == nil, needs)
			}
		})
	}
}
