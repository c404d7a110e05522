package console

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func init() {
	inProject["GET settings"] = (*visit).settings
	inProject["POST settings"] = (*visit).saveSettings
}

// settingsPage has each setting as it is typed, by its name in the API.
type settingsPage struct{ Typed map[string]string }

// Field is a setting's control.
func (p settingsPage) Field(name, label string) *field {
	return &field{Name: name, Label: label, Value: p.Typed[name]}
}

func (v *visit) settings() error {
	s, err := v.api.Settings(v.ctx, v.project)
	if err = cmp.Or(v.session.May(v.project, events.RoleAdmin), err); err != nil {
		return err
	}
	var locks []string
	for _, name := range slices.Sorted(maps.Keys(s.Locks)) {
		locks = append(locks, fmt.Sprintf("%s=%d", name, s.Locks[name]))
	}
	var cost string
	if s.Budget.DailyCost > 0 {
		cost = events.FormatCost(s.Budget.DailyCost)
	}
	length := func(d time.Duration) string { return secs(max(1, int(d.Round(time.Second)/time.Second))) }
	v.Live = false
	return v.render("settings", "Settings", settingsPage{map[string]string{
		"autonomy.concurrency":        typed(s.Autonomy.Concurrency),
		"autonomy.parked_concurrency": strconv.Itoa(s.Autonomy.ParkedConcurrency),
		"autonomy.no_host_ttl_hours":  length(s.Autonomy.NoHostTTL()),
		"autonomy.claim_ttl_minutes":  length(s.Autonomy.ClaimTTL()),
		"budget.daily_cost":           cost,
		"budget.daily_cards":          typed(s.Budget.DailyCards),
		"budget.timezone":             s.Budget.Timezone,
		"locks":                       strings.Join(locks, ", "),
	}})
}

// readEdited is nil for a field that is as it was shown, so that a save keeps what others have changed meanwhile.
func readEdited[T any](f *form, name string, read func(string) T) *T {
	if f.text(name) == f.text("was:"+name) {
		return nil
	}
	return new(read(name))
}

func (v *visit) saveSettings() error {
	f, defaults := v.form, events.DefaultSettings().Autonomy
	patch := events.SettingsPatch{
		Autonomy: events.AutonomyPatch{
			Concurrency: readEdited(f, "autonomy.concurrency", f.number),
			ParkedConcurrency: readEdited(f, "autonomy.parked_concurrency", func(name string) int {
				return *cmp.Or(f.ifGiven(name, f.number), &defaults.ParkedConcurrency)
			}),
			NoHostTTLHours:  readEdited(f, "autonomy.no_host_ttl_hours", f.lengthIn(time.Hour, defaults.NoHostTTLHours)),
			ClaimTTLMinutes: readEdited(f, "autonomy.claim_ttl_minutes", f.lengthIn(time.Minute, defaults.ClaimTTLMinutes)),
		},
		Budget: events.BudgetPatch{
			DailyCost: readEdited(f, "budget.daily_cost", f.amount), DailyCards: readEdited(f, "budget.daily_cards", f.number), Timezone: readEdited(f, "budget.timezone", f.text),
		},
		Locks: readEdited(f, "locks", f.editedLocks),
	}
	if f.err != nil {
		return f.err
	}
	_, err := v.api.PatchSettingsWith(v.ctx, v.project, patch, wire.SettingsQuery{MergeLocks: true})
	return v.done(err, "Saved the settings", "settings")
}

// lengthIn reads a length of time as a number of units.
func (f *form) lengthIn(unit time.Duration, ifEmpty float64) func(string) float64 {
	return func(name string) float64 {
		if f.text(name) == "" {
			return ifEmpty
		}
		length := time.Duration(f.seconds(name)) * time.Second
		if length < time.Second || length > 366*24*time.Hour {
			f.fail(name, "is not between a second and a year", "write it like 15m or 6h")
		}
		return float64(length) / float64(unit)
	}
}

func (f *form) amount(name string) float64 {
	amount, err := strconv.ParseFloat(cmp.Or(f.text(name), "0"), 64)
	if err != nil || math.IsNaN(amount) || math.IsInf(amount, 0) {
		f.fail(name, "is not a number", "write it like 12.50")
	}
	return amount
}

func (f *form) lockCounts(name string) map[events.LockName]int {
	counts := map[events.LockName]int{}
	for _, item := range linesOf[string](f, name) {
		lock, text, _ := strings.Cut(item, "=")
		count, err := strconv.Atoi(strings.TrimSpace(text))
		if err != nil {
			f.fail(name, "has a lock with no count", "write each like database=2")
		}
		counts[events.LockName(strings.TrimSpace(lock))] = count
	}
	return counts
}

// editedLocks are the counts that changed. One that was removed returns to 1.
func (f *form) editedLocks(name string) map[events.LockName]int {
	counts := f.lockCounts(name)
	for lock, was := range f.lockCounts("was:" + name) {
		if count, kept := counts[lock]; !kept {
			counts[lock] = 1
		} else if count == was {
			delete(counts, lock)
		}
	}
	return counts
}
