package server_test

import (
	"bytes"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/fsutil"
	"github.com/belfry/belfry/internal/timing/timingtest"
	"github.com/belfry/belfry/projections"
)

func backUp(t *testing.T, s running) string {
	file := filepath.Join(t.TempDir(), "backup")
	check(fsutil.Replace(file, func(w io.Writer) error {
		return journal.WriteBackup(servertest.Context(t), w, s.Node.Journal(), s.Node.Output())
	}))
	return file
}

// stoppedAfterAFire leaves a data directory with one finished run, of the schedule "first".
func stoppedAfterAFire(t *testing.T) server.Config {
	config := servertest.Config(t, nil)
	s := servertest.StartWith(t, config)
	withHost(t, s)
	fire(t, s, "first")
	check(s.Stop())
	return config
}

func change(path string, edit func([]byte) []byte) {
	check(os.WriteFile(path, edit(must(os.ReadFile(path))), 0o600))
}

func flipMiddle(contents []byte) []byte {
	if len(contents) > 0 {
		contents[len(contents)/2] ^= 0xff
	}
	return contents
}

func TestDamagedOrMissingViewsAreRebuilt(t *testing.T) {
	t.Parallel()
	config := stoppedAfterAFire(t)
	for name, damage := range map[string]func(path string){
		"intact":  func(string) {},
		"changed": func(path string) { change(path, flipMiddle) },
		"cut":     func(path string) { change(path, func(b []byte) []byte { return b[:len(b)/2] }) },
		"deleted": func(path string) { check(os.Remove(path)) },
	} {
		for _, view := range []string{node.SnapshotDir, node.HistoryDir} {
			files := filesUnder(filepath.Join(config.Dir, view))
			if len(files) == 0 {
				t.Fatalf("a clean stop left nothing in %s", view)
			}
			for _, path := range files {
				damage(path)
			}
			s := servertest.StartWith(t, config)
			if run := finishedRun(t, s, "first"); run.Status != events.Succeeded || logOf(t, s, run) != "hello\n" {
				t.Errorf("%s %s: the run %s", name, view, run.Status)
			}
			check(s.Stop())
		}
	}
}

func TestADamagedJournalIsReportedAndNeverSkipped(t *testing.T) {
	t.Parallel()
	for name, damage := range map[string]func(dir, block string){
		"its end is lost": func(_, block string) { change(block, func(b []byte) []byte { return b[:len(b)/2] }) },
		"a commit is changed": func(dir, block string) {
			change(block, func(b []byte) []byte { return bytes.Replace(b, []byte(`"first"`), []byte(`"worst"`), 1) })
			check(os.RemoveAll(filepath.Join(dir, node.SnapshotDir)))
		},
	} {
		config := stoppedAfterAFire(t)
		damage(config.Dir, filepath.Join(config.Dir, "nats/jetstream/$G/streams", journal.Stream, "msgs/1.blk"))
		// A start that fails must not clear the way for the next.
		for range 2 {
			_, err := servertest.TryStart(t, config)
			if _, damaged := errors.AsType[*journal.DamageError](err); !damaged {
				t.Fatalf("%s: %v", name, err)
			}
			wantError(t, err, "Restore a backup")
		}
	}
}

func TestAStandaloneDirectoryCannotJoinACluster(t *testing.T) {
	t.Parallel()
	config, member := stoppedAfterAFire(t), servertest.ClusterConfigs(t, nil)[0]
	member.Dir = config.Dir
	_, err := servertest.TryStart(t, member)
	wantError(t, err, "standalone", "belfry backup")
	_, err = server.StageRestore(t.Context(), fixture("backup"), config.Dir)
	wantError(t, err, "holds a server's data")
	finishedRun(t, servertest.StartWith(t, config), "first")
}

func TestARestoreHoldsFiringAndRepeatsNothingThatAHostStarted(t *testing.T) {
	t.Parallel()
	clock := new(steppedClock)
	config := servertest.Config(t, nil)
	config.NATS, config.Clock = servertest.FreeAddress(), clock
	s := servertest.StartWith(t, config)
	host := withHost(t, s)
	fire(t, s, "before")
	do(t, s, once("since", time.Now().Add(time.Hour)))
	do(t, s, once("during", time.Now().Add(3*time.Hour)))
	file := backUp(t, s)
	clock.wall.Add(int64(2 * time.Hour))
	finishedRun(t, s, "since")
	check(s.Stop())

	clock.wall.Add(int64(2 * time.Hour))
	config.Dir = t.TempDir()
	must(server.StageRestore(t.Context(), file, config.Dir))
	s = servertest.StartWith(t, config)
	if reason := hold(t, s); reason != events.HoldRestore || logOf(t, s, finishedRun(t, s, "before")) != "hello\n" {
		t.Fatalf("the hold is %q", reason)
	}
	timingtest.Eventually(t, "the host has reported its ledger", func() bool { return len(read(t, s, decide.Unreconciled)) == 0 })
	do(t, s, decide.ReleaseFiring{})
	finishedRun(t, s, "during")
	if again := finishedRun(t, s, "since"); len(host.received()) != 3 || again.Steps != nil && again.Steps[0].Dispatch != "" {
		t.Errorf("the host has had %d dispatches, and the repeat %s", len(host.received()), again.Status)
	}
	check(s.Stop())
	if reason := hold(t, servertest.StartWith(t, config)); reason != "" {
		t.Errorf("the next start holds firing again, for %s", reason)
	}
}

func firstKept(t *testing.T, s running) uint64 { return must(s.Node.Journal().Info(t.Context())).First }

func TestRetentionTrimsBehindASnapshotThatEverythingCanStartFrom(t *testing.T) {
	t.Parallel()
	clock := new(steppedClock)
	config := servertest.Config(t, nil)
	config.Clock, config.NATS = clock, servertest.FreeAddress()
	s := servertest.StartWith(t, config)
	withHost(t, s)
	old := fire(t, s, "old")
	clock.wall.Add(int64(2 * time.Hour))
	fire(t, s, "recent")
	check(s.Stop())

	config.Retain = time.Hour
	s = servertest.StartWith(t, config)
	timingtest.Eventually(t, "the journal is trimmed", func() bool { return firstKept(t, s) > 1 })
	timingtest.Eventually(t, "the old run has left the history", func() bool { return must(s.Node.View().FindRun(t.Context(), old.ID)) == nil })
	restored := servertest.Config(t, nil)
	must(server.StageRestore(t.Context(), backUp(t, s), restored.Dir))
	check(s.Stop())
	check(errors.Join(os.RemoveAll(filepath.Join(config.Dir, node.SnapshotDir)), os.RemoveAll(filepath.Join(config.Dir, node.HistoryDir))))
	restored.Clock = clock
	for _, config := range []server.Config{config, restored} {
		s := servertest.StartWith(t, config)
		finishedRun(t, s, "recent")
		if fired := read(t, s, func(state *projections.State) time.Time { return state.Projects["default"].Schedule("old").LastDue }); fired.IsZero() {
			t.Error("the trimmed schedule would fire again")
		}
	}
}

func TestAFullDiskRefusesWritesClearlyAndRecovers(t *testing.T) {
	t.Parallel()
	const quota = 64 << 20
	config := servertest.Config(t, nil)
	config.Quota = quota
	s := servertest.StartWith(t, config)
	token := join(t, s, "db1")
	startHost(t, "db1", s.NATS, nats.Token(token))
	filler := must(os.Create(filepath.Join(s.Data, "filler")))
	defer filler.Close()

	check(filler.Truncate(quota * 85 / 100))
	timingtest.Eventually(t, "Needs you warns", func() bool { return needs(s, node.NeedDiskLow) })
	fire(t, s, "still")

	check(filler.Truncate(quota))
	timingtest.Eventually(t, "the disk is full", func() bool { return needs(s, node.NeedDiskFull) && s.Node.Ready(t.Context()) != nil })
	if _, err := try(t, s, decide.CreateProject{Name: "refused"}); !errors.Is(err, node.ErrDiskFull) || hasProject(t, s, "refused") {
		t.Fatalf("a write on a full disk: %v", err)
	}

	check(s.Stop())
	config = s.Config
	config.Retain = time.Millisecond
	s = servertest.StartWith(t, config)
	timingtest.Eventually(t, "the full journal is trimmed", func() bool { return firstKept(t, s) > 1 })

	check(filler.Truncate(0))
	check(s.Node.AwaitReady(servertest.Context(t)))
	check(s.Stop())
	config.Retain = 0
	fire(t, servertest.StartWith(t, config), "after")
}
