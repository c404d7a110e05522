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

const yearly = `"trigger":{"kind":"cron","cron":"0 0 1 1 *"}`

// told passes time, accepting each post at once, and returns each alert as "receiver kind schedule", marked if it is repeated or resolved.
func (w *world) told(d time.Duration) (said []string) {
	for until := w.now.Add(d); w.now.Before(until) || len(w.posts) > 0; {
		w.pass(min(10*time.Second, until.Sub(w.now)))
		posts := w.posts
		w.posts = nil
		for _, post := range posts {
			for _, alert := range post.Body.Details {
				line := fmt.Sprint(post.Sink.Receiver(), " ", alert.Kind, " ", alert.Schedule)
				if alert.Resolved {
					line += " resolved"
				} else if !alert.Since.IsZero() {
					line += " again"
				}
				said = append(said, strings.Join(strings.Fields(line), " "))
			}
			do(w, decide.AnswerNotice{Project: post.Project, Notice: post.ID})
		}
	}
	return said
}

func (w *world) silence(draft string) events.Silence {
	return do(w, decide.Silence{Project: home, Draft: parse[events.SilenceDraft](draft)})
}

func TestNoticeNamesTheWorkThatFailed(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.configure(toWebhook)
	w.saveWorkflow("etl/load", `{"id":"fetch","profile":"job"},{"id":"store","profile":"job","needs":["fetch"]}`)
	w.create("nightly", once("2027-01-04T12:00:10Z")+`,"target":{"kind":"workflow","name":"etl/load"}`)
	w.pass(15 * time.Second)
	ash.exits(0)
	w.pass(4 * time.Second)
	ash.exits(3)
	w.pass(5 * time.Second)
	equal(t, w.posts[0].Body.Details[0].Facts(), fmt.Sprintf("schedule nightly, step store, host ash, run %s, due 2027-01-04 12:00:10 UTC, ran for 9s", w.schedule("nightly").LastRun))
}

func TestLabelsRouteAlertsAndANoisyTeamDelaysNoOther(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(1)
	w.configure(`{"alerts":[{"slack":"DATA","labels":{"team":"data"}},{"slack":"WEB","labels":{"team":"web"}},{"ntfy":"ANY","labels":{"team":""},"on":["failure"]}]}`)
	w.create("flaps", `"labels":{"team":"web"}`)
	w.create("bare", "")
	equal(t, w.told(70*time.Second), []string{"slack:WEB failure flaps", "ntfy:ANY failure flaps"})
	for i := range 12 {
		ash.result = exited(i % 2)
		w.told(time.Minute)
	}
	w.create("load", once(w.now.Add(time.Second).Format(time.RFC3339))+`,"labels":{"team":"data"}`)
	equal(t, w.told(4*time.Second), []string{"slack:DATA failure load"})
}

func TestRemindersLastAsLongAsTheAlert(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(1)
	w.configure(`{"alerts":[{"slack":"OPS","remind_every_secs":600},{"webhook":"ops"}]}`)
	w.create("tick", "")
	equal(t, w.told(10*time.Minute+30*time.Second), []string{"slack:OPS failure tick", "webhook:ops failure tick"})
	w.restartAfter(0)
	equal(t, w.told(11*time.Minute), []string{"slack:OPS failure tick again", "slack:OPS failure tick again"})
	do(w, decide.PauseSchedule{ScheduleRef: ref("tick")})
	equal(t, len(w.told(20*time.Minute)), 0)
	do(w, decide.ResumeSchedule{ScheduleRef: ref("tick")})
	equal(t, w.told(10*time.Minute), []string{"slack:OPS failure tick again"})
	ash.result = exited(0)
	equal(t, w.told(20*time.Minute), []string{"slack:OPS recovery tick", "webhook:ops recovery tick"})
	equal(t, w.state.Projects[home].WakeAt().IsZero(), true)
}

func TestRemindersBeginWithAlertsThatStandAlready(t *testing.T) {
	w := newWorld(t)
	w.host("ash", "").fallsSilent()
	w.pass(10 * time.Minute)
	w.configure(`{"alerts":[{"slack":"OPS","remind_every_secs":60}]}`)
	equal(t, w.told(90*time.Second), []string{"slack:OPS host_offline again"})
}

func TestSilenceHoldsAlertsBackAndTellsWhatStandsAtItsEnd(t *testing.T) {
	w := newWorld(t)
	w.quick(1)
	w.configure(`{"alerts":[{"slack":"OPS"}]}`)
	w.create("moved", `"labels":{"team":"data"}`)
	w.create("other", "")
	first := w.silence(`{"schedule":"moved","for_secs":60,"reason":"moving"}`)
	equal(t, w.silence(`{"schedule":"moved","for_secs":300,"reason":"moving"}`).ID, first.ID)
	team := w.silence(`{"labels":{"team":"data"},"for_secs":3600,"reason":"upgrade"}`)
	equal(t, w.told(4*time.Minute), []string{"slack:OPS failure other"})
	w.needs("failure", "failure")
	w.restartAfter(0)
	equal(t, len(w.told(4*time.Minute)), 0)
	w.saw("alert.unsilenced silence_id=" + string(first.ID) + " at=12:05:00")
	do(w, decide.Unsilence{Project: home, ID: team.ID})
	equal(t, w.told(time.Minute), []string{"slack:OPS failure moved again"})
	refused(w, decide.Unsilence{Project: home, ID: team.ID}, events.NotFound, "no silence")

	for draft, says := range map[string]string{
		`{"reason":"x"}`: "needs one end", `{"for_secs":60,"reason":" "}`: "reason: is required", `{"until":"2027-01-01T00:00:00Z","reason":"x"}`: "366 days",
		`{"for_secs":9223372036854775807,"reason":"x"}`: "for_secs", `{"for_secs":60,"reason":"x","schedule":"movd"}`: "no schedule",
		`{"for_secs":60,"reason":"x","host":"oak"}`: "no host", `{"for_secs":60,"reason":"x","on":["fail"]}`: "on[0]",
	} {
		refused(w, decide.Silence{Project: home, Draft: parse[events.SilenceDraft](draft)}, events.Invalid, says)
	}
}

func TestSlowRunIsToldOnceAndGoesOn(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"max_workers":1`)
	w.configure(`{"alerts":[{"pagerduty":"PAGER"}]}`)
	w.create("report", yearly+`,"expect_duration_secs":60`)
	w.start(`{"id":"ahead","profile":"job"}`)
	slow := w.trigger("report")
	equal(t, len(w.told(2*time.Minute)), 0) // Waiting for room is not taking long.
	ash.exits(0)
	w.restartAfter(0)
	equal(t, w.told(5*time.Minute), []string{"pagerduty:PAGER slow report"})
	w.saw("alert.raised kind=slow at=12:03:00 message~1m run_id=" + string(slow))
	w.needs("slow")
	w.is(slow, "running running")
	ash.exits(0)
	w.needs()
	w.trigger("report")
	equal(t, w.told(50*time.Second), []string{"pagerduty:PAGER slow report resolved"})
	ash.exits(0)
	equal(t, len(w.told(5*time.Minute)), 0)
}

func TestEachFailedBackfillRunIsTold(t *testing.T) {
	w := newWorld(t)
	w.quick(1)
	w.configure(`{"alerts":[{"slack":"OPS","on":["failure"]}]}`)
	w.create("daily", cron("0 2 * * *"))
	do(w, decide.Backfill{ScheduleRef: ref("daily"), From: instant("2026-12-01T00:00:00Z"), To: instant("2026-12-08T00:00:00Z")})
	w.pass(5 * time.Second)
	body := w.posts[0].Body
	equal(t, []int{body.Alerts[0].Count, len(body.Details)}, []int{7, 7})
	equal(t, body.Details[6].DueAt, instant("2026-12-07T02:00:00Z"))
	// They must not hide the schedule's own first failure.
	equal(t, w.schedule("daily").Alerted(events.AlertFailure), false)
}

func TestFailingEndpointIsToldUntilACallSucceeds(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(1)
	w.configure(`{"alerts":[{"slack":"OPS"},{"pagerduty":"PAGER"}]}`)
	route := events.Route{Method: "POST", Path: "/report"}
	save := decide.SaveEndpoint{Project: home, Spec: events.EndpointSpec{Route: route, Target: w.saveWorkflow("a/b", `{"id":"a","profile":"job"}`)}}
	do(w, save)
	do(w, decide.PublishEndpoint{Project: home, Route: route})
	call := decide.RunTarget{Project: home, Target: route.Target(), Caller: events.RoleAdmin}
	do(w, call)
	do(w, call)
	equal(t, w.told(time.Minute), []string{"slack:OPS failure", "pagerduty:PAGER failure"})
	w.needs("failure")
	ash.result = exited(0)
	do(w, call)
	equal(t, w.told(time.Minute), []string{"slack:OPS recovery", "pagerduty:PAGER failure resolved"})
	w.needs()
}

func TestFailedRunsOfEventsAndCardsAreTold(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.configure(toWebhook)
	w.create("first", yearly)
	w.create("second", `"trigger":{"kind":"after","schedule":"first"}`)
	w.trigger("first")
	ash.exits(0)
	ash.exits(1)
	equal(t, w.told(time.Minute), []string{"webhook:ops failure second"})

	do(w, decide.AddCard{Project: home, Spec: events.CardSpec{Title: "chore", Profile: "job", MaxAttempts: 1, Start: true}})
	w.pass(time.Second)
	ash.exits(1)
	w.pass(10 * time.Second)
	alert := w.posts[0].Body.Details[0]
	if alert.Kind != events.AlertCardFailed || alert.Host != "ash" || alert.Card == "" || w.run(alert.Run).Cause != events.CauseCard {
		t.Fatalf("told %+v", alert)
	}
}

// However an alert comes and goes, PagerDuty ends up with an incident for just those that stand.
func TestIncidentsFollowTheAlertsThatStand(t *testing.T) {
	w, random := newWorld(t), rand.New(rand.NewPCG(2, 0))
	ash := w.quick(0)
	w.configure(`{"alerts":[{"pagerduty":"PAGER","on":["failure","paused","host_offline"]}]}`)
	open := map[string]bool{}
	pass := func(d time.Duration) {
		for _, line := range w.told(d) {
			key, resolved := strings.CutSuffix(strings.TrimSuffix(line, " again"), " resolved")
			open[strings.TrimPrefix(key, "pagerduty:PAGER ")] = !resolved
		}
	}
	for round := range 60 {
		name := fmt.Sprint("s", round%5)
		switch s := w.schedule(name); {
		case s == nil:
			w.create(name, `"pause_after_failures":2`)
		case s.Paused != nil:
			do(w, decide.ResumeSchedule{ScheduleRef: ref(name)})
		case round%17 == 0:
			w.silence(`{"for_secs":100,"reason":"quiet"}`)
		}
		ash.result = exited(random.IntN(2))
		pass(time.Duration(random.IntN(60)) * time.Second)
	}
	do(w, decide.PauseProject{Project: home, Paused: true})
	ash.fallsSilent()
	pass(25 * time.Minute)
	equal(t, open["host_offline"], true)
	for i := range 5 {
		s := w.schedule(fmt.Sprint("s", i))
		for _, kind := range []events.AlertKind{events.AlertFailure, events.AlertPaused} {
			equal(t, open[fmt.Sprint(kind, " ", s.Name)], s.Alerted(kind))
		}
		do(w, decide.DeleteSchedule{ScheduleRef: ref(string(s.Name))})
	}
	ash.boots()
	pass(25 * time.Minute)
	for key, stands := range open {
		if stands {
			t.Errorf("%s was never resolved", key)
		}
	}
}

func TestAlertsOfAnEarlierReleaseStillGoOut(t *testing.T) {
	state, now := projections.New(), instant("2027-01-04T12:00:00Z")
	about := events.About{Project: home}
	for _, event := range []events.Event{
		&events.ProjectCreated{About: about},
		&events.ProjectConfigured{About: about, Settings: parse[events.Settings](`{"alerts":[{"webhook":"ops"},{"webhook":"other","on":["budget"]}]}`)},
		&events.AlertRaised{About: about, Kind: events.AlertFailure, Message: "old failed", GroupAt: now},
	} {
		must(0, state.Apply(now, event))
	}
	engine := decide.New(state, decide.Config{})
	engine.Begin(now)
	batch, err := engine.End()
	if err != nil || len(batch.Posts) != 1 || batch.Posts[0].Body.Text != "[default] failure: old failed" {
		t.Fatalf("posted %+v, %v", batch.Posts, err)
	}
}

func TestASinkIsFailingUntilItIsReachedOrRemoved(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(1)
	w.configure(`{"alerts":[{"slack":"A"},{"slack":"B"}]}`)
	w.create("tick", "")
	w.pass(65 * time.Second)
	ash.result = nil
	for _, post := range w.posts {
		do(w, decide.AnswerNotice{Project: home, Notice: post.ID, Error: "answered 429", RetryAfter: time.Hour})
	}
	w.posts = nil
	do(w, decide.PassSinkTest{Project: home, Receiver: "slack:A"})
	equal(t, w.told(time.Second), []string{"slack:A failure tick"})
	w.needs(projections.NeedAlertsFailing, "failure")
	do(w, decide.RemoveSinks{Project: home, Receiver: "slack:B"})
	w.needs("failure")
}

func TestRenameKeepsIncidentsAndSilences(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(1)
	w.configure(`{"alerts":[{"pagerduty":"PAGER"},{"slack":"OPS","on":["recovery"]}]}`)
	w.create("old", "")
	equal(t, w.told(90*time.Second), []string{"pagerduty:PAGER failure old"})
	w.silence(`{"schedule":"old","for_secs":3600,"reason":"moving"}`)
	do(w, decide.RenameSchedule{ScheduleRef: ref("old"), To: "new"})
	equal(t, len(w.told(2*time.Minute)), 0)
	ash.result = exited(0)
	equal(t, w.told(2*time.Minute), []string{"pagerduty:PAGER failure new resolved"})
}
