package events

import (
	"maps"
	"slices"
	"time"
)

// Role is what a token may do in its project.
type Role string

const (
	RoleViewer Role = "viewer"
	RoleMember Role = "member"
	RoleEditor Role = "editor"
	RoleAdmin  Role = "admin"
	// RoleScheduler is held by no token: it is the principal as which schedules call endpoints.
	RoleScheduler Role = "scheduler"
	// RoleHost is the role of a join token.
	RoleHost Role = "host"
)

var rolesRising = []Role{RoleViewer, RoleMember, RoleEditor, RoleAdmin}

// Includes reports whether r may do all that other may.
func (r Role) Includes(other Role) bool {
	least := slices.Index(rolesRising, other)
	return r == other || least >= 0 && slices.Index(rolesRising, r) >= least
}

// Check reports a role that a project's token cannot have.
func (r Role) Check() error { return checkOneOf("", r, rolesRising...) }

// Autonomy bounds how much a project runs at once and how long it waits.
type Autonomy struct {
	Concurrency       int     `json:"concurrency" doc:"Most runs at work at once; 0 is no limit"`
	ParkedConcurrency int     `json:"parked_concurrency" doc:"Most runs that may wait for a machine at once"`
	NoHostTTLHours    float64 `json:"no_host_ttl_hours" doc:"How long a step may wait for a machine, for room, or for a silent host"`
	ClaimTTLMinutes   float64 `json:"claim_ttl_minutes" doc:"How long a dispatched crew has to claim its card"`
}

// NoHostTTL is NoHostTTLHours as a duration.
func (a Autonomy) NoHostTTL() time.Duration {
	return time.Duration(a.NoHostTTLHours * float64(time.Hour))
}

// ClaimTTL is ClaimTTLMinutes as a duration.
func (a Autonomy) ClaimTTL() time.Duration {
	return time.Duration(a.ClaimTTLMinutes * float64(time.Minute))
}

// Settings are a project's.
type Settings struct {
	Autonomy Autonomy         `json:"autonomy"`
	Budget   Budget           `json:"budget,omitzero"`
	Alerts   []AlertSink      `json:"alerts,omitempty" doc:"Where alerts go"`
	Locks    map[LockName]int `json:"locks,omitempty" doc:"How many may hold each lock at once; 1 for a lock that is not listed"`
}

// DefaultSettings are those of a new project.
func DefaultSettings() Settings {
	return Settings{Autonomy: Autonomy{ParkedConcurrency: 50, NoHostTTLHours: 6, ClaimTTLMinutes: 60}}
}

// SettingsPatch changes the settings that it names. Alerts and locks are replaced whole.
type SettingsPatch struct {
	Autonomy AutonomyPatch     `json:"autonomy,omitzero"`
	Budget   BudgetPatch       `json:"budget,omitzero"`
	Alerts   *[]AlertSink      `json:"alerts,omitempty"`
	Locks    *map[LockName]int `json:"locks,omitempty"`
}

// AutonomyPatch is the part of a SettingsPatch that changes Autonomy.
type AutonomyPatch struct {
	Concurrency       *int     `json:"concurrency,omitempty"`
	ParkedConcurrency *int     `json:"parked_concurrency,omitempty"`
	NoHostTTLHours    *float64 `json:"no_host_ttl_hours,omitempty"`
	ClaimTTLMinutes   *float64 `json:"claim_ttl_minutes,omitempty"`
}

// With returns the patched settings, checked.
func (s Settings) With(patch SettingsPatch) (Settings, error) {
	was, change := s.Autonomy, patch.Autonomy
	next := Settings{Autonomy: Autonomy{
		Concurrency:       orDefault(change.Concurrency, was.Concurrency),
		ParkedConcurrency: orDefault(change.ParkedConcurrency, was.ParkedConcurrency),
		NoHostTTLHours:    orDefault(change.NoHostTTLHours, was.NoHostTTLHours),
		ClaimTTLMinutes:   orDefault(change.ClaimTTLMinutes, was.ClaimTTLMinutes),
	}}
	var badBudget error
	next.Budget, badBudget = s.Budget.with(patch.Budget)
	err := first(Within("autonomy", next.Autonomy.check()), Within("budget", badBudget), checkEach("alerts", orDefault(patch.Alerts, s.Alerts), MaxSinks, func(sink AlertSink) error {
		sink, err := sink.Checked()
		next.Alerts = append(next.Alerts, sink)
		return err
	}))
	if locks := orDefault(patch.Locks, s.Locks); len(locks) > 0 {
		next.Locks = maps.Clone(locks)
		err = first(err, checkLength("locks", len(locks), 10*MaxListItems, "items"))
	}
	for _, name := range slices.Sorted(maps.Keys(next.Locks)) {
		err = first(err, Within("locks", name.Check()), checkRange("locks."+string(name), next.Locks[name], 1, 1000000))
	}
	return next, err
}

func (a Autonomy) check() error {
	return first(
		checkRange("concurrency", a.Concurrency, 0, 10000000),
		checkRange("parked_concurrency", a.ParkedConcurrency, 0, 10000000),
		checkRange("no_host_ttl_hours", a.NoHostTTLHours, 0.000001, 24*366),
		checkRange("claim_ttl_minutes", a.ClaimTTLMinutes, 0.0001, 60*24*366),
	)
}

// ProjectCreated starts a project with DefaultSettings.
type ProjectCreated struct {
	About
	ID ProjectID `json:"project_id"`
}

// ProjectConfigured carries all of the settings.
type ProjectConfigured struct {
	About
	Settings Settings `json:"settings"`
}

// ProjectPaused makes recurring occurrences skip, and holds once triggers and retries.
type ProjectPaused struct{ About }

// ProjectResumed undoes ProjectPaused.
type ProjectResumed struct{ About }
