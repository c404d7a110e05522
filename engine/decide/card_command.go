package decide

import (
	"cmp"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// closedCards tells whether a search of the history is still true. It has the last commit before each close after commit since.
type closedCards struct {
	after map[events.CardID]uint64
	since uint64
}

const closedCardsKept = 50_000

func (c *closedCards) add(id events.CardID, seq uint64) {
	if len(c.after) >= closedCardsKept {
		c.after, c.since = nil, seq+1
	}
	if c.after == nil {
		c.after = map[events.CardID]uint64{}
	}
	c.after[id] = seq
}

// checkSearch refuses a command if the card is live, or may have closed since the history was searched at that commit.
func (e *Engine) checkSearch(p *projections.Project, id events.CardID, searched uint64) error {
	if seq, closed := e.closedCards.after[id]; p.Cards[id] != nil || closed && seq >= searched || searched < e.closedCards.since {
		return events.Problemf(events.Busy, staleKey, "card %s changed meanwhile", id).Try("try again in a moment")
	}
	return nil
}

func checkRoom(p *projections.Project, spec events.CardSpec) error {
	if p.HasRoomFor(spec) {
		return nil
	}
	return events.Problemf(events.Conflict, "", "cards already wait to start for %d pairs of profile and repository", projections.MaxStartGroups).Try("let some start, or cancel them")
}

// AddCard puts a card on a project's board.
type AddCard struct {
	Project events.ProjectName
	Spec    events.CardSpec
	// Searched is the commit at which no card had the spec's key. See IsStaleKey.
	Searched uint64
}

func (c AddCard) decide(e *Engine) (*projections.Card, error) {
	return inProject(e, c.Project, func(p *projections.Project) (*projections.Card, error) {
		id, err := freshID[events.CardID](e), cmp.Or(c.Spec.Check(), checkRoom(p, c.Spec))
		if c.Spec.Key != "" && err == nil {
			id = events.KeyedCardID(p.ID, c.Spec.Key)
			err = e.checkSearch(p, id, c.Searched)
		}
		if err != nil {
			return nil, err
		}
		e.emit(&events.CardAdded{About: e.about(p), Card: id, CardSpec: c.Spec})
		return new(*p.Cards[id]), nil
	})
}

// RetryCard puts a card that failed, or was cancelled or dropped, back on the board with all of its attempts to spend.
type RetryCard struct {
	Project events.ProjectName
	// Card is as it stood at commit Searched. See IsStaleKey.
	Card     projections.Card
	Searched uint64
}

func (c RetryCard) decide(e *Engine) (*projections.Card, error) {
	return inProject(e, c.Project, func(p *projections.Project) (*projections.Card, error) {
		card := c.Card
		switch {
		case card.Run != "":
			return nil, events.Problemf(events.Conflict, "", "card %s belongs to a step", card.ID).Try("use `belfry rerun %s`", card.Run)
		case card.Status == events.CardDone:
			return nil, events.Problemf(events.Conflict, "", "card %s is done", card.ID).Try("add a new card to have the work done again")
		case card.ClosedAt.IsZero():
			return nil, events.Problemf(events.Conflict, "", "card %s is still on the board, and is %s", card.ID, card.Status).Try("wait for it, or cancel it")
		}
		if err := cmp.Or(e.checkSearch(p, card.ID, c.Searched), checkRoom(p, card.CardSpec)); err != nil {
			return nil, err
		}
		e.emit(&events.CardRetried{
			About: e.about(p), Card: card.ID, CardSpec: card.CardSpec, CreatedAt: card.CreatedAt, CreatedBy: card.CreatedBy,
			Claims: card.Claims, Attempts: card.Attempts, Cost: card.Cost,
		})
		return new(*p.Cards[card.ID]), nil
	})
}

// NewRetryCard leaves out the oldest attempts of a card whose record would not fit in a message.
func NewRetryCard(card projections.Card, searched uint64) RetryCard {
	card.Output, card.Claim = "", nil
	for len(card.Attempts) > 0 && events.CheckSize("", card, events.MaxEventBytes/2) != nil {
		card.Attempts = card.Attempts[1:]
	}
	return RetryCard{Project: card.Project, Card: card, Searched: searched}
}

// DefaultLeaseSecs is how long a person or program keeps a card without renewing.
const DefaultLeaseSecs = 30 * 60

// ClaimCard takes the named card, or else the next open one that fits the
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
		claimed := &events.CardClaimed{About: e.about(p), Card: card.ID, LeaseUntil: e.now.Add(events.Seconds(cmp.Or(c.LeaseSecs, DefaultLeaseSecs)))}
		switch {
		case c.Renew:
			e.emit(claimed)
		case p.Exhausted != nil:
			return nil, events.Problemf(events.Conflict, "", "%s", p.Exhausted.Message).Try("%s", projections.BudgetRemedy)
		default:
			e.beginAttempt(claimed)
		}
		return new(*card), nil
	})
}

func (c ClaimCard) choose(e *Engine, p *projections.Project) (*projections.Card, error) {
	if c.Card == "" && !c.Renew {
		return p.NextOpenCard(func(group projections.CardGroup) bool {
			return (c.Profile == "" || group.Profile == "" || group.Profile == c.Profile) && (c.Repo == "" || group.Repo == "" || group.Repo == c.Repo)
		}), nil
	}
	card, err := e.peoplesCard(p, c.Card)
	switch {
	case err != nil:
		return nil, err
	case card.Start:
		return nil, events.Problemf(events.Conflict, "", "card %s starts its own work", card.ID).Try("take another")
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
// it. The status dropped removes it whoever holds it, and cancelled also stops the work on it.
type CloseCard struct {
	Project events.ProjectName
	Card    events.CardID
	Status  events.CardStatus
	Message string
	Output  events.JSON
	// IfUnclaimed refuses a card that anyone holds.
	IfUnclaimed bool
}

func (c CloseCard) decide(e *Engine) (*projections.Card, error) {
	return inProject(e, c.Project, func(p *projections.Project) (*projections.Card, error) {
		card, err := e.peoplesCard(p, c.Card)
		removes := c.Status == events.CardDropped || c.Status == events.CardCancelled
		output, badOutput := c.Output.Canonical(events.SmallOutputBytes)
		switch {
		case err != nil:
			return nil, err
		case c.Status != events.CardDone && c.Status != events.CardFailed && !removes:
			return nil, events.Problemf(events.Invalid, "status", "%.40q does not close a card", c.Status).Try("use done, failed, cancelled or dropped")
		case badOutput != nil:
			return nil, events.Within("output", badOutput)
		case card.Claim != nil && c.IfUnclaimed:
			return nil, events.Problemf(events.Conflict, "", "card %q has been claimed by %s, and is still on the board", card.Title, card.Claim.By).Try("cancel it to stop that work")
		case card.Claim != nil && card.Claim.By != e.by && !removes:
			return nil, heldByAnother(card)
		}
		run := e.state.Runs[card.StartedRun]
		closed := &events.CardClosed{About: e.about(p), Card: card.ID, Status: c.Status, Message: events.Clip(c.Message), Output: output}
		switch {
		case c.Status != events.CardCancelled:
			e.closeCard(closed)
		case card.CancelledBy != "" || run != nil:
		case card.Claim == nil || card.Claim.Host == "":
			closed.Reason, closed.Message = events.Cancelled, "cancelled by "+string(e.by)
			e.closeCard(closed)
		default:
			e.emit(&events.CardStopping{About: closed.About, Card: card.ID})
			e.stopWorker(card)
		}
		if run != nil {
			e.stopRun(run, failure(events.Cancelled, "%s closed its card as %s", e.by, c.Status))
		}
		return new(*card), nil
	})
}
