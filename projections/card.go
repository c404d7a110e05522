package projections

import (
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// Card is a unit of work on the board.
type Card struct {
	ID      events.CardID      `json:"id"`
	Order   Order              `json:"order"`
	Project events.ProjectName `json:"project"`
	events.CardSpec
	Status    events.CardStatus `json:"status"`
	CreatedAt time.Time         `json:"created_at"`
	CreatedBy events.Actor      `json:"created_by,omitempty"`
	// Claim is replaced, never changed, so a copy of a Card is safe to keep.
	Claim    *events.Claim `json:"claim,omitempty"`
	Claims   int           `json:"claims,omitempty"`
	ClosedAt time.Time     `json:"closed_at,omitzero"`
	Message  string        `json:"message,omitempty"`
	Output   events.JSON   `json:"output,omitempty"`
	// The rest are set on a step's card. Reason says why it waits, was dropped or failed.
	Reason events.Reason `json:"reason,omitempty"`
	Run    events.RunID  `json:"run_id,omitempty"`
	Step   events.StepID `json:"step,omitempty"`
	Wait   *events.Wait  `json:"wait,omitempty"`
}

// WakeAt is when the card's lease ends.
func (c *Card) WakeAt() time.Time {
	if c.Status != events.CardHeld {
		return time.Time{}
	}
	return c.Claim.LeaseUntil
}

var closedAs = map[events.Status]events.CardStatus{events.Succeeded: events.CardDone, events.Failed: events.CardFailed, events.Skipped: events.CardDropped}

// Card returns the card that a step has opened, or nil. It works on finished runs too.
func (r *Run) Card(step *Step) *Card {
	_, name := step.Work()
	if name == "" || step.Expanded || step.Phase == events.PhasePending || step.ruledOut() || r.Cause == events.CauseHostSchedule ||
		step.Reason == events.RunEnded && step.WaitingSince.IsZero() && step.Dispatch == "" {
		return nil
	}
	card := &Card{
		ID: events.StepCardID(r.ID, step.ID), Order: step.Order, Project: r.Project, Status: events.CardOpen,
		CardSpec:  events.CardSpec{Title: r.Name() + ": " + string(step.ID), Profile: name, Repo: step.Repo},
		CreatedAt: r.CreatedAt, CreatedBy: r.By, Claim: step.Claim, Run: r.ID, Step: step.ID, Wait: step.Wait,
	}
	if step.ClaimBy.IsZero() && !step.StartedAt.IsZero() {
		card.Claim = &events.Claim{By: step.Host.Actor(), Host: step.Host, At: step.StartedAt}
	}
	card.Reason, card.Message = step.Why()
	switch {
	case step.Phase == events.PhaseDone:
		card.Status, card.ClosedAt, card.Output = closedAs[step.Status], step.FinishedAt, step.Output
	case step.Wait != nil:
		card.Status = events.CardWaiting
	case card.Claim != nil:
		card.Status = events.CardHeld
	}
	return card
}

// ruledOut reports whether the step ended before it came to look for a host.
func (s *Step) ruledOut() bool {
	return s.CarriedFrom != "" || slices.Contains([]events.Reason{events.NeedsSkipped, events.NeedsFailed, events.Condition, events.BadExpression}, s.Reason)
}

// Cards returns the cards that the run's steps have opened.
func (r *Run) Cards() []*Card {
	var cards []*Card
	for _, step := range r.Steps {
		if card := r.Card(step); card != nil {
			cards = append(cards, card)
		}
	}
	return cards
}

// StepOfCard returns the live step that opened the card, or nil.
func (s *State) StepOfCard(id events.CardID) *Step {
	if runID, stepID, opened := id.Step(); opened && s.Runs[runID] != nil {
		return s.Runs[runID].Step(stepID)
	}
	return nil
}

type cardKey struct {
	profile events.ProfileName
	repo    events.RepoName
}

// OldestOpenCard returns the oldest of people's cards that fits, or nil.
func (p *Project) OldestOpenCard(fits func(events.ProfileName, events.RepoName) bool) (oldest *Card) {
	for key, queue := range p.openCards {
		if first := queue.First(); fits(key.profile, key.repo) && (oldest == nil || first.Order < oldest.Order) {
			oldest = first
		}
	}
	return oldest
}

func (s *State) indexCard(card *Card, present bool) {
	p := s.Projects[card.Project]
	p.Board.set(card.Order, card, present)
	s.timers.set(card.Order, card, present)
	if card.Status == events.CardOpen {
		setIn(p.openCards, cardKey{card.Profile, card.Repo}, card.Order, card, present)
	}
}

func (s *State) addCard(p *Project, at time.Time, e *events.CardAdded) {
	card := &Card{ID: e.Card, Order: s.nextOrder(), Project: p.Name, CardSpec: e.CardSpec, Status: events.CardOpen, CreatedAt: at, CreatedBy: e.By}
	p.Cards[card.ID] = card
	s.indexCard(card, true)
}

// hand gives a card of either kind to a claimant, or with a nil claim, to no one.
func (s *State) hand(p *Project, id events.CardID, claim *events.Claim, message string) error {
	var previous *events.Claim
	if card := p.Cards[id]; card != nil {
		s.indexCard(card, false)
		previous, card.Claim, card.Status, card.Message = card.Claim, claim, events.CardOpen, message
		if claim != nil {
			card.Status = events.CardHeld
			if previous == nil {
				card.Claims++
			}
		}
		s.indexCard(card, true)
	} else if step := s.StepOfCard(id); step != nil {
		s.changeStep(step, func(step *Step) { previous, step.Claim = step.Claim, claim })
	} else if _, _, opened := id.Step(); !opened {
		return unknown("card", id)
	}
	s.letGo(previous, id)
	if d := s.dispatchOf(claim); d != nil {
		d.Claimed = true
		d.Holding = append(d.Holding, HeldCard{claim.Worker.Member, p.Name, id})
	}
	return nil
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

// closeCard leaves a step's card to the step.finished that follows.
func (s *State) closeCard(p *Project, at time.Time, e *events.CardClosed) {
	card := p.Cards[e.Card]
	if card == nil {
		return
	}
	s.indexCard(card, false)
	s.letGo(card.Claim, card.ID)
	delete(p.Cards, card.ID)
	card.Status, card.ClosedAt, card.Message, card.Output = e.Status, at, e.Message, e.Output
	s.finished.Cards = append(s.finished.Cards, card)
}

// leaseCards sets when the people's cards that a ledger's workers hold go back on the board.
func (s *State) leaseCards(h *Host, ledger events.LedgerID, until time.Time) {
	for _, d := range h.Work {
		for _, held := range d.Holding {
			if card := s.Projects[held.Project].Cards[held.Card]; card != nil && d.Ledger == ledger {
				s.indexCard(card, false)
				card.Claim = new(*card.Claim)
				card.Claim.LeaseUntil = until
				s.indexCard(card, true)
			}
		}
	}
}
