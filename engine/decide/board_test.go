package decide_test

import (
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

const boardJob = `"profiles":[{"name":"job","board":true}]`

var (
	claim = hostproto.CardRequest{Action: hostproto.ActionClaim}
	done  = hostproto.CardRequest{Action: hostproto.ActionDone}
)

func (w *world) card(title string, profile events.ProfileName) events.CardID {
	return do(w, decide.AddCard{Project: home, Spec: events.CardSpec{Title: title, Profile: profile}}).ID
}

func TestWorkerTakesItsStepsCardThenDrainsTheBoard(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", boardJob)
	w.card("for others", "other")
	mine := w.card("for any", "")
	run := w.start(job)
	equal(t, ash.asks(claim).Card.Run, run)
	equal(t, ash.asks(claim).Card.Run, run) // a repeated claim takes no second card
	ash.asks(hostproto.CardRequest{Action: hostproto.ActionDone, Output: `{"pr":7}`})
	w.is(run, "running running")
	equal(t, w.run(run).Cards()[0].Status, events.CardDone)
	equal(t, ash.asks(claim).Card.ID, mine)
	ash.asks(done)
	equal(t, ash.asks(claim).Card, nil)
	equal(t, w.state.Hosts["ash"].Used, 1)
	ash.exits(0)
	equal(t, w.state.Hosts["ash"].Used, 0)
	w.is(run, "succeeded done")
	equal(t, w.run(run).Steps[0].Output, `{"pr":7}`)
}

func TestFailedCardFailsTheRun(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", boardJob)
	run := w.start(job)
	if ash.asks(done).Problem == nil {
		t.Fatal("a worker closed a card that it did not hold")
	}
	ash.asks(claim)
	ash.asks(hostproto.CardRequest{Action: hostproto.ActionFail, Message: "tests are red"})
	ash.exits(0)
	w.is(run, "failed done card_failed")
}

func TestDeadWorkersCardReturns(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", boardJob)
	card := w.card("chore", "job")
	take := func() { w.start(job); ash.asks(claim); ash.asks(done); equal(t, ash.asks(claim).Card.ID, card) }
	take()
	ash.exits(137)
	w.saw("card.returned")
	take()
	ash.fallsSilent()
	w.pass(9 * time.Minute)
	w.saw("no card.returned")
	w.pass(time.Minute)
	w.saw("card.returned")
}

func TestUnclaimedCardIsRetriedByTheDispatchsClock(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", boardJob).leaves()
	run := w.start(job)
	w.pass(30 * time.Minute)
	ash.boots()
	w.pass(time.Hour)
	w.saw("step.dispatched at=12:30:00", "step.retried reason=card_unclaimed at=13:30:00", "step.dispatched dispatch_id~/a/2/1")
	ash.kills()
	equal(t, ash.working[0].Work.Attempt, 2)
	ash.exits(0)
	w.pass(2 * time.Hour)
	w.is(run, "failed done card_unclaimed")
	equal(t, len(w.run(run).Steps[0].Earlier), 2)
}

func TestCardLeftForLackOfRoomSpendsNoAttempt(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", boardJob)
	run := w.start(job)
	ash.exits(hostproto.NoRoomExitCode)
	w.is(run, "running waiting deferred:capacity")
	w.pass(10 * time.Minute)
	equal(t, ash.working[0].Work.Attempt, 1)
}

func TestCrewStartsTogetherWithinTheCap(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"crews":[{"name":"delivery","workers":3}]`)
	w.start(job)
	w.start(job)
	crew := w.start(`{"id":"a","crew":"delivery"}`)
	w.is(crew, "running waiting deferred:capacity")
	ash.exits(0)
	w.is(crew, "running running")
	equal(t, w.run(crew).Cards()[0].Status, events.CardHeld)
	w.is(w.start(job), "running waiting deferred:capacity")
}

func TestPeoplesClaimsAreAtomicAndLeased(t *testing.T) {
	w := newWorld(t)
	card := w.card("chore", "")
	equal(t, do(w, decide.ClaimCard{Project: home, LeaseSecs: 60}).ID, card)
	equal(t, do(w, decide.ClaimCard{Project: home}), nil)
	refused(w, decide.ClaimCard{Project: home, Card: card}, events.Conflict, "claimed by ada")
	w.pass(50 * time.Second)
	do(w, decide.ClaimCard{Project: home, Card: card, Renew: true, LeaseSecs: 60})
	w.pass(2 * time.Minute)
	w.saw("card.returned at=12:01:50")
	equal(t, do(w, decide.CloseCard{Project: home, Card: card, Status: events.CardDone}).Status, events.CardDone)
	refused(w, decide.ClaimCard{Project: home, Card: card}, events.NotFound, "card")
}

func TestWorkerWithNoRoomHoldsUpOnlyItsOwnProfile(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"max_workers":8,"profiles":[{"name":"job","board":true},{"name":"also","board":true},{"name":"plain"}]`)
	first, second := w.start(job), w.start(`{"id":"a","profile":"also"}`)
	ash.exits(hostproto.NoRoomExitCode)
	ash.exits(hostproto.NoRoomExitCode)
	w.is(first, "running waiting deferred:capacity")
	w.is(second, "running waiting deferred:capacity")
	w.is(w.start(`{"id":"a","profile":"plain"}`), "running running")
}

func TestWorkerThatTakesTheLastSlotAndLeavesSpendsNoAttempt(t *testing.T) {
	w := newWorld(t)
	ash := w.host("ash", `"max_workers":1,`+boardJob)
	run := w.start(job)
	for range 5 {
		ash.exits(0)
		w.is(run, "running waiting deferred:capacity")
		w.pass(10 * time.Minute)
		equal(t, ash.working[0].Work.Attempt, 1)
	}
}
