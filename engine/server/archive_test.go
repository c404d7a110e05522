package server_test

import (
	"context"
	"crypto/rand"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/engine/audit"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing/timingtest"
	"github.com/belfry/belfry/projections"
)

// archiving is a server with an archive, whose clock a test moves on.
type archiving struct {
	*servertest.Server
	t     *testing.T
	clock *steppedClock
}

func archivingConfig(t *testing.T, url string, env map[string]string, clock *steppedClock) server.Config {
	config := servertest.Config(t, env)
	config.Archive, config.Clock = url, clock
	return config
}

func startArchiving(t *testing.T, config server.Config) archiving {
	return archiving{servertest.StartWith(t, config), t, config.Clock.(*steppedClock)}
}

func archiverOf(t *testing.T, s running) *archive.Archiver {
	timingtest.Eventually(t, "the archiver runs", func() bool { return s.Node.Storage().Archiver() != nil })
	return s.Node.Storage().Archiver()
}

func (a archiving) copy() error  { return archiverOf(a.t, a.Server).Copy(a.t.Context()) }
func (a archiving) merge() error { return archiverOf(a.t, a.Server).Merge(a.t.Context()) }

func (c *steppedClock) sleep(d time.Duration) {
	c.asleep.Add(int64(d))
	c.wall.Add(int64(d))
}

// age makes all that has happened older than the window, and trims.
func (a archiving) age() error {
	// Steps under a day are never taken for a leap, whenever the server looks.
	for range 32 {
		a.clock.sleep(23 * time.Hour)
	}
	do(a.t, a.Server, decide.SaveScript{Project: events.DefaultProject, Name: "marks/time", Source: "# " + a.clock.Now().String()})
	check(a.Node.View().Look(a.t.Context(), func(*projections.State) {}))
	return a.Node.Storage().Trim(a.t.Context())
}

func (a archiving) first() uint64 { return must(a.Node.Journal().Info(a.t.Context())).First }

func (a archiving) api() *client.Client {
	return must(client.New(client.Config{URL: a.URL, Token: a.Token, Patience: time.Millisecond}))
}

func archiveOf(config server.Config) *archive.Archive {
	return must(archive.Open(config.Archive, config.Getenv))
}

func offline(t *testing.T, config server.Config) *audit.Auditor {
	a := must(audit.OpenArchive(t.Context(), archiveOf(config)))
	t.Cleanup(func() { check(a.Close()) })
	return a
}

func wantSound(t *testing.T, config server.Config, head uint64) {
	t.Helper()
	if v := must(offline(t, config).Verify(t.Context(), wire.VerifyQuery{})); !v.OK || v.Head.Seq < head {
		t.Errorf("the archive should be sound up to commit %d: %+v", head, v)
	}
}

func applied(s running) uint64 { seq, _ := s.Node.Changed(); return seq }

func wantText(t *testing.T, got any, words ...string) {
	t.Helper()
	wantError(t, fmt.Errorf("%+v", got), words...)
}

func TestArchiveInS3(t *testing.T) {
	t.Parallel()
	store := startS3(t)
	start := func(t *testing.T, prefix string) archiving {
		return startArchiving(t, archivingConfig(t, "s3://"+bucket+"/"+prefix, store.env, new(steppedClock)))
	}

	t.Run("an outage delays no fire, shows, stops trimming and is caught up with", func(t *testing.T) {
		store.hung.Store(true)
		s := start(t, "outage")
		withHost(t, s.Server)
		run := fire(t, s.Server, "while-hung")
		store.down.Store(true)
		store.hung.Store(false)
		fire(t, s.Server, "while-down")
		wantError(t, s.age(), "the archive does not have them yet")
		if !needs(s.Server, storage.NeedArchive) || s.first() != 1 || must(s.Node.View().FindRun(t.Context(), run.ID)) == nil {
			t.Errorf("the needs are %v, and the journal starts at %d", s.Node.Needs(), s.first())
		}
		wantText(t, s.Node.Diagnose(t.Context()), "behind, as it cannot be written to")
		metrics := must(http.Get(s.URL + "/metrics"))
		defer metrics.Body.Close()
		wantText(t, string(must(io.ReadAll(metrics.Body))), "belfry_archive_failing 1", "belfry_archive_lag_seconds")

		store.down.Store(false)
		timingtest.Eventually(t, "the archive has caught up", func() bool { return s.merge() == nil })
		check(s.age())
		if needs(s.Server, storage.NeedArchive) || s.first() == 1 {
			t.Errorf("the needs are %v, and the journal starts at %d", s.Node.Needs(), s.first())
		}
		wantSound(t, s.Config, s.first())

		// What the disk has is still told, with a word on what may be lacking.
		do(t, s.Server, once("recent", s.Node.Now().Add(time.Hour)))
		check(s.Stop())
		store.down.Store(true)
		defer store.down.Store(false)
		s = startArchiving(t, s.Config)
		wantText(t, must(s.api().Why(t.Context(), "default", wire.WhyQuery{Name: "recent"})), "has not run", "may lack older records")
		must(s.api().Replay(t.Context(), "default", wire.ReplayQuery{}, nil))
		_, err := s.api().Why(t.Context(), "default", wire.WhyQuery{Name: string(run.ID)})
		wantError(t, err, "cannot read the archive")
	})

	t.Run("a missing or changed segment is written again while the journal has it, and reported after that", func(t *testing.T) {
		s, ctx := start(t, "damage"), t.Context()
		withHost(t, s.Server)
		var runs []*projections.Run
		for i := range 3 {
			runs = append(runs, fire(t, s.Server, events.ScheduleName(fmt.Sprint("job-", i))))
			check(s.copy())
		}
		logs := store.names(t, "damage/segments/")
		store.remove(t, logs[len(logs)-2])
		wantText(t, must(offline(t, s.Config).Verify(ctx, wire.VerifyQuery{})), "has no segment for commits")
		_, err := server.StageArchive(ctx, archiveOf(s.Config), time.Time{}, t.TempDir())
		wantError(t, err, "nothing was restored", "add --at ")
		_, before, _ := strings.Cut(err.Error(), "add --at ")
		must(server.StageArchive(ctx, archiveOf(s.Config), must(time.Parse(time.RFC3339, before)), t.TempDir()))

		check(s.merge())
		wantSound(t, s.Config, applied(s.Server))
		merged := store.names(t, "damage/segments/")[0]
		store.changeByte(t, merged)
		check(s.age())
		wantSound(t, s.Config, s.first())

		fire(t, s.Server, "later")
		check(s.age())
		sound := store.read(t, merged)
		store.changeByte(t, merged)
		wantText(t, must(s.api().Verify(ctx, wire.VerifyQuery{}, nil)), "OK:false", "fails its checksum")
		store.remove(t, merged)
		wantError(t, s.merge(), "has no segment for commits 1 to")
		if !needs(s.Server, storage.NeedArchive) {
			t.Error("nobody is told of the lost segment")
		}
		store.write(t, merged, sound)
		check(s.merge())
		wantText(t, must(s.api().Why(ctx, "default", wire.WhyQuery{Name: string(runs[0].ID)})), "succeeded on db1")
	})

	t.Run("of two installations that start at once, one gets the archive", func(t *testing.T) {
		store.hung.Store(true)
		a, b := start(t, "shared"), start(t, "shared")
		store.hung.Store(false)
		failed := map[bool]archiving{a.copy() != nil: a, b.copy() != nil: b}
		if len(failed) != 2 {
			t.Fatalf("they say %v and %v", a.Node.Needs(), b.Node.Needs())
		}
		wantText(t, failed[true].Node.Needs(), "belongs to another installation")
		wantError(t, failed[true].age(), "belongs to another installation")
		check(failed[false].age())
		wantSound(t, a.Config, failed[false].first())
	})

	t.Run("a lost disk is restored, and nothing starts twice", func(t *testing.T) {
		s, ctx := start(t, "restore"), t.Context()
		token := join(t, s.Server, "db1")
		host := startHost(t, "db1", s.NATS, nats.Token(token))
		setSecret(t, s.Server, "KEY", "first")
		early := fire(t, s.Server, "early")
		moment := s.Node.Now()
		setSecret(t, s.Server, "KEY", "second")
		do(t, s.Server, once("lost", s.Node.Now().Add(time.Hour)))
		check(s.copy())
		if bundles := store.names(t, "restore/secrets/"); len(bundles) != 1 {
			t.Errorf("the archive has the bundles %v", bundles)
		}
		// The run is lost with the disk.
		store.down.Store(true)
		s.clock.sleep(time.Hour)
		finishedRun(t, s.Server, "lost")
		check(s.Stop())
		store.down.Store(false)

		config := s.Config
		config.Dir = t.TempDir()
		if restored := must(server.StageArchive(ctx, archiveOf(config), time.Time{}, config.Dir)); !restored.Latest || restored.ChangedSecrets != nil {
			t.Errorf("restored %+v", restored.Point)
		}
		next := startArchiving(t, config)
		if hold(t, next.Server) != events.HoldRestore {
			t.Error("firing is not held")
		}
		wantSecret(t, next.Server, "KEY", "second")
		timingtest.Eventually(t, "the host has reported", func() bool { _, err := try(t, next.Server, decide.ReleaseFiring{}); return err == nil })
		if run := finishedRun(t, next.Server, "lost"); run.Reason != events.SkipAlreadyStarted || len(host.received()) != 2 {
			t.Errorf("the run ended as %+v, and the host got %d dispatches", run.Ending, len(host.received()))
		}
		check(next.Stop())
		wantSound(t, config, applied(next.Server))

		// The old server's disk turns up again.
		s = startArchiving(t, s.Config)
		wantError(t, s.copy(), "another installation")
		check(s.Stop())

		config.Dir = t.TempDir()
		if restored := must(server.StageArchive(ctx, archiveOf(config), moment, config.Dir)); restored.Latest || len(restored.ChangedSecrets) != 1 {
			t.Errorf("restored %+v", restored.Point)
		}
		then := startArchiving(t, config)
		wantSecret(t, then.Server, "KEY", "second")
		wantError(t, then.copy(), "restored without")
		if must(then.Node.View().FindRun(ctx, early.ID)) == nil || read(t, then.Server, func(s *projections.State) bool { return s.Projects["default"].Schedule("lost") != nil }) {
			t.Error("it was not restored to the instant")
		}
	})
}

func TestWhatWasTrimmedIsStillAnsweredFor(t *testing.T) {
	t.Parallel()
	s, ctx := startArchiving(t, archivingConfig(t, "file://"+t.TempDir(), nil, new(steppedClock))), t.Context()
	withHost(t, s.Server)
	do(t, s.Server, decide.CreateProject{Name: "other"})
	run := fire(t, s.Server, "failing")
	rerun := must(s.api().Rerun(ctx, "default", run.ID)).Request
	timingtest.Eventually(t, "the rerun has ended", func() bool { return !must(s.Node.View().FindRun(ctx, rerun)).FinishedAt.IsZero() })
	card := do(t, s.Server, decide.AddCard{Project: "default", Spec: events.CardSpec{Title: "tidy up"}})
	must(s.api().CancelCard(ctx, "default", card.ID))
	do(t, s.Server, decide.DeleteSchedule{ScheduleRef: decide.ScheduleRef{Project: "default", Name: "failing"}})
	do(t, s.Server, once("failing", s.Node.Now().AddDate(5, 0, 0)))
	rename := func(from, to events.ScheduleName) {
		do(t, s.Server, decide.RenameSchedule{ScheduleRef: decide.ScheduleRef{Project: "default", Name: from}, To: to})
	}
	moved := fire(t, s.Server, "first")
	fire(t, s.Server, "second")
	rename("second", "aside")
	rename("first", "second")
	rename("second", "third")

	type source interface {
		Why(context.Context, events.ProjectName, wire.WhyQuery) (wire.Story, error)
		ScheduleHistory(context.Context, events.ProjectName, events.ScheduleName, wire.Paging) (wire.Page[wire.Edit], error)
	}
	answers := func(from source) (all []string) {
		for _, q := range []wire.WhyQuery{{Name: string(run.ID)}, {Name: string(run.ID[:8])}, {Name: "failing", At: run.CreatedAt}, {Name: string(card.ID)}} {
			story := must(from.Why(ctx, "default", q))
			all = append(all, fmt.Sprint(story.Summary, story.Lines))
		}
		for _, name := range []events.ScheduleName{"failing", "first", "second", "third", "aside"} {
			all = append(all, string(must(events.Marshal(must(from.ScheduleHistory(ctx, "default", name, wire.Paging{}))))))
		}
		return all
	}
	onServer := func() []string {
		export := must(s.api().ExportEvents(ctx, wire.ExportQuery{EventFilter: wire.EventFilter{Run: run.ID}}))
		defer export.Close()
		all := append(answers(s.api()), string(must(io.ReadAll(export))))
		for _, answer := range []any{
			must(s.api().Replay(ctx, "default", wire.ReplayQuery{At: run.CreatedAt}, nil)),
			must(s.api().Diff(ctx, "default", wire.DiffQuery{ReplayQuery: wire.ReplayQuery{Seq: 2}, ToAt: run.FinishedAt}, nil)),
			must(s.api().Events(ctx, wire.EventQuery{EventFilter: wire.EventFilter{Since: run.CreatedAt, Until: run.FinishedAt}})),
		} {
			all = append(all, string(must(events.Marshal(answer))))
		}
		return all
	}
	want := onServer()
	check(s.age())
	if must(s.Node.View().FindRun(ctx, run.ID)) != nil || s.first() <= run.Commits[0] {
		t.Fatal("the run is still on the disk")
	}
	// Enough merges for one of the next level.
	for i := range 17 {
		do(t, s.Server, decide.CreateProject{Name: events.ProjectName(fmt.Sprint("p", i))})
		check(s.merge())
	}
	if segments := filesUnder(strings.TrimPrefix(s.Config.Archive, "file://") + "/segments"); len(segments) > 6 {
		t.Errorf("merging left %d segments", len(segments))
	}
	if diff := cmp.Diff(want, onServer()); diff != "" {
		t.Errorf("on the server (-before +after the trim):\n%s", diff)
	}
	if got := answers(offline(t, s.Config)); !slices.Equal(got, want[:len(got)]) {
		t.Errorf("from the archive alone:\n%s", cmp.Diff(want[:len(got)], got))
	}
	rename("third", "fourth")
	wantText(t, must(s.api().Why(ctx, "default", wire.WhyQuery{Name: "fourth", At: moved.CreatedAt})), string(moved.ID), "succeeded on db1")
	if edits := must(s.api().ScheduleHistory(ctx, "default", "fourth", wire.Paging{})).Items; edits[len(edits)-1].Type != "schedule.created" {
		t.Errorf("the edits of a schedule that was renamed after the trim: %+v", edits)
	}
	if _, err := s.api().Why(ctx, "other", wire.WhyQuery{Name: string(run.ID)}); !wire.Is(err, events.NotFound) {
		t.Errorf("another project got %v", err)
	}
	export := must(s.api().ExportEvents(ctx, wire.ExportQuery{}))
	defer export.Close()
	if v := must(must(audit.FromStream(export)).Verify(ctx, wire.VerifyQuery{})); !v.OK || v.Base != 0 || v.Dispatches != 4 {
		t.Errorf("the whole export: %+v", v)
	}

	// An archive that is gone is not begun again in its place, but a new one starts where the journal does.
	check(s.Stop())
	check(os.RemoveAll(strings.TrimPrefix(s.Config.Archive, "file://")))
	s = startArchiving(t, s.Config)
	wantError(t, s.copy(), "it is empty")
	check(s.Stop())
	s.Config.Archive += "/new"
	s = startArchiving(t, s.Config)
	base := s.first()
	check(s.age())
	if v := must(s.api().Verify(ctx, wire.VerifyQuery{}, nil)); !v.OK || v.Base != base || s.first() == base {
		t.Errorf("the new archive: %+v", v)
	}
	config := archivingConfig(t, "", nil, s.clock)
	must(server.StageArchive(ctx, archiveOf(s.Config), time.Time{}, config.Dir))
	if !hasProject(t, servertest.StartWith(t, config), "p16") {
		t.Error("the new archive was not restored")
	}
}

func TestAFailoverLeavesNoGapInTheArchive(t *testing.T) {
	t.Parallel()
	configs, url := servertest.ClusterConfigs(t, nil), "file://"+t.TempDir()
	for i := range configs {
		configs[i].Archive = url
	}
	servers := servertest.StartAll(t, configs)
	leader := func() int {
		var at int
		timingtest.Eventually(t, "a server leads", func() bool {
			at = slices.IndexFunc(servers, func(s running) bool { return s.Node.Status().Leading })
			return at >= 0
		})
		return at
	}
	do(t, servers[0], decide.CreateProject{Name: "before"})
	old := leader()
	check(archiverOf(t, servers[old]).Copy(t.Context()))
	// The old leader ends with commits that it could not copy.
	dir := strings.TrimPrefix(url, "file://")
	check(os.Rename(dir, dir+".away"))
	do(t, servers[0], decide.CreateProject{Name: "during"})
	check(servers[old].Stop())
	servers = slices.Delete(servers, old, old+1)
	check(os.RemoveAll(dir))
	check(os.Rename(dir+".away", dir))
	timingtest.Eventually(t, "the others take writes", func() bool { _, err := try(t, servers[0], decide.HoldFiring{ByHand: true}); return err == nil })
	next := servers[leader()]
	check(next.Node.Sync(t.Context()))
	head := applied(next)
	check(archiverOf(t, next).Merge(t.Context()))
	wantSound(t, configs[0], head)
	if _, err := offline(t, configs[0]).Replay(t.Context(), "during", wire.ReplayQuery{}); err != nil {
		t.Error(err)
	}
}

// addBulk stores some MiB in the journal that do not compress.
func addBulk(t *testing.T, s running, mib int) {
	for range 16 * mib {
		noise := make([]byte, 45<<10)
		_, _ = rand.Read(noise)
		do(t, s, decide.SaveScript{Project: "default", Name: "bulk/noise", Source: "# " + base64.StdEncoding.EncodeToString(noise)})
	}
}

func TestBesideAnArchiveTheJournalKeepsToItsWindow(t *testing.T) {
	t.Parallel()
	config := archivingConfig(t, "file://"+t.TempDir(), nil, new(steppedClock))
	config.Quota = 32 << 20
	s := startArchiving(t, config)
	withHost(t, s.Server)
	run := fire(t, s.Server, "job")
	addBulk(t, s.Server, 4)
	timingtest.Eventually(t, "the journal is trimmed", func() bool { return must(s.Node.Journal().Info(t.Context())).Bytes < 3<<20 })
	// Finished runs stay for longer than the window, and their events come from the archive.
	if entries := must(s.Node.View().RunEvents(t.Context(), run)); s.first() <= run.Commits[0] || len(entries) < 4 || logOf(t, s.Server, run) != "hello\n" {
		t.Errorf("the journal starts at %d, and the run has %d events", s.first(), len(entries))
	}

	config = archivingConfig(t, "", nil, nil)
	config.Archive = "file://" + config.Dir + "/archive"
	_, err := servertest.TryStart(t, config)
	wantError(t, err, "inside the data directory")
}

func TestWithoutAnArchiveTheDisksDaysAreCounted(t *testing.T) {
	t.Parallel()
	config := archivingConfig(t, "", nil, new(steppedClock))
	config.Quota = 100 << 20
	s := startArchiving(t, config)
	addBulk(t, s.Server, 1)
	check(s.Stop())
	// A megabyte in two hours is twelve a day.
	s.clock.sleep(2 * time.Hour)
	s = startArchiving(t, config)
	timingtest.Eventually(t, "someone is told", func() bool { return needs(s.Server, storage.NeedDiskFilling) })
	if days := s.Node.Storage().DaysLeft(); days < 2 || days > 9 {
		t.Errorf("the disk lasts %.1f days", days)
	}
	wantText(t, s.Node.Diagnose(t.Context()), "a day, so the disk lasts about", "--archive")
}

// A release that changes the archive's format adds a directory, with go test -run TestWriteArchiveFixture -fixtures NAME.
const archiveFixtures = "../archive/testdata"

var fixtureEnv = map[string]string{server.AdminTokenVariable: "unused", server.SecretVariable: "unused"}

func TestWriteArchiveFixture(t *testing.T) {
	if *newFixtures == "" {
		t.Skip("it runs only with -fixtures")
	}
	clock := new(steppedClock)
	clock.wall.Store(int64(-365 * 24 * time.Hour))
	config := archivingConfig(t, "", fixtureEnv, clock)
	config.Name, config.Retain = "ash", time.Hour
	s := startArchiving(t, config)
	check(s.age()) // So that the archive starts with a snapshot.
	check(s.Stop())
	config.Archive, config.Retain = "file://"+must(filepath.Abs(filepath.Join(archiveFixtures, *newFixtures))), 0
	s = startArchiving(t, config)
	withHost(t, s.Server)
	fire(t, s.Server, "merged")
	check(s.merge())
	setSecret(t, s.Server, "KEY", "value")
	fire(t, s.Server, "logged")
}

func TestWhatEarlierReleasesArchivedStillOpens(t *testing.T) {
	t.Parallel()
	for _, release := range must(os.ReadDir(archiveFixtures)) {
		dir, ctx := t.TempDir(), t.Context()
		check(os.CopyFS(dir, os.DirFS(filepath.Join(archiveFixtures, release.Name()))))
		config := archivingConfig(t, "file://"+dir, fixtureEnv, new(steppedClock))
		restored := must(server.StageArchive(ctx, archiveOf(config), time.Time{}, config.Dir))
		s := startArchiving(t, config)
		wantSecret(t, s.Server, "KEY", "value")
		do(t, s.Server, decide.ReleaseFiring{Force: true})
		check(s.age())
		for _, name := range []string{"merged", "logged"} {
			wantText(t, must(s.api().Why(ctx, "default", wire.WhyQuery{Name: name})), "succeeded on db1", "saved by tester")
		}
		if s.first() <= restored.Head.Seq {
			t.Error("the answers did not come from the archive")
		}
		wantSound(t, config, s.first())
	}
}
