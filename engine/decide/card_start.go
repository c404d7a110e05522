package decide

import (
	"cmp"
	"math"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

// startsPerRound bounds what waiting cards can ask of a round.
const startsPerRound = 200

// startCards makes a run for a card only when a host can take it at once. So the cards themselves are the queue:
// they go by priority, and however many there are, none is parked or times out. Projects take turns.
func (e *Engine) startCards() {
	e.moreStarts = false
	if e.state.Starting.Len() == 0 {
		return
	}
	type turn struct {
		project *projections.Project
		oldest  projections.Order
	}
	var turns []turn
	for p := range e.state.Starting.After(0) {
		if card := e.nextToStart(p); card != nil {
			turns = append(turns, turn{p, card.Order})
		}
	}
	slices.SortFunc(turns, func(a, b turn) int { return cmp.Compare(a.oldest, b.oldest) })
	for started := 0; len(turns) > 0 && e.broken == nil; turns = turns[1:] {
		if started == startsPerRound {
			e.moreStarts = true
			return
		}
		if card := e.nextToStart(turns[0].project); card != nil {
			e.startCard(card)
			started, turns = started+1, append(turns, turns[0])
		}
	}
}

func (e *Engine) nextToStart(p *projections.Project) *projections.Card {
	if e.state.StartsHeld(p) != nil {
		return nil
	}
	youngest := e.surveys.reserved.before(math.MaxUint64)
	for _, card := range p.NextToStart() {
		if len(e.setAside) > 0 && e.setAside[culpritOf(card)] {
			continue
		}
		survey := e.surveys.of(e.state, card.Group().Demand(p.Name))
		switch chosen, reason := survey.ChooseExcept(e.now, 0, youngest); {
		case chosen != nil:
			return card
		case reason == events.FailedRelaunching:
			e.relaunchOne(survey)
			e.settle()
		}
	}
	return nil
}

// startCard derives the run's id, so that work which a restore forgot is recalled and not started again.
func (e *Engine) startCard(card *projections.Card) {
	run := events.DeriveID[events.RunID]("start/"+string(card.ID), card.PlacedAt().UnixNano(), int64(card.Starts))
	how := &events.Execution{Repo: card.Repo}
	e.waking = card
	e.launchRun(&events.RunCreated{
		About: events.About{Project: card.Project, Run: run}, Cause: events.CauseCard, Card: card.ID, Attempt: 1, DueAt: e.now,
		Target: events.Target{Kind: events.TargetProfile, Name: string(card.Profile)}, Execution: how,
	}, how, "", nil)
	e.settle()
}

// claimOnDispatch begins the attempt before the work does, so that work which cannot even start spends it.
func (e *Engine) claimOnDispatch(step *projections.Step) {
	if card := step.Run().StartedCard(); card != nil {
		about := step.OfDispatch().About
		about.By = step.Host.Actor()
		e.beginAttempt(&events.CardClaimed{About: about, Card: card.ID, Worker: events.Worker{Dispatch: step.Dispatch}})
	}
}

// commandExited ends the attempt of an ordinary profile that a card started.
func (e *Engine) commandExited(run *projections.Run, held projections.HeldCard, ended hostproto.WorkEnded) {
	result := events.AttemptResult{LogTo: new(max(0, ended.LogBytes)), ExitCode: ended.ExitCode, Worktree: ended.Worktree}
	if ended.Status != events.Succeeded {
		if ended.FetchFailed {
			ended.Reason = events.FetchFailed
		}
		e.releaseCard(held.Project, held.Card, ended.Ending, result)
		return
	}
	closed := &events.CardClosed{About: run.About(), Card: held.Card, Status: events.CardDone, Message: ended.Message, Output: ended.Output, AttemptResult: result}
	if len(closed.Output) > events.SmallOutputBytes {
		closed.Output, closed.Message = "", cmp.Or(closed.Message, "its output is too large for a card, and is on its run")
	}
	e.recordClose(run.StartedCard(), closed)
}

// cancelWithRun keeps the card of a run that someone cancelled from starting again at once.
func (e *Engine) cancelWithRun(run *projections.Run, by events.Actor) {
	if card := run.StartedCard(); card != nil && card.CancelledBy == "" {
		about := run.About()
		about.By = by
		e.emit(&events.CardStopping{About: about, Card: card.ID})
	}
}

// endStart settles the card of a run that ends with no result from a host.
func (e *Engine) endStart(run *projections.Run, ending events.Ending) {
	switch card := run.StartedCard(); {
	case card == nil:
	case card.Claim != nil || card.CancelledBy != "":
		e.releaseCard(card.Project, card.ID, ending, events.AttemptResult{})
	case ending.Reason != events.OverBudget && !slices.ContainsFunc(run.Steps, (*projections.Step).Unplaced):
		e.recordClose(card, &events.CardClosed{About: run.About(), Card: card.ID, Status: events.CardFailed, Reason: ending.Reason, Message: ending.Message})
	}
}
