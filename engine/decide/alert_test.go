package decide_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

const toWebhook = `{"alerts":[{"webhook":"ops"}]}`

// answerPosts returns the texts of the posts made since the last call.
func (w *world) answerPosts(problem string) (texts []string) {
	for _, post := range w.posts {
		texts = append(texts, post.Body.Text)
		do(w, decide.AnswerNotice{Project: post.Project, Notice: post.ID, Error: problem})
	}
	w.posts = nil
	return texts
}

func TestFailureIsToldOnceAndThenRecovery(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(1)
	w.configure(toWebhook)
	w.create("tick", `"max_attempts":2,"retry_backoff_secs":5`)
	w.pass(70 * time.Second)
	equal(t, w.answerPosts(""), []string{"[default] failure: tick failed on attempt 2: it exited with an error"})
	w.pass(10 * time.Minute)
	ash.result = exited(0)
	w.pass(time.Minute)
	equal(t, w.answerPosts(""), []string{"[default] recovery: tick has succeeded again"})
}

func TestBurstOfFailuresIsAHandfulOfNotices(t *testing.T) {
	w := newWorld(t)
	w.host("ash", `"max_workers":10000`).result = exited(1)
	w.configure(toWebhook)
	const burst = 1500
	w.round(func(e *decide.Engine) {
		single := draft("any", "")
		for i := range burst {
			single.Name, single.Trigger.EverySecs = events.ScheduleName(fmt.Sprint("s", i)), 3600+i%20
			must(decide.Do(e, "ada", decide.CreateSchedule{Project: home, Draft: single}))
		}
	})
	w.pass(time.Hour + 50*time.Second)
	told := 0
	for _, post := range w.posts {
		told += post.Body.Alerts[0].Count
	}
	if len(w.posts) > 5 || told != burst {
		t.Fatalf("%d notices told of %d failures", len(w.posts), told)
	}
}

func TestNoticeSurvivesFailoverAndRetries(t *testing.T) {
	w := newWorld(t)
	w.configure(toWebhook)
	w.create("single", once("2027-01-04T12:00:00Z"))
	w.pass(5 * time.Second)
	w.posts = nil // the node dies with the post in hand
	w.restartAfter(time.Second)
	w.pass(time.Minute)
	if texts := w.answerPosts("status 500"); len(texts) != 1 || !strings.Contains(texts[0], "unplaced") {
		t.Fatalf("posted %q", texts)
	}
	w.needs(projections.NeedAlertsFailing, projections.NeedStepUnplaced)
	w.pass(10 * time.Second)
	equal(t, len(w.answerPosts("")), 1)
	w.pass(time.Hour)
	equal(t, len(w.posts), 0)
}

func TestProfileAlertPassesAFullProject(t *testing.T) {
	w := newWorld(t)
	w.host("ash", "")
	pager := w.host("pager", `"profiles":[{"name":"page"}]`)
	w.configure(`{"alerts":[{"profile":"page","on":["blocked"]}],"autonomy":{"concurrency":1}}`)
	w.create("tick", "")
	w.pass(10 * time.Minute)
	equal(t, len(pager.started), 1)
	if inputs := string(pager.started[0].Work.Inputs); !strings.Contains(inputs, "tick is held up by run") {
		t.Fatalf("the pager was told %s", inputs)
	}
	pager.exits(1)
	w.pass(time.Minute)
	pager.exits(0)
	w.pass(10 * time.Minute)
	equal(t, len(pager.started), 2)
}

func TestJobThatAlwaysOverlapsIsToldOfOnce(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("tick", "")
	runFor := func(ticks time.Duration) { w.pass(ticks * time.Minute); ash.exits(0) }
	runFor(2)
	w.needs()
	w.pass(2 * time.Minute)
	w.needs("blocked")
	ash.exits(0)
	w.saw("alert.raised kind=blocked")
	runFor(1)
	runFor(2)
	w.saw("alert.raised kind=blocked")
}

func TestOverdueSchedule(t *testing.T) {
	w := newWorld(t)
	w.quick(0)
	w.create("daily", cron("0 2 * * *")+`,"expect_success_within_secs":600`)
	w.pass(5 * time.Minute)
	w.trigger("daily")
	w.pass(time.Hour)
	w.saw("alert.raised kind=overdue at=12:15:00")
	w.needs("overdue")
	w.trigger("daily")
	w.saw("alert.raised kind=recovery")
}

func TestOfflineHostIsToldUnlessItIsARestart(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "").leaves()
	w.pass(5 * time.Second)
	ash.boots()
	w.pass(time.Minute)
	w.saw("no alert.raised")
	ash.fallsSilent()
	w.pass(time.Hour)
	w.saw("alert.raised kind=host_offline host=ash")
}

func TestWebhookAddressIsNeverStoredOrRepeated(t *testing.T) {
	w := newWorld(t)
	_, err := try(w, decide.ConfigureProject{Project: home, Patch: parse[events.SettingsPatch](`{"alerts":[{"webhook":"https://hooks.example/s3cret"}]}`)})
	if err == nil || strings.Contains(err.Error(), "s3cret") || !strings.Contains(err.Error(), "BELFRY_WEBHOOK_OPS") {
		t.Fatalf("got %v", err)
	}
}
