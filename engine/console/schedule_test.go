package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/hostd/config"
)

// The flows share a server and a host, so each gives its things names of its own.
func TestSchedulesAndHostsInABrowser(t *testing.T) {
	t.Parallel()
	browser, shared := startBrowser(t), newWorld(t)
	shared.join("db1", commands("backup"))
	for name, flow := range map[string]func(*tab){
		"press only what was aimed at":        pressOnlyWhatWasAimedAt,
		"schedule a command by keyboard":      scheduleACommandByKeyboard,
		"show only fires that will happen":    showOnlyFiresThatWillHappen,
		"speak the form's language":           speakTheFormsLanguage,
		"backfill, label and rename":          backfillLabelAndRename,
		"drain, rejoin and remove a host":     drainRejoinAndRemoveAHost,
		"keep up with a host's own schedules": keepUpWithAHostsOwnSchedules,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			flow(openTab(browser, worldOf(t, shared.Server)))
		})
	}
	t.Run("count what needs you on a quiet server", func(t *testing.T) {
		t.Parallel()
		countWhatNeedsYou(openTab(browser, newWorld(t)))
	})
}

func (w *world) create(name events.ScheduleName, change func(*events.ScheduleDraft)) wire.Schedule {
	draft := yearly(name, profile("backup"))
	if change != nil {
		change(&draft)
	}
	return must(w.api.CreateSchedule(w.ctx, project, draft))
}

func (w *world) schedule(name events.ScheduleName) wire.Schedule {
	return must(w.api.Schedule(w.ctx, project, name))
}

// expectNoPost fails if what is done sends a form, which happens while the page handles the press.
func (b *tab) expectNoPost(do func()) {
	b.t.Helper()
	b.until("(window.posted = false, addEventListener('submit', () => (posted = true), true), true)")
	do()
	if must(chromedp.Run(b.browser, chromedp.Evaluate[bool]("posted"))) {
		b.t.Error("a form was sent")
	}
}

func pressOnlyWhatWasAimedAt(b *tab) {
	for _, name := range []events.ScheduleName{"aim-1", "aim-2", "aim-3"} {
		b.create(name, nil)
	}
	b.open("schedules?search=aim-&show=enabled")
	pause := b.aim("#schedule-aim-1", "Pause")
	b.click(pause, 1)
	b.until("!find('#schedule-aim-1')")
	b.expectNoPost(func() { b.click(pause, 2) })

	// With the page's clock ahead, any click comes just after the row has moved, however slow the machine is.
	b.until("(performance.now = () => 1e12)")
	must(b.api.PauseSchedule(b.ctx, project, "aim-2"))
	b.until("!find('#schedule-aim-2')")
	b.expectNoPost(func() { b.click(pause, 1) })
	b.told("only just appeared")

	b.open("schedules/aim-3")
	pause = b.aim(".head", "Pause")
	b.click(pause, 1)
	b.see(".head button", "Resume")
	b.expectNoPost(func() { b.click(pause, 2) })
	b.expectNoPost(func() {
		must(chromedp.Call(b.browser, input.DispatchKeyEvent, input.DispatchKeyEventParams{Type: "keyDown", Key: "Enter", Text: "\r", AutoRepeat: new(true)}))
	})
}

func scheduleACommandByKeyboard(b *tab) {
	b.keys("gs")
	b.see("h1", "Schedules")
	b.keys("n")
	b.see("h1", "New schedule")
	b.tabTo("name")
	b.keys("typed")
	b.tabTo("command")
	b.keys(`echo "it's $((6 * 7))" | tr a-z A-Z`)
	b.tabTo("Create schedule")
	b.keys("\r")
	b.see("#command", `echo "it's $((6 * 7))" | tr`)
	b.tabTo("Run now")
	b.keys("\r")
	b.see("#output", "IT'S 42")
	b.tabTo("typed")
	b.keys("\r")
	b.see("#trend", "100%")

	b.tabTo("Edit")
	b.keys("\r")
	b.see("h1", "Edit typed")
	b.tabTo("command")
	b.key("End", 35)
	b.keys(" | rev")
	b.tabTo("Save changes")
	b.keys("\r")
	b.see("#command", "A-Z | rev")

	b.tabTo("Delete")
	b.keys("\r")
	b.see("#confirm", "for good")
	b.key("Escape", 27)
	b.until("!find('#confirm') && document.activeElement.innerText === 'Delete'")
	b.keys("\r")
	b.see("#confirm", "for good")
	b.tabTo("Delete")
	b.keys("\r")
	b.told("Deleted typed")
	if _, err := b.api.Script(b.ctx, project, "commands/typed"); !wire.Is(err, events.NotFound) {
		b.t.Errorf("its script is left: %v", err)
	}
}

// expectFirstFire waits for the first row of a list of next fires.
func (b *tab) expectFirstFire(at time.Time) {
	b.t.Helper()
	b.see(".preview tbody tr:first-child", at.In(must(time.LoadLocation(viewerZone))).Format("Jan 2, 15:04"))
}

func showOnlyFiresThatWillHappen(b *tab) {
	now := time.Now().UTC()
	year := time.Date(now.Year()+1, 1, 1, 0, 0, 0, 0, time.UTC)
	b.create("next-dark", func(d *events.ScheduleDraft) {
		d.Trigger.Cron, d.Blackouts = "0 0 * * *", []events.Window{{From: now.Add(-time.Hour), To: year.AddDate(0, 0, 2).Add(-time.Hour)}}
	})
	b.open("schedules/next-dark")
	b.expectFirstFire(year.AddDate(0, 0, 2))

	grid := b.create("next-grid", func(d *events.ScheduleDraft) {
		d.Trigger, d.StartAt = trigger.Trigger{Kind: trigger.Interval, EverySecs: 86400}, now.Add(-time.Hour)
	})
	b.open("schedules/next-grid/edit")
	b.see(".preview tbody tr:first-child", grid.NextDueAt.In(must(time.LoadLocation(viewerZone))).Format("15:04:05"))

	must(b.api.SaveScript(b.ctx, project, "next/fails", "exit 1"))
	b.create("next-retry", func(d *events.ScheduleDraft) {
		d.Trigger, d.Target, d.MaxAttempts, d.RetryBackoffSecs = trigger.Trigger{Kind: trigger.Once, At: now}, script("next/fails"), new(2), new(3600)
	})
	b.open("schedules/next-retry")
	b.see(".preview tbody tr:only-child", "(retry)")

	b.create("next-spent", func(d *events.ScheduleDraft) { d.Trigger = trigger.Trigger{Kind: trigger.Once, At: now} })
	b.create("next-ended", func(d *events.ScheduleDraft) { d.EndAt = now.Add(-time.Hour) })
	must(b.api.SaveScript(b.ctx, project, "next/gone", "true"))
	b.create("next-broken", func(d *events.ScheduleDraft) { d.Target = script("next/gone") })
	must(0, b.api.DeleteScript(b.ctx, project, "next/gone", true))
	b.open("schedules?search=next-")
	b.see("#matched", "6 of ")
	b.see("#schedule-next-retry .next", "retry in ")
	b.see("#schedule-next-spent .state", "Spent")
	b.see("#schedule-next-spent", now.In(must(time.LoadLocation(viewerZone))).Format("15:04:05"))
	b.see("#schedule-next-ended .state", "Ended")
	b.see("#schedule-next-broken .state .bad", "Cannot run")
	b.see("#schedule-next-broken", "has no script next/gone")
	b.open("schedules/next-spent/edit")
	b.see("aside", "It has fired")

	member := must(client.New(client.Config{URL: b.URL, Token: b.token(events.RoleMember).Secret}))
	defer member.Close()
	must(member.PauseSchedule(b.ctx, project, "next-grid"))
	b.open("schedules/next-grid")
	b.until("find('.facts', 'by a-member') && find('.preview', 'while it is paused') && !find('.preview table')")
	b.choose("at", time.Now().Add(time.Second).In(must(time.LoadLocation(viewerZone))).Format("2006-01-02T15:04:05"))
	b.until("find('[name=at]').validity.valid && find('#why', 'had been paused by a-member')")
}

func speakTheFormsLanguage(b *tab) {
	b.open("new/schedule")
	b.fill("name", "worded")
	b.press("main", "Create schedule")
	b.expectProblem("command", "This is required")
	b.fill("command", "true")
	b.press("main form", "Interval")
	b.fill("trigger.every_secs", "1s")
	b.see("aside", "Every: 1 is outside")
	b.press("main form", "Once")
	b.press("main", "Create schedule")
	b.expectProblem("trigger.at", "give the date and time")

	// A date that is half typed is one that the browser itself refuses.
	b.press("main", "Calendar")
	b.until("(find('[name=end_at]').focus(), true)")
	b.keys("1")
	b.press("main", "Calendar")
	b.until("!find('[name=end_at]')")
	b.outage.Store(true)
	b.press("main", "Create schedule")
	b.until("find('[name=end_at]') === document.activeElement")
}

func backfillLabelAndRename(b *tab) {
	b.create("many-1", func(d *events.ScheduleDraft) { d.Trigger.Cron = "0 0 1 1 *" })
	b.create("many-2", nil)
	b.open("schedules/many-1")
	b.press(".head", "Backfill")
	b.choose("from", "2020-06-01T00:00")
	b.choose("to", "2023-06-01T00:00")
	b.see("#backfill", "This starts 3 runs")
	b.fill("max_runs", "2")
	b.see("#backfill", "raise “Most runs”")
	b.fill("max_runs", "3")
	b.press("#backfill", "Start the runs")
	b.told("Started 3 runs")
	b.see("#runs", "backfilled by admin")

	b.open("schedules?search=many-")
	b.until("!find('#bulk')")
	b.keys("jxjx")
	b.see("#bulk", "2 selected")
	b.fill("labels", "team=many")
	b.keys("\r")
	b.told("Relabelled 2 schedules")
	b.press("#schedule-many-2", "team=many")
	b.until("find('#matched', '2 of ') && find('[name=label]').value === 'team=many'")

	b.open("schedules/many-1")
	b.press(".head", "Rename")
	b.fill("name", "many-2")
	b.press("#rename .row", "Rename")
	b.expectProblem("name", "exists")
	b.fill("name", "many-3")
	b.press("#rename .row", "Rename")
	b.until("find('h1', 'many-3') && find('#runs', 'backfilled by admin')")
}

func countWhatNeedsYou(b *tab) {
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadRequest) }))
	defer receiver.Close()
	b.join("db1", map[events.ProfileName]config.Profile{"backup": {HTTP: &config.HTTP{URL: receiver.URL}}})
	b.create("healthy", nil)
	times(80, func(n int) error {
		b.create(events.ScheduleName(fmt.Sprint("failing-", 10+n)), func(d *events.ScheduleDraft) { d.Trigger = trigger.Trigger{Kind: trigger.Once, At: time.Now()} })
		return nil
	})
	b.until("find('#needs .count').innerText === '80' && document.title.startsWith('(80)')")
	b.open("schedules?show=troubled")
	b.see("#matched", "80 of 81")
	b.until("(find('[data-tick-all]').click(), true)")
	b.see("#bulk", "50 selected")
	b.press("#bulk", "Pause")
	b.told("Paused 50 schedules")
	b.until("find('.nav .count').innerText === '30'")
	b.until("(find('[data-tick-all]').click(), true)")
	b.press("#bulk", "on every page")
	b.see("#bulk", "80 selected")
	b.press("#bulk", "Delete")
	b.see("#confirm", "Deleting the 80 selected")
	b.press("#confirm", "Delete")
	b.see("#matched", "0 of 1")

	// A browser's cache would make a reload wait for the page's own long poll.
	b.until("(window.plainFetch ??= fetch, window.fetch = (...asked) => (window.cache = asked[1].cache, plainFetch(...asked)), document.dispatchEvent(new Event('visibilitychange')), window.cache === 'no-store')")

	must(b.api.HoldFiring(b.ctx, wire.FiringHold{}))
	b.open("schedules")
	b.see("#schedule-healthy .state", "Held")
	b.open("")
	b.press("#needs", "Release")
	b.press("#release", "Release")
	b.see("#needs", "Nothing needs you")

	must(b.api.CreateProject(b.ctx, "other"))
	hook := yearly("hook", profile("backup"))
	hook.Trigger = trigger.Trigger{Kind: trigger.Webhook, Verify: "token", Secret: "HOOK"}
	must(b.api.CreateSchedule(b.ctx, "other", hook))
	b.see("#needs code", "belfry secret set HOOK --project other")

	b.until("(find('[aria-label=\"Sign out\"]').click(), true)")
	b.see("h1", "Sign in")
	b.outage.Store(true)
	link := b.SignInOnce()
	b.do(chromedp.Navigate(link[:strings.Index(link, "#")] + "#spent"))
	b.see("#problem", "")
	b.until("(location.href = %s)", link)
	b.see("h1", "Overview")
}
