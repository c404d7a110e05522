package store

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/ledger"
)

var (
	noon  = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	plan  = ledger.Plan{Members: []ledger.Member{{Profile: "job", Call: true}}, MaxWorkers: 1 << 20}
	noLog = slog.New(slog.DiscardHandler)
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir, time.UTC, noLog)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

// crash leaves the files as a kill would: as they are now, without anything that closing writes.
func (s *Store) crash(t *testing.T) {
	t.Helper()
	saved := t.TempDir()
	s.db.TestOnlyWaitForCleaning() // Pebble deletes old files in the background.
	must(t, os.CopyFS(saved, os.DirFS(s.db.dir)))
	must(t, s.db.Close())
	s.db.failure = ErrFailed
	must(t, os.RemoveAll(s.db.dir))
	must(t, os.CopyFS(s.db.dir, os.DirFS(saved)))
}

func refused(t *testing.T, dir, want string) {
	t.Helper()
	if _, err := Open(dir, time.UTC, noLog); err == nil || !strings.Contains(err.Error(), want) {
		t.Fatalf("opening gives %v, want %q", err, want)
	}
}

// edit rewrites the files that match a pattern.
func edit(t *testing.T, pattern string, change func([]byte) []byte) {
	t.Helper()
	paths, _ := filepath.Glob(pattern)
	if len(paths) == 0 {
		t.Fatal("there is no", pattern)
	}
	for _, path := range paths {
		content, err := os.ReadFile(path)
		must(t, err)
		must(t, os.WriteFile(path, change(content), 0o600))
	}
}

func replace(old, with string) func([]byte) []byte {
	return func(content []byte) []byte { return bytes.Replace(content, []byte(old), []byte(with), 1) }
}

func (s *Store) admit(id string) ledger.Verdict {
	return s.Admit(&hostproto.Dispatch{ID: events.DispatchID(id), Deadline: noon.Add(time.Hour), Work: hostproto.Work{DueAt: noon}}, plan, noon)
}

func (s *Store) finish(id string) {
	s.End(events.DispatchID(id), &hostproto.WorkEnded{Ending: events.Ending{Status: events.Succeeded, Message: id}})
}

func (s *Store) acknowledgeAll() { s.Acknowledge(s.Outbox()[len(s.Outbox())-1].Number) }

// fill leaves something of every kind in the archive, the checkpoint and the log.
func fill(t *testing.T, s *Store) {
	s.admit("archived")
	s.finish("archived")
	s.acknowledgeAll()
	s.admit("running")
	s.Merge(hostproto.SyncedSchedule{Spec: events.HostScheduleSpec{ID: "s", Profile: "job", Cron: "@hourly", Dir: "/srv", Enabled: true, Version: 7}}, noon)
	must(t, s.checkpoint())
	s.admit("unsent")
	s.finish("unsent")
	must(t, s.Commit(false))
}

func checkFilled(t *testing.T, s *Store) {
	t.Helper()
	if s.Entry("archived") != nil || s.admit("archived") != ledger.Answered || s.admit("running") != ledger.Running || s.admit("unsent") != ledger.Answered {
		t.Error("the ledger has forgotten some work")
	}
	if outbox := s.Outbox(); len(outbox) != 3 || outbox[0].Holds.Spec.Version != 7 || outbox[1].Ended.Message != "unsent" || outbox[2].Ended.Message != "archived" || outbox[2].Number != 4 {
		t.Errorf("the outbox holds %+v", outbox)
	}
	if s.Workers() != 1 || !s.NextTick().Equal(noon.Add(time.Hour)) {
		t.Errorf("%d workers, and the next tick at %v", s.Workers(), s.NextTick())
	}
}

func TestACrashForgetsNothing(t *testing.T) {
	dir := t.TempDir()
	crashed := open(t, dir)
	fill(t, crashed)
	crashed.crash(t)
	s := open(t, dir)
	checkFilled(t, s)
	if s.Identity.Ledger != crashed.Identity.Ledger || s.Identity.Boot != 2 {
		t.Errorf("%+v follows %+v", s.Identity, crashed.Identity)
	}
}

// fixture copies what fill left in a format, and makes the copy the original.
func fixture(t *testing.T, format int) string {
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(fmt.Sprint("testdata/format", format))))
	place, err := placeOf(dir)
	must(t, err)
	id, err := json.Marshal(Identity{Format: format, Ledger: "fixture", Boot: 1, Place: place})
	must(t, err)
	must(t, os.WriteFile(identityPath(dir), id, 0o600))
	return dir
}

func TestFormat2StillOpens(t *testing.T) {
	checkFilled(t, open(t, fixture(t, 2)))
}

func TestFormat1IsMigratedWhereverACrashInterrupts(t *testing.T) {
	imported := func(t *testing.T, dir string) {
		archives, _ := filepath.Glob(filepath.Join(dir, "archive.*"))
		must(t, importFormat1(dir, filepath.Join(dir, "db"), map[string][]string{"log": {"log.2"}, "snapshot": {"snapshot.2"}, "archive": archives}, noLog))
	}
	for name, before := range map[string]func(*testing.T, string){
		"untouched": func(*testing.T, string) {},
		"with a torn end": func(t *testing.T, dir string) {
			edit(t, filepath.Join(dir, "log.2"), func(log []byte) []byte { return append(log, log[:40]...) })
		},
		"half imported": func(t *testing.T, dir string) {
			imported(t, dir)
			edit(t, filepath.Join(dir, "db", "*.log"), func(log []byte) []byte { return log[:len(log)/2] })
		},
		"imported": imported,
		"half deleted": func(t *testing.T, dir string) {
			imported(t, dir)
			id, err := readIdentity(dir)
			must(t, errors.Join(err, writeIdentity(dir, id), os.Remove(filepath.Join(dir, "snapshot.2"))))
		},
	} {
		t.Run(name, func(t *testing.T) {
			dir := fixture(t, 1)
			before(t, dir)
			open(t, dir).crash(t)
			s := open(t, dir)
			checkFilled(t, s)
			if left, _ := filepath.Glob(filepath.Join(dir, "*.2*")); len(left) > 0 || s.Identity.Ledger != "fixture" || s.Identity.Boot != 3 {
				t.Errorf("it is now %+v, and %v are left", s.Identity, left)
			}
		})
	}
}

func TestADamagedFormat1IsRefusedAndKept(t *testing.T) {
	for pattern, damage := range map[string][2]string{"snapshot.2": {"running", "runnin6"}, "archive.*": {`"final":`, `"final";`}} {
		dir := fixture(t, 1)
		edit(t, filepath.Join(dir, pattern), replace(damage[0], damage[1]))
		refused(t, dir, "is damaged")
		edit(t, filepath.Join(dir, pattern), replace(damage[1], damage[0]))
		checkFilled(t, open(t, dir))
	}
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(identityPath(dir), []byte(`{"format":3}`), 0o600))
	refused(t, dir, "upgrade")
}

func TestACopyOrAnEmptiedLedgerIsANewIncarnation(t *testing.T) {
	dir, clone := t.TempDir(), t.TempDir()
	original := open(t, dir)
	fill(t, original)
	original.crash(t)
	must(t, os.CopyFS(clone, os.DirFS(dir)))
	must(t, os.RemoveAll(filepath.Join(dir, "db")))
	if id := original.Identity.Ledger; open(t, clone).Identity.Ledger == id || open(t, dir).Identity.Ledger == id {
		t.Error("it passes for the original")
	}
}

func TestDamageToTheLatestCommitsIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	for _, id := range []string{"first", "second"} {
		s.admit(id)
		must(t, s.Commit(false))
	}
	s.crash(t)
	edit(t, filepath.Join(dir, "db", "*.log"), replace("second", "5econd"))
	refused(t, dir, "is damaged")
}

func TestAWriteThatFailsIsAnErrorAndOneThatWaitsForRoomCompletes(t *testing.T) {
	s := open(t, t.TempDir())
	room := make(chan struct{})
	err := s.db.write(func() error {
		for {
			select {
			case s.db.full <- struct{}{}:
			case <-room:
				return nil
			}
		}
	})
	s.admit("a")
	if again := s.Commit(false); !errors.Is(err, errFull) || !errors.Is(again, errFull) {
		t.Fatalf("a full disk gives %v and %v", err, again)
	}
	close(room)
	<-s.db.writing
	must(t, s.Commit(false))
	s.crash(t)
	s = open(t, s.dir)
	if s.admit("a") != ledger.Running {
		t.Error("the record is lost")
	}
	must(t, s.db.Close()) // Pebble now panics.
	s.admit("b")
	for range 2 {
		if err := s.Commit(false); !errors.Is(err, ErrFailed) {
			t.Errorf("a commit gives %v", err)
		}
	}
}

// archiveRuns finishes count runs, a second apart.
func (s *Store) archiveRuns(t *testing.T, count int) {
	for i := range count {
		id := events.DispatchID(fmt.Sprint(i))
		s.admit(string(id))
		s.End(id, &hostproto.WorkEnded{Ending: events.Ending{Message: string(id)}, Result: events.Result{FinishedAt: noon.Add(time.Duration(i) * time.Second)}})
		if i%300 == 299 {
			s.acknowledgeAll()
			must(t, s.checkpoint())
		}
	}
}

func TestArchivedWorkIsAnsweredAndRecalled(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	s.archiveRuns(t, 900)
	s.crash(t)
	s = open(t, dir)
	for since, want := range map[time.Time]int{noon: 900, noon.Add(11 * time.Minute): 300, noon.Add(time.Hour): 0} {
		recalled := 0
		for report := range s.Recall(since) {
			if report.Recalled && report.Ended.Message == string(report.Dispatch) {
				recalled++
			}
		}
		if recalled != want {
			t.Errorf("%d recalled since %v", recalled, since)
		}
	}
	s.Stop("7", noon)
	if s.Outbox()[0].Ended == nil {
		t.Errorf("a late stop is answered with %+v", s.Outbox()[0])
	}
	for i := range 1000 {
		if started := s.admit(fmt.Sprint(i)) == ledger.Start; started != (i >= 900) {
			t.Fatalf("dispatch %d started: %v", i, started)
		}
	}
}

func TestNothingStartsThatADamagedArchiveMayHold(t *testing.T) {
	s := open(t, t.TempDir())
	s.archiveRuns(t, 900)
	must(t, s.db.Flush())
	edit(t, filepath.Join(s.db.dir, "*.sst"), func(table []byte) []byte {
		table[100] ^= 1
		return table
	})
	for i := range 900 {
		if s.admit(fmt.Sprint(i)) == ledger.Start {
			t.Fatalf("dispatch %d starts again", i)
		}
	}
	if message := s.Outbox()[0].Ended.Message; !strings.Contains(message, "is damaged") {
		t.Errorf("the attempt ends with %q", message)
	}
}

func TestTheOldestOfAFullArchiveGo(t *testing.T) {
	defer func(limit int64) { maxArchiveBytes = limit }(maxArchiveBytes)
	maxArchiveBytes = 100 << 10
	s := open(t, t.TempDir())
	s.archiveRuns(t, 1500)
	if s.summary.Bytes > maxArchiveBytes || s.findArchived("0", noon) != nil || s.admit("1199") != ledger.Answered {
		t.Errorf("the archive is %+v", s.summary)
	}
}

// BenchmarkRun is all that the ledger does for one run in a burst.
func BenchmarkRun(b *testing.B) {
	s := open(b, b.TempDir())
	b.ReportAllocs()
	for i := 0; b.Loop(); i++ {
		due := noon.Add(time.Duration(i) * time.Second)
		id := events.NewDispatchID(events.DeriveID[events.RunID]("run", int64(i)), events.MainStep, 1, 1)
		s.Admit(&hostproto.Dispatch{ID: id, Deadline: due, Work: hostproto.Work{DueAt: due}}, plan, due)
		s.End(id, &hostproto.WorkEnded{Ending: events.Ending{Status: events.Succeeded}, Result: events.Result{StartedAt: due, FinishedAt: due}})
		if i%750 == 749 {
			s.acknowledgeAll()
			must(b, s.Commit(false))
		}
		if i%24000 == 23999 {
			must(b, s.checkpoint())
		}
	}
}
