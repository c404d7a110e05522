package projections

import (
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

func (s *State) indexSchedule(schedule *Schedule, present bool) {
	s.timers.set(schedule.Order, schedule, present)
	schedule.indexTrouble(present)
}

func (s *Schedule) indexTrouble(present bool) {
	if s.Watch == nil || len(s.CurrentAlerts()) == 0 {
		return
	}
	if present {
		s.project.troubled.Set(s.Name, s)
	} else {
		s.project.troubled.Delete(s.Name)
	}
	// Whoever paused a schedule knows of its trouble.
	if present && (s.Paused == nil || s.Paused.By == "") {
		s.project.unattended.Set(s.Name, s)
	} else {
		s.project.unattended.Delete(s.Name)
	}
}

// changeSchedule is the only way in which a schedule changes.
func (s *State) changeSchedule(schedule *Schedule, change func(*Schedule)) {
	s.capture.keepSchedule(schedule)
	woke := schedule.WakeAt()
	schedule.indexTrouble(false)
	change(schedule)
	if w := schedule.Watch; w != nil && len(w.Retries)+len(w.Alerts)+w.Failures+w.RunsToday+w.PingKey == 0 && w.ExpectedSince.IsZero() && !w.Blocked {
		schedule.Watch = nil
	}
	s.timers.move(schedule.Order, schedule, woke)
	schedule.indexTrouble(true)
}

func (s *State) adoptSchedule(p *Project, schedule *Schedule) {
	schedule.project, schedule.Project, schedule.generation = p, p.Name, s.generation
	p.schedules.Load(schedule.Name, schedule)
	s.indexSchedule(schedule, true)
	s.indexTrigger(schedule, true)
}

func (s *State) createSchedule(p *Project, at time.Time, e *events.ScheduleCreated) {
	schedule := &Schedule{ID: e.ID, Name: e.Schedule, Order: s.nextOrder(), CreatedAt: at}
	schedule.define(at, e.By, &e.Spec, e.Arming)
	s.shared.compact(schedule)
	s.adoptSchedule(p, schedule)
}

func (s *State) redefine(schedule *Schedule, at time.Time, e *events.ScheduleUpdated) {
	s.indexTrigger(schedule, false)
	schedule.define(at, e.By, &e.Spec, e.Arming)
	s.shared.compact(schedule)
	s.indexTrigger(schedule, true)
}

// noteChange is for a pause or a resume, which is not the last editor's doing.
func (s *State) noteChange(schedule *Schedule, at time.Time, by events.Actor) {
	routine := *schedule.Routine
	routine.UpdatedBy = by
	schedule.Routine, schedule.UpdatedAt = &routine, at
	s.shared.compact(schedule)
}

func (s *Schedule) define(at time.Time, by events.Actor, spec *events.ScheduleSpec, arming events.Arming) {
	if spec.Enabled {
		s.resume(at)
	} else if s.Paused == nil {
		s.Paused = &events.Pause{By: own(by), At: at, Source: events.PausedByDefinition}
	}
	switch {
	case spec.ExpectSuccessWithinSecs == 0 && s.Watch != nil:
		s.Watch.ExpectedSince = time.Time{}
		s.clearAlerts(events.AlertOverdue)
	case spec.ExpectSuccessWithinSecs > 0 && s.Watched().ExpectedSince.IsZero():
		s.watch().ExpectedSince = at
	}
	s.SetRoutine(spec, by)
	s.Inputs, s.UpdatedAt = spec.Inputs, at
	s.arm(arming)
}

func (s *Schedule) arm(arming events.Arming) {
	s.Spent = s.Spent && arming.Armed == s.Armed
	s.Arming = arming
}

func (s *Schedule) resume(at time.Time) {
	if s.Paused == nil {
		return
	}
	s.Paused = nil
	s.clearAlerts(events.AlertPaused)
	if s.Watch != nil {
		s.Watch.Failures = 0
		if !s.Watch.ExpectedSince.IsZero() {
			s.Watch.ExpectedSince = at
		}
	}
}

func (s *State) deleteSchedule(schedule *Schedule) {
	s.capture.keepSchedule(schedule)
	s.indexSchedule(schedule, false)
	s.indexTrigger(schedule, false)
	schedule.project.schedules.Delete(schedule.Name)
	schedule.project.forgetUnplaced(schedule.Name, events.Target{})
	for _, run := range schedule.Runs() {
		s.indexRun(run, false)
		run.schedule = nil
		s.indexRun(run, true)
	}
}

// settle moves past an occurrence, however it went.
func (s *Schedule) settle(due, next time.Time) {
	s.LastDue, s.NextDue, s.Spent = due, next, s.Trigger.Kind == trigger.Once
}

func (s *Schedule) noteRun(at time.Time, e *events.RunCreated) {
	s.LastFiredAt, s.LastRun = at, own(e.Run)
	switch e.Cause {
	case events.CauseSchedule:
		s.settle(e.DueAt, e.NextDue)
		s.noteBlocked(e.Queued == events.WaitOverlap && s.Policy.OnOverlap == events.OverlapQueue)
	case events.CauseRetry:
		s.dropRetry(e.Request)
	}
	if !e.DayEnds.IsZero() {
		w := s.watch()
		if !w.DayEnds.Equal(e.DayEnds) {
			w.DayEnds, w.RunsToday = e.DayEnds, 0
		}
		w.RunsToday++
	}
}

func (s *Schedule) noteBlocked(blocked bool) {
	if blocked && s.Active() != nil {
		s.watch().Blocked = true
	}
}

func (s *Schedule) noteResult(run *Run) {
	s.clearSlow(run)
	s.Recent = s.Recent[max(0, len(s.Recent)-recentKept+1):] + letterOf(run.Ending)
	switch {
	case run.Status == events.Succeeded:
		s.LastSuccessAt = run.FinishedAt
		if s.Watch != nil {
			s.Watch.Failures = 0
		}
	case run.CountsAsFailure() && !s.retrying(run.Request):
		s.watch().Failures++
	}
	// The alert stands until a run holds nothing up, so that a job which always overlaps is told of once.
	if s.Watch != nil && len(run.Steps) > 0 {
		if !s.Watch.Blocked {
			s.clearAlerts(events.AlertBlocked)
		}
		s.Watch.Blocked = false
	}
}

func (s *Schedule) retrying(request events.RunID) bool {
	return slices.ContainsFunc(s.Watched().Retries, func(r events.Retry) bool { return r.Request == request })
}

func (s *Schedule) bookRetry(retry events.Retry) {
	w := s.watch()
	at, _ := slices.BinarySearchFunc(w.Retries, retry.RetryAt.Add(1), func(r events.Retry, t time.Time) int { return r.RetryAt.Compare(t) })
	w.Retries = slices.Insert(w.Retries, at, retry)
}

func (s *Schedule) dropRetry(request events.RunID) {
	w := s.watch()
	w.Retries = slices.DeleteFunc(w.Retries, func(r events.Retry) bool { return r.Request == request })
}
