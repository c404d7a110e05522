package console

import (
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

type boardPage struct {
	// Columns is nil for a board that has never had a card.
	Columns     []column
	Suggestions []*field
}

type column struct {
	standing
	status events.CardStatus
	Cards  []card
	More   string
}

type card struct {
	wire.Card
	Standing    standing
	Why, Remedy string
	// MayAct says that the visitor may cancel or retry it.
	MayAct bool
	// LogOffset skips to the end of a long output.
	LogOffset int64
}

const cardsInColumn = 12

var cardStandings = map[events.CardStatus]standing{
	events.CardOpen: {idle, "Open"}, events.CardWaiting: {waiting, "Waiting"}, events.CardHeld: {busy, "Claimed"}, events.CardDone: {good, "Done"},
	events.CardFailed: {bad, "Failed"}, events.CardCancelled: {idle, "Cancelled"}, events.CardDropped: {idle, "Dropped"},
}

func (v *visit) cardOf(c wire.Card) card {
	shown := card{
		Card: c, Standing: cardStandings[c.Status], Why: c.Message, Remedy: projections.CardRemedy(c.Reason),
		MayAct: c.Run == "" && v.session.May(v.project, events.RoleMember) == nil,
	}
	switch {
	case c.Status == events.CardOpen && c.Run != "":
		shown.Why = "A host has the work, and its worker has yet to claim the card."
	case c.Status == events.CardOpen:
		shown.Why = sentence(wire.OrZero(c.Wait).Message)
	case c.Status == events.CardHeld && c.CancelledBy != "":
		shown.Why = "The work is being stopped, as " + string(c.CancelledBy) + " cancelled it."
	}
	return shown
}

func (v *visit) board() error {
	page := boardPage{Suggestions: v.fleetSuggestions().lists()}
	var columns []column
	used := false
	for _, status := range []events.CardStatus{events.CardOpen, events.CardWaiting, events.CardHeld, events.CardDone, events.CardFailed, events.CardCancelled} {
		cursor := v.Query.Get(string(status))
		cards, err := v.api.Cards(v.ctx, v.project, wire.CardQuery{Paging: wire.Paging{Limit: cardsInColumn, Cursor: cursor}, Status: status})
		if err != nil {
			return err
		}
		c := column{standing: cardStandings[status], status: status, More: listingOf(v, string(status), cards).Next}
		for _, listed := range cards.Items {
			c.Cards = append(c.Cards, v.cardOf(listed))
		}
		used = used || len(c.Cards) > 0 || cursor != ""
		if len(c.Cards) > 0 || status != events.CardCancelled {
			columns = append(columns, c)
		}
	}
	if used {
		page.Columns = columns
	}
	return v.render("board", "Board", page)
}

func (v *visit) cardPath() op.Path {
	return op.Path{Project: v.project, Card: events.CardID(v.r.PathValue("card"))}
}

func (v *visit) card() error {
	found, err := client.Do(v.ctx, v.api, op.GetCard, v.cardPath(), op.None{})
	if err != nil {
		return err
	}
	page := v.cardOf(found)
	for _, attempt := range found.Attempts {
		// A crew's members share their offsets, so only the span of a started card is its own.
		if attempt.LogTo != nil && found.Start {
			page.LogOffset += *attempt.LogTo - attempt.LogFrom
		}
	}
	page.LogOffset = max(0, page.LogOffset-outputShown)
	return v.render("card", found.Title, page)
}

func (v *visit) cardOutput() error {
	query := wire.LogQuery{Attempt: v.form.number("attempt"), Follow: v.form.checked("follow"), Offset: int64(v.form.number("offset"))}
	if v.form.err != nil {
		return v.form.err
	}
	return v.session.Stream(v.ctx, v.w, op.Call{Route: op.GetCardLogs.Route, Path: v.cardPath(), In: &query})
}

func (v *visit) addCard() error {
	spec := events.CardSpec{
		Title: v.form.text("title"), Body: v.form.text("body"), Start: v.form.checked("start"),
		Profile: textOf[events.ProfileName](v.form, "profile"), Repo: textOf[events.RepoName](v.form, "repo"),
		Priority: v.form.number("priority"), MaxAttempts: v.form.number("max_attempts"),
	}
	if v.form.err != nil {
		return v.form.err
	}
	_, err := v.api.AddCard(v.ctx, v.project, spec)
	return v.done(err, "Added the card", "")
}

func (v *visit) dropCard() error {
	return v.done(v.api.DropCard(v.ctx, v.project, v.cardPath().Card), "Removed the card", "")
}

func (v *visit) cancelCard() error {
	_, err := v.api.CancelCard(v.ctx, v.project, v.cardPath().Card)
	return v.done(err, "Cancelled the card", "")
}

func (v *visit) retryCard() error {
	_, err := v.api.RetryCard(v.ctx, v.project, v.cardPath().Card)
	return v.done(err, "Put the card back on the board", "")
}
