package console

import (
	"cmp"
	"slices"
	"strconv"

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
	// LastRun is the run of its step, or else of its latest attempt, if that had one.
	LastRun events.RunID
}

type cardPage struct {
	card
	// Printed is nil for a card that no host has worked on.
	Printed *outputPanel
}

const cardsInColumn = 12

var cardStandings = map[events.CardStatus]standing{
	events.CardOpen: {idle, "Open"}, events.CardWaiting: {waiting, "Waiting"}, events.CardHeld: {busy, "Claimed"}, events.CardDone: {good, "Done"},
	events.CardFailed: {bad, "Failed"}, events.CardCancelled: {stopped, "Cancelled"}, events.CardDropped: {idle, "Dropped"},
}

// cardRemedies take the place of those that name the CLI's flags.
var cardRemedies = map[events.Reason]string{
	events.OverBudget:     "wait for the day to end, or have an admin raise it in the project's settings",
	events.NoBoardProfile: "set `board: true` on a profile in a host's file, or add the card again with “Start the profile for this card”",
	events.NoWorker:       "give the profile a schedule, or add the card again with “Start the profile for this card”",
}

func (v *visit) cardOf(c wire.Card) card {
	shown := card{
		Card: c, Standing: cardStandings[c.Status], Why: c.Message,
		Remedy: cmp.Or(cardRemedies[c.Reason], projections.Remedy(c.Reason, wire.OrZero(c.Wait).Hosts)),
		MayAct: c.Run == "" && v.session.May(v.project, events.RoleMember) == nil,
	}
	shown.LastRun = c.Run
	for _, attempt := range c.Attempts {
		shown.LastRun = cmp.Or(attempt.Run, shown.LastRun)
	}
	switch {
	case c.Status == events.CardFailed && c.Reason.Stops():
		shown.Standing = standing{stopped, stopWords[c.Reason]}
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
		if slices.ContainsFunc(c.Cards, func(shown card) bool { return shown.Standing != c.standing }) {
			c.Word += " or stopped"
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
	page := cardPage{card: v.cardOf(found)}
	if page.LastRun != "" {
		page.Printed = cardsOutput(found, v.form.number("attempt"))
	}
	return v.render("card", found.Title, page)
}

// cardsOutput is the end of what one attempt printed, or if the card has no such attempt, all of them.
func cardsOutput(c wire.Card, number int) *outputPanel {
	panel := &outputPanel{Page: "cards/" + string(c.ID), File: string(c.ID)}
	attempts := c.Attempts
	// A card that is retried has more to show after its output had ended.
	if len(attempts) > 0 {
		panel.Version = strconv.Itoa(attempts[len(attempts)-1].Number)
	}
	if at := slices.IndexFunc(attempts, func(a events.CardAttempt) bool { return a.Number == number }); at >= 0 {
		panel.Attempt, attempts = number, attempts[at:at+1]
	}
	for _, attempt := range attempts {
		// A crew's members share their offsets, so only the span of a started card is its own.
		if attempt.LogTo != nil && c.Start {
			panel.Offset += *attempt.LogTo - attempt.LogFrom
		}
	}
	panel.Offset = max(0, panel.Offset-outputShown)
	return panel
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
	_, err := client.Do(v.ctx, v.api, op.DropCard, v.cardPath(), wire.CardRemoval{IfUnclaimed: true})
	if wire.Is(err, events.NotFound) {
		err = events.Problemf(events.Conflict, "", "the card was closed meanwhile, so it was not removed")
	}
	return v.done(err, "Removed the card", "")
}

func (v *visit) cancelCard() error {
	_, err := v.api.CancelCard(v.ctx, v.project, v.cardPath().Card)
	return v.done(err, "Cancelled the card", "")
}

func (v *visit) retryCard() error {
	_, err := v.api.RetryCard(v.ctx, v.project, v.cardPath().Card)
	return v.done(err, "Put the card back on the board", "")
}
