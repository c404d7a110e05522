package api

import (
	"cmp"
	"context"
	"net/http"
	"reflect"

	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

func init() { addRoutes("Cards", cardRoutes) }

func cardRoutes() []route {
	const all, one = "/projects/{project}/cards", "/projects/{project}/cards/{card}"
	closeAs := func(status events.CardStatus) func(*call, wire.CardResult) (wire.Card, error) {
		return func(c *call, result wire.CardResult) (wire.Card, error) {
			return c.CloseCard(c.ctx, c.project(), c.card(), status, result)
		}
	}
	claim := on("claimCard", "POST "+all+"/claim", member, "Claim a card, or renew its lease").or(http.StatusNoContent, "No open card fits", nil)
	claim.answer = reflect.TypeFor[wire.Card]()
	return []route{
		list(on("listCards", "GET "+all, viewer, "List cards, newest first"),
			func(c *call, query wire.CardQuery) (wire.Page[wire.Card], error) {
				return c.Cards(c.ctx, c.project(), query)
			}),
		write(on("addCard", "POST "+all, member, "Put a card on the board").created(),
			func(c *call, spec events.CardSpec) (wire.Card, error) { return c.AddCard(c.ctx, c.project(), spec) }),
		show(on("getCard", "GET "+one, viewer, "Read a card"),
			func(c *call) (wire.Card, error) { return c.Card(c.ctx, c.project(), c.card()) }),
		handle(claim, func(c *call, _ none, claim wire.CardClaim) error {
			card, err := c.ClaimCard(c.ctx, c.project(), claim)
			if err == nil && card == nil {
				c.w.WriteHeader(http.StatusNoContent)
				return nil
			}
			return respond(c, http.StatusOK, card, err)
		}),
		write(on("finishCard", "POST "+one+"/done", member, "Close a card as done"), closeAs(events.CardDone)),
		write(on("failCard", "POST "+one+"/fail", member, "Close a card as failed"), closeAs(events.CardFailed)),
		remove(on("dropCard", "DELETE "+one, member, "Take a card off the board, whoever holds it"),
			func(c *call, _ none) error { return onlyError(closeAs(events.CardDropped)(c, wire.CardResult{})) }),
	}
}

func (c *call) card() events.CardID { return events.CardID(c.r.PathValue("card")) }

// Cards lists a project's cards, newest first.
func (s *Session) Cards(ctx context.Context, project events.ProjectName, query wire.CardQuery) (wire.Page[wire.Card], error) {
	_, err := s.projectID(ctx, project)
	if err = cmp.Or(err, checkFilter("status", query.Status,
		events.CardOpen, events.CardWaiting, events.CardHeld, events.CardDone, events.CardFailed, events.CardDropped)); err != nil {
		return wire.Page[wire.Card]{}, err
	}
	selection := history.CardQuery{Project: project, Cursor: query.Cursor, Limit: pageSize(query.Paging)}
	if query.Status != "" {
		selection.Statuses = []events.CardStatus{query.Status}
	}
	cards, next, err := s.node.View().Cards(ctx, selection)
	return mapPage(wire.Page[*projections.Card]{Items: cards, Next: next}, view.Card), err
}

// Card reads one card.
func (s *Session) Card(ctx context.Context, project events.ProjectName, id events.CardID) (wire.Card, error) {
	if _, err := s.projectID(ctx, project); err != nil {
		return wire.Card{}, err
	}
	return viewed(view.Card)(s.node.View().Card(ctx, project, id))
}

// AddCard puts a card on the board.
func (s *Session) AddCard(ctx context.Context, project events.ProjectName, spec events.CardSpec) (wire.Card, error) {
	return viewed(view.Card)(submit(ctx, s, project, events.RoleMember, decide.AddCard{Project: project, Spec: spec}))
}

// ClaimCard returns nil when no open card fits.
func (s *Session) ClaimCard(ctx context.Context, project events.ProjectName, claim wire.CardClaim) (*wire.Card, error) {
	card, err := submit(ctx, s, project, events.RoleMember, decide.ClaimCard{
		Project: project, Card: claim.Card, Profile: claim.Profile, Repo: claim.Repo, LeaseSecs: claim.LeaseSecs, Renew: claim.Renew,
	})
	if card == nil {
		return nil, err
	}
	return new(view.Card(card)), err
}

// CloseCard marks a card done, failed or dropped.
func (s *Session) CloseCard(ctx context.Context, project events.ProjectName, id events.CardID, status events.CardStatus, result wire.CardResult) (wire.Card, error) {
	return viewed(view.Card)(submit(ctx, s, project, events.RoleMember, decide.CloseCard{
		Project: project, Card: id, Status: status, Message: result.Message, Output: result.Output,
	}))
}
