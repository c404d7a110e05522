package console_test

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/google/go-cmp/cmp"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

func TestInABrowser(t *testing.T) {
	t.Parallel()
	browser := startBrowser(t)
	for name, flow := range map[string]func(*tab){
		"create, fire and cancel":       createFireAndCancel,
		"wait for a machine":            waitForAMachine,
		"edit a host schedule":          editAHostSchedule,
		"save every field unchanged":    saveEveryFieldUnchanged,
		"stay live without disturbance": stayLive,
		"publish, join and add a card":  publishJoinAndAddACard,
		"approve, clean up and rerun":   approveCleanUpAndRerun,
		"fit a phone":                   fitAPhone,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flow(openTab(browser, newWorld(t)))
		})
	}
}

func createFireAndCancel(b *tab) {
	gate := filepath.Join(b.join("db1", nil).dir, "gate")
	b.press("main", "Write a script")
	b.fill("name", "ops/slow")
	b.fill("source", fmt.Sprintf("echo '<b>first</b>'\nuntil [ -e '%s' ]; do sleep 0.1; done\necho second\nsleep 600\n", gate))
	b.press("main", "Save draft")
	b.press("main", "Schedule it")

	b.fill("trigger.cron", "30 2 * 3 *")
	b.fill("trigger.timezone", "Europe/Berlin")
	b.see("aside", "clocks go forward")
	b.see("aside", "(yours)")
	b.fill("name", "Nightly Job")
	b.press("main", "Create schedule")
	b.expectProblem("name", "is not a valid name")
	b.fill("name", "nightly")
	b.fill("trigger.cron", "0 25 * * *")
	b.press("main", "Create schedule")
	b.expectProblem("trigger.cron", "25")
	b.fill("trigger.cron", "0 0 29 2 *")
	b.press("main", "Calendar")
	b.press("main", "One day")
	b.press("main", "Recurring")
	b.press("main", "Remove")
	b.fill("].cron", "0 22 * * 5")
	b.press("main", "Create schedule")
	b.expectProblem("blackouts[0].duration_secs", "is outside")
	b.fill("blackouts[0].duration_secs", "8h")
	b.press("main", "Create schedule")
	b.told("Created nightly")

	b.press(".head", "Run now")
	b.see("#output", "<b>first</b>")
	must(0, os.WriteFile(gate, nil, 0o600))
	b.see("#output", "second")
	b.press(".head", "Cancel run")
	b.press("#confirm", "Cancel run")
	b.see("#standing", "Cancelled")
	b.press(".head", "Rerun")
	b.see(".facts", "rerun by admin")
	b.press(".head", "Cancel run")
	b.press("#confirm", "Cancel run")
	b.see("#standing", "Cancelled")

	b.press(".crumbs", "nightly")
	b.until("find('#trend', 'Stopped') && !document.querySelector('#trend .bad')")
	b.press(".head", "Pause")
	b.see("#paused", "Paused by admin")
	b.press(".head", "Resume")
	b.see(".head", "Enabled")
	b.press(".head", "Delete")
	b.press("#confirm", "Delete")
	b.see("main", "No schedules yet")
}

func waitForAMachine(b *tab) {
	host := b.join("db1", commands("backup"))
	b.join("web1", commands("deploy"))
	host.switchOff()
	must(b.api.CreateSchedule(b.ctx, project, yearly("nightly", profile("backup"))))
	must(b.api.TriggerSchedule(b.ctx, project, "nightly", wire.RunOptions{}))
	b.see("#needs", "1 step waits for profile backup")
	b.press("#needs .wait", "Open")
	b.see("#standing", "Waiting")
	b.see(".verdicts", "db1 has been offline")
	b.see(".verdicts", "web1 does not offer profile backup")
	host.start()
	b.see("#standing", "Succeeded")
	b.see("#output", "backup ran")
	b.see("#why", "succeeded on db1")
}

func editAHostSchedule(b *tab) {
	host := b.join("db1", commands("backup", "vacuum"))
	b.open("hosts/db1")
	b.press("#own", "Add")
	b.choose("profile", "vacuum")
	b.fill("cron", "every night")
	b.press("main", "Add schedule")
	b.expectProblem("cron", "")
	b.fill("cron", "0 3 29 2 *")
	b.see("aside", "At 03:00")
	b.press("main", "Add schedule")
	b.see("#own", "Host has heard")
	b.press("#own", "Run now")
	b.see("#own", "Worked")

	host.switchOff()
	b.press("#own", "Edit")
	b.fill("cron", "15 4 29 2 *")
	b.press("main", "Save changes")
	b.see("#own", "At 04:15")
	b.press("#own", "Pause")
	b.see("#own", "Paused")
	b.see("#own", "Host has not heard")
	host.start()
	b.see("#own", "Host has heard")
	saved := must(b.api.HostSchedules(b.ctx, "db1", wire.Paging{})).Items
	if len(saved) != 1 || saved[0].Cron != "15 4 29 2 *" || saved[0].Profile != "vacuum" || saved[0].Enabled {
		b.t.Errorf("the host has %+v", saved)
	}
	b.press("#own", "vacuum")
	b.press(".head", "Delete")
	b.press("#confirm", "Delete")
	b.see("#own", "None yet")
}

// unsetFields names the fields of a struct, and of those that it embeds, that are zero.
func unsetFields(value any) (names []string) {
	for _, field := range reflect.VisibleFields(reflect.TypeOf(value)) {
		if reflect.ValueOf(value).FieldByIndex(field.Index).IsZero() {
			names = append(names, field.Name)
		}
	}
	return names
}

func saveEveryFieldUnchanged(b *tab) {
	later := time.Now().AddDate(2, 0, 0).Truncate(time.Second).Add(123456789)
	full := events.ScheduleDraft{
		Name: "full", Target: profile("backup"), Inputs: `{"big":12345678901234567890,"text":"a\n<b>"}`,
		Trigger: trigger.Trigger{Kind: trigger.Cron, Cron: "0 2 * * *", Timezone: "Europe/Berlin", RepeatHour: true},
		Enabled: new(false), OnOverlap: new(events.OverlapQueue), QueueCap: new(3), MaxAttempts: new(4), RetryBackoffSecs: new(90), CatchUp: new(true),
		Options: events.Options{
			Description: "\ntwo\nlines ", Labels: events.Labels{"team": "data", "nightly": ""}, ExpectDurationSecs: 59, RetryLost: true, RetryBackoff: events.BackoffExponential, NoRetryExitCodes: []int{2, 64},
			PauseAfterFailures: 5, MaxRunsPerDay: 6, ExpectSuccessWithinSecs: 93601, JitterSecs: 7, CatchUpWindowSecs: 3600, StartAt: later, EndAt: later.Add(time.Hour),
			Blackouts: []events.Window{{Cron: "0 22 * * 5", DurationSecs: 3600}, {Date: "2030-12-25", Timezone: "Asia/Tokyo"}, {From: later, To: later.Add(time.Minute)}},
			Execution: events.Execution{
				Repo: "acme/api", RunOn: "label:zone=eu", RunOnFallback: events.FallbackSkip, EachHost: &events.EachHost{MaxParallel: 2},
				TimeoutSecs: 61, MaxWaitSecs: 62, Locks: []events.LockName{"a", "b"}, Secrets: []events.SecretName{"A", "B"},
			},
		},
	}
	if unset := unsetFields(full); len(unset) > 0 {
		b.t.Fatalf("set %v here, so that the editor is known to keep it", unset)
	}
	once, interval := yearly("once", profile("backup")), yearly("interval", profile("backup"))
	once.Trigger, once.EachHost = trigger.Trigger{Kind: trigger.Once, At: later}, &events.EachHost{}
	interval.Trigger, interval.CatchUp = trigger.Trigger{Kind: trigger.Interval, EverySecs: 86399}, new(false)
	for _, draft := range []events.ScheduleDraft{full, once, interval} {
		before := b.schedule(must(b.api.CreateSchedule(b.ctx, project, draft)).Name)
		b.open("schedules/" + string(draft.Name) + "/edit")
		b.press("main", "Save changes")
		b.told("Saved")
		if diff := cmp.Diff(before, must(b.api.Schedule(b.ctx, project, draft.Name))); diff != "" {
			b.t.Errorf("saving changed the schedule:\n%s", diff)
		}
	}
	b.open("schedules/once/edit")
	b.choose("trigger.at", later.Format("2006")+"-06-01T12:00")
	b.press("main", "Save changes")
	b.told("Saved")
	if at := must(b.api.Schedule(b.ctx, project, "once")).Trigger.At; at.Format(time.TimeOnly) != "06:15:00" {
		b.t.Errorf("noon in %s was saved as %s", viewerZone, at)
	}
}

func stayLive(b *tab) {
	add := func(name string) {
		must(b.api.CreateSchedule(b.ctx, project, yearly(events.ScheduleName(name), profile("backup"))))
	}
	for n := range 30 {
		add(fmt.Sprint("job-", n+10))
	}
	add("other")
	b.keys("gs")
	b.see("h1", "Schedules")
	b.keys("/job")
	b.until("!find('#schedule-other') && location.search === '?search=job'")
	add("job-00")
	b.see("#list", "job-00")
	b.until("document.activeElement.value === 'job' && document.activeElement.selectionStart === 3")

	b.until("(window.row = find('#schedule-job-30 a'), row.focus(), row.scrollIntoView({block: 'center'}), getSelection().selectAllChildren(row), window.place = row.getBoundingClientRect().top)")
	add("job-01")
	must(0, b.api.DeleteSchedule(b.ctx, project, "job-10"))
	add("job-02")
	b.see("#list", "job-02")
	b.until("document.activeElement === row && Math.abs(row.getBoundingClientRect().top - place) < 2 && String(getSelection()) === 'job-30'")
	b.keys("j")
	b.until("document.activeElement.innerText === 'job-31'")

	b.outage.Store(true)
	must(0, b.Stop())
	b.see("#cut-off", "not answering")
	servertest.StartWith(b.t, b.Config)
	add("job-03")
	b.until("find('#schedule-job-03') && !find('#cut-off') && row.isConnected")
}

func publishJoinAndAddACard(b *tab) {
	b.open("new/workflow")
	b.fill("name", "ops/ship")
	b.fill("source", "steps:\n  - id: a\n    profil: build\n")
	b.press("main", "Save draft")
	b.expectProblem("source", `"profile"`)
	b.fill("source", "steps:\n  - {id: a, profile: build}\n  - {id: b, profile: deploy, needs: [a]}\n")
	b.press("main", "Save draft")
	b.see(".graph", "profile deploy")

	b.open("new/endpoint")
	b.fill("path", "/ship")
	b.press("main form", "Workflow")
	b.fill("target.name", "ops/ship")
	b.press("main", "Save draft")
	b.press(".head", "Publish the draft")
	b.see("#call", "/projects/default/call/ship")

	b.open("board")
	b.keys("n")
	b.fill("title", "Half a tho")
	must(b.api.AddCard(b.ctx, project, events.CardSpec{Title: "Someone else's"}))
	b.see("#board", "Someone else's")
	b.keys("ught\r")
	b.see("#board", "Half a thought")

	must(b.api.CreateSandbox(b.ctx, events.SandboxSpec{ID: "box", Launcher: "launch"}))
	b.open("hosts")
	b.press("#host-box", "Stop")
	b.press("#confirm", "Stop")
	b.see("#host-box", "Stopped")
	b.press("#host-box", "Start")
	b.told("Launching box")
	b.press(".head", "Join a host")
	b.fill("id", "db1")
	b.press("#join", "Issue its token")
	b.see("#result", "belfry host join --id db1 --server "+b.NATS)
	b.see("#result", "own machine alone")
	b.see("#list", "db1")
}

func fitAPhone(b *tab) {
	b.do(chromedp.EmulateViewport(375, 700))
	b.until("(find('#theme').click(), true)")
	for _, path := range b.furnish() {
		b.open(path)
		b.until("document.documentElement.scrollWidth <= innerWidth && document.documentElement.dataset.theme && !document.querySelector('img[src=x]')")
		if strings.HasPrefix(path, "runs/") && !strings.HasSuffix(path, "/steps") {
			b.see("#output", markup)
		}
	}
}
