package projections

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

func (s *State) indexCard(card *Card, present bool) {
	p, group := s.Projects[card.Project], card.Group()
	p.Board.set(card.Order, card, present)
	s.timers.set(card.Order, card, present)
	switch {
	case card.Status == events.CardHeld:
		p.Claimed.set(card.Order, card, present)
	case !card.RetryAt.IsZero():
	case !card.Start:
		setIn(p.openCards, group, card.rank(), card, present)
	case card.StartedRun != "":
		setIn(p.placingCards, group, card.rank(), card, present)
	default:
		setIn(p.cardsToStart, group, card.rank(), card, present)
		s.Starting.set(p.Order, p, len(p.cardsToStart) > 0)
	}
}

// changeCard is the only way in which a live card changes.
func (s *State) changeCard(card *Card, change func()) {
	s.capture.keepCard(card)
	s.indexCard(card, false)
	change()
	s.indexCard(card, true)
}

// changeAttempt changes the attempt in progress, if there is one, and leaves copies of the card as they are.
func (c *Card) changeAttempt(change func(*events.CardAttempt)) {
	if last := len(c.Attempts) - 1; last >= 0 && c.Attempts[last].Status == events.Running {
		c.Attempts = slices.Clone(c.Attempts)
		change(&c.Attempts[last])
	}
}

func (s *State) adoptCard(p *Project, card *Card) {
	p.Cards[card.ID] = card
	s.indexCard(card, true)
}

func (s *State) newCard(p *Project, id events.CardID, spec events.CardSpec) *Card {
	return &Card{ID: id, Order: s.nextOrder(), Project: p.Name, CardSpec: spec, Status: events.CardOpen, generation: s.generation}
}

func (s *State) addCard(p *Project, at time.Time, e *events.CardAdded) {
	card := s.newCard(p, e.Card, e.CardSpec)
	card.CreatedAt, card.CreatedBy = at, e.By
	s.adoptCard(p, card)
}

func (s *State) retryCard(p *Project, at time.Time, e *events.CardRetried) {
	card := s.newCard(p, e.Card, e.CardSpec)
	card.CreatedAt, card.CreatedBy, card.RetriedAt = e.CreatedAt, e.CreatedBy, at
	card.Claims, card.Attempts, card.Cost = e.Claims, e.Attempts, e.Cost
	s.adoptCard(p, card)
	p.FailedCards = slices.DeleteFunc(p.FailedCards, func(f FailedCard) bool { return f.Card == card.ID })
	s.finished.Retried = append(s.finished.Retried, card.ID)
}

// startCard follows the creation of a run for a card.
func (s *State) startCard(p *Project, run *Run) {
	if card := p.Cards[run.CardID]; card != nil {
		s.changeCard(card, func() { card.StartedRun, card.Starts = run.ID, card.Starts+1 })
	}
}

// detachCard lets a card that its run left open be started again.
func (s *State) detachCard(run *Run) {
	if card := run.StartedCard(); card != nil {
		s.changeCard(card, func() { card.StartedRun = "" })
	}
}

func (s *State) claimCard(p *Project, at time.Time, e *events.CardClaimed) error {
	claim := &events.Claim{By: e.By, Host: e.Host, Worker: e.Worker, At: at, LeaseUntil: e.LeaseUntil}
	if card := p.Cards[e.Card]; card != nil {
		s.changeCard(card, func() {
			if card.Claim == nil {
				card.beginAttempt(at, e)
			}
			card.Claim, card.Status, card.Reason, card.Message, card.RetryAt = claim, events.CardHeld, "", "", time.Time{}
		})
	} else if step := s.StepOfCard(e.Card); step != nil {
		s.changeStep(step, func(step *Step) { step.Claim = claim })
	} else if _, _, opened := e.Card.Step(); !opened {
		return unknown("card", e.Card)
	}
	if !e.DayEnds.IsZero() {
		p.usageOfDay(e.DayEnds).Cards++
	}
	if d := s.dispatchOf(claim); d != nil {
		d.Claimed = true
		d.Holding = append(d.Holding, HeldCard{claim.Worker.Member, p.Name, e.Card})
	}
	return nil
}

func (c *Card) beginAttempt(at time.Time, e *events.CardClaimed) {
	c.Claims++
	run, _ := e.Worker.Dispatch.Parts()
	c.Attempts = append(slices.Clip(c.Attempts[max(0, len(c.Attempts)-events.MaxCardAttempts+1):]), events.CardAttempt{
		Number: c.Claims, By: e.By, Host: e.Host, Run: run, Worker: e.Worker, StartedAt: at, LogFrom: e.LogFrom, Ending: events.Ending{Status: events.Running},
	})
}

func (c *Card) endAttempt(at time.Time, ending events.Ending, result events.AttemptResult) {
	c.changeAttempt(func(a *events.CardAttempt) { a.FinishedAt, a.Ending, a.AttemptResult = at, ending, result })
}

func (s *State) returnCard(p *Project, at time.Time, e *events.CardReturned) error {
	if step := s.StepOfCard(e.Card); step != nil {
		s.letGo(step.Claim, e.Card)
		s.changeStep(step, func(step *Step) { step.Claim = nil })
	}
	if _, _, opened := e.Card.Step(); opened {
		return nil
	}
	return with(p.Cards[e.Card], "card", e.Card, func(card *Card) {
		s.letGo(card.Claim, card.ID)
		if e.Reason == events.DeferredCapacity && card.Claim != nil && p.Usage.Cards > 0 && at.Before(p.Usage.DayEnds) {
			p.Usage.Cards--
		}
		s.changeCard(card, func() {
			ending := events.Ending{Status: events.Skipped, Reason: e.Reason, Message: e.Message}
			if e.Spent {
				card.Failures++
			} else if e.Reason == events.FetchFailed {
				card.FailedFetches++
			}
			if e.Spent || e.Reason == events.FetchFailed {
				ending.Status = events.Failed
				s.closeOnStep(s.startedStep(card), &ClosedCard{Status: events.CardFailed, At: at, Message: e.Message})
				card.StartedRun = ""
			}
			card.endAttempt(at, ending, e.AttemptResult)
			card.Claim, card.Status, card.Message, card.RetryAt = nil, events.CardOpen, e.Message, e.RetryAt
		})
	})
}

func (s *State) readyCard(card *Card) {
	s.changeCard(card, func() { card.RetryAt = time.Time{} })
}

func (s *State) startedStep(card *Card) *Step {
	if run := s.Runs[card.StartedRun]; run != nil {
		return run.Step(events.MainStep)
	}
	return nil
}

func (s *State) closeOnStep(step *Step, closed *ClosedCard) {
	if step != nil && step.Phase != events.PhaseDone {
		s.changeStep(step, func(step *Step) { step.Closed = closed })
	}
}

func (s *State) stopCard(card *Card, e *events.CardStopping) {
	s.changeCard(card, func() { card.CancelledBy = e.By })
	if s.dispatchOf(card.Claim) != nil && card.StartedRun == "" {
		s.Hosts[card.Claim.Host].changeDispatch(card.Claim.Worker.Dispatch, func(d *Dispatch) {
			d.Cancelled = append(d.Cancelled, HeldCard{card.Claim.Worker.Member, card.Project, card.ID})
		})
	}
}

func (s *State) dispatchOf(claim *events.Claim) *Dispatch {
	if claim == nil || s.Hosts[claim.Host] == nil {
		return nil
	}
	return s.Hosts[claim.Host].Work[claim.Worker.Dispatch]
}

func (s *State) letGo(claim *events.Claim, id events.CardID) {
	if d := s.dispatchOf(claim); d != nil {
		d.Holding = slices.DeleteFunc(d.Holding, func(held HeldCard) bool { return held.Card == id })
	}
}

func (s *State) closeCard(p *Project, at time.Time, e *events.CardClosed) {
	closed := &ClosedCard{Status: e.Status, At: at, Message: e.Message, Output: e.Output, Worktree: e.Worktree}
	if step := s.StepOfCard(e.Card); step != nil {
		s.letGo(step.Claim, e.Card)
		s.closeOnStep(step, closed)
	}
	card := p.Cards[e.Card]
	if card == nil {
		return
	}
	s.capture.keepCard(card)
	s.indexCard(card, false)
	s.letGo(card.Claim, card.ID)
	s.closeOnStep(s.startedStep(card), closed)
	if card.CancelledBy != "" && e.Status != events.CardCancelled && s.dispatchOf(card.Claim) != nil {
		// The worker closed the card before the order to stop reached it.
		s.Hosts[card.Claim.Host].changeDispatch(card.Claim.Worker.Dispatch, func(d *Dispatch) {
			d.Cancelled = slices.DeleteFunc(d.Cancelled, func(held HeldCard) bool { return held.Card == card.ID })
		})
	}
	delete(p.Cards, card.ID)
	ending := events.Ending{Status: events.Failed, Reason: cmp.Or(e.Reason, events.Cancelled), Message: e.Message}
	switch e.Status {
	case events.CardDone:
		ending.Status, ending.Reason = events.Succeeded, ""
	case events.CardFailed:
		ending.Reason = cmp.Or(e.Reason, events.CardWasFailed)
	}
	if e.Reason != "" && e.Status == events.CardFailed {
		p.FailedCards = append(p.FailedCards[max(0, len(p.FailedCards)-needsListed+1):], FailedCard{card.ID, card.Failure(e.Message), at})
	}
	card.endAttempt(at, ending, e.AttemptResult)
	card.RetryAt = time.Time{}
	card.Status, card.ClosedAt, card.Reason, card.Message, card.Output = e.Status, at, e.Reason, e.Message, e.Output
	s.finished.Cards = append(s.finished.Cards, card)
}

// leaseCards sets when the people's cards that a ledger's workers hold go back on the board.
func (s *State) leaseCards(h *Host, ledger events.LedgerID, until time.Time) {
	for _, d := range h.Work {
		for _, held := range d.Holding {
			if card := s.Projects[held.Project].Cards[held.Card]; card != nil && d.Ledger == ledger {
				s.changeCard(card, func() {
					card.Claim = new(*card.Claim)
					card.Claim.LeaseUntil = until
				})
			}
		}
	}
}
