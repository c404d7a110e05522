package audit

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections/history"
)

// paged returns all the matching events, oldest first.
func paged(w *world, a *Auditor, access Access, filter wire.EventFilter, limit int) (all []events.Entry) {
	for q := (wire.EventQuery{EventFilter: filter, Paging: wire.Paging{Limit: limit}}); ; {
		page := must(a.Events(w.ctx, access, q))
		all, q.Cursor = append(all, page.Items...), page.Next
		if page.Next == "" {
			slices.Reverse(all)
			return all
		}
	}
}

func asLines(entries []events.Entry) string {
	var text strings.Builder
	for _, entry := range entries {
		try(WriteLine(&text, entry))
	}
	return text.String()
}

func TestListsAndExportsSelectTheSameEvents(t *testing.T) {
	w := busyWorld(t)
	// One commit of several messages, which a page or a window can start inside.
	w.round(func(e *decide.Engine) {
		for i := range 5 {
			must(decide.Do(e, "bo", decide.SaveScript{Project: home, Name: events.SourceName(fmt.Sprint("big/n", i)), Source: strings.Repeat("x", 400<<10)}))
		}
	})
	w.until("08:01")
	var all []events.Entry
	for _, commit := range forge(w).commits {
		for _, event := range commit.Events {
			all = append(all, events.Entry{Commit: commit.Seq, At: commit.At, Event: event})
		}
	}
	run := must(w.Why(w.ctx, home, wire.WhyQuery{Name: "queues", At: monday("02:10")})).Run
	is := func(e events.Entry, prefix string) bool {
		return strings.HasPrefix(string(events.TypeOf(e.Event)), prefix)
	}
	file := w.offline()
	for filter, fits := range map[wire.EventFilter]func(events.Entry, *events.About) bool{
		{Actor: "bo"}:                      func(_ events.Entry, a *events.About) bool { return a.By == "bo" },
		{Project: home, Schedule: "flaky"}: func(_ events.Entry, a *events.About) bool { return a.Schedule == "flaky" },
		{Run: run}:                         func(_ events.Entry, a *events.About) bool { return a.Run == run },
		{Host: "db2"}:                      func(_ events.Entry, a *events.About) bool { return a.Host == "db2" },
		{Type: "Host.*, run.skipped"}:      func(e events.Entry, _ *events.About) bool { return is(e, "host.") || is(e, "run.skipped") },
		{Since: monday("01:00"), Until: monday("02:00")}: func(e events.Entry, _ *events.About) bool {
			return !e.At.Before(monday("01:00")) && !e.At.After(monday("02:00"))
		},
	} {
		want := asLines(slices.DeleteFunc(slices.Clone(all), func(e events.Entry) bool { return !fits(e, e.Event.Concerns()) }))
		for how, got := range map[string]string{
			"pages": asLines(paged(w, w.Auditor, everything, filter, 4)), "a file": asLines(paged(w, file, everything, filter, 20)),
			"an export": w.exported(wire.ExportQuery{EventFilter: filter}),
		} {
			if got != want || want == "" {
				t.Errorf("%+v, through %s: %d events, want %d", filter, how, strings.Count(got, "\n"), strings.Count(want, "\n"))
			}
		}
	}
	for q, want := range map[wire.EventQuery]string{
		{EventFilter: wire.EventFilter{Type: "run.finishd"}}:                            "did you mean run.finished?",
		{EventFilter: wire.EventFilter{Project: "nope"}}:                                "there is no project",
		{EventFilter: wire.EventFilter{Since: monday("02:00"), Until: monday("01:00")}}: "swap them",
		{Paging: wire.Paging{Cursor: "12"}}:                                             "not a cursor",
	} {
		if got := refusal(w.Events(w.ctx, everything, q)); !strings.Contains(got, want) {
			t.Errorf("%+v gives %s", q, got)
		}
	}
}

func TestAQuietSchedulesEventsAreFoundWithoutReadingTheRest(t *testing.T) {
	w := busyWorld(t)
	do(w, decide.DeleteSchedule{ScheduleRef: ref("hourly")})
	w.create("hourly")
	do(w, decide.CreateProject{Name: "other"})
	do(w, decide.CreateSchedule{Project: "other", Draft: draft("skips", "")})
	w.until("08:01")
	w.round(func(e *decide.Engine) {
		for i := range linesBeforeAsking {
			must(decide.Do(e, "bo", decide.SaveScript{Project: home, Name: events.SourceName(fmt.Sprint("other/n", i)), Source: "date"}))
		}
	})
	filters := []wire.EventFilter{{Project: home, Schedule: "hourly"}, {Schedule: "skips"}}
	for _, name := range []events.ScheduleName{"paris", "skips", "queues", "locked", "flaky"} {
		filters = append(filters, wire.EventFilter{Project: home, Schedule: name})
	}
	runs, _, err := w.view.Runs(w.ctx, history.RunQuery{Project: home})
	try(err)
	for _, run := range runs {
		filters = append(filters, wire.EventFilter{Run: run.ID})
	}
	for _, filter := range filters {
		read := 0
		got := paged(w, w.Reporting(func(wire.Progress) { read++ }), everything, filter, 0)
		if want := w.exported(wire.ExportQuery{EventFilter: filter}); asLines(got) != want {
			t.Errorf("%+v: %d events, want %d", filter, len(got), strings.Count(want, "\n"))
		}
		// A name that has been used twice is searched for.
		if read > len(got)+1 && filter.Schedule != "hourly" {
			t.Errorf("%+v: %d commits were read for %d events", filter, read, len(got))
		}
	}
}

func TestAProjectsTokenSeesNothingOfAnother(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	do(w, decide.CreateProject{Name: "secret"})
	do(w, decide.JoinHost{ID: "secret-host", Projects: []events.ProjectName{"secret"}})
	do(w, decide.DrainHost{ID: "secret-host", Drained: true})
	shared := w.host("db1", 4)
	do(w, decide.JoinHost{ID: "db1", Rejoin: true, Projects: []events.ProjectName{home, "secret"}})
	shared.offer.Projects = []events.ProjectName{home, "secret"}
	offered := w.last.Seq
	shared.offer.Profiles = []events.ProfileOffer{{Name: "quick", Projects: shared.offer.Projects}, {Name: "payroll", Projects: []events.ProjectName{"secret"}}}
	shared.boots()
	do(w, decide.CreateToken{Project: home, Name: "ci", Role: events.RoleMember, Hash: "the-hash"})
	do(w, decide.CreateSchedule{Project: "secret", Draft: draft("payroll", "")})
	w.create("hourly")
	w.until("01:00:01")

	viewer, admin := Access{Roles: events.Roles{home: events.RoleViewer}}, Access{Roles: events.Roles{home: events.RoleAdmin}}
	seen := asLines(paged(w, w.Auditor, viewer, wire.EventFilter{}, 0))
	if !strings.Contains(seen, "run.created") || !strings.Contains(seen, "host.online") || strings.Contains(seen, "token.created") {
		t.Errorf("a viewer sees:\n%s", seen)
	}
	seen = asLines(paged(w, w.Auditor, admin, wire.EventFilter{}, 0)) + indented(must(w.Replay(w.ctx, home, wire.ReplayQuery{}))) +
		indented(must(w.Diff(w.ctx, home, wire.DiffQuery{ToSeq: offered}))) + indented(must(w.Forecast(w.ctx, home, wire.ForecastQuery{})))
	if !strings.Contains(seen, "token.created") || strings.Contains(seen, "the-hash") || strings.Contains(seen, "secret") || strings.Contains(seen, "payroll") {
		t.Errorf("the project's admin sees:\n%s", seen)
	}
	if _, err := w.Export(w.ctx, admin, wire.ExportQuery{}); !wire.Is(err, events.Forbidden) {
		t.Errorf("the whole journal gives %v", err)
	}
	if _, err := w.Export(w.ctx, admin, wire.ExportQuery{EventFilter: wire.EventFilter{Project: "secret"}}); !wire.Is(err, events.NotFound) {
		t.Errorf("the other project gives %v", err)
	}
}

func TestCSVHasNoCellThatASpreadsheetWouldRun(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	actors := []events.Actor{"=1+1", "+1", "-1", "@SUM(A1)", " =1", "＝1", `a,"b"`}
	for i, actor := range actors {
		w.round(func(e *decide.Engine) {
			must(decide.Do(e, actor, decide.SaveScript{Project: home, Name: "a/b", Source: strings.Repeat("=cmd,\n", 10000+i)}))
		})
	}
	rows := must(csv.NewReader(strings.NewReader(w.exported(wire.ExportQuery{Format: wire.CSV, EventFilter: wire.EventFilter{Type: "script"}}))).ReadAll())
	for i, row := range rows[1:] {
		want := "'" + string(actors[i])
		if i == len(actors)-1 {
			want = string(actors[i])
		}
		if got := row[slices.Index(rows[0], "actor")]; got != want || len(row[len(row)-1]) > 32767 {
			t.Errorf("actor %q is written %q, with an event of %d bytes", actors[i], got, len(row[len(row)-1]))
		}
	}
	if len(rows) != len(actors)+1 {
		t.Errorf("there are %d rows", len(rows))
	}
}

func TestFollowingGoesOnFromACommitWithNoGap(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	w.create("before")
	after := w.last.Seq
	w.create("first")
	follow := must(w.Follow(w.ctx, everything, wire.FollowQuery{After: after, EventFilter: wire.EventFilter{Type: "schedule.created"}}))
	r, pipe := io.Pipe()
	go func() { pipe.CloseWithError(follow(pipe)) }()
	lines := bufio.NewReader(r)
	for _, name := range []string{"first", "second", "third"} {
		if name != "first" {
			do(w, decide.PauseSchedule{ScheduleRef: ref("before")})
			w.create(name)
		}
		if line := must(lines.ReadString('\n')); !strings.Contains(line, `"schedule":"`+name+`"`) {
			t.Errorf("in place of %s comes %s", name, line)
		}
	}
}

func TestLargeEventsComeInShortPagesAndAStalledStreamHoldsFew(t *testing.T) {
	t.Parallel()
	w := newWorld(t, "00:30")
	const scripts = 24
	for i := range scripts {
		do(w, decide.SaveScript{Project: home, Name: events.SourceName(fmt.Sprint("big/n", i)), Source: strings.Repeat("x", 500<<10)})
	}
	filter := wire.EventFilter{Type: "script"}
	page := must(w.Events(w.ctx, everything, wire.EventQuery{EventFilter: filter, Paging: wire.Paging{Limit: 1000}}))
	if all := paged(w, w.Auditor, everything, filter, 1000); len(page.Items) != pageBytes/(500<<10) || len(all) != scripts {
		t.Errorf("a page has %d events, and all pages %d", len(page.Items), len(all))
	}
	var read uint64
	export := must(w.Reporting(func(p wire.Progress) { read = p.Done }).Export(w.ctx, everything, wire.ExportQuery{EventFilter: filter}))
	r, pipe := io.Pipe()
	try(r.Close())
	if err := export(pipe); err == nil || read != w.last.Seq-scripts+1 {
		t.Errorf("before its first write it read to commit %d of %d, and gave %v", read, w.last.Seq, err)
	}
}
