package projections

import (
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// scheduleRecord writes what record would for a schedule, in a quarter of the time and with no garbage. The JSON
// library looks through all of time.Time's methods at each omitzero instant, so pointers stand in for those.
type scheduleRecord struct {
	Schedule struct {
		*Schedule
		NextDue       *time.Time `json:"next_due_at,omitempty"`
		LastDue       *time.Time `json:"last_due_at,omitempty"`
		LastFiredAt   *time.Time `json:"last_fired_at,omitempty"`
		LastSuccessAt *time.Time `json:"last_success_at,omitempty"`
		Trigger       struct {
			*trigger.Trigger
			At *time.Time `json:"at,omitempty"`
		} `json:"trigger"`
		Policy struct {
			*events.Policy
			StartAt *time.Time `json:"start_at,omitempty"`
			EndAt   *time.Time `json:"end_at,omitempty"`
		} `json:"policy"`
	} `json:"schedule"`
}

func (r *scheduleRecord) of(s *Schedule) *scheduleRecord {
	to := &r.Schedule
	to.Schedule, to.Trigger.Trigger, to.Policy.Policy = s, &s.Trigger, s.Policy
	to.NextDue, to.LastDue, to.LastFiredAt, to.LastSuccessAt = ifSet(&s.NextDue), ifSet(&s.LastDue), ifSet(&s.LastFiredAt), ifSet(&s.LastSuccessAt)
	to.Trigger.At, to.Policy.StartAt, to.Policy.EndAt = ifSet(&s.Trigger.At), ifSet(&s.Policy.StartAt), ifSet(&s.Policy.EndAt)
	return r
}

func ifSet(t *time.Time) *time.Time {
	if t.IsZero() {
		return nil
	}
	return t
}
