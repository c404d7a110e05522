package client

import (
	"context"
	"io"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Cards lists a project's board.
func (c Operations) Cards(ctx context.Context, project events.ProjectName, query wire.CardQuery) (wire.Page[wire.Card], error) {
	return Do(ctx, c, op.ListCards, op.Path{Project: project}, query)
}

// Card reads one card.
func (c Operations) Card(ctx context.Context, project events.ProjectName, id events.CardID) (wire.Card, error) {
	return Do(ctx, c, op.GetCard, op.Path{Project: project, Card: id}, none{})
}

// AddCard puts a card on the board.
func (c Operations) AddCard(ctx context.Context, project events.ProjectName, spec events.CardSpec) (wire.Card, error) {
	return Do(ctx, c, op.AddCard, op.Path{Project: project}, spec)
}

// ClaimCard returns nil when no open card fits.
func (c Operations) ClaimCard(ctx context.Context, project events.ProjectName, claim wire.CardClaim) (*wire.Card, error) {
	return Do(ctx, c, op.ClaimCard, op.Path{Project: project}, claim)
}

// FinishCard closes a card as done.
func (c Operations) FinishCard(ctx context.Context, project events.ProjectName, id events.CardID, result wire.CardResult) (wire.Card, error) {
	return Do(ctx, c, op.FinishCard, op.Path{Project: project, Card: id}, result)
}

// FailCard closes a card as failed.
func (c Operations) FailCard(ctx context.Context, project events.ProjectName, id events.CardID, result wire.CardResult) (wire.Card, error) {
	return Do(ctx, c, op.FailCard, op.Path{Project: project, Card: id}, result)
}

// DropCard takes a card off the board.
func (c Operations) DropCard(ctx context.Context, project events.ProjectName, id events.CardID) error {
	return errorOf(Do(ctx, c, op.DropCard, op.Path{Project: project, Card: id}, none{}))
}

// CancelCard stops the work on a card. One that a host holds stays claimed until that work has ended.
func (c Operations) CancelCard(ctx context.Context, project events.ProjectName, id events.CardID) (wire.Card, error) {
	return Do(ctx, c, op.CancelCard, op.Path{Project: project, Card: id}, none{})
}

// RetryCard puts a failed, cancelled or dropped card back on the board.
func (c Operations) RetryCard(ctx context.Context, project events.ProjectName, id events.CardID) (wire.Card, error) {
	return Do(ctx, c, op.RetryCard, op.Path{Project: project, Card: id}, none{})
}

// CopyCardLogs is CopyLogs for what was printed during a card's attempts.
func (c *Client) CopyCardLogs(ctx context.Context, w io.Writer, project events.ProjectName, id events.CardID, query wire.LogQuery) error {
	return c.copyLogs(ctx, w, "card "+string(id), query, func(query wire.LogQuery) (io.ReadCloser, error) {
		return stream(ctx, c, op.GetCardLogs, op.Path{Project: project, Card: id}, query)
	})
}
