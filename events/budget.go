package events

import (
	"cmp"
	"strconv"
	"time"

	"github.com/belfry/belfry/events/trigger"
)

// MaxCost bounds one reported cost, and a budget.
const MaxCost = 1e12

// Budget bounds what a project's work may use in a day. Zero is no limit.
type Budget struct {
	DailyCost  float64 `json:"daily_cost,omitempty" doc:"The sum of reported costs that stops new claims and starts for the day; 0 is no limit"`
	DailyCards int     `json:"daily_cards,omitempty" doc:"Most claims of cards in a day; 0 is no limit"`
	Timezone   string  `json:"timezone,omitempty" doc:"Where the day ends at midnight; the server's zone if left out"`
}

// BudgetPatch is the part of a SettingsPatch that changes the Budget.
type BudgetPatch struct {
	DailyCost  *float64 `json:"daily_cost,omitempty"`
	DailyCards *int     `json:"daily_cards,omitempty"`
	Timezone   *string  `json:"timezone,omitempty"`
}

func (b Budget) with(patch BudgetPatch) (Budget, error) {
	next := Budget{orDefault(patch.DailyCost, b.DailyCost), orDefault(patch.DailyCards, b.DailyCards), orDefault(patch.Timezone, b.Timezone)}
	if _, err := trigger.Zone(cmp.Or(next.Timezone, "UTC")); err != nil {
		return next, Problemf(Invalid, "timezone", "%.80q is not a time zone", next.Timezone).Try("give an IANA name, such as Europe/Berlin")
	}
	return next, first(checkRange("daily_cost", next.DailyCost, 0, MaxCost), checkRange("daily_cards", next.DailyCards, 0, 100000000))
}

// AsCost reads what ReportedCost found. No value costs nothing.
func (j JSON) AsCost() (cost float64, valid bool) {
	if j == "" || j == "null" {
		return 0, true
	}
	cost, err := strconv.ParseFloat(string(j), 64)
	return cost, err == nil && cost >= 0 && cost <= MaxCost
}

// CostReported counts toward the budget of the day that ends at DayEnds.
type CostReported struct {
	About
	Cost float64 `json:"cost"`
	// Card is the one whose attempt had the cost. Work names the profile or script, if a step's own process reported it.
	Card    CardID    `json:"card_id,omitempty"`
	Work    string    `json:"work,omitempty"`
	DayEnds time.Time `json:"day_ends_at"`
}

// BudgetExhausted stops new claims and starts until BudgetLifted, which is due at Until.
type BudgetExhausted struct {
	About
	Message string    `json:"message"`
	Until   time.Time `json:"until"`
}

// BudgetLifted follows the end of the day, or a raise.
type BudgetLifted struct{ About }

// FormatCost writes a cost without an exponent.
func FormatCost(cost float64) string { return strconv.FormatFloat(cost, 'f', -1, 64) }
