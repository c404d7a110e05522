package explain

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// card returns the card with this id or key, or nil.
func (t *inquiry) card(name string) *projections.Card {
	ids := []events.CardID{events.CardID(name)}
	t.look(func(_ *projections.State, p *projections.Project) { ids = append(ids, events.KeyedCardID(p.ID, name)) })
	for _, id := range ids {
		card, err := t.view.Card(t.ctx, t.project, id)
		if !wire.Is(err, events.NotFound) {
			t.fail(err)
			return card
		}
	}
	for _, id := range ids {
		if card := t.olderCard(id); card != nil {
			return card
		}
	}
	return nil
}

// tellCard reports whether there is such a card. It reads the card's own record, which outlasts a trim.
func (t *inquiry) tellCard(name string) bool {
	card := t.card(name)
	if card == nil {
		return false
	}
	if run := t.run(card.Run); run != nil {
		t.conclude("Card %s is that of step %s, and is %s%s", card.ID, card.Step, card.Status, because(card.Reason, card.Message))
		t.tellAttempts(run)
		return true
	}
	added := t.line(card.CreatedAt, 0, say("Card %.200q was added%s, %s", card.Title, by(card.CreatedBy), demandOf(card.CardSpec)))
	if untold := card.Claims - len(card.Attempts); untold > 0 {
		added.Details = []string{say("Its first %s no longer on record", words.Counted(untold, "attempt is", "attempts are"))}
	}
	since := slices.IndexFunc(card.Attempts, func(a events.CardAttempt) bool { return !a.StartedAt.Before(card.RetriedAt) })
	if since < 0 {
		since = len(card.Attempts)
	}
	t.tellClaims(card.Attempts[:since])
	if !card.RetriedAt.IsZero() {
		t.line(card.RetriedAt, 0, say("It was retried, with %s to spend", words.Count(card.AttemptLimit(), "attempt")))
	}
	t.tellClaims(card.Attempts[since:])
	subject := fmt.Sprintf("Card %.80q", card.Title)
	switch {
	case !card.ClosedAt.IsZero():
		t.conclude("%s was closed as %s at %s, after %s%s", subject, card.Status, words.Clock(card.ClosedAt), words.Count(card.Claims, "attempt"), because(card.Reason, card.Message))
		if card.Status != events.CardDone {
			t.atPresent("`belfry card retry %s` puts it back on the board", card.ID)
		}
	case card.Claim != nil:
		t.conclude("%s has been claimed by %s for %s%s", subject, card.Claim.By, span(t.now.Sub(wire.OrZero(lastOf(card.Attempts)).StartedAt)), at("; its lease ends at ", card.Claim.LeaseUntil))
		if card.CancelledBy != "" {
			t.atPresent("It was cancelled by %s, and closes when its work has stopped", card.CancelledBy)
		}
	default:
		t.tellOpenCard(subject, card)
	}
	if card.ClosedAt.IsZero() && card.Failures > 0 {
		t.atPresent("It has spent %d of its %s", card.Failures, words.Count(card.AttemptLimit(), "attempt"))
	}
	if card.Cost > 0 {
		t.conclude("It has cost %s", events.FormatCost(card.Cost))
	}
	return true
}

func demandOf(spec events.CardSpec) string {
	text := "for " + cmp.Or(after("a worker of profile ", spec.Profile), "any worker")
	if spec.Start {
		text = "to start profile " + string(spec.Profile)
	}
	text += after(" in ", spec.Repo)
	if spec.Priority != 0 {
		text += fmt.Sprintf(", at priority %d", spec.Priority)
	}
	return text
}

func (t *inquiry) tellClaims(attempts []events.CardAttempt) {
	for _, a := range attempts {
		t.tellClaim(a)
	}
}

func (t *inquiry) tellClaim(a events.CardAttempt) {
	claimed := t.line(a.StartedAt, 0, say("Attempt %d began: it was claimed by %s", a.Number, a.By))
	// A host schedule's run may be another project's.
	if run := t.run(a.Run); run != nil {
		claimed.Run, claimed.Details = run.ID, []string{say("That is in run %s of %s", run.ID, workOfRun(run))}
	}
	if a.Status == events.Running {
		return
	}
	how := string(a.Status)
	if a.Status == events.Skipped {
		how = "ended, and does not count,"
	}
	end := t.line(a.FinishedAt, 0, say("Attempt %d %s%s%s", a.Number, how, resultOf(events.Result{StartedAt: a.StartedAt, FinishedAt: a.FinishedAt, ExitCode: a.ExitCode}), because(a.Reason, a.Message)))
	end.Details = worktreeOf(a.Worktree)
	if a.Cost > 0 {
		end.Details = append(end.Details, say("It cost %s", events.FormatCost(a.Cost)))
	}
}

func (t *inquiry) tellOpenCard(subject string, card *projections.Card) {
	var wait events.Wait
	t.look(func(s *projections.State, p *projections.Project) {
		wait = wire.OrZero(cmp.Or(card.Backoff(), s.CardWait(p, card.Group(), t.now)))
	})
	t.conclude("%s is open, and has been on the board for %s%s", subject, span(t.now.Sub(card.PlacedAt())), because(wait.Reason, wait.Message))
	t.story.Now = append(t.story.Now, passedOver(wait.PassedOver)...)
	if remedy := projections.CardRemedy(wait.Reason); remedy != "" {
		t.atPresent("To move it on, %s", remedy)
	}
}
