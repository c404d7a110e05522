package edit

import (
	"fmt"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// SettingsChange builds a patch that names only what was asked for.
type SettingsChange struct {
	Patch events.SettingsPatch
	// MergeLocks keeps the counts that the patch does not name.
	MergeLocks bool
}

// Settings is every setting of a project.
func Settings() []Field[SettingsChange] {
	usual := events.DefaultSettings().Autonomy
	return []Field[SettingsChange]{
		setting("concurrency n", "autonomy.concurrency", "most runs at work at once; 0 (default) is no limit", Int, usual.Concurrency,
			func(a *events.AutonomyPatch) **int { return &a.Concurrency }),
		setting("parked-concurrency n", "autonomy.parked_concurrency", "most runs that may wait for a machine (default 50)", Int, usual.ParkedConcurrency,
			func(a *events.AutonomyPatch) **int { return &a.ParkedConcurrency }),
		setting("no-host-ttl duration", "autonomy.no_host_ttl_hours", "how long a step may wait for a machine (default 6h)", in(time.Hour), usual.NoHostTTLHours,
			func(a *events.AutonomyPatch) **float64 { return &a.NoHostTTLHours }),
		setting("claim-ttl duration", "autonomy.claim_ttl_minutes", "how long a crew has to claim its card (default 1h)", in(time.Minute), usual.ClaimTTLMinutes,
			func(a *events.AutonomyPatch) **float64 { return &a.ClaimTTLMinutes }),
		budget("daily-cost n", "budget.daily_cost", "the day's sum of reported costs that stops cards and agents; 0 (default) is no limit", cost,
			func(b *events.BudgetPatch) **float64 { return &b.DailyCost }),
		budget("daily-cards n", "budget.daily_cards", "most claims of cards in a day; 0 (default) is no limit", Int,
			func(b *events.BudgetPatch) **int { return &b.DailyCards }),
		budget("budget-timezone zone", "budget.timezone", "where the budget's day ends (default the server's zone)", Text[string],
			func(b *events.BudgetPatch) **string { return &b.Timezone }),
		{"alert sink", "alerts", `where alerts go: SERVICE:NAME, then perhaps " on KIND,KIND"; repeatable`, setAlerts,
			func(c *SettingsChange) { c.Patch.Alerts = &[]events.AlertSink{} }},
		{"lock name=n", "locks", "how many may hold a lock at once (default 1); repeatable", setLocks,
			func(c *SettingsChange) { c.Patch.Locks = &map[events.LockName]int{} }},
	}
}

func setting[V any](flag, path, usage string, parse func(string) (V, error), usual V, field func(*events.AutonomyPatch) **V) Field[SettingsChange] {
	f := One(flag, path, usage, Pointer(parse), func(c *SettingsChange) **V { return field(&c.Patch.Autonomy) })
	f.Unset = func(c *SettingsChange) { *field(&c.Patch.Autonomy) = &usual }
	return f
}

func budget[V any](flag, path, usage string, parse func(string) (V, error), field func(*events.BudgetPatch) **V) Field[SettingsChange] {
	f := One(flag, path, usage, Pointer(parse), func(c *SettingsChange) **V { return field(&c.Patch.Budget) })
	f.Unset = func(c *SettingsChange) { *field(&c.Patch.Budget) = new(V) }
	return f
}

func cost(text string) (float64, error) {
	if value, valid := events.JSON(text).AsCost(); valid {
		return value, nil
	}
	return 0, fmt.Errorf("%.40q is not a number from 0 to %g", text, events.MaxCost)
}

func in(unit time.Duration) func(string) (float64, error) {
	return func(text string) (float64, error) {
		d, err := words.ParseDuration(text)
		return float64(d) / float64(unit), err
	}
}

func setLocks(c *SettingsChange, given []string) error {
	locks := map[events.LockName]int{}
	for _, pair := range given {
		name, text, _ := strings.Cut(pair, "=")
		count, err := Int(text)
		if err != nil {
			return fmt.Errorf("%.80q is not a name and a count; write it like database=2", pair)
		}
		locks[events.LockName(name)] = count
	}
	c.Patch.Locks, c.MergeLocks = &locks, c.Patch.Locks == nil // It is not nil after --unset.
	return nil
}
