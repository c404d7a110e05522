package render

import (
	"cmp"
	"fmt"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

func cardStanding(p *display.Printer, c wire.Card) string {
	claim, held := wire.OrZero(c.Claim), c.Status == events.CardHeld
	return joined(when(held, "by %s", claim.By), when(held && !claim.LeaseUntil.IsZero(), "lease ends %s", p.Relative(claim.LeaseUntil)),
		when(held && c.CancelledBy != "", "being stopped, as %s cancelled it", c.CancelledBy),
		when(c.ClosedAt.IsZero() && c.Failures > 0, "%d of %d attempts spent", c.Failures, c.AttemptLimit()),
		string(c.Reason), cmp.Or(wire.OrZero(c.Wait).Message, c.Message))
}

func costText(cost float64) string { return when(cost > 0, "%s", events.FormatCost(cost)) }

// CardList is a table. A card's id is given whole, since a step's card starts like its run's others.
func CardList(p *display.Printer, cards []wire.Card) {
	table := p.Table("CARD", "STATUS", "TITLE", "PROFILE", "REPO", "ADDED", "DETAIL")
	for _, c := range cards {
		detail := joined(when(c.Priority != 0, "priority %d", c.Priority), cardStanding(p, c))
		table.Row(c.ID, display.State(c.Status), display.Clip(c.Title, 50), c.Profile, c.Repo, c.CreatedAt, display.Clip(detail, 100))
	}
	table.Print()
}

// CardDetails is a card with its attempts and its body.
func CardDetails(p *display.Printer, c wire.Card) {
	t := p.Table()
	t.Field("Card", c.ID)
	t.Field("Title", c.Title)
	t.Field("Status", display.State(c.Status))
	t.Field("Detail", cardStanding(p, c))
	t.Field("Profile", string(c.Profile)+when(c.Start, ", which the card starts"))
	t.Field("Repository", c.Repo)
	t.Field("Priority", when(c.Priority != 0, "%d", c.Priority))
	t.Field("Key", c.Key)
	t.Field("Opened by", when(c.Run != "", "step %s of run %s", c.Step, words.ShortID(c.Run)))
	t.Field("Added", byWhom(p, c.CreatedAt, c.CreatedBy))
	t.Field("Closed", c.ClosedAt)
	t.Field("Cost", costText(c.Cost))
	t.Field("Output", c.Output)
	for _, a := range c.Attempts {
		if tree := a.Worktree; tree != nil {
			t.Field(fmt.Sprint("Worktree ", a.Number), joined("branch "+tree.Branch, fmt.Sprintf("from %.12s", tree.Commit), when(tree.Head != "", "to %.12s", tree.Head),
				when(tree.Path != "", "kept at %s until %s: %s", tree.Path, p.When(tree.KeptUntil), tree.KeptBecause)))
		}
	}
	t.Print()
	if len(c.Attempts) > 0 {
		p.Line("")
		cardAttempts(p, c.Attempts)
	}
	if c.Body != "" {
		p.Line("")
		p.Text("", c.Body)
	}
}

func cardAttempts(p *display.Printer, attempts []events.CardAttempt) {
	table := p.Table("ATTEMPT", "STATUS", "BY", "RUN", "STARTED", "TOOK", "COST", "DETAIL")
	for _, a := range attempts {
		took := when(!a.FinishedAt.IsZero(), "%s", words.Duration(a.FinishedAt.Sub(a.StartedAt)))
		table.Row(a.Number, display.State(a.Status), cmp.Or(string(a.Host), string(a.By)), words.ShortID(a.Run), a.StartedAt, took, costText(a.Cost),
			display.Clip(joined(string(a.Reason), a.Message), 100))
	}
	table.Print()
}
