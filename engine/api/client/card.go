package client

import (
	"context"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Cards lists a project's board.
func (c *Client) Cards(ctx context.Context, project events.ProjectName, query wire.CardQuery) (wire.Page[wire.Card], error) {
	return list[wire.Card](ctx, c, projectPath(project)+"/cards", query)
}

// Card reads one card.
func (c *Client) Card(ctx context.Context, project events.ProjectName, id events.CardID) (wire.Card, error) {
	return get[wire.Card](ctx, c, cardPath(project, id), none{})
}

// AddCard puts a card on the board.
func (c *Client) AddCard(ctx context.Context, project events.ProjectName, spec events.CardSpec) (wire.Card, error) {
	return post[wire.Card](ctx, c, projectPath(project)+"/cards", spec)
}

// ClaimCard returns nil when no open card fits.
func (c *Client) ClaimCard(ctx context.Context, project events.ProjectName, claim wire.CardClaim) (*wire.Card, error) {
	return post[*wire.Card](ctx, c, projectPath(project)+"/cards/claim", claim)
}

// FinishCard closes a card as done.
func (c *Client) FinishCard(ctx context.Context, project events.ProjectName, id events.CardID, result wire.CardResult) (wire.Card, error) {
	return post[wire.Card](ctx, c, cardPath(project, id)+"/done", result)
}

// FailCard closes a card as failed.
func (c *Client) FailCard(ctx context.Context, project events.ProjectName, id events.CardID, result wire.CardResult) (wire.Card, error) {
	return post[wire.Card](ctx, c, cardPath(project, id)+"/fail", result)
}

// DropCard takes a card off the board.
func (c *Client) DropCard(ctx context.Context, project events.ProjectName, id events.CardID) error {
	return remove(ctx, c, cardPath(project, id), none{})
}

func cardPath(project events.ProjectName, id events.CardID) string {
	return projectPath(project) + "/cards/" + segment(id)
}
