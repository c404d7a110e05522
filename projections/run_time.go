package projections

import (
	"cmp"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// WorkStartedAt is when the run's first process or call began, by its host's clock. It is zero if none has.
func (r *Run) WorkStartedAt() (first time.Time) {
	for _, step := range r.Steps {
		first = timing.Earliest(first, step.StartedAt)
		for _, try := range step.Earlier {
			first = timing.Earliest(first, try.StartedAt)
		}
	}
	return first
}

// StartedAt is WorkStartedAt, or when the run was created if no work has begun.
func (r *Run) StartedAt() time.Time { return cmp.Or(r.WorkStartedAt(), r.CreatedAt) }

// EndedAt is when a finished run's last step ended. FinishedAt is when that was recorded, which is later if the host was out of reach.
func (r *Run) EndedAt() time.Time {
	if r.FinishedAt.IsZero() || len(r.Steps) == 0 {
		return r.FinishedAt
	}
	last := r.StartedAt()
	for _, step := range r.Steps {
		if !step.Expanded {
			last = timing.Later(last, step.FinishedAt)
		}
	}
	return last
}

// Lateness is how long after it was meant to fire an occurrence's work began. Other runs, and those whose work has not begun, have none.
func (r *Run) Lateness() (late time.Duration, known bool) {
	started := r.WorkStartedAt()
	if started.IsZero() || r.Cause != events.CauseSchedule && r.Cause != events.CauseHostSchedule || r.Request != r.ID {
		return 0, false
	}
	// A host whose clock is behind reports a start before the due time.
	return max(0, started.Sub(r.DueAt)-time.Duration(r.JitterMs)*time.Millisecond), true
}
