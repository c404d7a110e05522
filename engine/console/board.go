package console

import (
	"strings"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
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
	Why, Remedy string
}

const cardsInColumn = 12

func (v *visit) board() error {
	columns := []column{
		{standing: standing{idle, "Open"}, status: events.CardOpen},
		{standing: standing{waiting, "Waiting"}, status: events.CardWaiting},
		{standing: standing{busy, "Claimed"}, status: events.CardHeld},
		{standing: standing{good, "Done"}, status: events.CardDone},
		{standing: standing{bad, "Failed"}, status: events.CardFailed},
	}
	page, outlooks := boardPage{Suggestions: v.fleetSuggestions().lists()}, map[events.CardSpec]string{}
	for i := range columns {
		c := &columns[i]
		cursor := v.Query.Get(string(c.status))
		cards, err := v.api.Cards(v.ctx, v.project, wire.CardQuery{Paging: wire.Paging{Limit: cardsInColumn, Cursor: cursor}, Status: c.status})
		if err != nil {
			return err
		}
		for _, listed := range cards.Items {
			shown := card{Card: listed, Why: listed.Message, Remedy: remedyFor(listed.Reason)}
			if listed.Status == events.CardOpen {
				shown.Why = strings.TrimSpace(sentence(shown.Why) + " " + v.outlook(listed, outlooks))
			}
			c.Cards = append(c.Cards, shown)
		}
		c.More = listingOf(v, string(c.status), cards).Next
		if len(c.Cards) > 0 || cursor != "" {
			page.Columns = columns
		}
	}
	return v.render("board", "Board", page)
}

// outlook says what an open card waits for. It asks once for each pair of profile and repository.
func (v *visit) outlook(c wire.Card, known map[events.CardSpec]string) string {
	if c.Run != "" {
		return "A host has the work, and its worker has yet to claim the card."
	}
	needs := events.CardSpec{Profile: c.Profile, Repo: c.Repo}
	if known[needs] != "" {
		return known[needs]
	}
	known[needs] = "Waits for a board worker to start and claim it."
	closest, err := client.Do(v.ctx, v.api, op.HostEligibility, op.Path{}, wire.EligibilityQuery{Paging: wire.Paging{Limit: 1}, Project: v.project, Profile: c.Profile, Repo: c.Repo})
	switch {
	case err != nil:
	case len(closest.Items) == 0:
		known[needs] = "No host serves this project."
	case lookUp(eligibilities, closest.Items[0].State).Tone != good:
		known[needs] = "No host could start a worker for it now: " + closest.Items[0].Sentence + "."
	}
	return known[needs]
}

func (v *visit) addCard() error {
	_, err := v.api.AddCard(v.ctx, v.project, events.CardSpec{
		Title: v.form.text("title"), Body: v.form.text("body"),
		Profile: textOf[events.ProfileName](v.form, "profile"), Repo: textOf[events.RepoName](v.form, "repo"),
	})
	return v.done(err, "Added the card", "")
}

func (v *visit) dropCard() error {
	return v.done(v.api.DropCard(v.ctx, v.project, events.CardID(v.r.PathValue("card"))), "Removed the card", "")
}
