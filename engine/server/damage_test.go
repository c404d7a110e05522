package server_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing/timingtest"
)

var noLog = slog.New(slog.DiscardHandler)

func blockOf(dir, stream, name string) string {
	return filepath.Join(dir, "nats/jetstream/$G/streams", stream, "msgs", name)
}

// flipIn flips one bit of some text in a stream's first block.
func flipIn(dir, stream, text string) {
	change(blockOf(dir, stream, "1.blk"), func(b []byte) []byte {
		b[bytes.Index(b, []byte(text))] ^= 4
		return b
	})
}

// crashed is the directory that kill -9 would leave now.
func crashed(t *testing.T, s running) server.Config {
	config := servertest.Config(t, nil)
	for _, name := range []string{"nats", "identity.json"} {
		for _, path := range filesUnder(filepath.Join(s.Data, name)) {
			copied := filepath.Join(config.Dir, must(filepath.Rel(s.Data, path)))
			check(errors.Join(os.MkdirAll(filepath.Dir(copied), 0o700), os.WriteFile(copied, must(os.ReadFile(path)), 0o600)))
		}
	}
	check(os.WriteFile(filepath.Join(config.Dir, "lock"), nil, 0o600))
	return config
}

func contentsOf(dir string) map[string]string {
	contents := map[string]string{}
	for _, path := range filesUnder(dir) {
		contents[path] = string(must(os.ReadFile(path)))
	}
	return contents
}

func createProjects(t *testing.T, s running, names ...events.ProjectName) {
	for _, name := range names {
		do(t, s, decide.CreateProject{Name: name})
	}
}

func salvage(t *testing.T, dir string) storage.Salvaged {
	t.Helper()
	before := contentsOf(dir)
	saved, err := server.Salvage(t.Context(), filepath.Join(t.TempDir(), "saved"), dir, noLog)
	if err != nil || !maps.Equal(before, contentsOf(dir)) {
		t.Fatalf("the salvage failed, or changed the directory: %v", err)
	}
	return saved
}

func restored(t *testing.T, backup *storage.SavedBackup) running {
	config := servertest.Config(t, nil)
	must(server.StageRestore(t.Context(), backup.File, config.Dir))
	return servertest.StartWith(t, config)
}

func TestAFlippedBitAfterACrashLosesNoSoundCommit(t *testing.T) {
	t.Parallel()
	s := servertest.StartWith(t, servertest.Config(t, nil))
	createProjects(t, s, "early", "flipped", "later", "last")
	config, last := crashed(t, s), must(s.Node.Journal().Info(t.Context())).Last
	flipIn(config.Dir, journal.Stream, "flipped")

	// The first salvage is of the block itself, and the others of the copy that a start kept.
	for range 3 {
		wantError(t, server.BackUpStopped(t.Context(), io.Discard, config.Dir, t.TempDir(), noLog), "damaged", "--salvage")
		saved := salvage(t, config.Dir)
		rest := string(must(os.ReadFile(saved.Rest.File)))
		if saved.Before.Head.Seq != last-3 || saved.Rest.Commits != 2 || !strings.Contains(rest, `"later"`) || !strings.Contains(rest, `"last"`) {
			t.Fatalf("of %d commits: %+v, %+v", last, saved.Before, saved.Rest)
		}
		_, err := server.Salvage(t.Context(), saved.Before.File, config.Dir, noLog)
		wantError(t, err, "replaces nothing")
		_, err = servertest.TryStart(t, config)
		wantError(t, err, "damaged at commit", "is kept in", "--salvage")
	}
	if s := restored(t, salvage(t, config.Dir).Before); !hasProject(t, s, "early") || hasProject(t, s, "later") {
		t.Error("the salvaged backup does not end at the damage")
	}
}

func TestADamagedLastCommitStopsAStartAndATornOneDoesNot(t *testing.T) {
	t.Parallel()
	s := servertest.StartWith(t, servertest.Config(t, nil))
	createProjects(t, s, "early", "newest")
	flipped, torn := crashed(t, s), crashed(t, s)
	flipIn(flipped.Dir, journal.Stream, "newest")
	_, err := servertest.TryStart(t, flipped)
	wantError(t, err, "damaged at commit")

	change(blockOf(torn.Dir, journal.Stream, "1.blk"), func(b []byte) []byte { return b[:len(b)-20] })
	s = servertest.StartWith(t, torn)
	if !hasProject(t, s, "early") || journalCheck(t, s).Verdict != doctor.OK || len(filesUnder(filepath.Join(torn.Dir, "damaged"))) != 1 {
		t.Error("a torn write counts as damage, or no copy was kept of it")
	}
}

func journalCheck(t *testing.T, s running) (found doctor.Check) {
	timingtest.Eventually(t, "the journal has been checked", func() bool {
		checks := s.Node.Diagnose(t.Context())
		found = checks[slices.IndexFunc(checks, func(c doctor.Check) bool { return c.Topic == doctor.Journal })]
		return found.Verdict != doctor.Unknown
	})
	return found
}

func TestDamageAfterACleanStopIsReportedWhileFiringGoesOn(t *testing.T) {
	t.Parallel()
	config := servertest.Config(t, nil)
	s := servertest.StartWith(t, config)
	createProjects(t, s, "flipped")
	// Enough for a second block, which takes the later commits and NATS's own reads.
	for i := range 200 {
		source := make([]byte, 24<<10)
		rand.Read(source)
		do(t, s, decide.SaveScript{Project: "flipped", Name: events.SourceName(fmt.Sprint("reports/s", i)), Source: fmt.Sprintf("%x", source)})
	}
	check(s.Stop())
	flipIn(config.Dir, journal.Stream, "flipped")

	for _, name := range []events.ProjectName{"after-a-stop", "after-a-crash"} {
		s = servertest.StartWith(t, config)
		if found := journalCheck(t, s); found.Verdict != doctor.Failed || !strings.Contains(found.Remedy, "--salvage") {
			t.Fatalf("%s: %+v", name, found)
		}
		timingtest.Eventually(t, "Needs you says so", func() bool { return needs(s, "journal_damaged") })
		createProjects(t, s, name)
		check(s.Stop())
		check(os.Remove(blockOf(config.Dir, journal.Stream, "index.db")))
	}
	if s := restored(t, salvage(t, config.Dir).Latest); !hasProject(t, s, "flipped") || !hasProject(t, s, "after-a-crash") {
		t.Error("the backup from the snapshot has lost something")
	}
}

func TestSalvageOutlivesDamageToOutputAndToTheStreamsSettings(t *testing.T) {
	t.Parallel()
	config := servertest.Config(t, nil)
	s := servertest.StartWith(t, config)
	withHost(t, s)
	fire(t, s, "first")
	fire(t, s, "second")
	check(s.Stop())
	// A host that waits long for an acknowledgement sends its output again, so there may be several copies.
	change(blockOf(config.Dir, journal.OutputStream, "1.blk"), func(b []byte) []byte {
		return bytes.Replace(b, []byte("hello"), []byte("jello"), bytes.Count(b, []byte("hello"))-1)
	})
	change(blockOf(config.Dir, journal.Stream, "../meta.inf"), flipMiddle)
	saved := salvage(t, config.Dir)
	s = restored(t, saved.Before)
	first, second := logOf(t, s, finishedRun(t, s, "first")), logOf(t, s, finishedRun(t, s, "second"))
	if saved.Damage != "" || second != "hello\n" || !strings.Contains(first, "not kept") {
		t.Errorf("%+v, with the logs %q and %q", saved, first, second)
	}
	finishedRun(t, servertest.StartWith(t, config), "second")
}

func TestTheFirstReleasesStoreIsCheckedAndSalvaged(t *testing.T) {
	t.Parallel()
	config := unpack(t, fixture("data.zip"))
	if last, err := storage.Dir(config.Dir).Check(); last != 10 || err != nil {
		t.Fatalf("up to %d: %v", last, err)
	}
	flipIn(config.Dir, journal.Stream, "reports/nightly")
	check(errors.Join(os.Remove(blockOf(config.Dir, journal.Stream, "index.db")), os.RemoveAll(filepath.Join(config.Dir, node.SnapshotDir))))
	_, err := servertest.TryStart(t, config)
	wantError(t, err, "damaged at commit")
	if saved := salvage(t, config.Dir); int(saved.Before.Head.Seq)+saved.Rest.Commits != 9 || saved.Rest.Last != 10 {
		t.Errorf("%+v, %+v", saved.Before, saved.Rest)
	}
}

func TestAMembersJournalSurvivesDamageAndEmptyPeers(t *testing.T) {
	t.Parallel()
	configs := servertest.ClusterConfigs(t, nil)
	members := servertest.StartAll(t, configs)
	createProjects(t, members[0], "flipped", "later")
	for _, member := range members {
		timingtest.Eventually(t, "each has stored it", func() bool {
			return bytes.Contains(must(os.ReadFile(blockOf(member.Data, journal.Stream, "1.blk"))), []byte(`"later"`))
		})
	}
	for _, member := range members {
		check(member.Stop())
	}
	flipIn(configs[0].Dir, journal.Stream, "flipped")
	before := contentsOf(filepath.Join(configs[0].Dir, "nats"))
	_, err := servertest.TryStart(t, configs[0])
	wantError(t, err, "damaged at commit", "empty one")
	if !maps.Equal(before, contentsOf(filepath.Join(configs[0].Dir, "nats"))) {
		t.Error("a refused start changed the store")
	}

	// A start that is never confirmed keeps the journal, even if NATS then deletes the stream.
	sound := configs[1].Dir
	check(storage.Dir(sound).Protect(true, noLog))
	check(os.RemoveAll(blockOf(sound, journal.Stream, "..")))
	if saved := salvage(t, sound); saved.Damage != "" || !hasProject(t, restored(t, saved.Before), "later") {
		t.Errorf("%+v", saved)
	}
	if _, err := os.Stat(filepath.Join(sound, "damaged")); err == nil {
		t.Error("a sound block was taken for a damaged one")
	}
}
