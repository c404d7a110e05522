package check

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// card is one that a person added, for as long as it is on the board.
type card struct {
	// attemptsLeft counts the present one.
	attemptsLeft int
	starts       bool
	// holder is empty while it is open.
	holder events.Actor
	// run is the one that it started for its present attempt.
	run events.RunID
	// retryAt is set while it waits after a failed attempt.
	retryAt time.Time
}

func newCard(spec events.CardSpec) *card {
	return &card{attemptsLeft: cmp.Or(spec.MaxAttempts, 3), starts: spec.Start}
}

// usage is what a project has used of one day's budget.
type usage struct {
	dayEnds time.Time
	cost    float64
	claims  int
}

// usageAt forgets a day that has ended, so that it stays over though the clock be set back.
func (p *project) usageAt(now time.Time) *usage {
	if !now.Before(p.usage.dayEnds) {
		p.usage = usage{}
	}
	return &p.usage
}

func (p *project) countUse(dayEnds time.Time, cost float64, claims int) {
	if !p.usage.dayEnds.Equal(dayEnds) {
		p.usage = usage{dayEnds: dayEnds}
	}
	p.usage.cost = math.Round((p.usage.cost+cost)*1e9) / 1e9 // Or ten costs of 0.1 would not reach 1.
	p.usage.claims += claims
}

func (c *Checker) requireBudget(p *project, id events.CardID) {
	used, limit := p.usageAt(c.at), p.budget
	if limit.DailyCost > 0 && used.cost >= limit.DailyCost || limit.DailyCards > 0 && used.claims >= limit.DailyCards {
		c.breaks(OnlyWhenDue, "card %s is taken up past the daily budget, after a cost of %g and %d claims", id, used.cost, used.claims)
	}
}

// onCard passes over a step's card, which has no record of its own.
func (c *Checker) onCard(id events.CardID, use func(*project, *card)) {
	if _, _, ofStep := id.Step(); !ofStep {
		c.onProject(func(p *project) { on(c, "open card", p.cards, id, func(found *card) { use(p, found) }) })
	}
}

func (c *Checker) takeForCard(event events.Event) {
	switch e := event.(type) {
	case *events.CardAdded:
		c.addCard(e.Card, e.CardSpec)
	case *events.CardRetried:
		c.addCard(e.Card, e.CardSpec)
	case *events.CardClaimed:
		c.onCard(e.Card, func(p *project, claimed *card) { c.claim(p, claimed, e) })
	case *events.CardReturned:
		c.onCard(e.Card, func(p *project, returned *card) { c.returnCard(p, returned, e) })
	case *events.CardReady:
		c.onCard(e.Card, func(_ *project, ready *card) {
			if c.at.Before(ready.retryAt) {
				c.breaks(OnlyWhenDue, "card %s is ready before %s, when its backoff ends", e.Card, clock(ready.retryAt))
			}
			ready.retryAt = time.Time{}
		})
	case *events.CardStopping:
		c.onCard(e.Card, func(*project, *card) {})
	case *events.CardClosed:
		c.onCard(e.Card, func(p *project, _ *card) { delete(p.cards, e.Card) })
		if run, id, _ := e.Card.Step(); c.runs[run] != nil && c.runs[run].step(id) != nil {
			c.runs[run].step(id).cardFailed = e.Status == events.CardFailed
		}
	case *events.CostReported:
		c.onProject(func(p *project) { p.countUse(e.DayEnds, e.Cost, 0) })
	case *events.BudgetLifted:
		c.onProject(func(p *project) { p.usageAt(c.at) })
	}
}

func (c *Checker) addCard(id events.CardID, spec events.CardSpec) {
	c.onProject(func(p *project) {
		if p.cards[id] != nil {
			c.breaks(NeverTwice, "card %s is put on the board, and is there already", id)
		}
		p.cards[own(id)] = newCard(spec)
	})
}

func (c *Checker) claim(p *project, claimed *card, e *events.CardClaimed) {
	run, _ := e.Worker.Dispatch.Parts()
	switch {
	case claimed.holder == e.By && e.Worker.Dispatch == "":
		return // It renews a lease.
	case claimed.holder != "":
		c.breaks(NeverTwice, "card %s is claimed while %s holds it", e.Card, claimed.holder)
	case claimed.starts && (run == "" || run != claimed.run):
		c.breaks(NeverTwice, "card %s is claimed by other work than it started", e.Card)
	default:
		c.requireBudget(p, e.Card)
	}
	if e.Worker.Dispatch != "" && !claimed.retryAt.IsZero() {
		c.breaks(OnlyWhenDue, "card %s is taken up during its backoff", e.Card)
	}
	claimed.holder, claimed.retryAt = own(e.By), time.Time{}
	p.countUse(e.DayEnds, 0, 1)
}

// faultless are the ends of an attempt that do not count toward max_attempts. The first release gave no reason, and counted none.
var faultless = []events.Reason{"", events.Cancelled, events.Replaced, events.RunEnded, events.DeferredCapacity}

func (c *Checker) returnCard(p *project, returned *card, e *events.CardReturned) {
	spends := !slices.Contains(faultless, e.Reason) && (e.Reason != events.FetchFailed || e.Spent)
	switch {
	case returned.holder == "":
		c.breaks(Coherent, "card %s is returned, and nobody holds it", e.Card)
	case spends && returned.attemptsLeft <= 1:
		c.breaks(NeverTwice, "card %s goes back on the board, past max_attempts", e.Card)
	}
	if spends {
		returned.attemptsLeft--
	}
	if spends || e.Reason == events.FetchFailed {
		returned.run = ""
	}
	if used := p.usageAt(c.at); e.Reason == events.DeferredCapacity && used.claims > 0 {
		used.claims--
	}
	returned.holder, returned.retryAt = "", e.RetryAt
}

func (c *Checker) startCard(r *run, id events.CardID) {
	c.onCard(id, func(p *project, started *card) {
		switch {
		case started.run != "" || started.holder != "":
			c.breaks(NeverTwice, "card %s starts run %s, and is being worked on", id, c.about.Run)
		case !started.starts || p.paused || c.held:
			c.breaks(OnlyWhenDue, "card %s starts run %s, which takes start, and neither a pause nor a hold", id, c.about.Run)
		default:
			c.requireBudget(p, id)
		}
		started.run, r.card = c.about.Run, started
	})
}
