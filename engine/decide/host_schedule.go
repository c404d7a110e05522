package decide

import (
	"cmp"
	"path"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// HostScheduleRef names a host schedule.
type HostScheduleRef struct {
	Host events.HostID
	ID   events.HostScheduleID
}

func onHostSchedule[R any](e *Engine, ref HostScheduleRef, decide func(*projections.Host, *projections.HostSchedule) (R, error)) (R, error) {
	return onHost(e, ref.Host, func(h *projections.Host) (none R, err error) {
		s := h.Schedules[ref.ID]
		if s == nil || s.Spec.Deleted {
			return none, NotFound("host schedule", ref.ID)
		}
		return decide(h, s)
	})
}

// SaveHostSchedule changes the fields that are given. With no id it creates a schedule, enabled by default.
type SaveHostSchedule struct {
	HostScheduleRef
	Profile *events.ProfileName
	Cron    *string
	Dir     *string
	Enabled *bool
	// IfVersion, when set, refuses to change any other version.
	IfVersion events.EditVersion
}

func (c SaveHostSchedule) decide(e *Engine) (projections.HostSchedule, error) {
	if c.ID != "" {
		return onHostSchedule(e, c.HostScheduleRef, func(h *projections.Host, s *projections.HostSchedule) (projections.HostSchedule, error) {
			if c.IfVersion != 0 && c.IfVersion != s.Spec.Version {
				return projections.HostSchedule{}, stale(string(s.UpdatedBy) + " changed the schedule at " + words.Clock(s.UpdatedAt) + ",")
			}
			return c.save(e, h, s.Spec)
		})
	}
	return onHost(e, c.Host, func(h *projections.Host) (projections.HostSchedule, error) {
		if h.ScheduleCount() >= events.MaxHostSchedules {
			return projections.HostSchedule{}, events.Problemf(events.Conflict, "", "host %s has %d schedules, which is the limit", h.ID, h.ScheduleCount()).Try("delete some")
		}
		return c.save(e, h, events.HostScheduleSpec{ID: freshID[events.HostScheduleID](e), Enabled: true})
	})
}

func (c SaveHostSchedule) save(e *Engine, h *projections.Host, was events.HostScheduleSpec) (projections.HostSchedule, error) {
	spec := was
	spec.Profile, spec.Enabled = *cmp.Or(c.Profile, &was.Profile), *cmp.Or(c.Enabled, &was.Enabled)
	if c.Cron != nil {
		spec.Cron = strings.Join(strings.Fields(*c.Cron), " ")
	}
	if c.Dir != nil {
		spec.Dir = *c.Dir
		if spec.Dir != "" {
			spec.Dir = path.Clean(spec.Dir)
		}
	}
	isNew := was.Version == 0
	// A schedule that the host has broken can always be switched off.
	if isNew || c.Profile != nil || c.Cron != nil || c.Dir != nil {
		if err := cmp.Or(spec.CheckEdit(was), checkOffered(h, spec, was)); err != nil {
			return projections.HostSchedule{}, err
		}
	}
	if isNew || spec != was {
		e.editHostSchedule(h, spec)
	}
	return *h.Schedules[spec.ID], nil
}

// checkOffered refuses a change that the host's last offer rules out.
func checkOffered(h *projections.Host, spec, was events.HostScheduleSpec) error {
	if spec.Dir == "" {
		return events.Problemf(events.Invalid, "dir", "is required").Try("give one of the directories in the host's file")
	}
	if h.Offer == nil {
		return nil
	}
	switch offer, offered := h.Offered(events.WorkProfile, spec.Profile); {
	case spec.Profile == was.Profile:
	case !offered:
		return events.Problemf(events.Invalid, "profile", "host %s does not offer %s", h.ID, spec.Profile).Try("add it to the host's file, or name one that is there")
	case h.Unassigned(offer) || !offer.Allows(h.ProjectOf(spec.Profile)):
		return events.Problemf(events.Invalid, "profile", "%s is for none of the projects that host %s serves", spec.Profile, h.ID).Try("name one under the profile's projects in the host's file")
	}
	if spec.Dir == was.Dir {
		return nil
	}
	return spec.CheckDir(h.ID, h.Offer.Directories)
}

func (e *Engine) editHostSchedule(h *projections.Host, spec events.HostScheduleSpec) {
	spec.Version = spec.Version.Next(e.now)
	e.emit(&events.HostScheduleSaved{About: events.About{Project: h.HomeProject(), Host: h.ID, By: e.by}, Spec: spec})
	if h.Online {
		e.sendSchedule(h, h.Schedules[spec.ID])
	}
}

// DeleteHostSchedule leaves a tombstone, which no edit can undo.
type DeleteHostSchedule struct{ HostScheduleRef }

func (c DeleteHostSchedule) decide(e *Engine) (Done, error) {
	return onHostSchedule(e, c.HostScheduleRef, func(h *projections.Host, s *projections.HostSchedule) (Done, error) {
		spec := s.Spec
		spec.Deleted = true
		e.editHostSchedule(h, spec)
		return Done{}, nil
	})
}

// runNowTimeout keeps a request from starting work long after someone asked.
const runNowTimeout = time.Minute

// RunHostSchedule asks an online host to fire a schedule now. The answer is the id that the run will have.
type RunHostSchedule struct{ HostScheduleRef }

func (c RunHostSchedule) decide(e *Engine) (events.RunID, error) {
	return onHostSchedule(e, c.HostScheduleRef, func(h *projections.Host, s *projections.HostSchedule) (events.RunID, error) {
		if !h.Online {
			return "", events.Problemf(events.Conflict, "", "host %s is offline", h.ID).Try("run it on the host itself, or wait for the host")
		}
		request := events.RunNow{ID: c.ID, Request: freshID[events.RunID](e), Deadline: e.now.Add(runNowTimeout)}
		run := events.HostRunID(h.ID, c.ID, time.Time{}, request.Request)
		e.emit(&events.HostScheduleRequested{About: events.About{Project: h.HomeProject(), Host: h.ID, By: e.by}, RunNow: request})
		if !s.Heard {
			e.sendSchedule(h, s)
		}
		e.sendRunNow(h, request)
		return run, nil
	})
}

func (e *Engine) mergeHostSchedule(h *projections.Host, held *hostproto.HeldSchedule) {
	spec, about := held.Spec, events.About{Project: h.HomeProject(), Host: h.ID}
	s := h.Schedules[spec.ID]
	// The cron is not checked: the host refuses a bad one when it fires, where people can see it.
	if spec.ID.Check() != nil || len(spec.Profile)+len(spec.Cron)+len(spec.Dir) > 2*events.MaxTextBytes ||
		s == nil && h.ScheduleCount() >= 2*events.MaxHostSchedules {
		// What cannot be listed must not fire.
		if spec.Enabled && !spec.Deleted {
			spec.Enabled, spec.Version = false, spec.Version.Next(e.now)
			e.sendSchedule(h, &projections.HostSchedule{Spec: spec})
		}
		return
	}
	if s == nil || spec.Supersedes(s.Spec) {
		edited := about
		edited.By = h.ID.Actor()
		e.emit(&events.HostScheduleSaved{About: edited, Spec: spec})
		s = h.Schedules[spec.ID]
	}
	if spec != s.Spec {
		e.sendSchedule(h, s)
	} else if !s.Heard || !s.NextRunAt.Equal(held.NextRunAt) {
		e.emit(&events.HostScheduleHeard{About: about, ID: spec.ID, Version: spec.Version, NextRunAt: held.NextRunAt.UTC()})
	}
}

func (e *Engine) recordHostFire(h *projections.Host, number events.ReportNumber, fire events.HostFire) {
	id := events.HostRunID(h.ID, fire.ID, fire.DueAt, fire.Request)
	if fire.ID.Check() != nil || len(fire.Profile)+len(fire.Request)+len(fire.Outcome) > events.MaxTextBytes ||
		e.state.Runs[id] != nil || h.Work[events.HostFireDispatch(id)] != nil {
		return
	}
	fire.Message, fire.DueAt, fire.FiredAt, fire.NextRunAt = events.Clip(fire.Message), fire.DueAt.UTC(), cmp.Or(fire.FiredAt, e.now).UTC(), fire.NextRunAt.UTC()
	switch s := h.Schedules[fire.ID]; {
	case s == nil:
		// Any definition supersedes this one, so the host answers with its own.
		e.sendSchedule(h, &projections.HostSchedule{Spec: events.HostScheduleSpec{ID: fire.ID}})
	case s.Spec.Deleted || !s.Spec.Enabled && fire.Request == "":
		e.sendSchedule(h, s)
	}
	defer e.watchHostSchedule(h, fire.ID, events.HostFireDispatch(id), fire.Message)()
	e.emit(&events.HostScheduleFired{About: events.About{Project: h.ProjectOf(fire.Profile), Run: id, Host: h.ID}, Report: number, HostFire: fire})
	if fire.Outcome != events.OutcomeStarted {
		step := e.state.Runs[id].Steps[0]
		ending := events.Ending{Status: fire.Outcome.Status(), Reason: events.Reason(fire.Outcome), Message: fire.Message}
		e.endStep(step, &events.StepFinished{OfDispatch: step.Of(), Ending: ending, Result: events.Result{FinishedAt: fire.FiredAt, Outcome: fire.Outcome}})
	}
}

// watchHostSchedule returns a function that raises an alert if the schedule has since begun or ceased to fail.
func (e *Engine) watchHostSchedule(h *projections.Host, id events.HostScheduleID, work events.DispatchID, message string) func() {
	s := h.Schedules[id]
	wasFailing := s != nil && s.Failing
	run, _ := work.Parts()
	live := e.state.Runs[run]
	return func() {
		if s == nil || s.Failing == wasFailing {
			return
		}
		about := events.About{Project: h.ProjectOf(s.Spec.Profile), Run: run, Host: h.ID}
		details := h.Details(id)
		details.Run = run
		if live != nil {
			of := e.runDetails(live)
			details.Step, details.DueAt, details.DurationMs = of.Step, of.DueAt, of.DurationMs
		}
		if s.Failing {
			e.raise(about, alertOf(events.AlertFailure, details, "%s failed on host %s: %s", s.Spec.Profile, h.ID, message))
		} else {
			e.raise(about, alertOf(events.AlertRecovery, details, "%s has succeeded again on host %s", s.Spec.Profile, h.ID))
		}
	}
}
