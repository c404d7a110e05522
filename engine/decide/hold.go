package decide

import (
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections"
)

// HoldFiring is an admin's brake. A node that saw its clock leap uses it too, before anything else in the round.
type HoldFiring struct {
	Detail string
	ByHand bool
}

func (c HoldFiring) decide(e *Engine) (Done, error) {
	if e.state.Hold == nil {
		held := &events.FiringHeld{Reason: events.HoldClockLeap, Detail: events.Clip(c.Detail)}
		if c.ByHand {
			held.By, held.Reason = e.by, events.HoldByHand
		}
		e.emit(held)
	}
	return Done{}, nil
}

// ReleaseFiring ends a hold.
type ReleaseFiring struct {
	// Reset starts due times again from now: nothing catches up, and what a
	// clock that ran ahead fired is due again. It works without a hold too.
	Reset bool
	// Force releases though some hosts have not reported their ledgers since a restore.
	Force bool
}

func (c ReleaseFiring) decide(e *Engine) (Done, error) {
	hold := e.state.Hold
	if hold == nil && !c.Reset {
		return Done{}, nil
	}
	if silent := Unreconciled(e.state); hold != nil && hold.Reason == events.HoldRestore && len(silent) > 0 && !c.Force {
		return Done{}, events.Problemf(events.Conflict, "", "host %s has not said what it started since the backup (%d in all)", silent[0], len(silent)).
			Try("wait until each has connected, or force the release at the risk of repeating that work elsewhere")
	}
	e.emit(&events.FiringReleased{About: events.About{By: e.by}, Reset: c.Reset})
	for _, name := range slices.Sorted(maps.Keys(e.state.Projects)) {
		p := e.state.Projects[name]
		for _, step := range p.Deferred.Members() {
			e.consider(step)
		}
		if c.Reset {
			for _, s := range slices.Collect(p.Schedules("")) {
				e.reset(s)
			}
			e.recheckWaits(p)
		}
	}
	return Done{}, nil
}

func (e *Engine) reset(s *projections.Schedule) {
	for _, retry := range slices.Clone(s.Watched().Retries) {
		if soonest := e.now.Add(s.Policy.RetryDelay(retry.Attempt - 1)); retry.RetryAt.After(soonest) {
			e.emit(&events.RetryCleared{About: aboutSchedule(s), Request: retry.Request, Reason: events.WasEdited})
			retry.RetryAt = soonest
			e.emit(&events.RetryBooked{About: aboutSchedule(s), Retry: retry})
		}
	}
	if s.Trigger.Kind == trigger.Once || s.Trigger.IsEvent() {
		return
	}
	e.forgo(s)
	spec, about := s.Spec(), aboutSchedule(s)
	if next := firstDue(&spec, e.now, time.Time{}); s.LastDue.After(e.now) || s.NextDue.After(next) {
		about.By = e.by
		e.emit(&events.ScheduleReset{About: about, Arming: events.Arming{NextDue: next, Armed: s.Armed + 1}})
	}
}

// Unreconciled lists the hosts that have not reported their ledgers since the latest restore.
func Unreconciled(state *projections.State) (hosts []events.HostID) {
	for _, h := range state.Fleet {
		if h.Epoch != state.Epoch.ID && h.Ledger != "" {
			hosts = append(hosts, h.ID)
		}
	}
	return hosts
}

// CatchUp is what a schedule would do if firing were released now.
type CatchUp struct {
	Project  events.ProjectName  `json:"project"`
	Schedule events.ScheduleName `json:"schedule"`
	DueAt    time.Time           `json:"due_at"`
	// Missed counts the earlier occurrences, which are only recorded.
	Missed int `json:"missed"`
	// Skip and Message say why it would not run.
	Skip    events.Reason `json:"skip,omitempty"`
	Message string        `json:"message,omitempty"`
}

// PreviewCatchUp lists the first few schedules that are overdue, and counts them all. It changes nothing.
func PreviewCatchUp(state *projections.State, now time.Time, most int) (first []CatchUp, total int) {
	e := New(state, Config{})
	e.now = now.UTC()
	for s := range state.Coming() {
		if !e.reached(s.WakeAt()) {
			break
		}
		if !e.reached(s.FireAt()) {
			continue
		}
		jitter := s.Delay()
		total++
		if len(first) == most {
			continue
		}
		if due, err := e.dueBy(s, e.now.Add(-jitter)); err == nil {
			row := CatchUp{Project: s.Project, Schedule: s.Name, DueAt: due.last, Missed: due.count - 1}
			if skip := e.reasonToSkip(s, events.OccurrenceID(s.ID, s.Armed, due.last), due.last, e.now.Sub(due.last)-jitter); skip != nil {
				row.Skip, row.Message = skip.Reason, skip.Message
			}
			first = append(first, row)
		}
	}
	return first, total
}
