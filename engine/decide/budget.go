package decide

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// budgetDayEnds keeps the end of a day that has begun, so that a change of zone gives no fresh budget.
func (e *Engine) budgetDayEnds(p *projections.Project) time.Time {
	if ends := p.UsageAt(e.now).DayEnds; !ends.IsZero() {
		return ends
	}
	return midnightAfter(e.now, cmp.Or(p.Settings.Budget.Timezone, e.config.DefaultZone))
}

// checkBudget follows each use, each change of the settings, and the end of a day.
func (e *Engine) checkBudget(p *projections.Project) {
	budget, used, about := p.Settings.Budget, p.UsageAt(e.now), events.About{Project: p.Name}
	var what string
	switch {
	case budget.DailyCost > 0 && used.Cost >= budget.DailyCost:
		what = fmt.Sprintf("work has cost %s of %s", events.FormatCost(used.Cost), events.FormatCost(budget.DailyCost))
	case budget.DailyCards > 0 && used.Cards >= budget.DailyCards:
		what = fmt.Sprintf("%d of %s claimed", used.Cards, words.Count(budget.DailyCards, "card"))
	}
	if p.Exhausted != nil && (what == "" || !p.Exhausted.Until.Equal(used.DayEnds) || used.Alerted != budget) {
		e.emit(&events.BudgetLifted{About: about})
	}
	if what == "" || p.Exhausted != nil {
		return
	}
	message := fmt.Sprintf("the daily budget is used up (%s), so no card is claimed or started until %s", what, words.Clock(used.DayEnds))
	e.emit(&events.BudgetExhausted{About: about, Message: message, Until: used.DayEnds})
	if used.Alerted != budget {
		e.raise(about, p.Exhausted.BudgetAlert())
	}
}

// overBudget reports whether the budget keeps a step off its host. Work that has nothing to do with cards or costs goes on.
func overBudget(p *projections.Project, step *projections.Step, offer events.ProfileOffer) bool {
	if p.Exhausted == nil || !step.Run().Limited() || step.Final() {
		return false
	}
	limit := p.Settings.Budget.DailyCost
	return offer.Board || step.Run().CardID != "" || limit > 0 && p.Usage.Cost >= limit && p.Usage.Costly[step.WorkName()]
}

// reportCost completes and records the event. If the value is no cost, it adds that to the message instead.
func (e *Engine) reportCost(reported *events.CostReported, value events.JSON, message *string) {
	cost, valid := value.AsCost()
	if !valid {
		*message = strings.TrimPrefix(fmt.Sprintf("%s; its cost, %.40s, was not counted: a cost is a number from 0 to %g", *message, value, events.MaxCost), "; ")
	}
	if !valid || cost == 0 {
		return
	}
	p := e.state.Projects[reported.Project]
	reported.Cost, reported.DayEnds = cost, e.budgetDayEnds(p)
	e.emit(reported)
	e.checkBudget(p)
}

// reportWorkCost counts the cost in the output of a dispatch, whose step may be nil.
func (e *Engine) reportWorkCost(d *projections.Dispatch, step *projections.Step, ended *hostproto.WorkEnded) {
	value := cmp.Or(ended.Cost, ended.Output.ReportedCost())
	if value == "" {
		return
	}
	run, _ := d.ID.Parts()
	reported := &events.CostReported{About: events.About{Project: d.Project, Run: run}}
	if step != nil {
		reported.Work = step.WorkName()
		if card := step.Run().StartedCard(); card != nil {
			reported.Card = card.ID
		}
	}
	e.reportCost(reported, value, &ended.Message)
}
