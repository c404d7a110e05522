package view

import (
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// A list leaves out the steps of a run that has more than this.
const (
	mostStepsListed = 20
	mostBytesListed = 100 << 10
)

// Run copies a live or finished run, with its steps and up to wire.MaxItemsShown items.
func Run(r *projections.Run) wire.Run {
	shown := withoutSteps(r)
	shown.Steps = Steps(r, withFewItems(r.Steps))
	return shown
}

// RunRow is Run for a list.
func RunRow(r *projections.Run) wire.Run {
	shown := withoutSteps(r)
	if len(r.Steps) > mostStepsListed {
		return shown
	}
	bytes := 0
	for _, step := range r.Steps {
		bytes += len(step.Inputs) + len(step.Item) + len(step.Output)
	}
	if bytes <= mostBytesListed {
		shown.Steps = Steps(r, r.Steps)
	}
	return shown
}

func withoutSteps(r *projections.Run) wire.Run {
	shown := wire.Run{
		ID: r.ID, ScheduleID: wire.OrNull(r.ScheduleID), Request: r.Request, Target: r.Target, Inputs: r.Inputs, Status: r.Status,
		Attempt: r.Attempt, CreatedAt: r.CreatedAt, StartedAt: r.StartedAt(), FinishedAt: wire.TimeOrNull(r.EndedAt()), Card: r.CardID, Cost: r.Cost, RerunOf: r.RerunOf,
		Project: r.Project, Schedule: r.Schedule, Host: r.Host, HostSchedule: r.HostSchedule, Cause: r.Cause, By: r.By,
		DueAt: r.DueAt, Version: r.Version, Locks: r.Locks, Blocker: r.Blocker, StepCount: r.StepCount(),
		Event: r.Event.WithoutBody(), Pings: r.Pings, FailedOnly: r.FailedOnly, Erased: r.Erased,
	}
	shown.Phase, shown.Reason, shown.Message = r.Standing()
	if r.Status == events.Failed || r.Status == events.Skipped {
		shown.ErrorMessage = new(r.Message)
		if r.Message == "" {
			*shown.ErrorMessage = string(r.Reason)
		}
	}
	if late, known := r.Lateness(); known {
		shown.LateMs = new(late.Milliseconds())
	}
	spread, cancelled := false, r.Status == events.Running && !r.Forced && wire.OrZero(r.Stopping).Reason == events.Cancelled
	for _, step := range r.Steps {
		if step.Host != "" {
			spread = spread || shown.Host != "" && shown.Host != step.Host
			shown.Host = step.Host
		}
		if step.Unplaced() {
			shown.Unplaced++
		}
		if cancelled && step.Final() && step.Phase != events.PhaseDone {
			shown.CleaningUp = true
		}
	}
	if spread {
		shown.Host = ""
	}
	return shown
}

// Card copies a card.
func Card(c *projections.Card) wire.Card {
	return wire.Card{
		ID: c.ID, CardSpec: c.CardSpec, Status: c.Status, CreatedAt: c.CreatedAt, CreatedBy: c.CreatedBy, Claim: c.Claim,
		ClosedAt: c.ClosedAt, Reason: c.Reason, Message: c.Message, Output: c.Output, Run: c.Run, Step: c.Step, Wait: c.Wait,
	}
}
