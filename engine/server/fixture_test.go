package server_test

import (
	"archive/zip"
	"bytes"
	"errors"
	"flag"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/fsutil"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// Each directory under testdata holds what one release stored. They are never changed or removed:
// a release that changes a format adds a directory, with go test -run TestWriteFixtures -fixtures NAME.
var newFixtures = flag.String("fixtures", "", "write this build's stored formats to this directory under testdata")

func fixture(name string) string { return filepath.Join("testdata", "format-1", name) }

func TestWriteFixtures(t *testing.T) {
	if *newFixtures == "" {
		t.Skip("it runs only with -fixtures")
	}
	dir := filepath.Join("testdata", *newFixtures)
	check(os.MkdirAll("testdata", 0o755))
	check(os.Mkdir(dir, 0o755))
	config := servertest.Config(t, map[string]string{server.AdminTokenVariable: "unused", server.SecretVariable: "unused"})
	config.Name = "ash"
	s := servertest.StartWith(t, config)
	withHost(t, s)
	do(t, s, decide.CreateProject{Name: "shop"})
	do(t, s, decide.SaveScript{Project: "shop", Name: "reports/nightly", Source: "date\n"})
	do(t, s, once("waiting", time.Now().AddDate(9, 0, 0)))
	fire(t, s, "first")
	check(os.Rename(backUp(t, s), filepath.Join(dir, "backup")))
	var export bytes.Buffer
	for raw, err := range s.Node.Journal().Messages(t.Context(), 0) {
		export.Write(must(raw, err))
	}
	check(os.WriteFile(filepath.Join(dir, "journal.jsonl"), export.Bytes(), 0o644))
	check(s.Stop())
	check(fsutil.Replace(filepath.Join(dir, "data.zip"), func(w io.Writer) error {
		archive := zip.NewWriter(w)
		return errors.Join(archive.AddFS(os.DirFS(s.Data)), archive.Close())
	}))
}

func unpack(t *testing.T, path string) server.Config {
	archive := must(zip.OpenReader(path))
	defer archive.Close()
	config := servertest.Config(t, nil)
	check(os.CopyFS(config.Dir, archive))
	return config
}

func TestWhatEarlierReleasesStoredStillOpens(t *testing.T) {
	t.Parallel()
	releases := must(filepath.Glob("testdata/format-*"))
	if len(releases) == 0 {
		t.Fatal("there are no fixtures")
	}
	sound := func(state *projections.State) bool {
		return state.Projects["shop"].Scripts["reports/nightly"] != nil && state.Projects["default"].Schedule("waiting") != nil && state.Hosts["db1"] != nil
	}
	for _, release := range releases {
		data, restored := unpack(t, filepath.Join(release, "data.zip")), servertest.Config(t, nil)
		snapshot := must(journal.OpenSnapshotFile(journal.SnapshotDir(filepath.Join(data.Dir, node.SnapshotDir)).Paths()[0]))
		if !sound(must(projections.Load(snapshot))) {
			t.Errorf("%s: the snapshot has lost something", release)
		}
		snapshot.Close()

		replayed := projections.New()
		export := bytes.NewReader(must(os.ReadFile(filepath.Join(release, "journal.jsonl"))))
		for commit, err := range history.Decode(journal.NewChain(events.Head{}).Commits(journal.ScanMessages(export))) {
			must(history.Fold(replayed, must(commit, err)))
		}
		if !sound(replayed) {
			t.Errorf("%s: the journal has lost something", release)
		}

		must(server.StageRestore(t.Context(), filepath.Join(release, "backup"), restored.Dir))
		for _, config := range []server.Config{data, restored} {
			s := servertest.StartWith(t, config)
			run := finishedRun(t, s, "first")
			// Output in the data directory ages out; a restore stores it anew.
			if !read(t, s, sound) || run.Status != events.Succeeded || config.Dir == restored.Dir && logOf(t, s, run) != "hello\n" {
				t.Errorf("%s: a server has lost something", release)
			}
			filtered, _, err := s.Node.View().Runs(t.Context(), history.RunQuery{Project: run.Project, RunFilter: history.RunFilter{RanOn: "db1"}})
			if err != nil || len(filtered) != 1 || filtered[0].ID != run.ID {
				t.Errorf("%s: a filter finds %d runs (%v), want the one that was stored", release, len(filtered), err)
			}
		}
	}
}

func TestWhatALaterReleaseStoredIsRefusedAndKept(t *testing.T) {
	t.Parallel()
	for _, newer := range []struct{ pattern, from, to string }{
		{"identity.json", `"format":1`, `"format":2`},
		{"snapshots/*", `"snapshot":1`, `"snapshot":2`},
	} {
		config := unpack(t, fixture("data.zip"))
		path := must(filepath.Glob(filepath.Join(config.Dir, newer.pattern)))[0]
		change(path, func(b []byte) []byte { return []byte(strings.Replace(string(b), newer.from, newer.to, 1)) })
		_, err := servertest.TryStart(t, config)
		wantError(t, err, "format 2", "upgrade")
		must(os.Stat(path))
	}
}
