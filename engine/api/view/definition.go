// Package view copies the state's structs into the API's types.
package view

import (
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Schedule copies a schedule out of the state.
func Schedule(project events.ProjectID, s *projections.Schedule) wire.Schedule {
	due, retryAttempt := s.Next()
	shown := wire.Schedule{
		ID: s.ID, ProjectID: project, Name: s.Name, Enabled: s.Enabled(), Trigger: s.Trigger, Target: s.Target, Inputs: s.Inputs,
		NextDueAt: wire.TimeOrNull(due), LastFiredAt: wire.TimeOrNull(s.LastFiredAt), LastRun: wire.OrNull(s.LastRun),
		OnOverlap: s.Policy.OnOverlap, QueueCap: wire.OrNull(s.Policy.QueueCap), MaxAttempts: s.Policy.MaxAttempts,
		RetryBackoffSecs: s.Policy.RetryBackoffSecs, CatchUp: s.Policy.CatchUp, RetryAttempt: retryAttempt,
		CreatedAt: s.CreatedAt, UpdatedAt: s.UpdatedAt, Options: s.Spec().Options,
		UpdatedBy: s.UpdatedBy, Paused: s.Paused, LastSuccessAt: s.LastSuccessAt, Recent: s.RecentStatuses(), RecentStopped: s.RecentStopped(),
		ActiveRuns: s.Going().Len(), QueuedRuns: s.Queued().Len(),
	}
	shown.Alerts = s.CurrentAlerts()
	if s.Policy.JitterSecs > 0 {
		shown.NextFireAt = s.FireAt()
	}
	return shown
}

// Script copies a script's draft.
func Script(s *projections.Script) wire.Script {
	return wire.Script{Name: s.Name, Source: s.Source, Bytes: len(s.Source), Version: s.Version, UpdatedAt: s.UpdatedAt, UpdatedBy: s.UpdatedBy}
}

// Plan copies a plan. It shares the steps and the scripts' text, which never change.
func Plan(p *projections.Plan) *wire.Plan {
	plan := &wire.Plan{Version: p.Version, WorkflowSpec: events.WorkflowSpec{Inputs: p.Inputs, Steps: p.Steps}, Scripts: map[events.SourceName]wire.Script{}}
	if p.KeepGoing {
		plan.FailFast = new(false)
	}
	for name, script := range p.Scripts {
		plan.Scripts[name] = Script(script)
	}
	return plan
}
