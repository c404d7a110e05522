package projections

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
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
	Claim  *events.Claim `json:"claim,omitempty"`
	Claims int           `json:"claims,omitempty"`
	// Attempts are the latest claims. The list is replaced, never changed.
	Attempts []events.CardAttempt `json:"attempts,omitempty"`
	// Failures counts the attempts spent since the card was added or retried, and Starts the runs made for it.
	Failures int `json:"failures,omitempty"`
	Starts   int `json:"starts,omitempty"`
	// RetryAt is set while the card waits after a failed attempt.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// FailedFetches counts the attempts since the card was added or retried that ended so, and were not spent.
	FailedFetches int `json:"failed_fetches,omitempty"`
	// StartedRun is the run that the card started for its present attempt.
	StartedRun  events.RunID `json:"started_run_id,omitempty"`
	Cost        float64      `json:"cost,omitempty"`
	RetriedAt   time.Time    `json:"retried_at,omitzero"`
	CancelledBy events.Actor `json:"cancelled_by,omitempty"`
	ClosedAt    time.Time    `json:"closed_at,omitzero"`
	Message     string       `json:"message,omitempty"`
	Output      events.JSON  `json:"output,omitempty"`
	// Reason says why it waits, was dropped or failed.
	Reason events.Reason `json:"reason,omitempty"`
	// The rest are set on a step's card.
	Run  events.RunID  `json:"run_id,omitempty"`
	Step events.StepID `json:"step,omitempty"`
	Wait *events.Wait  `json:"wait,omitempty"`

	generation uint32
}

// ClosedCard is how a step's own card, or the card that started its run, was closed or given up.
type ClosedCard struct {
	Status   events.CardStatus `json:"status"`
	At       time.Time         `json:"at"`
	Message  string            `json:"message,omitempty"`
	Output   events.JSON       `json:"output,omitempty"`
	Worktree *events.Worktree  `json:"worktree,omitempty"`
}

// CardGroup is what makes cards alike to a host.
type CardGroup struct {
	Profile events.ProfileName
	Repo    events.RepoName
	Start   bool
}

// Group returns the card's group.
func (c *Card) Group() CardGroup { return CardGroup{c.Profile, c.Repo, c.Start} }

// PlacedAt is when the card last came onto the board.
func (c *Card) PlacedAt() time.Time { return cmp.Or(c.RetriedAt, c.CreatedAt) }

// rank sorts by priority, then by age.
func (c *Card) rank() Order { return Order(events.MaxCardPriority-c.Priority)<<52 | c.Order }

// Before reports whether the card is to be taken before another, which may be nil.
func (c *Card) Before(other *Card) bool { return other == nil || c.rank() < other.rank() }

// Failure says in a sentence that the card failed.
func (c *Card) Failure(why string) string {
	return fmt.Sprintf("card %s, %.60q, failed: %s", c.ID, c.Title, cmp.Or(why, "no reason was given"))
}

// StartedCard returns the card that started a live run, for as long as the run is its attempt.
func (r *Run) StartedCard() *Card {
	if card := r.project.Cards[r.CardID]; card != nil && card.StartedRun == r.ID {
		return card
	}
	return nil
}

// Backoff is nil unless the card waits after a failed attempt.
func (c *Card) Backoff() *events.Wait {
	if c.RetryAt.IsZero() {
		return nil
	}
	return &events.Wait{Reason: events.WaitRetry, Message: "its last attempt failed, and it waits until " + words.Clock(c.RetryAt), RetryAt: c.RetryAt}
}

// WakeAt is when the card's lease or its backoff ends.
func (c *Card) WakeAt() time.Time {
	if c.Status != events.CardHeld {
		return c.RetryAt
	}
	return c.Claim.LeaseUntil
}

var closedAs = map[events.Status]events.CardStatus{events.Succeeded: events.CardDone, events.Failed: events.CardFailed, events.Skipped: events.CardDropped}

// CardStatus is that of the card that a step has opened, or empty.
func (r *Run) CardStatus(step *Step) events.CardStatus {
	switch _, name := step.Work(); {
	case name == "", step.Expanded, step.Phase == events.PhasePending, step.ruledOut(), r.Cause == events.CauseHostSchedule, r.CardID != "",
		step.Reason == events.RunEnded && step.WaitingSince.IsZero() && step.Dispatch == "":
		return ""
	case step.Closed != nil:
		return step.Closed.Status
	case step.Phase == events.PhaseDone:
		return closedAs[step.Status]
	case step.Wait != nil:
		return events.CardWaiting
	case step.Claim != nil || step.heldByHost():
		return events.CardHeld
	}
	return events.CardOpen
}

// heldByHost reports whether the step's work has begun with no board worker to claim its card.
func (s *Step) heldByHost() bool { return s.ClaimBy.IsZero() && !s.StartedAt.IsZero() }

// Card returns the card that a step has opened, or nil. It works on finished runs too.
func (r *Run) Card(step *Step) *Card {
	status := r.CardStatus(step)
	if status == "" {
		return nil
	}
	_, name := step.Work()
	card := &Card{
		ID: events.StepCardID(r.ID, step.ID), Order: step.Order, Project: r.Project, Status: status,
		CardSpec:  events.CardSpec{Title: r.Name() + ": " + string(step.ID), Profile: name, Repo: step.Repo},
		CreatedAt: r.CreatedAt, CreatedBy: r.By, Claim: step.Claim, Run: r.ID, Step: step.ID, Wait: step.Wait,
	}
	if step.heldByHost() {
		card.Claim = &events.Claim{By: step.Host.Actor(), Host: step.Host, At: step.StartedAt}
	}
	card.Reason, card.Message = step.Why()
	switch {
	case step.Closed != nil:
		card.ClosedAt, card.Reason, card.Message, card.Output = step.Closed.At, "", step.Closed.Message, step.Closed.Output
		if card.Status == events.CardFailed {
			card.Reason = events.CardWasFailed
		}
	case step.Phase == events.PhaseDone:
		card.ClosedAt, card.Output = step.FinishedAt, step.Output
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

// NextOpenCard returns the first of people's cards that fits, or nil. It passes over those that start their own work.
func (p *Project) NextOpenCard(fits func(CardGroup) bool) (next *Card) {
	for group, queue := range p.openCards {
		if fits(group) && queue.First().Before(next) {
			next = queue.First()
		}
	}
	return next
}

// NextToStart has the first card of each group that has no run looking for a host, in the order of starting.
func (p *Project) NextToStart() (cards []*Card) {
	for group, queue := range p.cardsToStart {
		if p.placingCards[group] == nil {
			cards = append(cards, queue.First())
		}
	}
	slices.SortFunc(cards, func(a, b *Card) int { return cmp.Compare(a.rank(), b.rank()) })
	return cards
}

// MaxStartGroups bounds the groups of a project's cards that wait to start, since each round may look at all of them.
const MaxStartGroups = 200

// HasRoomFor reports whether a card can be added within MaxStartGroups.
func (p *Project) HasRoomFor(spec events.CardSpec) bool {
	return !spec.Start || len(p.cardsToStart) < MaxStartGroups || p.cardsToStart[CardGroup{spec.Profile, spec.Repo, true}] != nil
}
