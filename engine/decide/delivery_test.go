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

const (
	hook     = `"trigger":{"kind":"webhook","verify":"token","secret":"HOOK"}`
	consumer = `"trigger":{"kind":"nats","url_secret":"URL","stream":"ORDERS"}`
)

func follows(name, fields string) string {
	return `"trigger":{"kind":"after","schedule":"` + name + `"` + fields + `}`
}

// delivers sends an event for each key, whose search of the history is up to date.
func (w *world) delivers(name string, keys ...string) decide.Delivered {
	w.t.Helper()
	deliver := decide.Deliver{ScheduleRef: ref(name), Trigger: w.schedule(name).Trigger}
	for _, key := range keys {
		event := events.Delivery{Kind: deliver.Trigger.Kind, ID: key, Body: []byte(key)}
		deliver.Events = append(deliver.Events, decide.Incoming{
			Event: event, Verdict: decide.Judge(deliver.Trigger, event, event.Body),
			Key: &decide.Key{Run: events.KeyedRunID(home, name, key), Searched: w.state.Position.Seq},
		})
	}
	return do(w, deliver)
}

func TestEventsQueueInOrderAndAFullQueuePushesBack(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("hook", hook+`,"queue_cap":1,"max_attempts":2`)
	answer := w.delivers("hook", "a", "b", "c")
	equal(t, fmt.Sprint(len(answer.Receipts), answer.Refusal.Kind), "2busy")
	ash.exits(1)
	w.restartAfter(time.Second)
	w.pass(time.Minute)
	ash.exits(0)
	var bodies []string
	for _, d := range ash.started {
		bodies = append(bodies, string(d.Work.Event.Body))
	}
	equal(t, bodies, []string{"a", "a", "b"})
}

func TestRepeatedKeyGivesTheFirstRun(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("hook", hook)
	first := w.delivers("hook", "a", "a").Receipts
	equal(t, first[1], decide.Receipt{Run: first[0].Run, Repeat: true})
	searched := w.state.Position.Seq
	ash.exits(0)
	equal(t, w.delivers("hook", "a").Receipts[0], first[1])

	// A new leader knows of no finished run, so it takes only a search that came after its start.
	w.restartAfter(time.Second)
	_, err := try(w, decide.TriggerSchedule{ScheduleRef: ref("hook"), Key: &decide.Key{Run: first[0].Run, Searched: searched}})
	equal(t, decide.IsStaleKey(err), true)
	keyed := decide.RunTarget{Project: home, Target: w.schedule("hook").Target, Key: &decide.Key{Run: events.KeyedRunID(home, "run", "k"), Searched: w.state.Position.Seq}}
	equal(t, do(w, keyed), do(w, keyed))
	equal(t, len(ash.started), 2)
}

func TestPausedWebhookIsRecordedAndAPausedMessageWaits(t *testing.T) {
	w := newWorld(t)
	w.create("hook", hook+`,"enabled":false`)
	w.create("orders", consumer+`,"enabled":false`)
	receipt := w.delivers("hook", "a").Receipts[0]
	w.is(receipt.Run, "skipped done paused")
	equal(t, w.delivers("hook", "a").Receipts[0].Repeat, true)
	equal(t, w.delivers("orders", "a").Refusal.Kind, events.Busy)
}

func TestConditionOverAnEvent(t *testing.T) {
	w := newWorld(t)
	ash := w.quick(0)
	refused(w, decide.CreateSchedule{Project: home, Draft: draft("hook", strings.Replace(hook, "}", `,"if":"inputs.x"}`, 1))}, events.Invalid, "trigger.if")
	w.create("hook", strings.Replace(hook, "}", `,"if":"event.body.n > 1"}`, 1)+`,"max_attempts":3`)
	receipts := w.delivers("hook", `{"n":2}`, `{"n":1}`, `plain`).Receipts
	w.pass(time.Hour)
	w.is(receipts[0].Run, "succeeded done")
	w.is(receipts[1].Run, "skipped done condition")
	w.is(receipts[2].Run, "failed done bad_expression")
	equal(t, len(ash.started), 1)
}

func TestScheduleFollowsTheLastAttemptOfAnother(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	w.create("extract", once("2027-01-04T12:00:00Z")+`,"max_attempts":2`)
	w.create("load", follows("extract", `,"if":"event.output.rows > 0"`))
	w.create("page", follows("extract", `,"on":"failure"`))
	ash.exits(1)
	w.pass(time.Minute)
	ash.ends(gave(`{"rows":3}`))
	work := ash.working[0].Work
	equal(t, fmt.Sprint(len(ash.working), work.Schedule, work.DueAt.Format(time.TimeOnly), work.Event.Output), `1load12:00:00{"rows":3}`)
	ash.exits(0)
	w.trigger("extract")
	ash.exits(1)
	equal(t, fmt.Sprint(len(ash.working), ash.working[0].Work.Schedule), "1page")
}

func TestCyclesAreRefusedAndAFollowerOfNothingIsShown(t *testing.T) {
	w := newWorld(t)
	refused(w, decide.CreateSchedule{Project: home, Draft: draft("b", follows("a", ""))}, events.Invalid, "no schedule a")
	w.create("a", "")
	w.create("b", follows("a", ""))
	refused(w, decide.ReplaceSchedule{ScheduleRef: ref("a"), Draft: draft("a", follows("b", ""))}, events.Invalid, "a after b after a")
	var changes []events.Change
	for name, followed := range map[string]string{"x": "y", "y": "x"} {
		changes = append(changes, events.Change{ItemKey: events.ItemKey{Kind: events.ItemSchedule, Name: name}, Save: &events.Item{Schedule: new(draft(name, follows(followed, "")))}})
	}
	refused(w, decide.Push{Project: home, Changes: changes}, events.Invalid, "cycle")
	do(w, decide.DeleteSchedule{ScheduleRef: ref("a")})
	w.needs(projections.NeedFollowsNothing)
}

func TestAFailureWhoseRetryIsDroppedStartsItsFollowers(t *testing.T) {
	for name, drop := range map[string]func(*world){
		"pause": func(w *world) { do(w, decide.PauseSchedule{ScheduleRef: ref("extract")}) },
		"edit": func(w *world) {
			do(w, decide.ReplaceSchedule{ScheduleRef: ref("extract"), Draft: draft("extract", once("2027-01-04T12:00:00Z"))})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			ash := w.host("ash", "")
			w.create("extract", once("2027-01-04T12:00:00Z")+`,"max_attempts":3`)
			w.create("load", follows("extract", ""))
			w.create("page", follows("extract", `,"on":"failure"`))
			ash.exits(1)
			w.pass(time.Minute)
			second := ash.working[0].Work.Run
			ash.exits(1)
			equal(t, len(ash.working), 0)
			drop(w)
			equal(t, len(ash.working), 1)
			work := ash.working[0].Work
			equal(t, fmt.Sprintln(work.Schedule, work.DueAt.Format(time.TimeOnly), work.Event.Run, work.Event.Reason), fmt.Sprintln("page 12:00:00", second, "exit_code"))
		})
	}
}
