package projections

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// HostSchedule is the engine's copy of a definition, and the host's run record as last reported.
type HostSchedule struct {
	Host      events.HostID           `json:"host"`
	Order     Order                   `json:"order"`
	Spec      events.HostScheduleSpec `json:"spec"`
	UpdatedAt time.Time               `json:"updated_at"`
	UpdatedBy events.Actor            `json:"updated_by,omitempty"`
	// Heard says that the host holds this definition.
	Heard bool `json:"heard,omitempty"`

	// LastTick is the latest tick that the host fired or missed.
	LastTick    time.Time      `json:"last_tick,omitzero"`
	LastRunAt   time.Time      `json:"last_run_at,omitzero"`
	LastRun     events.RunID   `json:"last_run_id,omitempty"`
	LastOutcome events.Outcome `json:"last_outcome,omitempty"`
	NextRunAt   time.Time      `json:"next_run_at,omitzero"`
	// Failing says that the latest fire that succeeded or failed, failed.
	Failing      bool      `json:"failing,omitempty"`
	FailingSince time.Time `json:"failing_since,omitzero"`
}

// LiveSchedules returns the host's schedules without tombstones, oldest first.
func (h *Host) LiveSchedules() []*HostSchedule {
	live := make([]*HostSchedule, 0, h.liveSchedules)
	for _, schedule := range h.Schedules {
		if !schedule.Spec.Deleted {
			live = append(live, schedule)
		}
	}
	slices.SortFunc(live, func(a, b *HostSchedule) int { return cmp.Compare(a.Order, b.Order) })
	return live
}

// HeldSchedules is LiveSchedules with those that the host goes on firing, since it has not heard that they were deleted.
func (h *Host) HeldSchedules() []*HostSchedule {
	held := h.LiveSchedules()
	for schedule := range h.Unheard.After(0) {
		if schedule.Spec.Deleted && !schedule.NextRunAt.IsZero() {
			held = append(held, schedule)
		}
	}
	slices.SortFunc(held, func(a, b *HostSchedule) int { return cmp.Compare(a.Order, b.Order) })
	return held
}

// ScheduleCount counts LiveSchedules.
func (h *Host) ScheduleCount() int { return h.liveSchedules }

func (h *Host) indexSchedule(schedule *HostSchedule, present bool) {
	if !schedule.Heard {
		h.Unheard.set(schedule.Order, schedule, present)
	}
	if !schedule.Spec.Deleted {
		h.liveSchedules += delta(present)
	}
}

// changeSchedule ignores an unknown id: a host may report a fire of a schedule before its definition.
func (h *Host) changeSchedule(id events.HostScheduleID, change func(*HostSchedule)) {
	if schedule := h.Schedules[id]; schedule != nil {
		h.indexSchedule(schedule, false)
		change(schedule)
		h.indexSchedule(schedule, true)
	}
}

func (s *State) saveHostSchedule(h *Host, at time.Time, e *events.HostScheduleSaved) {
	if h.Schedules[e.Spec.ID] == nil {
		schedule := &HostSchedule{Host: h.ID, Order: s.nextOrder()}
		h.Schedules[e.Spec.ID] = schedule
		h.indexSchedule(schedule, true)
	}
	h.changeSchedule(e.Spec.ID, func(schedule *HostSchedule) {
		schedule.Spec, schedule.UpdatedAt, schedule.UpdatedBy, schedule.Heard = e.Spec, at, e.By, false
	})
}

func (h *Host) request(at time.Time, request events.RunNow) {
	h.Requests = append(slices.DeleteFunc(h.Requests, func(r events.RunNow) bool { return r.Deadline.Before(at) }), request)
}

func (hs *HostSchedule) noteTick(tick, next time.Time) {
	hs.NextRunAt = next
	if tick.After(hs.LastTick) {
		hs.LastTick = tick
	}
}

// noteOutcome lets the latest result win, also when later ticks were skipped while its run was going.
func (hs *HostSchedule) noteOutcome(run events.RunID, outcome events.Outcome) {
	if run == hs.LastRun || hs.LastOutcome != events.OutcomeStarted {
		hs.LastOutcome = outcome
	}
	if status := outcome.Status(); status == events.Failed || status == events.Succeeded {
		if !hs.Failing && status == events.Failed {
			hs.FailingSince = hs.LastRunAt
		}
		hs.Failing = status == events.Failed
	}
}

func (s *State) fireHostSchedule(p *Project, h *Host, at time.Time, e *events.HostScheduleFired) {
	h.LastReport = e.Report
	h.Requests = slices.DeleteFunc(h.Requests, func(r events.RunNow) bool { return r.Request == e.Request })
	h.changeSchedule(e.ID, func(schedule *HostSchedule) {
		schedule.LastRunAt, schedule.LastRun = e.FiredAt, e.Run
		schedule.noteOutcome(e.Run, e.Outcome)
		if e.Request == "" {
			schedule.noteTick(e.DueAt, e.NextRunAt)
		}
	})
	run := s.newRun(p, e.FiredAt, &e.About)
	run.Host, run.HostSchedule, run.Cause, run.DueAt = h.ID, e.ID, events.CauseHostSchedule, e.DueAt
	run.Request = cmp.Or(e.Request, e.Run)
	run.Target = events.Target{Kind: events.TargetProfile, Name: string(e.Profile)}
	step := &Step{Step: events.Step{ID: events.MainStep, Profile: e.Profile}, Order: s.nextOrder(), Phase: events.PhasePending, Attempt: 1}
	step.Host, run.Steps = h.ID, []*Step{step}
	if e.Outcome == events.OutcomeStarted {
		step.Phase, step.Placements, step.Dispatch = events.PhaseRunning, 1, events.HostFireDispatch(run.ID)
		s.addDispatch(h, &Dispatch{ID: step.Dispatch, Project: p.Name, Workers: 1, PlacedAt: at, Started: true, HostSchedule: e.ID})
	}
	s.adoptRun(run)
}
