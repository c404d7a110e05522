package decide

import (
	"cmp"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// AddCard puts a card on a project's board.
type AddCard struct {
	Project events.ProjectName
	Spec    events.CardSpec
}

func (c AddCard) decide(e *Engine) (*projections.Card, error) {
	return inProject(e, c.Project, func(p *projections.Project) (*projections.Card, error) {
		if err := c.Spec.Check(); err != nil {
			return nil, err
		}
		id := freshID[events.CardID](e)
		e.emit(&events.CardAdded{About: e.about(p), Card: id, CardSpec: c.Spec})
		return new(*p.Cards[id]), nil
	})
}

// DefaultLeaseSecs is how long a person or program keeps a card without renewing.
const DefaultLeaseSecs = 30 * 60

// ClaimCard takes the named card, or else the oldest open one that fits the
// profile and repository, if given. It answers nil when there is none.
type ClaimCard struct {
	Project   events.ProjectName
	Card      events.CardID
	Profile   events.ProfileName
	Repo      events.RepoName
	LeaseSecs int
	// Renew extends the lease on a card that the actor holds.
	Renew bool
}

func (c ClaimCard) decide(e *Engine) (*projections.Card, error) {
	return inProject(e, c.Project, func(p *projections.Project) (*projections.Card, error) {
		if c.LeaseSecs < 0 || c.LeaseSecs > events.MaxTimeoutSecs {
			return nil, events.Problemf(events.Invalid, "lease_secs", "%d is outside 1 to %d", c.LeaseSecs, events.MaxTimeoutSecs).Try("give a value in that range")
		}
		card, err := c.choose(e, p)
		if card == nil {
			return nil, err
		}
		e.emit(&events.CardClaimed{About: e.about(p), Card: card.ID, LeaseUntil: e.now.Add(events.Seconds(cmp.Or(c.LeaseSecs, DefaultLeaseSecs)))})
		return new(*card), nil
	})
}

func (c ClaimCard) choose(e *Engine, p *projections.Project) (*projections.Card, error) {
	if c.Card == "" && !c.Renew {
		return p.OldestOpenCard(func(profile events.ProfileName, repo events.RepoName) bool {
			return (c.Profile == "" || profile == "" || profile == c.Profile) && (c.Repo == "" || repo == "" || repo == c.Repo)
		}), nil
	}
	card, err := e.peoplesCard(p, c.Card)
	switch {
	case err != nil:
		return nil, err
	case card.Claim != nil && (!c.Renew || card.Claim.By != e.by):
		return nil, heldByAnother(card)
	case card.Claim == nil && c.Renew:
		return nil, events.Problemf(events.Conflict, "", "the lease on card %s has run out", card.ID).Try("claim it again")
	}
	return card, nil
}

func heldByAnother(card *projections.Card) error {
	return events.Problemf(events.Conflict, "", "card %s is claimed by %s", card.ID, card.Claim.By).Try("take another, or wait for its lease to end")
}

func (e *Engine) peoplesCard(p *projections.Project, id events.CardID) (*projections.Card, error) {
	if card := p.Cards[id]; card != nil {
		return card, nil
	}
	if step := e.state.StepOfCard(id); step != nil && step.Run().Project == p.Name {
		return nil, events.Problemf(events.Conflict, "", "card %s belongs to a step, and only that step's workers take it", id).Try("cancel run %s to drop it", step.Run().ID)
	}
	return nil, NotFound("open card", id)
}

// CloseCard marks one of people's cards done or failed, unless another holds
// it. The status dropped removes it whoever holds it.
type CloseCard struct {
	Project events.ProjectName
	Card    events.CardID
	Status  events.CardStatus
	Message string
	Output  events.JSON
}

func (c CloseCard) decide(e *Engine) (*projections.Card, error) {
	return inProject(e, c.Project, func(p *projections.Project) (*projections.Card, error) {
		card, err := e.peoplesCard(p, c.Card)
		output, badOutput := c.Output.Canonical(events.SmallOutputBytes)
		switch {
		case err != nil:
			return nil, err
		case c.Status != events.CardDone && c.Status != events.CardFailed && c.Status != events.CardDropped:
			return nil, events.Problemf(events.Invalid, "status", "%.40q does not close a card", c.Status).Try("use done, failed or dropped")
		case badOutput != nil:
			return nil, events.Within("output", badOutput)
		case card.Claim != nil && card.Claim.By != e.by && c.Status != events.CardDropped:
			return nil, heldByAnother(card)
		}
		e.emit(&events.CardClosed{About: e.about(p), Card: card.ID, Status: c.Status, Message: events.Clip(c.Message), Output: output})
		return new(*card), nil
	})
}
