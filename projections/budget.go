package projections

import (
	"math"
	"time"

	"github.com/belfry/belfry/events"
)

// Usage is what a project has used of one day's budget.
type Usage struct {
	DayEnds time.Time `json:"day_ends_at"`
	Cost    float64   `json:"cost,omitempty"`
	Cards   int       `json:"cards,omitempty"`
	// Costly has the work that reported a cost, by Step.WorkName.
	Costly map[string]bool `json:"costly,omitempty"`
	// Alerted is the budget that was last exhausted on this day.
	Alerted events.Budget `json:"alerted,omitzero"`
}

// Exhaustion says why a project makes no new claims or starts.
type Exhaustion struct {
	Message string    `json:"message"`
	Since   time.Time `json:"since"`
	Until   time.Time `json:"until"`
}

// BudgetRemedy is for all that a budget holds back.
const BudgetRemedy = "wait for the day to end, or raise it with `belfry settings set --daily-cost` or `--daily-cards`"

// UsageAt is empty once the day of the latest use has ended.
func (p *Project) UsageAt(now time.Time) Usage {
	if now.Before(p.Usage.DayEnds) {
		return p.Usage
	}
	return Usage{}
}

func (p *Project) usageOfDay(ends time.Time) *Usage {
	if !p.Usage.DayEnds.Equal(ends) {
		p.Usage = Usage{DayEnds: ends}
	}
	return &p.Usage
}

// addCost rounds, so that ten costs of 0.1 reach a budget of 1.
func addCost(a, b float64) float64 { return math.Round((a+b)*1e9) / 1e9 }

// WorkName tells a live step's profile, crew or script from any other in its project.
func (s *Step) WorkName() string {
	switch kind, name := s.Work(); {
	case name != "":
		return string(kind) + " " + string(name)
	case s.Script != "":
		return "script " + string(s.Script)
	}
	return s.run.Target.String() + " " + string(s.Definition().ID)
}

func (s *State) reportCost(p *Project, e *events.CostReported) {
	usage := p.usageOfDay(e.DayEnds)
	usage.Cost = addCost(usage.Cost, e.Cost)
	if e.Work != "" {
		if usage.Costly == nil {
			usage.Costly = map[string]bool{}
		}
		usage.Costly[e.Work] = true
	}
	if run := s.Runs[e.Run]; run != nil {
		s.touch(run)
		run.Cost = addCost(run.Cost, e.Cost)
	}
	if card := p.Cards[e.Card]; card != nil {
		s.changeCard(card, func() {
			card.Cost = addCost(card.Cost, e.Cost)
			card.changeAttempt(func(a *events.CardAttempt) { a.Cost = addCost(a.Cost, e.Cost) })
		})
	}
}

func (s *State) exhaust(p *Project, exhausted *Exhaustion) {
	s.timers.set(p.Order, p, false)
	p.Exhausted = exhausted
	if exhausted != nil {
		p.Usage.Alerted = p.Settings.Budget
	}
	s.timers.set(p.Order, p, true)
}
