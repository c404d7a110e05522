package projections

import (
	"time"

	"github.com/belfry/belfry/events"
)

// Bounds are a schedule's start_at and end_at. Few schedules have the same, so they are kept out of the Policy that is shared.
type Bounds struct {
	StartAt time.Time `json:"start_at,omitzero"`
	EndAt   time.Time `json:"end_at,omitzero"`
}

// BoundsOf reads them from a whole policy, such as a spec's.
func BoundsOf(policy *events.Policy) Bounds { return Bounds{policy.StartAt, policy.EndAt} }

// Within returns due, or zero if that is out of bounds.
func (b Bounds) Within(due time.Time) time.Time {
	if due.Before(b.StartAt) || !b.EndAt.IsZero() && due.After(b.EndAt) {
		return time.Time{}
	}
	return due
}

// joined returns the whole of a shared policy.
func (b Bounds) joined(shared *events.Policy) events.Policy {
	policy := *shared
	policy.StartAt, policy.EndAt = b.StartAt, b.EndAt
	return policy
}

// Bounds are zero where the schedule has none.
func (s *Schedule) Bounds() Bounds {
	if s.Bounded == nil {
		return Bounds{}
	}
	return *s.Bounded
}

// SetRoutine gives the schedule a spec's trigger, target and policy.
func (s *Schedule) SetRoutine(spec *events.ScheduleSpec, by events.Actor) {
	s.Routine, s.Bounded = &Routine{Trigger: spec.Trigger, Target: spec.Target, Policy: &spec.Policy, UpdatedBy: by}, nil
	s.splitBounds()
}

// splitBounds needs a Routine that is not shared yet.
func (s *Schedule) splitBounds() {
	if bounds := BoundsOf(s.Policy); !bounds.StartAt.IsZero() || !bounds.EndAt.IsZero() {
		s.Policy, s.Bounded = new(Bounds{}.joined(s.Policy)), &bounds
	}
}
