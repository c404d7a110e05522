package console_test

import (
	"fmt"
	"html"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, html.UnescapeString(match[1]))
	}
	return found
}

func sequenceOf(page string) string { return matches(`data-seq="(\d+)"`, page)[0] }

func actionsOn(page string) []string { return matches(`method="post" action="([^"]+)"`, page) }

func fromPages(link string) string {
	return must(must(url.Parse(pages)).Parse(link)).RequestURI()
}

func TestEmptyPagesTeachTheFirstStep(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	v := w.signedIn(w.Token)
	for path, lesson := range map[string]string{
		"": "Create a schedule", "schedules": "belfry import crontab", "runs": "Nothing has run yet", "hosts": "No hosts yet",
		"workflows": "Write a workflow", "scripts": "Write a script", "endpoints": "Add an endpoint", "all-schedules": "No host has a schedule",
		"board": "The board is empty", "replay": "Choose a time", "eligibility": "No host to ask",
	} {
		expectText(t, v.page(path), lesson)
	}
}

func TestFailedListsLeaveOutStoppedWork(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.join("db1", nil)
	broken := w.runWorkflow("stop/sibling", `steps: [{id: slow, run: sleep 600}, {id: broken, run: exit 3}]`)
	w.eventually("the run fails", func() bool {
		return must(w.api.Run(w.ctx, project, events.RunID(path.Base(broken)))).Status == events.Failed
	})
	v := w.signedIn(w.Token)
	for status, want := range map[string]string{"failed": "[broken]", "stopped": "[slow]"} {
		if got := fmt.Sprint(matches(`<li id="step-(\w+)"`, v.page(broken+"/steps?status="+status))); got != want {
			t.Errorf("the %s steps are %s, want %s", status, got, want)
		}
	}

	// More cancelled runs follow it than one page looks through.
	must(w.api.DrainHost(w.ctx, "db1"))
	for range 520 {
		started := must(w.api.StartRun(w.ctx, project, wire.NewRun{Target: events.Target{Kind: events.TargetWorkflow, Name: "stop/sibling"}}))
		must(w.api.CancelRun(w.ctx, project, started.Request))
	}
	listed := func(page string) []string { return slices.Compact(matches(`href="(runs/[0-9a-f-]{36})"`, page)) }
	if stopped := listed(v.page("runs?status=stopped")); len(stopped) != 50 || slices.Contains(stopped, broken) {
		t.Errorf("the stopped runs are %v", stopped)
	}
	first := v.page("runs?status=failed")
	expectText(t, first, "None so far")
	if failed := listed(v.get(fromPages(matches(`href="([^"]+)" rel="next"`, first)[0])).body); !slices.Equal(failed, []string{broken}) {
		t.Errorf("the failed runs are %v, want %s", failed, broken)
	}
}

func TestFullPages(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	paths := w.furnish()
	admin := w.signedIn(w.Token)

	t.Run("keep users' text as text", func(t *testing.T) {
		for _, path := range w.everyPage(paths) {
			if page := admin.page(path); strings.Contains(page, "<img src=x") && strings.HasPrefix(page, "<!doctype") || strings.Contains(page, "ZgotmplZ") {
				t.Errorf("%s has markup in it:\n%s", path, page)
			}
		}
		output := admin.get(pages + paths[5] + "/output?step=say")
		if output.body != markup+"\n" || !strings.HasPrefix(output.header.Get("Content-Type"), "text/plain") {
			t.Errorf("the output is %q, as %s", output.body, output.header.Get("Content-Type"))
		}
	})

	t.Run("say why", func(t *testing.T) {
		expectText(t, admin.page(""), "Needs you", "away has been offline", "Start <code>belfry host</code> on it", `id="lane-flow"`, `class="dot"`)
		expectText(t, admin.page(paths[5]), "away has been offline", "db1 does not offer profile train", "the next check is", "foreignObject", "What happened")
		expectText(t, admin.page("board"), "has train as a board profile, so no worker will claim it", "flow: train")
		card := "cards/" + string(must(w.api.AddCard(w.ctx, project, events.CardSpec{Title: "again", Priority: 1})).ID)
		must(w.api.ClaimCard(w.ctx, project, wire.CardClaim{}))
		expectText(t, admin.page(card), "Attempts", "Cancel card")
		admin.post(pages+card+"/cancel", nil)
		expectText(t, admin.page(card), "cancelled by", "Retry")
		admin.post(pages+card+"/retry", nil)
		expectText(t, admin.page(card), "board profile", "Remove")
		expectText(t, admin.page("endpoint?method=POST&path=/say"), "Draft differs", `<span class="ok">&#43;# `)
		expectText(t, admin.page("eligibility?profile=backup"), "db1 is ready")
		expectText(t, admin.page("eligibility?profile=backup&runOn=moon"), "is not a known value")
		expectText(t, admin.page("all-schedules"), "Agent schedules", "Host has", "nightly")
		expectText(t, admin.page("runs?search="+paths[5][len("runs/"):][:8]), paths[5])
		if past := admin.page("replay?seq=1"); strings.Contains(past, "nightly") {
			t.Error("the first commit's state has a schedule that came later")
		}
		expectText(t, admin.page(paths[23]), "This is the past", "nightly", "profile train")
		if log := admin.page("audit?type=card"); !strings.Contains(log, ">card.added<") || strings.Contains(log, ">script.saved<") {
			t.Errorf("the log of cards is:\n%s", log)
		}
	})

	for _, role := range []events.Role{events.RoleViewer, events.RoleMember, events.RoleEditor} {
		v := w.signedIn(w.token(role).Secret)
		t.Run("lead "+string(role)+"s only to pages that they may open", func(t *testing.T) {
			seen := map[string]bool{}
			for _, path := range paths {
				if isForm(path) {
					continue
				}
				for _, link := range matches(`<a [^>]*href="([^"]+)"`, v.page(path)) {
					// A replay is slow, and a live run's output does not end.
					link = fromPages(link)
					if !seen[link] && !strings.Contains(link, "replay?") {
						seen[link] = true
						if v.get(link).status != http.StatusOK {
							t.Errorf("%s links to %s, which answers %d", path, link, v.get(link).status)
						}
					}
				}
			}
		})
	}

	t.Run("neither show nor allow a viewer any action", func(t *testing.T) {
		viewer := w.signedIn(must(w.api.CreateToken(w.ctx, project, wire.NewToken{Name: "onlooker", Role: events.RoleViewer})).Secret)
		for _, path := range paths {
			if got := viewer.get(pages + path); isForm(path) != (got.status == http.StatusForbidden) || len(actionsOn(got.body)) != 1 {
				t.Errorf("%s answers a viewer %d, with the forms %v", path, got.status, actionsOn(got.body))
			}
			for _, action := range actionsOn(admin.page(path))[1:] {
				if got := viewer.post(fromPages(action), url.Values{"name": {"ops/x"}, "method": {"GET"}, "path": {"/x"}}); got.status != http.StatusForbidden {
					t.Errorf("a viewer's %s got %d: %s", action, got.status, got.body)
				}
			}
		}
	})

	t.Run("show another project's token nothing", func(t *testing.T) {
		must(w.api.CreateProject(w.ctx, "other"))
		outsider := w.signedIn(must(w.api.CreateToken(w.ctx, "other", wire.NewToken{Name: "them", Role: events.RoleAdmin})).Secret)
		if home := outsider.get("/console/").header.Get("Location"); home != "/console/p/other/" {
			t.Errorf("their home is %s", home)
		}
		for _, path := range append(paths, paths[5]+"/output") {
			if got := outsider.get(pages + path); got.status != http.StatusForbidden {
				t.Errorf("%s answers them %d", path, got.status)
			}
			if got := outsider.get("/console/p/other/" + path); regexp.MustCompile(`schedules/nightly"|hosts/db1"|hosts/away"|onerror`).MatchString(got.body) && !strings.Contains(path, "actor") {
				t.Errorf("%s in their project shows this one's:\n%s", path, got.body)
			}
		}
	})
}

func TestALivePageWaitsForAChange(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	v := w.signedIn(w.Token)
	seq := sequenceOf(v.page("board"))
	waited := make(chan answer)
	go func() { waited <- v.get(pages+"board", "Belfry-After", seq) }()
	must(w.api.AddCard(w.ctx, project, events.CardSpec{Title: "Water the plants"}))
	expectText(t, (<-waited).body, "Water the plants")
}

func TestSchedulesAreSearchedAndPaged(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for n := range 60 {
		draft := yearly(events.ScheduleName(fmt.Sprintf("job-%02d", n)), profile("backup"))
		draft.Enabled = new(n%20 != 0)
		must(w.api.CreateSchedule(w.ctx, project, draft))
	}
	v := w.signedIn(w.Token)
	names := func(path string) []string { return matches(`id="schedule-([^"]+)"`, v.page(path)) }
	next := strings.TrimPrefix(matches(`href="([^"]+)" rel="next"`, v.page("schedules"))[0], pages)
	for path, want := range map[string]int{"schedules": 50, next: 10, "schedules?search=JOB-5": 10, "schedules?show=off": 3, "schedules?show=troubled": 0} {
		if got := names(path); len(got) != want {
			t.Errorf("%s lists %v, want %d", path, got, want)
		}
	}
}

func TestAScriptListsItsEndpointsHoweverManyOthersThereAre(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	expose := func(path string, script events.SourceName) {
		must(w.api.SaveScript(w.ctx, project, script, "date"))
		must(w.api.SaveEndpoint(w.ctx, project, events.EndpointSpec{
			Route: events.Route{Method: "POST", Path: path}, Target: events.Target{Kind: events.TargetScript, Name: string(script)}, Roles: []events.Role{events.RoleMember},
		}))
	}
	var saves sync.WaitGroup
	for n := range wire.MaxPage {
		saves.Go(func() { expose(fmt.Sprint("/early/", n), "ops/other") })
	}
	saves.Wait()
	expose("/late", "ops/mine")
	if page := w.signedIn(w.Token).page("scripts/ops/mine"); !strings.Contains(page, "/late") || strings.Contains(page, "/early/") {
		t.Errorf("the page is:\n%.3000s", page)
	}
}

func TestARunListsItsAttempts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.join("db1", nil)
	must(w.api.SaveScript(w.ctx, project, "ops/flaky", `test "$BELFRY_ATTEMPT" = 2`))
	draft := yearly("flaky", script("ops/flaky"))
	draft.Trigger, draft.MaxAttempts, draft.RetryBackoffSecs = trigger.Trigger{Kind: trigger.Once, At: time.Now()}, new(3), new(1)
	must(w.api.CreateSchedule(w.ctx, project, draft))
	var runs []wire.Run
	w.eventually("the retry succeeds", func() bool {
		runs = must(w.api.Runs(w.ctx, project, wire.RunQuery{})).Items
		return len(runs) == 2 && runs[0].Status == events.Succeeded
	})
	v := w.signedIn(w.Token)
	expectText(t, v.page("runs/"+string(runs[1].ID)), "<b>Attempt 1</b>", string(runs[0].ID)+`">Attempt 2`, "exit 1")
	expectText(t, v.page("runs/"+string(runs[0].ID)), "<b>Attempt 2</b>", string(runs[1].ID)+`">Attempt 1`)
}

func TestAFormDoesNotReplaceWhatItHasNotSeen(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	v := w.signedIn(w.Token)
	expectConflict := func(path string, form url.Values) {
		t.Helper()
		if got := v.post(pages+path, form); got.Problem == nil || got.Problem.Kind != events.Conflict {
			t.Errorf("%s got %s", path, got.body)
		}
	}
	seen := must(w.api.SaveScript(w.ctx, project, "ops/say", "echo 1"))
	must(w.api.SaveScript(w.ctx, project, "ops/say", "echo 2"))
	expectConflict("scripts/ops/say/edit", url.Values{"source": {"echo 3"}, "updated_at.exact": {seen.UpdatedAt.Format(time.RFC3339Nano)}})
	expectConflict("new/script", url.Values{"name": {"ops/say"}, "source": {"echo 3"}})

	spec := events.EndpointSpec{Route: events.Route{Method: "POST", Path: "/say"}, Target: script("ops/say")}
	must(w.api.SaveEndpoint(w.ctx, project, spec))
	const editor = "endpoint/edit?method=POST&path=/say"
	form := url.Values{"method": {"POST"}, "path": {"/say"}, "target.kind": {"script"}, "target.name": {"ops/say"}, "roles": {"viewer"}}
	expectConflict("new/endpoint", form)
	form["updated_at.exact"] = matches(`name="updated_at.exact" value="([^"]+)"`, v.page(editor))
	if got := v.post(pages+editor, form); got.Problem != nil {
		t.Errorf("the first save got %s", got.body)
	}
	expectConflict(editor, form)

	must(w.api.CreateSchedule(w.ctx, project, yearly("nightly", script("ops/say"))))
	opened := matches(`name="updated_at.exact" value="([^"]+)"`, v.page("schedules/nightly/edit"))
	must(w.api.PauseSchedule(w.ctx, project, "nightly"))
	expectConflict("schedules/nightly/edit", url.Values{
		"name": {"nightly"}, "enabled": {"on"}, "updated_at.exact": opened,
		"trigger.kind": {"interval"}, "trigger.every_secs": {"1h"}, "target.kind": {"script"}, "target.name": {"ops/say"},
	})
}

func TestThePreviewShowsBothZonesAndClockChanges(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	got := w.signedIn(w.Token).post(pages+"preview", url.Values{
		"enabled": {"on"}, "trigger.kind": {"cron"}, "trigger.cron": {"30 2 * * *"}, "trigger.timezone": {"Europe/Berlin"}, "start_at": {"2034-01-01T00:00"},
		"blackouts[0].kind": {"date"}, "blackouts[0].date": {"2034-01-02"},
	}, "Cookie", "belfry_zone=Asia/Tokyo")
	expectText(t, got.HTML, "At 02:30 every day", "Asia/Tokyo (yours)", "<td>2034 Sun Jan 1, 02:30</td><td>2034 Sun Jan 1, 10:30</td>", "clocks go forward", "fall in a blackout")
}
