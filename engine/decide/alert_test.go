package decide_test

import (
	"fmt"
	"math/rand/v2"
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

func TestRecoveryWaitsForTheFailureThatASinkRefused(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(1)
	w.configure(`{"alerts":[{"webhook":"ops","on":["failure"]},{"webhook":"ops","on":["recovery"]},{"webhook":"chat"}]}`)
	w.create("tick", `"max_attempts":1`)
	received := map[events.WebhookName][]events.AlertKind{}
	var attempts []int
	for second := range 900 {
		w.pass(time.Second)
		posts := w.posts
		w.posts = nil
		for _, post := range posts {
			ash.result = exited(0)
			answer := decide.AnswerNotice{Project: home, Notice: post.ID}
			if post.Sink.Webhook == "ops" {
				attempts = append(attempts, second)
			}
			if post.Sink.Webhook == "ops" && len(attempts) <= 2 {
				answer.Error, answer.RetryAfter = "answered 429", 200*time.Second
			} else {
				received[post.Sink.Webhook] = append(received[post.Sink.Webhook], post.Body.Alerts[0].Kind)
			}
			do(w, answer)
		}
		switch second {
		case 200:
			// The other sink is not held up, and its success does not hide the trouble.
			equal(t, len(received["chat"]), 2)
			w.needs(projections.NeedAlertsFailing)
		case 300:
			w.restartAfter(0)
		}
	}
	equal(t, received["ops"], []events.AlertKind{events.AlertFailure, events.AlertRecovery})
	equal(t, []int{attempts[1] - attempts[0], attempts[2] - attempts[1]}, []int{200, 200})
	w.needs()
}

func TestProfileGetsOneNoticeAtATimeInOrder(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(1)
	pager := w.host("pager", `"profiles":[{"name":"page"}]`)
	w.configure(`{"alerts":[{"profile":"page"}]}`)
	w.create("tick", `"max_attempts":1`)
	w.pass(70 * time.Second)
	ash.result = exited(0)
	w.pass(2 * time.Minute)
	equal(t, len(pager.started), 1)
	equal(t, pager.started[0].TimeoutSecs, 3600)
	for _, code := range []int{1, 0, 0} {
		pager.exits(code)
		w.pass(time.Minute)
	}
	var kinds []events.AlertKind
	for _, started := range pager.started {
		kinds = append(kinds, parse[events.NoticeBody](string(started.Work.Inputs)).Alerts[0].Kind)
	}
	equal(t, kinds, []events.AlertKind{events.AlertFailure, events.AlertFailure, events.AlertRecovery})
}

// Whatever is quoted, a notice's last line about a schedule is the latest alert about it.
func TestNoticeEndsWithTheLatestAlertOfEachSchedule(t *testing.T) {
	w, random := newWorld(t), rand.New(rand.NewPCG(1, 0))
	ash := w.quick(0)
	w.configure(toWebhook)
	for i := range 12 {
		w.create(fmt.Sprint("s", i), fmt.Sprintf(`"trigger":{"kind":"interval","every_secs":%d}`, 10+10*(i%4)))
		w.pass(37 * time.Millisecond)
	}
	for notices := 0; notices < 7; {
		ash.result = exited(random.IntN(2))
		w.pass(min(w.engine.Wake().Sub(w.now), time.Second))
		for _, text := range w.answerPosts("") {
			notices++
			lastSaid := map[string]string{}
			for line := range strings.Lines(text) {
				words := strings.Fields(line)
				lastSaid[words[2]] = words[1]
			}
			for name, said := range lastSaid {
				if s := w.schedule(name); s != nil && s.Alerted(events.AlertFailure) != (said == "failure:") {
					t.Fatalf("the notice is wrong about %s:\n%s", name, text)
				}
			}
		}
	}
}

func TestNoticesForASinkAreBoundedAndGoWithIt(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(0)
	w.configure(toWebhook)
	w.create("flaps", `"trigger":{"kind":"interval","every_secs":600}`)
	w.pass(5 * time.Second)
	for i := range 60 {
		ash.result = exited(1 - i%2)
		w.pass(10 * time.Minute)
		if i == 0 {
			do(w, decide.AnswerNotice{Project: home, Notice: w.posts[0].ID, Error: "answered 429", RetryAfter: 1000 * time.Hour})
		}
	}
	equal(t, len(w.state.Projects[home].Alerts.Notices), 50)
	w.configure(`{"alerts":[]}`)
	w.pass(decide.MaxRetryAfter)
	equal(t, len(w.state.Projects[home].Alerts.Notices), 0)
	equal(t, len(w.posts), 1)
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
	for i := 0; i < len(w.posts); i++ {
		told += w.posts[i].Body.Alerts[0].Count
		do(w, decide.AnswerNotice{Project: home, Notice: w.posts[i].ID})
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
