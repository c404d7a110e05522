package api

import (
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

func init() {
	handle(op.ListCards, listCards)
	handle(op.GetCard, func(c *call, _ none) (wire.Card, error) {
		return viewed(view.Card)(c.node.View().Card(c.ctx, c.Project, c.Card))
	})
	handle(op.AddCard, func(c *call, spec events.CardSpec) (wire.Card, error) {
		return viewed(view.Card)(submit(c, decide.AddCard{Project: c.Project, Spec: spec}))
	})
	handle(op.ClaimCard, claimCard)
	handle(op.FinishCard, closeCard(events.CardDone))
	handle(op.FailCard, closeCard(events.CardFailed))
	handle(op.DropCard, func(c *call, _ none) (none, error) {
		return submitOnly(c, decide.CloseCard{Project: c.Project, Card: c.Card, Status: events.CardDropped})
	})
}

func listCards(c *call, query wire.CardQuery) (wire.Page[wire.Card], error) {
	err := checkFilter("status", query.Status, events.CardOpen, events.CardWaiting, events.CardHeld, events.CardDone, events.CardFailed, events.CardDropped)
	if err != nil {
		return wire.Page[wire.Card]{}, err
	}
	selection := history.CardQuery{Project: c.Project, Cursor: query.Cursor, Limit: pageSize(query.Paging)}
	if query.Status != "" {
		selection.Statuses = []events.CardStatus{query.Status}
	}
	cards, next, err := c.node.View().Cards(c.ctx, selection)
	return mapPage(wire.Page[*projections.Card]{Items: cards, Next: next}, view.Card), err
}

func claimCard(c *call, claim wire.CardClaim) (*wire.Card, error) {
	card, err := submit(c, decide.ClaimCard{
		Project: c.Project, Card: claim.Card, Profile: claim.Profile, Repo: claim.Repo, LeaseSecs: claim.LeaseSecs, Renew: claim.Renew,
	})
	if card == nil {
		return nil, err
	}
	return new(view.Card(card)), err
}

func closeCard(status events.CardStatus) func(*call, wire.CardResult) (wire.Card, error) {
	return func(c *call, result wire.CardResult) (wire.Card, error) {
		return viewed(view.Card)(submit(c, decide.CloseCard{Project: c.Project, Card: c.Card, Status: status, Message: result.Message, Output: result.Output}))
	}
}
