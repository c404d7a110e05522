package decide

import (
	"cmp"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

// ScheduleRef names a schedule.
type ScheduleRef struct {
	Project events.ProjectName
	Name    events.ScheduleName
}

// onSchedule decides a command about a schedule that exists, after whatever is due on it.
func onSchedule[R any](e *Engine, ref ScheduleRef, decide func(*projections.Project, *projections.Schedule) (R, error)) (R, error) {
	return inProject(e, ref.Project, func(p *projections.Project) (none R, err error) {
		s := p.Schedule(ref.Name)
		if s == nil {
			return none, NotFound("schedule", ref.Name)
		}
		e.catchUpWith(s)
		return decide(p, s)
	})
}

func (e *Engine) checkDraft(p *projections.Project, draft events.ScheduleDraft) (events.ScheduleSpec, error) {
	spec, err := draft.Spec(e.config.DefaultZone, e.now)
	if err != nil {
		return spec, err
	}
	plan, err := p.Resolve(spec.Target)
	if err == nil {
		_, err = plan.Inputs.Fill(spec.Inputs)
	}
	return spec, cmp.Or(checkDialects(p.Schedule(spec.Name), &spec), err, CheckTrigger(spec.Trigger), checkFollows(p, &spec))
}

// checkDialects lets a stored schedule, which may be nil, keep the crons that it has.
func checkDialects(stored *projections.Schedule, spec *events.ScheduleSpec) error {
	var old *events.ScheduleDraft
	if stored != nil {
		old = new(stored.Spec().Draft())
	}
	return new(spec.Draft()).CheckDialects(old)
}

// CreateSchedule refuses a name that is taken.
type CreateSchedule struct {
	Project events.ProjectName
	Draft   events.ScheduleDraft
}

func (c CreateSchedule) decide(e *Engine) (*projections.Schedule, error) {
	return inProject(e, c.Project, func(p *projections.Project) (*projections.Schedule, error) {
		spec, err := e.checkDraft(p, c.Draft)
		if err != nil {
			return nil, err
		}
		if p.Schedule(spec.Name) != nil {
			return nil, events.Problemf(events.Conflict, "name", "schedule %q exists already", spec.Name).Try("update it, or choose another name")
		}
		return e.saveSchedule(p, spec).Copy(), nil
	})
}

// ReplaceSchedule is a full replacement: what the draft leaves out returns to its default.
type ReplaceSchedule struct {
	ScheduleRef
	Draft events.ScheduleDraft
	Precondition
}

func (c ReplaceSchedule) decide(e *Engine) (*projections.Schedule, error) {
	return onSchedule(e, c.ScheduleRef, func(p *projections.Project, s *projections.Schedule) (*projections.Schedule, error) {
		spec, err := e.checkDraft(p, c.Draft)
		switch {
		case err != nil:
			return nil, err
		case spec.Name != c.Name:
			return nil, events.Problemf(events.Invalid, "name", "%q is not the schedule being replaced, %q", spec.Name, c.Name).
				Try("make them match, or rename the schedule first")
		}
		if err := c.check("schedule "+string(s.Name), s.UpdatedAt); err != nil {
			return nil, err
		}
		return e.saveSchedule(p, spec).Copy(), nil
	})
}

// keepSpent ignores enabled for a once that has fired and has nothing left to do, which is off whatever its definition says.
func keepSpent(s *projections.Schedule, spec events.ScheduleSpec) events.ScheduleSpec {
	_, retrying := s.NextRetry()
	if s.Spent && spec.Trigger == s.Trigger && !retrying && s.Going().Len() == 0 {
		spec.Enabled = s.Paused == nil
	}
	return spec
}

// saveSchedule creates or replaces a schedule from a checked spec, and cannot fail.
func (e *Engine) saveSchedule(p *projections.Project, spec events.ScheduleSpec) *projections.Schedule {
	about := e.about(p)
	about.Schedule = spec.Name
	s := p.Schedule(spec.Name)
	if s == nil {
		arming := events.Arming{NextDue: firstDue(&spec, e.now, time.Time{}), Armed: 1}
		e.emit(&events.ScheduleCreated{About: about, ID: freshID[events.ScheduleID](e), Spec: spec, Arming: arming})
		return p.Schedule(spec.Name)
	}
	e.catchUpWith(s)
	spec = keepSpent(s, spec)
	if spec.Equal(new(s.Spec())) {
		return s
	}
	retriggered := spec.Trigger != s.Trigger
	restarts := retriggered || spec.Enabled && s.Paused != nil || !spec.StartAt.Equal(s.Bounds().StartAt)
	rearms := restarts || !spec.EndAt.Equal(s.Bounds().EndAt)
	if retriggered || (rearms || !spec.Enabled) && s.Trigger.Kind != trigger.Once {
		e.forgo(s)
	}
	arming, anchor := s.Arming, timing.Later(s.NextDue, s.LastDue)
	if restarts {
		anchor = time.Time{}
	}
	if retriggered {
		arming = events.Arming{Armed: s.Armed + 1}
	}
	if retriggered || rearms && !s.Spent {
		arming.NextDue = firstDue(&spec, timing.Later(e.now, s.LastDue), gridOf(&spec, anchor, e.now))
	}
	e.emit(&events.ScheduleUpdated{About: about, Spec: spec, Arming: arming})
	keptUpTo := spec.MaxAttempts
	if retriggered || !spec.Enabled {
		keptUpTo = 0
	}
	e.giveUpRetries(s, events.WasEdited, keptUpTo)
	e.promote(s)
	return s
}

// gridOf moves an interval's anchor back to or before now, on the same grid.
func gridOf(spec *events.ScheduleSpec, anchor, now time.Time) time.Time {
	if every := events.Seconds(spec.Trigger.EverySecs); every > 0 && anchor.After(now) {
		return anchor.Add(-(anchor.Sub(now)/every + 1) * every)
	}
	return anchor
}

// DeleteSchedule cancels the schedule's queued runs and lets those that have begun finish.
type DeleteSchedule struct{ ScheduleRef }

func (c DeleteSchedule) decide(e *Engine) (Done, error) {
	return onSchedule(e, c.ScheduleRef, func(_ *projections.Project, s *projections.Schedule) (Done, error) {
		e.deleteSchedule(s)
		return Done{}, nil
	})
}

func (e *Engine) deleteSchedule(s *projections.Schedule) {
	e.catchUpWith(s)
	e.forgo(s)
	runs, about := s.Runs(), aboutSchedule(s)
	about.By = e.by
	e.emit(&events.ScheduleDeleted{About: about, ID: s.ID})
	for _, run := range runs {
		if run.Queued != "" {
			e.stopRun(run, failure(events.Cancelled, "%s deleted its schedule", e.by))
		}
	}
}

// PauseSchedule stops new automatic work, retries included. Runs that exist go on.
type PauseSchedule struct{ ScheduleRef }

func (c PauseSchedule) decide(e *Engine) (*projections.Schedule, error) {
	return onSchedule(e, c.ScheduleRef, func(_ *projections.Project, s *projections.Schedule) (*projections.Schedule, error) {
		if s.Paused == nil {
			e.pause(s, "", "")
		}
		return s.Copy(), nil
	})
}

// ResumeSchedule arms a cron or interval from now, and a once for its old instant again.
type ResumeSchedule struct{ ScheduleRef }

func (c ResumeSchedule) decide(e *Engine) (*projections.Schedule, error) {
	return onSchedule(e, c.ScheduleRef, func(_ *projections.Project, s *projections.Schedule) (*projections.Schedule, error) {
		if s.Paused != nil || s.Spent {
			e.resume(s)
		}
		return s.Copy(), nil
	})
}

func (e *Engine) resume(s *projections.Schedule) {
	spec, about := s.Spec(), aboutSchedule(s)
	about.By = e.by
	arming := events.Arming{NextDue: firstDue(&spec, timing.Later(e.now, s.LastDue), time.Time{}), Armed: s.Armed}
	arming.Resumed = s.Trigger.Kind == trigger.Once && e.reached(arming.NextDue)
	if s.Spent {
		arming.Armed++
	}
	// The new occurrence takes the place of a booked retry, which would otherwise count as an overlap.
	e.clearRetries(s, events.Replaced)
	e.emit(&events.ScheduleResumed{About: about, Arming: arming})
}
