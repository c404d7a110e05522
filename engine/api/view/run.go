package view

import (
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// mostStepsListed keeps a page of long workflows small.
const mostStepsListed = 20

// Run copies a live or finished run, with all of its steps.
func Run(r *projections.Run) wire.Run { return runWithin(r, len(r.Steps)) }

// RunRow is Run for a list.
func RunRow(r *projections.Run) wire.Run { return runWithin(r, mostStepsListed) }

func runWithin(r *projections.Run, mostSteps int) wire.Run {
	shown := wire.Run{
		ID: r.ID, ScheduleID: wire.OrNull(r.ScheduleID), Request: r.Request, Target: r.Target, Inputs: r.Inputs, Status: r.Status,
		Attempt: r.Attempt, CreatedAt: r.CreatedAt, StartedAt: r.StartedAt(), FinishedAt: wire.TimeOrNull(r.EndedAt()), RerunOf: r.RerunOf,
		Project: r.Project, Schedule: r.Schedule, Host: r.Host, HostSchedule: r.HostSchedule, Cause: r.Cause, By: r.By,
		DueAt: r.DueAt, Version: r.Version, Locks: r.Locks, Blocker: r.Blocker, StepCount: r.StepCount(),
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
	spread := false
	for _, step := range r.Steps {
		if step.Host != "" {
			spread = spread || shown.Host != "" && shown.Host != step.Host
			shown.Host = step.Host
		}
		if step.Unplaced() {
			shown.Unplaced++
		}
		if len(r.Steps) <= mostSteps {
			shown.Steps = append(shown.Steps, stepOf(step))
		}
	}
	if spread {
		shown.Host = ""
	}
	return shown
}

func stepOf(s *projections.Step) wire.Step {
	shown := wire.Step{
		Step: s.Step, Phase: s.Phase, Attempt: s.Attempt, Try: s.Try, Earlier: s.Earlier, ScriptVersion: s.ScriptVersion,
		Expanded: s.Expanded, Parent: s.Parent, WaitingSince: s.WaitingSince, PassedOver: s.PassedOver,
	}
	shown.Reason, shown.Message = s.Why()
	if s.Phase != events.PhaseDone && s.Phase != events.PhasePending {
		shown.Status = events.Running
	}
	if s.Wait != nil {
		shown.RetryAt, shown.GiveUpAt, shown.PassedOver = s.Wait.RetryAt, s.Wait.GiveUpAt, s.Wait.PassedOver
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
