package files

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// server is the real engine under a fake clock. All that it exchanges goes through JSON, as it would over HTTP.
type server struct {
	t      testing.TB
	state  *projections.State
	engine *decide.Engine
	now    time.Time
	// recorded is every event so far.
	recorded []events.Event
}

const serverZone = "Europe/London"

func newServer(t testing.TB) *server {
	s := &server{t: t, state: projections.New(), now: time.Date(2027, 1, 4, 12, 0, 0, 0, time.UTC)}
	s.engine = decide.New(s.state, decide.Config{DefaultZone: serverZone})
	must(t, do(s, decide.CreateProject{Name: events.DefaultProject}))
	return s
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (s *server) round(after time.Duration, decide func()) {
	s.now = s.now.Add(after)
	s.engine.Begin(s.now)
	decide()
	batch, err := s.engine.End()
	must(s.t, err)
	s.recorded = append(s.recorded, batch.Events...)
}

func do[R any](s *server, command decide.Command[R]) (err error) {
	s.round(time.Second, func() { _, err = decide.Do(s.engine, "ada", command) })
	return err
}

func throughJSON[T any](t testing.TB, value T) (copied T) {
	data, err := events.Marshal(value)
	must(t, err)
	must(t, events.Unmarshal(data, &copied))
	return copied
}

func (s *server) project() *projections.Project { return s.state.Projects[events.DefaultProject] }

func (s *server) export() events.Export {
	return throughJSON(s.t, s.project().Definitions().Export(serverZone))
}

func (s *server) Export(context.Context, events.ProjectName) (events.Export, error) {
	return s.export(), nil
}

func (s *server) PreviewPush(ctx context.Context, project events.ProjectName, changes []events.Change) (events.PushPreview, error) {
	preview, err := decide.PreviewPush(ctx, project, throughJSON(s.t, changes), serverZone, s.now, func(_ context.Context, look func(*projections.State)) error {
		look(s.state)
		return nil
	})
	return throughJSON(s.t, preview), err
}

func (s *server) Push(_ context.Context, project events.ProjectName, changes []events.Change) error {
	return do(s, decide.Prepare(decide.Push{Project: project, Changes: throughJSON(s.t, changes)}, serverZone, s.now))
}

func (s *server) plan(dir string, options PlanOptions) (*Plan, error) {
	return NewPlan(s.t.Context(), s, events.DefaultProject, dir, s.now, options)
}

// push returns the plan's text.
func (s *server) push(dir string, options PlanOptions) string {
	s.t.Helper()
	plan, err := s.plan(dir, options)
	must(s.t, err)
	must(s.t, plan.Apply(s.t.Context()))
	return plan.Text(true)
}

func (s *server) pull(dir string, options PullOptions) string {
	s.t.Helper()
	report, err := Pull(dir, s.export(), s.now, options)
	must(s.t, err)
	return strings.ReplaceAll(report.Text(), dir+"/", "")
}

// recordsNothing fails if act appends an event.
func (s *server) recordsNothing(act func()) {
	s.t.Helper()
	before := len(s.recorded)
	act()
	if len(s.recorded) > before {
		s.t.Fatalf("recorded %T %+[1]v", s.recorded[before])
	}
}

type files map[string]string

// into writes the files, and removes those with no content.
func (f files) into(t testing.TB, dir string) string {
	for name, content := range f {
		path := filepath.Join(dir, name)
		if content == "" {
			must(t, os.Remove(path))
			continue
		}
		must(t, os.MkdirAll(filepath.Dir(path), 0o777))
		must(t, os.WriteFile(path, []byte(content), 0o666))
	}
	return dir
}

func filesIn(t testing.TB, dir string) files {
	found := files{}
	must(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() && name[0] != '.' {
			data, _ := os.ReadFile(filepath.Join(dir, name))
			found[name] = string(data)
		}
		return err
	}))
	return found
}

func expect(t testing.TB, got any, wants ...string) {
	t.Helper()
	text := fmt.Sprint(got)
	for _, want := range wants {
		if !strings.Contains(text, want) {
			t.Errorf("want %q in:\n%s", want, text)
		}
	}
}
