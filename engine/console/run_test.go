package console_test

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/config"
)

// The flows share a server and a host, so each gives its things names of its own.
func TestRunsAndDefinitionsInABrowser(t *testing.T) {
	t.Parallel()
	browser, shared := startBrowser(t), newWorld(t)
	shared.join("db1", map[events.ProfileName]config.Profile{
		"nap":   {Command: []string{"sleep", "600"}},
		"write": {Command: []string{"sh", "-c", `echo drafted; echo '{"pages":3}' >"$BELFRY_OUTPUT"`}},
	})
	for name, flow := range map[string]func(*tab){
		"find runs":                   findRuns,
		"reject, and erase output":    rejectAndErase,
		"read live output":            readLiveOutput,
		"tell stopped from failed":    tellStoppedFromFailed,
		"see who stopped a sandbox":   seeWhoStoppedASandbox,
		"keep a workflow's comments":  keepAWorkflowsComments,
		"publish just what is shown":  publishJustWhatIsShown,
		"remove a card, and read one": removeACardAndReadOne,
		"audit the fleet and edits":   auditTheFleetAndEdits,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flow(openTab(browser, worldOf(t, shared.Server)))
		})
	}
	t.Run("follow two hosts through a failover", func(t *testing.T) {
		t.Parallel()
		configs := servertest.ClusterConfigs(t, nil)
		for i := range configs {
			configs[i].TLS.Mode = server.TLSOn
		}
		members := servertest.StartAll(t, configs)
		leader := slices.IndexFunc(members, func(s *servertest.Server) bool { return s.Config.Name == s.Node.Status().Leader })
		followThroughAFailover(openTab(browser, worldOf(t, members[leader])), openTab(browser, worldOf(t, members[(leader+1)%3])))
	})
}

func (w *world) saveText(name events.SourceName, text string) {
	must(client.Do(w.ctx, w.api.Operations, op.SaveWorkflowText, op.Path{Project: project, Source: name}, op.Both(wire.SavePrecondition{}, wire.WorkflowText{Text: text})))
}

// runWorkflow returns the path of the run's page.
func (w *world) runWorkflow(name events.SourceName, text string) string {
	w.saveText(name, text)
	return "runs/" + string(must(w.api.StartRun(w.ctx, project, wire.NewRun{Target: events.Target{Kind: events.TargetWorkflow, Name: string(name)}})).Request)
}

// gate gives a line of shell that waits until it is opened.
func (w *world) gate() (wait string, open func()) {
	path := filepath.Join(w.t.TempDir(), "gate")
	return fmt.Sprintf("until [ -e '%s' ]; do sleep 0.1; done", path), func() { must(0, os.WriteFile(path, nil, 0o600)) }
}

// freeze ends live updates, so that a test can press a button that is out of date.
func (b *tab) freeze() {
	b.t.Helper()
	b.until(`(document.getElementById("main").dataset.keep = "", true)`)
}

func readLiveOutput(b *tab) {
	wait, open := b.gate()
	began := time.Now()
	b.open(b.runWorkflow("output/live", `steps:
- id: clone
  runOn: host:db1
  run: |
    echo "a needle <b>first</b>"; seq 300
    printf 'Receiving 10%%\rReceiving 50%%\033[3'
    `+wait+`
    printf '2m\rReceiving 100%%\033(B\033[m\n'; echo 'one file' >"$BELFRY_FILES_OUT/a b.txt"`))
	b.until("find('#output')?.lastChild?.textContent === 'Receiving 50%%'")
	open()
	b.until("find('#output').lastChild.textContent === 'Receiving 100%%' && find('#output').children.length === 302")
	b.until("getComputedStyle(find('#output .term-fg32', 'Receiving')).color !== getComputedStyle(find('#output')).color && !find('#output b')")

	b.press("#output-panel", "Times")
	b.until("getComputedStyle(find('#output div'), '::before').content.includes(find('#output div').dataset.at)")
	var times []string
	for at := began.In(must(time.LoadLocation(viewerZone))).Truncate(time.Second); at.Before(time.Now()); at = at.Add(time.Second) {
		times = append(times, at.Format("Jan _2 15:04:05"))
	}
	b.until("%s.includes(find('#output div').dataset.at.slice(0, -4))", strings.Join(times, ","))
	b.until("(find('#output-find').focus(), true)")
	b.keys("NEEDLE")
	b.see("#output-state", "1 matching line")
	b.until("find('#output').children.length === 3 && String([...CSS.highlights.get('found')][0]) === 'needle'")

	b.open("search-output")
	b.fill("find", "Needle <b>")
	b.press("main form", "Search")
	b.see("#list", "a needle <b>first</b>")
	b.press("#list", "output/live")
	b.see("#output-state", "1 matching line")

	b.press("#steps", "List")
	b.until("(fetch(find('#list a', 'a b.txt').href).then((answer) => answer.text()).then((text) => (window.file = text)), window.file === 'one file\\n')")
}

func rejectAndErase(b *tab) {
	page := b.runWorkflow("erase/leak", `steps:
- {id: leak, run: 'echo hunter2 | tee "$BELFRY_FILES_OUT/f"', runOn: host:db1}
- {id: gate, needs: [leak], approval: {message: "Go?"}}`)
	b.open(page)
	b.press("#approval-gate", "Reject")
	b.until("!find('.head button', 'Erase')")
	b.press("#reject-gate", "Reject")
	b.see("#step-gate", "Rejected")
	b.until("find('#output', 'hunter2') && find('#steps a', 'Download')")
	editor := b.signedIn(b.token(events.RoleEditor).Secret)
	if answer := editor.post(pages+page+"/erase", nil); answer.Problem == nil || strings.Contains(editor.page(page), "Erase output") {
		b.t.Error("an editor may erase it")
	}
	b.press(".head", "Erase output")
	b.fill("reason", "a password")
	b.press("#erase", "Erase")
	b.see("#erased", "a password")
	b.see("#output", "erased by admin")
	b.until("!find('main', 'hunter2') && !find('#steps a', 'Download') && !find('.head button', 'Erase')")
}

func findRuns(b *tab) {
	finish := func(started wire.Started, err error) wire.Run {
		return must(b.api.AwaitRun(b.ctx, project, must(started, err).Request))
	}
	must(b.api.SaveScript(b.ctx, project, "findable/by-hand", "true"))
	draft := yearly("findable-nightly", profile("write"))
	draft.Labels = events.Labels{"team": "finders"}
	must(b.api.CreateSchedule(b.ctx, project, draft))
	byHand := finish(b.api.StartRun(b.ctx, project, wire.NewRun{Target: script("findable/by-hand"), Execution: events.Execution{RunOn: "host:db1"}}))
	nightly := finish(b.api.TriggerSchedule(b.ctx, project, draft.Name, wire.RunOptions{}))
	lists := func(runs ...wire.Run) {
		b.t.Helper()
		var rows []string
		for _, run := range runs {
			rows = append(rows, "run-"+string(run.ID))
		}
		b.until("[...document.querySelectorAll('#list tbody tr')].map((row) => row.id).join() === %s", strings.Join(rows, ","))
	}
	local := func(t time.Time) string {
		return t.In(must(time.LoadLocation(viewerZone))).Format("2006-01-02T15:04:05")
	}
	b.open("runs")
	b.fill("search", string(byHand.ID[:8]))
	lists(byHand)
	b.fill("search", "Findable")
	lists(nightly, byHand)
	b.fill("label", "team=finders")
	lists(nightly)
	b.choose("since", local(nightly.CreatedAt.Add(time.Second)))
	lists()
	b.choose("until", local(nightly.CreatedAt))
	b.see("#list", "“To” is before “From”")
	b.choose("since", local(nightly.CreatedAt))
	lists(nightly)
	b.choose("cause", "rerun")
	b.see("#list", "No run matches")
}

func tellStoppedFromFailed(b *tab) {
	wait, open := b.gate()
	b.open(b.runWorkflow("stop/sibling", `steps:
- {id: first, run: "true", runOn: host:db1}
- {id: slow, needs: [first], run: echo slow began; sleep 600, runOn: host:db1}
- {id: each, needs: [first], for_each: [1, 2], run: sleep 600, runOn: host:db1}
- {id: broken, needs: [first], run: "`+wait+`; exit 3", max_attempts: 2, retry_backoff_secs: 1, runOn: host:db1}`))
	b.see("#output", "slow began")
	b.until("find('[id=\"step-each.0\"]', 'Running') && find('[id=\"step-each.1\"]', 'Running')")
	open()
	b.see("#standing .bad", "Failed")
	b.see("#step-slow .stopped", "Stopped")
	b.see("#step-each", "0 of 2 succeeded, 2 stopped")
	b.see(".graph .bad .node", "attempt 2")
	b.see("#why", "Step slow was stopped on db1")
	b.until("document.querySelectorAll('#timeline .bad').length === 2 && document.querySelectorAll('#timeline .stopped').length === 3")
	b.until("!/exit_code|run_ended/.test(find('main').innerText)")

	must(b.api.SaveScript(b.ctx, project, "stop/sleep", "sleep 600"))
	draft := yearly("sleeper", script("stop/sleep"))
	draft.RunOn = "host:db1"
	must(b.api.CreateSchedule(b.ctx, project, draft))
	run := must(b.api.TriggerSchedule(b.ctx, project, "sleeper", wire.RunOptions{})).Request
	b.open("runs/" + string(run))
	b.see("#standing", "Running")
	// Someone else cancels it while the pointer is on Cancel, and the press comes as Rerun takes its place.
	b.until(`((box) => (window.aim = [box.right - 10, box.top + 10]))(find(".head button", "Cancel run").getBoundingClientRect())`)
	aim := must(chromedp.Run(b.browser, chromedp.Evaluate[[]float64]("aim")))
	b.do(chromedp.MouseEvent(input.DispatchMouseEventTypeMouseMoved, aim[0], aim[1]))
	pressed := input.TimeSinceEpoch(time.Now().Unix())
	must(b.api.CancelRun(b.ctx, project, run))
	b.see("#standing .stopped", "Cancelled")
	b.until("!find('main .bad') && document.elementFromPoint(...aim).textContent === 'Rerun'")
	b.do(chromedp.MouseClickXY(aim[0], aim[1], func(click *input.DispatchMouseEventParams) { click.Timestamp = pressed }))
	b.told("nothing was done")
	b.press(".head", "Rerun")
	b.see(".facts", "Rerun of")
	b.press(".facts", string(run[:8]))
	b.see(".facts", "Reruns")
	b.press(".crumbs", "sleeper")
	b.until("find('.strip .stopped') && !find('.strip .bad')")
}

func seeWhoStoppedASandbox(b *tab) {
	file := filepath.Join(b.t.TempDir(), "token")
	launcher := b.join("launcher", map[events.ProfileName]config.Profile{"launch": {Command: []string{"sh", "-c", `printf %s "$BELFRY_HOST_TOKEN" >"$0.new"; mv "$0.new" "$0"`, file}}})
	must(b.api.CreateSandbox(b.ctx, events.SandboxSpec{ID: "box", Launcher: "launch"}))
	box := &machine{world: b.world, options: launcher.options}
	b.eventually("the launcher is given a token", func() bool {
		token, err := os.ReadFile(file)
		box.options.Connection.Token = string(token)
		return err == nil
	})
	box.options.Dir, box.options.Config.ID, box.options.Config.Profiles = b.t.TempDir(), "box", nil
	box.start()
	defer box.stop()
	b.open(b.runWorkflow("box/work", "steps: [{id: work, run: echo began; sleep 600, runOn: host:box}]"))
	b.see("#output", "began")
	ana := must(client.New(client.Config{URL: b.URL, Token: must(b.api.CreateToken(b.ctx, project, wire.NewToken{Name: "ana", Role: events.RoleMember})).Secret}))
	defer ana.Close()
	must(ana.StopSandbox(b.ctx, "box"))
	b.see("#standing", "Cancelled")
	b.see("#why b", "Sandbox box was stopped by ana")
	b.see("#story", "Sandbox box was stopped by ana")
}

func keepAWorkflowsComments(b *tab) {
	const text = "# Nightly.\nsteps:\n  # Slow on Mondays.\n  - id: build\n    run: make   # all of it\n"
	b.open("new/workflow")
	b.fill("name", "noted/flow")
	b.fill("source", text)
	b.press("main", "Save draft")
	b.until("find('#text pre')?.textContent === %s", text)
	b.press(".head", "Edit")
	b.until("find('textarea')?.value === %s", text)
	b.fill("source", text+"# Only a comment.\n")
	b.press("main", "Save draft")
	b.see("#text", "# Only a comment.")

	must(b.api.SaveWorkflow(b.ctx, project, "noted/flow", events.WorkflowSpec{Steps: []events.Step{{ID: "fetch", Inline: "git pull"}, {ID: "build", Inline: "make -j"}}}))
	b.see("#text", "git pull\n  # Slow on Mondays.\n  - id: build\n    run: make -j # all of it")
}

func publishJustWhatIsShown(b *tab) {
	route := events.Route{Method: "POST", Path: "/shown"}
	bind := func(name string) {
		must(b.api.SaveEndpoint(b.ctx, project, events.EndpointSpec{Route: route, Target: events.Target{Kind: events.TargetWorkflow, Name: name}}))
	}
	b.saveText("shown/one", "steps: [{id: a, run: echo read}]")
	bind("shown/one")
	b.open("endpoint?method=POST&path=/shown")
	b.see(".source .ok", "echo read")
	b.freeze()
	b.saveText("shown/one", "steps: [{id: a, run: echo unread}]")
	b.press(".head", "Publish the draft")
	b.told("nothing was published")
	if published := must(b.api.Endpoint(b.ctx, project, route)).Published; published != nil {
		b.t.Fatalf("it published %+v", published)
	}
	b.open("endpoint?method=POST&path=/shown")
	b.press(".head", "Publish the draft")
	b.see("#call", "/call/shown")

	b.saveText("shown/two", "steps: [{id: a, run: echo unread}]")
	bind("shown/two")
	b.see(".source .ok", "workflow shown/two")
	b.press(".head", "Publish the draft")
	b.see(".head .badge", "Published")

	b.open("workflows/shown/two")
	b.press(".head", "Delete")
	b.press("#confirm", "Delete")
	b.until("/is used by endpoint .* first$/.test(document.getElementById('toasts').textContent)")
}

func removeACardAndReadOne(b *tab) {
	wanted := must(b.api.AddCard(b.ctx, project, events.CardSpec{Title: "Wanted"}))
	b.open("board")
	b.press("#card-"+string(wanted.ID), "Remove")
	must(b.api.ClaimCard(b.ctx, project, wire.CardClaim{Card: wanted.ID}))
	b.press("#confirm", "Remove")
	b.told("has been claimed by admin")
	if status := must(b.api.Card(b.ctx, project, wanted.ID)).Status; status != events.CardHeld {
		b.t.Errorf("the card is %s", status)
	}

	written := "#card-" + string(must(b.api.AddCard(b.ctx, project, events.CardSpec{Title: "Written", Profile: "write", Start: true})).ID)
	b.see(written, `{"pages":3}`)
	b.press(written, "Output")
	b.see("#output", "drafted")
	b.see("#card-result", `"pages": 3`)
	b.see("#attempts", "Succeeded")
	b.press("#attempts", "Run")
	b.see(".facts", "a card")

	napping := b.runWorkflow("board/nap", "steps: [{id: nap, profile: nap}]")
	b.open(napping)
	b.see("#standing", "Running")
	must(b.api.CancelRun(b.ctx, project, events.RunID(filepath.Base(napping))))
	b.open("board")
	b.see(".card .stopped", "Cancelled")
	b.press("#board", "board/nap")
	b.see("#standing .stopped", "Cancelled")
}

func auditTheFleetAndEdits(b *tab) {
	host := b.join("audited", commands("sweep"))
	must(b.api.DrainHost(b.ctx, "audited"))
	must(b.api.CreateHostSchedule(b.ctx, "audited", wire.NewHostSchedule{Profile: "sweep", Cron: "7 7 29 2 *", Dir: host.dir}))
	b.open("audit?host=audited")
	b.see("#list", "closed to new work by admin")

	draft := yearly("audited", profile("sweep"))
	draft.Inputs, draft.TimeoutSecs = `{"depth":1}`, 90
	must(b.api.CreateSchedule(b.ctx, project, draft))
	draft.TimeoutSecs = 120
	second := must(b.api.ReplaceSchedule(b.ctx, project, draft)).UpdatedAt.In(must(time.LoadLocation(viewerZone))).Format("2006-01-02T15:04:05")
	b.open("audit?schedule=audited&" + url.Values{"since": {second}, "until": {second}}.Encode())
	b.press("#list", "schedule.updated")
	b.press("#list", "Before and after")
	b.see("#changes .bad", "timeout_secs: 90")
	b.see("#changes .ok", "timeout_secs: 120")
	b.see("#before", "depth: 1")

	b.open("replay?prefix=audited&at=" + second)
	b.press(".past", "audited")
	b.until("find('.past pre', 'timeout_secs: 120') && find('.past pre', 'depth: 1')")
	b.see("main", "7 7 29 2 *")
	b.press("#definitions", "Settings")
	b.see("#whole", "autonomy")
}

// followThroughAFailover has one viewer on the leader, which stops and later returns, and one on a follower.
func followThroughAFailover(onLeader, onFollower *tab) {
	for _, id := range []events.HostID{"east", "west"} {
		host := onLeader.join(id, nil)
		host.switchOff()
		host.options.Connection.Servers += "," + onFollower.NATS
		host.start()
	}
	waitForStop, stopped := onLeader.gate()
	waitForEnd, end := onLeader.gate()
	page := onLeader.runWorkflow("fail/over", `steps:
- id: count
  each_host: {}
  run: |
    seq 1 200; `+waitForStop+`
    seq 201 400; `+waitForEnd+`
    seq 401 600`)
	const counted = `((hosts) => hosts.length === 2 && hosts.every((lines) => lines.length == %s && lines.every((line, i) => line == i + 1)))(
		Object.values([...find("#output").children].reduce((by, line) =>
			(line.className ? (window.lines = by[line.textContent] ??= []) : lines.push(line.textContent), by), {})))`
	viewers := []*tab{onLeader, onFollower}
	for _, b := range viewers {
		b.outage.Store(true)
		b.open(page)
		b.until("location.protocol === 'https:' && "+counted, "200")
	}
	must(0, onLeader.Stop())
	stopped()
	onLeader.see("#output-state", "Reconnecting")
	onFollower.until(counted, "400")
	servertest.StartWith(onLeader.t, onLeader.Config)
	onLeader.until(counted, "400")
	end()
	for _, b := range viewers {
		b.see("#standing", "Succeeded")
		b.until(counted, "600")
	}
}
