package api

import (
	"cmp"
	"errors"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

func init() {
	handle(op.ListCards, listCards)
	handle(op.GetCard, func(c *call, _ none) (wire.Card, error) {
		return c.showCard(c.node.View().Card(c.ctx, c.Project, c.Card))
	})
	handle(op.AddCard, addCard)
	handle(op.RetryCard, retryCard)
	handle(op.CancelCard, cancelCard)
	handleStream(op.GetCardLogs, logReaders, getCardLogs)
	handle(op.ClaimCard, claimCard)
	handle(op.FinishCard, closeCard(events.CardDone))
	handle(op.FailCard, closeCard(events.CardFailed))
	handle(op.DropCard, func(c *call, removal wire.CardRemoval) (none, error) {
		return submitOnly(c, decide.CloseCard{Project: c.Project, Card: c.Card, Status: events.CardDropped, IfUnclaimed: removal.IfUnclaimed})
	})
}

func listCards(c *call, query wire.CardQuery) (wire.Page[wire.Card], error) {
	err := checkFilter("status", query.Status, events.CardOpen, events.CardWaiting, events.CardHeld, events.CardDone, events.CardFailed, events.CardCancelled, events.CardDropped)
	if err != nil {
		return wire.Page[wire.Card]{}, err
	}
	selection := history.CardQuery{Project: c.Project, Cursor: query.Cursor, Limit: pageSize(query.Paging)}
	if query.Status != "" {
		selection.Statuses = []events.CardStatus{query.Status}
	}
	cards, next, err := c.node.View().Cards(c.ctx, selection)
	if err == nil {
		err = c.explainWaits(cards...)
	}
	return mapPage(wire.Page[*projections.Card]{Items: cards, Next: next}, cardView), err
}

func cardView(c *projections.Card) wire.Card {
	return wire.Card{
		ID: c.ID, CardSpec: c.CardSpec, Status: c.Status, CreatedAt: c.CreatedAt, CreatedBy: c.CreatedBy, Claim: c.Claim,
		ClosedAt: c.ClosedAt, Reason: c.Reason, Message: c.Message, Output: c.Output, Run: c.Run, Step: c.Step, Wait: c.Wait,
		Attempts: c.Attempts, Failures: c.Failures, Cost: c.Cost, CancelledBy: c.CancelledBy,
	}
}

// explainWaits says on each of people's open cards what it waits for. It reads once for each group, so that no read is long.
func (c *call) explainWaits(cards ...*projections.Card) error {
	waits := map[projections.CardGroup]*events.Wait{}
	for _, card := range cards {
		if card.Status != events.CardOpen || card.Run != "" {
			continue
		}
		group := card.Group()
		if waits[group] == nil {
			err := c.node.Read(c.ctx, func(s *projections.State) { waits[group] = s.CardWait(s.Projects[card.Project], group, c.node.Now()) })
			if err != nil {
				return err
			}
		}
		card.Wait = cmp.Or(card.Backoff(), waits[group])
		card.Reason = card.Wait.Reason
	}
	return nil
}

func (c *call) showCard(card *projections.Card, err error) (wire.Card, error) {
	if err != nil {
		return wire.Card{}, err
	}
	// A change that was recorded must not be answered as a failure for want of this.
	_ = c.explainWaits(card)
	return cardView(card), nil
}

// searchAgain repeats a search and its command while the card changes between the two.
func searchAgain(try func() (wire.Card, error)) (card wire.Card, err error) {
	for range 5 {
		card, err = try()
		if !decide.IsStaleKey(err) {
			break
		}
	}
	return card, err
}

func addCard(c *call, spec events.CardSpec) (wire.Card, error) {
	if spec.Key == "" {
		return c.showCard(submit(c, decide.AddCard{Project: c.Project, Spec: spec}))
	}
	id, err := readProject(c, func(p *projections.Project) (events.CardID, error) {
		return events.KeyedCardID(p.ID, spec.Key), spec.Check()
	})
	if err != nil {
		return wire.Card{}, err
	}
	return searchAgain(func() (wire.Card, error) {
		found, searched, err := c.node.View().FindCard(c.ctx, c.Project, id)
		if err == nil && found == nil {
			return c.showCard(submit(c, decide.AddCard{Project: c.Project, Spec: spec, Searched: searched}))
		}
		card, err := c.showCard(found, err)
		card.Existed = true
		return card, err
	})
}

func retryCard(c *call, _ none) (wire.Card, error) {
	return searchAgain(func() (wire.Card, error) {
		searched, err := read(c, func(s *projections.State) (uint64, error) { return s.Position.Seq, nil })
		if err != nil {
			return wire.Card{}, err
		}
		card, err := c.node.View().Card(c.ctx, c.Project, c.Card)
		if err != nil {
			return wire.Card{}, err
		}
		return c.showCard(submit(c, decide.NewRetryCard(*card, searched)))
	})
}

// cancelCard answers a repeat as it did the first time.
func cancelCard(c *call, _ none) (wire.Card, error) {
	card, err := submit(c, decide.CloseCard{Project: c.Project, Card: c.Card, Status: events.CardCancelled})
	if problem, is := errors.AsType[*events.Problem](err); !is || problem.Kind != events.NotFound {
		return c.showCard(card, err)
	}
	card, err = c.node.View().Card(c.ctx, c.Project, c.Card)
	if err == nil && card.Status != events.CardCancelled {
		err = events.Problemf(events.Conflict, "", "card %s is already %s", card.ID, card.Status).Try("there is no work on it to stop")
	}
	return c.showCard(card, err)
}

func getCardLogs(c *call, query wire.LogQuery, out *stream) error {
	switch {
	case query.Offset < 0 || query.Attempt < 0:
		return events.Problemf(events.Invalid, "", "offset and attempt cannot be negative").Try("leave them out to read everything")
	case query.Step != "":
		return events.Problemf(events.Invalid, "step", "a card has attempts, not steps").Try("leave it out")
	}
	if _, err := c.node.View().Card(c.ctx, c.Project, c.Card); err != nil {
		return err
	}
	if query.Follow && query.Attempt == 0 {
		if err := out.begin(); err != nil {
			return err
		}
	}
	return c.node.View().WriteCardLog(c.ctx, &skipping{out, query.Offset}, c.Project, c.Card, history.LogOptions{Attempt: query.Attempt, Follow: query.Follow, Origin: out.origin()})
}

func claimCard(c *call, claim wire.CardClaim) (*wire.Card, error) {
	card, err := submit(c, decide.ClaimCard{
		Project: c.Project, Card: claim.Card, Profile: claim.Profile, Repo: claim.Repo, LeaseSecs: claim.LeaseSecs, Renew: claim.Renew,
	})
	if card == nil {
		return nil, err
	}
	return new(cardView(card)), err
}

func closeCard(status events.CardStatus) func(*call, wire.CardResult) (wire.Card, error) {
	return func(c *call, result wire.CardResult) (wire.Card, error) {
		return c.showCard(submit(c, decide.CloseCard{Project: c.Project, Card: c.Card, Status: status, Message: result.Message, Output: result.Output}))
	}
}
