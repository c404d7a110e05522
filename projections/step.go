package projections

import (
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// Step is one step of a run.
type Step struct {
	// Step is the definition, filled in from the schedule's.
	events.Step
	ScriptVersion events.Digest `json:"script_version,omitempty"`
	Order         Order         `json:"order"`
	Phase         events.Phase  `json:"phase"`
	// Expanded marks a step that only gathers its children, each of which names it as Parent.
	Expanded bool          `json:"expanded,omitempty"`
	Parent   events.StepID `json:"parent,omitempty"`
	// Item is that of a child of a for_each, and is empty for null.
	Item   events.JSON    `json:"item,omitempty"`
	Review *events.Review `json:"review,omitempty"`
	// CarriedFrom is the run that did the work, if this one took over its result.
	CarriedFrom events.RunID `json:"carried_from,omitempty"`
	// KeepsSlot marks a pending step whose run was just at work, so that no other run takes its concurrency slot between steps.
	KeepsSlot bool `json:"keeps_slot,omitempty"`
	Locked    bool `json:"locked,omitempty"`

	Wait *events.Wait `json:"wait,omitempty"`
	// WaitingSince is when this attempt first waited for a host, and ReasonSince when the present reason arose.
	WaitingSince time.Time `json:"waiting_since,omitzero"`
	ReasonSince  time.Time `json:"reason_since,omitzero"`

	Attempt    int `json:"attempt"`
	Placements int `json:"placements,omitempty"`
	// Try is the present attempt, and Earlier those that failed before it.
	events.Try
	Earlier []events.Try `json:"earlier,omitempty"`
	// ClaimBy is when an unclaimed card fails the attempt. It is set only for board workers.
	ClaimBy time.Time     `json:"claim_by,omitzero"`
	Claim   *events.Claim `json:"claim,omitempty"`
	Closed  *ClosedCard   `json:"closed,omitempty"`
	LostAt  time.Time     `json:"lost_at,omitzero"`
	events.PassedOver

	links
}

// links join the steps of a live run.
type links struct {
	run    *Run
	script *Script
	// needs are the steps that this one needs, and next those that need it.
	needs, next []*Step
	children    []*Step
	// unmet counts the needs that are not done, and openChildren the children.
	unmet, openChildren int
}

// Run returns a live step's run.
func (s *Step) Run() *Run { return s.run }

// Source is the text of a live step's script, as it was when the run was created.
func (s *Step) Source() string {
	if s.script == nil {
		return s.Definition().Inline
	}
	return s.script.Source
}

// Definition returns a live child's parent, which keeps the large parts of the definition, or else the step itself.
func (s *Step) Definition() *Step {
	if s.Parent != "" {
		return s.run.Step(s.Parent)
	}
	return s
}

// IsItem reports whether a live step runs one item of a for_each.
func (s *Step) IsItem() bool { return s.Parent != "" && s.Definition().ForEach != "" }

// Stopped reports whether a live step is to end because its run is.
func (s *Step) Stopped() bool { return s.run.Stopping != nil && (!s.Final() || s.run.Forced) }

// LastHost is where the step's latest attempt ran, if any did.
func (s *Step) LastHost() events.HostID {
	if s.Host == "" && len(s.Earlier) > 0 {
		return s.Earlier[len(s.Earlier)-1].Host
	}
	return s.Host
}

// Next returns the live steps that need this one.
func (s *Step) Next() []*Step { return s.next }

// Children returns a live expanded step's steps, one for each host or item.
func (s *Step) Children() []*Step { return s.children }

// Position is a live child's place among its parent's Children.
func (s *Step) Position() int { return int(s.Order - s.run.Step(s.Parent).children[0].Order) }

// OpenChildren counts the Children that are not done.
func (s *Step) OpenChildren() int { return s.openChildren }

// Ready reports whether a live step's needs are all done.
func (s *Step) Ready() bool { return s.unmet == 0 }

// OnHost reports whether the step has been given to a host and has not ended.
func (s *Step) OnHost() bool {
	return !s.Expanded && (s.Phase == events.PhaseDispatched || s.Phase == events.PhaseRunning || s.Phase == events.PhaseUnknown)
}

// HoldsSlot reports whether the step makes its run count against the project's concurrency.
func (s *Step) HoldsSlot() bool {
	return s.OnHost() || s.KeepsSlot && s.Phase == events.PhasePending || s.WaitsFor() == events.DeferredCapacity
}

// Why explains the step's phase.
func (s *Step) Why() (events.Reason, string) {
	switch {
	case s.Wait != nil:
		return s.Wait.Reason, s.Wait.Message
	case s.Phase == events.PhaseUnknown:
		return events.HostIsOffline, "host " + string(s.Host) + " is silent, and the work may still be going"
	}
	return s.Reason, s.Message
}

// WaitsFor returns why the step waits, if it does.
func (s *Step) WaitsFor() events.Reason {
	if s.Wait == nil {
		return ""
	}
	return s.Wait.Reason
}

// WakeAt is when the step's wait, silence or unclaimed card must be looked at.
func (s *Step) WakeAt() time.Time {
	switch {
	case s.Wait != nil:
		return timing.Earliest(s.Wait.RetryAt, s.Wait.GiveUpAt)
	case s.Phase == events.PhaseUnknown:
		return s.LostAt
	case s.OnHost() && s.Claim == nil && s.run.CardID == "":
		return s.ClaimBy
	}
	return time.Time{}
}

// Demand is what a live step asks of a host.
func (s *Step) Demand() Demand {
	kind, name := s.Work()
	demand := Demand{Project: s.run.Project, Kind: kind, Name: name, Repo: s.Repo, RunOn: s.RunOn, Fallback: s.RunOnFallback, Card: s.run.CardID != ""}
	if s.SameHostAs != "" {
		demand.RunOn = events.RunOnHost(s.run.Step(s.SameHostAs).LastHost())
	}
	return demand
}

// Unplaced reports whether the step ended for want of a host.
func (s *Step) Unplaced() bool {
	return s.Phase == events.PhaseDone && s.Dispatch == "" && (RuleFor(s.Reason) != nil || s.Reason == events.NoHostTimeout || s.Reason == events.CapacityTimeout)
}

// Of heads an event about a live step that leaves its dispatch alone.
func (s *Step) Of() events.OfDispatch { return events.OfDispatch{About: s.run.About(), Step: s.ID} }

// OfDispatch heads an event about a live step's present dispatch.
func (s *Step) OfDispatch() events.OfDispatch {
	of := s.Of()
	of.Host, of.Dispatch = s.Host, s.Dispatch
	return of
}
