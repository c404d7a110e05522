package decide_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

const starts = `"profile":"job","start":true`

func (w *world) add(fields string) events.CardID {
	w.t.Helper()
	spec := parse[events.CardSpec](`{` + strings.TrimSuffix(`"title":"chore",`+fields, ",") + `}`)
	return do(w, decide.AddCard{Project: home, Spec: spec, Searched: w.state.Position.Seq}).ID
}

func (w *world) find(id events.CardID) *projections.Card {
	if card := w.state.Projects[home].Cards[id]; card != nil {
		return card
	}
	return w.closed[id]
}

// cardIs requires a card's status, then how each attempt ended.
func (w *world) cardIs(id events.CardID, want string) {
	w.t.Helper()
	got := string(w.find(id).Status)
	for _, attempt := range w.find(id).Attempts {
		got += strings.TrimSuffix(fmt.Sprintf(" %s:%s", attempt.Status, attempt.Reason), ":")
	}
	equal(w.t, got, want)
}

func (w *world) waits(id events.CardID, want events.Reason) {
	w.t.Helper()
	equal(w.t, w.state.CardWait(w.state.Projects[home], w.find(id).Group(), w.now).Reason, want)
}

func (w *world) cancelCard(id events.CardID) {
	w.t.Helper()
	do(w, decide.CloseCard{Project: home, Card: id, Status: events.CardCancelled})
}

// drains starts a worker, which closes its step's card.
func (w *world) drains(m *machine) events.RunID {
	run := w.start(job)
	m.asks(claim)
	m.asks(done)
	return run
}

func TestBoardStepHoldsItsScheduleUntilItsWorkerExits(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", boardJob)
	card := w.add("")
	w.create("agent", `"on_overlap":"skip"`)
	run := w.trigger("agent")
	ash.asks(claim)
	ash.asks(done)
	ash.asks(claim)
	w.pass(time.Minute)
	w.saw("run.skipped reason=overlap")
	w.cancel(run)
	ash.kills()
	w.is(run, "failed done cancelled")
	w.cardIs(card, "open skipped:cancelled")
}

func TestWorkerThatAbandonsItsOwnCardFailsTheStep(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", boardJob)
	run := w.start(job)
	ash.asks(claim)
	ash.exits(0)
	w.is(run, "failed done card_failed")
}

func TestCardFailsAfterItsAttemptsAndCanBeRetried(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", boardJob)
	poison, next := w.add(""), w.add("")
	for attempt, code := range []int{1, hostproto.NoRoomExitCode, 0, 137} {
		run := w.drains(ash)
		equal(t, ash.asks(claim).Card.Attempt, attempt+1)
		ash.exits(code)
		equal(t, w.run(run).Status == events.Failed, code == 1 || code == 137)
	}
	w.cardIs(poison, "failed failed:exit_code skipped:deferred:capacity failed:card_abandoned failed:exit_code")
	w.saw("alert.raised kind=card_failed")
	w.needs(projections.NeedCardFailed)
	w.drains(ash)
	equal(t, ash.asks(claim).Card.ID, next)
	ash.asks(done)

	retry := decide.NewRetryCard(*w.find(poison), w.state.Position.Seq)
	do(w, retry)
	refused(w, retry, events.Busy, "changed meanwhile")
	w.needs()
	equal(t, ash.asks(claim).Card.Attempt, 5)
	ash.asks(done)
	refused(w, retry, events.Busy, "changed meanwhile")
	refused(w, decide.NewRetryCard(*w.find(poison), w.state.Position.Seq), events.Conflict, "is done")
}

func TestLostLeaseSpendsAnAttempt(t *testing.T) {
	w := newWorld(t)
	card := w.add(`"max_attempts":1`)
	do(w, decide.ClaimCard{Project: home, LeaseSecs: 1})
	w.pass(time.Second)
	w.cardIs(card, "failed failed:lease_lost")
}

func TestCardsGoByPriorityThenAge(t *testing.T) {
	w := newWorld(t)
	low, usual, high, later := w.add(`"priority":-1000`), w.add(`"profile":"job"`), w.add(`"priority":1000`), w.add("")
	for _, want := range []events.CardID{high, usual, later, low} {
		equal(t, do(w, decide.ClaimCard{Project: home}).ID, want)
	}
}

func TestKeyedCardNeedsASearchThatIsStillTrue(t *testing.T) {
	w := newWorld(t)
	again := decide.AddCard{Project: home, Spec: events.CardSpec{Title: "again", Key: "k"}, Searched: w.state.Position.Seq}
	card := w.add(`"key":"k"`)
	refused(w, again, events.Busy, "changed meanwhile")
	w.cancelCard(card)
	refused(w, again, events.Busy, "changed meanwhile")
	w.restartAfter(0)
	refused(w, again, events.Busy, "changed meanwhile")
}

func TestCancelStopsOnlyTheCardsWorker(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"profiles":[{"name":"job","board":true}],"crews":[{"name":"pair","board":true,"workers":2}]`)
	kept, cancelled := w.add(""), w.add("")
	run := w.start(`{"id":"a","crew":"pair"}`)
	ash.asks(claim)
	ash.asks(done)
	ash.asks(claim)
	ash.asks(hostproto.CardRequest{Action: hostproto.ActionClaim, Member: 1})
	w.cancelCard(cancelled)
	w.cancelCard(cancelled)
	equal(t, len(ash.workerStops), 1)
	w.restartAfter(0)
	w.pass(2 * time.Second)
	equal(t, ash.workerStops[1].Member, 1)
	w.cardIs(cancelled, "claimed running")

	stopped := hostproto.WorkerEnded{Member: 1, Ending: events.Ending{Status: events.Failed, Reason: events.Cancelled}}
	ash.asks(hostproto.CardRequest{Action: hostproto.ActionLeave, Member: 1, Ended: &stopped})
	w.cardIs(cancelled, "cancelled failed:cancelled")
	ash.workerStops = nil
	w.pass(10 * time.Second)
	equal(t, len(ash.workerStops)+len(ash.stops), 0)
	ash.asks(done)
	ash.ends(&hostproto.WorkEnded{Ending: stopped.Ending, Workers: []hostproto.WorkerEnded{{Ending: exited(0).Ending}, stopped}})
	w.cardIs(kept, "done succeeded")
	w.is(run, "succeeded done")
}

func TestOlderHostStopsItsWholeDispatchAndStartsNoCommandForACard(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"level":1,"profiles":[{"name":"job","board":true},{"name":"plain"}]`)
	card, started := w.add(""), w.add(`"profile":"plain","start":true`)
	w.drains(ash)
	ash.asks(claim)
	w.cancelCard(card)
	ash.kills()
	w.cardIs(card, "cancelled failed:cancelled")
	w.waits(started, events.ProfileNotOffered)
	ash.offers(`"level":2`)
	w.cardIs(started, "claimed running")
}

func TestStartedCommandsExitClosesItsCard(t *testing.T) {
	w := newWorld(t)
	card := w.add(starts + `,"body":"fix it"`)
	w.waits(card, events.NoMachine)
	w.needs(projections.NeedCardWaiting)
	ash := w.host("ash", "")
	equal(t, ash.working[0].Card.Body, "fix it")
	ash.exits(hostproto.NoRoomExitCode)
	w.pass(10 * time.Second)
	equal(t, ash.working[0].Card.Attempt, 2)
	ash.ends(gave(`{"cost":2}`))
	w.cardIs(card, "done failed:exit_code succeeded")
	equal(t, w.find(card).Cost, 2)
	w.is(w.find(card).Attempts[1].Run, "succeeded done")
}

func TestStartedWorkerIsGivenItsCardFirst(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", boardJob)
	other, card := w.add(`"priority":9`), w.add(starts)
	ash.exits(1)
	w.pass(10 * time.Second)
	equal(t, ash.working[0].Card, nil)
	equal(t, ash.asks(claim).Card.ID, card)
	ash.asks(done)
	equal(t, ash.asks(claim).Card.ID, other)
	ash.asks(done)
	ash.exits(0)
	w.cardIs(card, "done failed:exit_code succeeded")
	w.is(w.find(card).Attempts[1].Run, "succeeded done")
}

func TestStartedCardsOtherEnds(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	byCard, byRun := w.add(starts), w.add(starts)
	w.cancelCard(byCard)
	w.cancel(w.find(byRun).StartedRun)
	ash.kills()
	ash.kills()
	w.cardIs(byCard, "cancelled failed:cancelled")
	w.cardIs(byRun, "cancelled failed:cancelled")

	ash.refusing = events.RefusedCap
	card := w.add(starts)
	w.waits(card, events.DeferredCapacity)
	ash.refusing = ""
	w.pass(10 * time.Minute)
	ash.fallsSilent()
	w.pass(10 * time.Minute)
	w.cardIs(card, "open skipped:deferred:capacity failed:host_lost")
	w.waits(card, events.HostIsOffline)
}

func TestManyStartedCardsQueueByPriority(t *testing.T) {
	w := newWorld(t)
	w.configure(`{"autonomy":{"parked_concurrency":1,"no_host_ttl_hours":0.01}}`)
	for range 300 {
		w.add(starts)
	}
	w.pass(time.Hour)
	ash := w.host("ash", `"max_workers":250`)
	w.pass(0)
	equal(t, []int{len(ash.working), len(w.state.Runs), len(w.closed)}, []int{250, 250, 0})
	urgent := w.add(starts + `,"priority":1`)
	w.waits(urgent, events.DeferredCapacity)
	ash.exits(0)
	w.cardIs(urgent, "claimed running")
}

func TestOpenCardSaysWhatItWaitsFor(t *testing.T) {
	w := newWorld(t)
	card, withRepo := w.add(""), w.add(`"repo":"acme/api"`)
	w.host("birch", "")
	w.waits(card, events.NoBoardProfile)
	ash := w.host("ash", `"profiles":[{"name":"agent","board":true}]`)
	w.waits(card, events.NoWorker)
	w.waits(withRepo, events.RepoNotCloned)
	w.start(`{"id":"a","profile":"agent"}`)
	w.waits(card, events.WaitWorker)
	ash.leaves()
	w.waits(card, events.HostIsOffline)
}

func TestCostBudgetStopsAgentsUntilRaisedOrTheDayEnds(t *testing.T) {
	w := newWorld(t, "2027-01-04T22:50:00Z")
	w.configure(`{"budget":{"daily_cost":1,"timezone":"Europe/Berlin"}}`)
	ash := w.host("ash", `"profiles":[{"name":"job"},{"name":"agent","board":true},{"name":"backup"}]`)
	for range 9 {
		w.start(job)
		ash.ends(gave(`{"cost":0.1}`))
	}
	nonsense := w.start(job)
	ash.ends(gave(`{"cost":-5}`))
	equal(t, strings.Contains(w.run(nonsense).Steps[0].Message, "its cost, -5, was not counted"), true)
	card := w.add(starts)
	failed := exited(1)
	failed.Cost = "0.1"
	ash.ends(failed)
	w.pass(10 * time.Second)
	w.waits(card, events.OverBudget)
	w.needs(projections.NeedBudget)
	w.is(w.start(job), "skipped done budget")
	w.is(w.start(`{"id":"a","profile":"agent"}`), "skipped done budget")
	w.is(w.start(`{"id":"a","profile":"backup"}`), "running running")
	ash.exits(0)
	w.saw("alert.raised kind=budget")

	w.configure(`{"budget":{"daily_cost":2}}`)
	ash.ends(gave(`{"cost":1}`))
	card = w.add(starts)
	w.saw("budget.lifted", "budget.exhausted")
	w.restartAfter(0)
	w.pass(10 * time.Minute)
	w.saw("budget.lifted at=23:00:00")
	w.cardIs(card, "claimed running")
}

func TestCardBudgetStopsClaims(t *testing.T) {
	w := newWorld(t)
	w.configure(`{"budget":{"daily_cards":1}}`)
	ash := w.host("ash", boardJob)
	w.add("")
	w.add("")
	run := w.drains(ash)
	ash.asks(claim)
	ash.asks(done)
	equal(t, ash.asks(claim).Card, nil)
	refused(w, decide.ClaimCard{Project: home}, events.Conflict, "daily budget")
	ash.exits(0)
	w.is(run, "succeeded done")
}

func TestACardBacksOffAndItsFirstFailedFetchesAreFree(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", "")
	card := w.add(starts + `,"max_attempts":2`)
	startsAfter := func(delay time.Duration) {
		t.Helper()
		w.pass(delay - time.Second)
		equal(t, len(ash.working), 0)
		equal(t, w.find(card).Backoff().Reason, events.WaitRetry)
		w.pass(time.Second)
		equal(t, len(ash.working), 1)
	}
	unfetched := &hostproto.WorkEnded{Ending: events.Ending{Status: events.Failed, Reason: events.StartFailed}, FetchFailed: true}
	for i := range events.MaxFreeFetches {
		ash.ends(unfetched)
		startsAfter(min(10*time.Second<<i, time.Hour))
	}
	equal(t, w.find(card).Failures, 0)
	ash.exits(1)
	startsAfter(time.Hour)
	ash.ends(unfetched)
	equal(t, fmt.Sprint(w.find(card).Status, " ", w.find(card).Reason), "failed fetch_failed")
}

func TestABoardWorkerPassesOverACardThatBacksOff(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", boardJob)
	first, second := w.add(`"retry_backoff_secs":5`), w.add("")
	w.drains(ash)
	ash.asks(claim)
	ash.exits(1)
	w.drains(ash)
	equal(t, ash.asks(claim).Card.ID, second)
	ash.asks(done)
	w.pass(5 * time.Second)
	equal(t, ash.asks(claim).Card.ID, first)
}
