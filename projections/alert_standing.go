package projections

import (
	"iter"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
)

// noteStanding keeps an alert with the schedule, endpoint or host that it is about.
func (s *State) noteStanding(p *Project, at time.Time, e *events.AlertRaised) {
	alert, standing := e.Alert(), events.StandingAlert{Kind: e.Kind, Message: e.Message, Since: at, Details: e.Details}
	if run := s.Runs[e.Run]; run != nil && e.Kind == events.AlertSlow {
		s.setSlowAt(run, time.Time{})
	}
	switch schedule, endpoint, h := p.Schedule(e.Schedule), p.Endpoints[alert.Endpoint], s.Hosts[e.Host]; {
	case alert.Once || e.Kind == events.AlertApproval:
	case schedule != nil && e.Kind == events.AlertRecovery:
		s.changeSchedule(schedule, func(schedule *Schedule) {
			schedule.clearAlerts(events.AlertFailure, events.AlertUnplaced, events.AlertOverdue)
		})
	case schedule != nil:
		s.changeSchedule(schedule, func(schedule *Schedule) { schedule.watch().Alerts = append(schedule.watch().Alerts, standing) })
	case endpoint != nil && e.Kind == events.AlertRecovery:
		endpoint.Alert = nil
	case endpoint != nil:
		endpoint.Alert = &standing
	case h != nil && e.Kind == events.AlertHostOffline:
		s.changeHost(h, func(h *Host) { h.AlertAt = time.Time{} })
	}
}

// watchDuration starts the clock of expect_duration_secs with a run's first work.
func (s *State) watchDuration(run *Run, at time.Time, event events.Event) {
	if run.schedule == nil || run.schedule.Policy.ExpectDurationSecs == 0 || run.DurationWatched {
		return
	}
	switch e := event.(type) {
	case *events.StepStarted:
		at = timing.Earliest(at, e.StartedAt)
	case *events.PingReceived:
	default:
		return
	}
	run.DurationWatched = true
	s.setSlowAt(run, at.Add(events.Seconds(run.schedule.Policy.ExpectDurationSecs)))
}

func (s *State) setSlowAt(run *Run, at time.Time) {
	s.touch(run)
	was := run.WakeAt()
	run.SlowAt = at
	s.timers.move(run.Order, run, was)
}

// clearSlow drops the alert that a run was taking too long, now that it has ended.
func (s *Schedule) clearSlow(run *Run) {
	if slices.ContainsFunc(s.Watched().Alerts, func(a events.StandingAlert) bool { return a.Kind == events.AlertSlow && a.Details.Run == run.ID }) {
		s.clearAlerts(events.AlertSlow)
	}
}

// Details are those of an alert about the schedule.
func (s *Schedule) Details() events.AlertDetails {
	return events.AlertDetails{Subject: "schedule/" + string(s.ID), Schedule: s.Name}
}

// Details are those of an alert about the host, or about one of its own schedules.
func (h *Host) Details(id events.HostScheduleID) events.AlertDetails {
	details := events.AlertDetails{Subject: "host/" + string(h.ID), Host: h.ID, HostSchedule: id}
	if id != "" {
		details.Subject += "/" + string(id)
	}
	return details
}

// Details are those of an alert about the run. They name the step, unless that is nil.
func (r *Run) Details(step *Step, now time.Time) events.AlertDetails {
	details := events.AlertDetails{Subject: "run/" + string(r.ID), Schedule: r.Schedule, Run: r.ID, DueAt: r.DueAt}
	if step != nil {
		details.Step, details.Host = step.ID, step.Host
	}
	if !r.WorkStartedAt().IsZero() || len(r.Pings) > 0 {
		details.DurationMs = max(0, timing.Earliest(now, r.FinishedAt).Sub(r.StartedAt()).Milliseconds())
	}
	return details
}

// ApprovalAlert is the alert about a live step that waits for approval.
func (s *Step) ApprovalAlert() events.Alert {
	return events.Alert{Kind: events.AlertApproval, Message: s.AsksApproval(), AlertDetails: events.AlertDetails{
		Subject: "run/" + string(s.run.ID) + "/" + string(s.ID), Schedule: s.run.Schedule, Run: s.run.ID, Step: s.ID, DueAt: s.run.DueAt,
	}}
}

// OfflineAlert is the alert about a host that has gone silent.
func (h *Host) OfflineAlert() events.Alert {
	return events.Alert{Kind: events.AlertHostOffline, Message: "host " + string(h.ID) + " has been offline since " + words.Clock(h.Since), AlertDetails: h.Details("")}
}

// BudgetAlert is the alert about a budget that is used up.
func (x *Exhaustion) BudgetAlert() events.Alert {
	return events.Alert{Kind: events.AlertBudget, Message: x.Message, AlertDetails: events.AlertDetails{Subject: "budget"}}
}

// missed reports whether the host is away and should not be.
func (h *Host) missed() bool {
	return !h.Online && h.Offer != nil && h.Drained == nil && (h.Sandbox == nil || h.Sandbox.State != SandboxStopped)
}

func (s *HostSchedule) alerted() bool {
	return s != nil && s.Failing && s.Spec.Enabled && !s.Spec.Deleted
}

// Stands reports whether nothing has cleared an alert that was raised in the project.
func (s *State) Stands(p *Project, alert *events.Alert) bool {
	switch h := s.Hosts[alert.Host]; {
	case alert.Kind == events.AlertBudget:
		return p.Exhausted != nil
	case alert.Kind == events.AlertHostOffline:
		return h != nil && h.missed()
	case alert.Kind == events.AlertApproval:
		run := s.Runs[alert.Run]
		return run != nil && run.Step(alert.Step).Wait != nil && run.Step(alert.Step).Wait.Reason == events.WaitApproval
	case alert.HostSchedule != "":
		return h != nil && h.Schedules[alert.HostSchedule].alerted()
	case alert.Endpoint != "":
		return p.Endpoints[alert.Endpoint] != nil && p.Endpoints[alert.Endpoint].Alert != nil
	}
	schedule := p.Schedule(alert.Schedule)
	return schedule != nil && schedule.Details().Subject == alert.Subject && schedule.Alerted(alert.Kind)
}

// Standing yields the project's standing alerts, each with its Since, and with the schedule that it is about or nil.
func (s *State) Standing(p *Project) iter.Seq2[events.Alert, *Schedule] {
	return func(yield func(events.Alert, *Schedule) bool) {
		for _, alert := range s.standingBesideSchedules(p) {
			if !yield(alert, p.Schedule(alert.Schedule)) {
				return
			}
		}
		for schedule := range p.Troubled("") {
			for _, standing := range schedule.CurrentAlerts() {
				alert, own := standing.Alert(), schedule.Details()
				alert.Subject, alert.Schedule = own.Subject, own.Schedule
				if !yield(alert, schedule) {
					return
				}
			}
		}
	}
}

func (s *State) standingBesideSchedules(p *Project) (alerts []events.Alert) {
	add := func(alert events.Alert, since time.Time) {
		alert.Since = since
		alerts = append(alerts, alert)
	}
	if p.Exhausted != nil {
		add(p.Exhausted.BudgetAlert(), p.Exhausted.Since)
	}
	for step := range p.Approvals.After(0) {
		add(step.ApprovalAlert(), step.ReasonSince)
	}
	for _, h := range s.Fleet {
		if !h.Serves(p.Name) && h.HomeProject() != p.Name {
			continue
		}
		if h.missed() && h.AlertAt.IsZero() && (h.Sandbox == nil || h.Sandbox.State == SandboxFailed && !h.Sandbox.InMaintenance) {
			add(h.OfflineAlert(), h.Since)
		}
		for _, schedule := range h.LiveSchedules() {
			if schedule.alerted() && h.ProjectOf(schedule.Spec.Profile) == p.Name {
				details := h.Details(schedule.Spec.ID)
				details.Run = schedule.LastRun
				add(events.Alert{Kind: events.AlertFailure, Message: string(schedule.Spec.Profile) + " is failing on host " + string(h.ID), AlertDetails: details}, schedule.FailingSince)
			}
		}
	}
	return append(alerts, p.endpointAlerts()...)
}

func (p *Project) endpointAlerts() (alerts []events.Alert) {
	failing := map[string]*events.StandingAlert{}
	for route, endpoint := range p.Endpoints {
		if endpoint.Alert != nil {
			failing[route] = endpoint.Alert
		}
	}
	for _, route := range slices.Sorted(maps.Keys(failing)) {
		alerts = append(alerts, failing[route].Alert())
	}
	return alerts
}

func (p *Project) endpointNeeds() (needs []events.Need) {
	alerts := p.endpointAlerts()
	for _, alert := range alerts[:min(len(alerts), needsListed)] {
		// A run that no host took is listed as such.
		if alert.Kind == events.AlertFailure {
			needs = append(needs, events.Need{
				Kind: events.NeedKind(alert.Kind), About: events.About{Project: p.Name, Run: alert.Run}, Since: alert.Since,
				Message: alert.Message, Remedy: "read `belfry why " + string(alert.Run) + "`; a successful call clears this",
			})
		}
	}
	return needs
}
