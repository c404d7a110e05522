package store

import (
	"bytes"
	"flag"
	"fmt"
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
	noon = time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)
	plan = ledger.Plan{Members: []ledger.Member{{Profile: "job", Call: true}}, MaxWorkers: 1 << 20}

	rewrite = flag.Bool("rewrite", false, "write the fixture of the present format")
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir, time.UTC)
	must(t, err)
	t.Cleanup(func() { s.Close() })
	return s
}

func (s *Store) admit(id string) ledger.Verdict {
	return s.Admit(&hostproto.Dispatch{ID: events.DispatchID(id), Deadline: noon.Add(time.Hour), Work: hostproto.Work{DueAt: noon}}, plan, noon)
}

func (s *Store) finish(id string) {
	s.End(events.DispatchID(id), &hostproto.WorkEnded{Ending: events.Ending{Status: events.Succeeded, Message: id}})
}

func (s *Store) acknowledgeAll() { s.Acknowledge(s.Outbox()[len(s.Outbox())-1].Number) }

// compactNow does at once what Tidy spreads over seconds.
func (s *Store) compactNow(t testing.TB) {
	must(t, s.compact())
	done := <-s.compacting
	must(t, done.err)
	s.compacting = nil
	s.archive.add(done.shelf)
	s.Forget(done.settled)
}

// fill leaves something of every kind in the archive, the snapshot and the log.
func fill(t *testing.T, s *Store) {
	s.admit("archived")
	s.finish("archived")
	s.acknowledgeAll()
	s.admit("running")
	s.Merge(hostproto.SyncedSchedule{Spec: events.HostScheduleSpec{ID: "s", Profile: "job", Cron: "@hourly", Dir: "/srv", Enabled: true, Version: 7}}, noon)
	s.compactNow(t)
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
	s := open(t, dir)
	checkFilled(t, s)
	if s.Identity.Ledger != crashed.Identity.Ledger || s.Identity.Boot != 2 {
		t.Errorf("%+v follows %+v", s.Identity, crashed.Identity)
	}
}

func TestFormat1Opens(t *testing.T) {
	if *rewrite {
		must(t, os.RemoveAll("testdata/format1"))
		fill(t, open(t, "testdata/format1"))
		must(t, os.WriteFile("testdata/format1/identity.json", []byte(`{"format":1,"ledger":"fixture","boot":1}`), 0o600))
	}
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS("testdata/format1")))
	checkFilled(t, open(t, dir))
}

func TestANewerFormatIsRefused(t *testing.T) {
	dir := t.TempDir()
	must(t, os.WriteFile(filepath.Join(dir, "identity.json"), []byte(`{"format":2}`), 0o600))
	if _, err := Open(dir, time.UTC); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Error(err)
	}
}

func TestACopyOrAnEmptiedLedgerIsANewIncarnation(t *testing.T) {
	dir, clone := t.TempDir(), t.TempDir()
	original := open(t, dir).Identity.Ledger
	must(t, os.CopyFS(clone, os.DirFS(dir)))
	must(t, os.Remove(filepath.Join(dir, "log.1")))
	if open(t, clone).Identity.Ledger == original || open(t, dir).Identity.Ledger == original {
		t.Error("it passes for the original")
	}
}

func TestATornTailIsDroppedAndDamageIsRefused(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	for _, id := range []string{"first", "second"} {
		s.admit(id)
		must(t, s.Commit(false))
	}
	path := filepath.Join(dir, "log.1")
	whole, _ := os.ReadFile(path)
	for _, cut := range []int{1, 30, len(whole)/2 - 3} {
		must(t, os.WriteFile(path, whole[:len(whole)-cut], 0o600))
		s := open(t, dir)
		if s.admit("first") != ledger.Running || s.admit("second") != ledger.Start || s.Commit(false) != nil || open(t, dir).Workers() != 2 {
			t.Errorf("with %d bytes torn off, the ledger does not carry on", cut)
		}
	}
	must(t, os.WriteFile(path, bytes.Replace(whole, []byte("first"), []byte("fir5t"), 1), 0o600))
	if _, err := Open(dir, time.UTC); err == nil || !strings.Contains(err.Error(), "is damaged") {
		t.Error(err)
	}
}

func TestAFailedCommitGoesOutWithTheNext(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	writable := s.log.file
	s.log.file, _ = os.Open(writable.Name())
	s.admit("a")
	for range 2 {
		if s.Commit(false) == nil {
			t.Fatal("a commit succeeded with no way to write")
		}
	}
	s.log.file.Close()
	s.log.file = writable
	must(t, s.Commit(false))
	if s.log.synced == 0 || open(t, dir).admit("a") != ledger.Running {
		t.Error("the record is lost")
	}
}

func TestArchivedWorkIsAnsweredAndRecalled(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	for i := range 900 {
		s.admit(fmt.Sprint(i))
		if s.finish(fmt.Sprint(i)); i%300 == 299 {
			s.acknowledgeAll()
			s.compactNow(t)
		}
	}
	s = open(t, dir)
	for since, want := range map[time.Time]int{noon: 900, noon.Add(time.Hour): 0} {
		recalled := 0
		for report, err := range s.Recall(since) {
			if must(t, err); report.Recalled && report.Ended.Message == string(report.Dispatch) {
				recalled++
			}
		}
		if recalled != want {
			t.Errorf("%d recalled since %v", recalled, since)
		}
	}
	for i := range 1000 {
		if started := s.admit(fmt.Sprint(i)) == ledger.Start; started != (i >= 900) {
			t.Fatalf("dispatch %d started: %v", i, started)
		}
	}
	must(t, os.Truncate(s.archive.shelves[0].path, 10))
	if s.admit("unknown") == ledger.Start || s.Err() == nil {
		t.Error("work started that a damaged archive may hold")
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
			s.compactNow(b)
		}
	}
}
