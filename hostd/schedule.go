package hostd

import (
	"cmp"
	"errors"
	"path/filepath"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/control"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/runner"
)

// fireDue fires nothing that could not be recorded. Those ticks are counted as missed once the disk is back.
func (d *Daemon) fireDue(now time.Time) {
	if d.diskFault != nil || d.stopping != nil {
		return
	}
	for _, firing := range d.store.Due(now, d.firingSince) {
		d.fire(firing)
	}
}

// fire checks a schedule against the catalogue as it is now.
func (d *Daemon) fire(firing ledger.Firing) {
	schedule, offered := d.store.Schedule(firing.ID), d.catalogue
	if schedule == nil || d.stopping != nil {
		return
	}
	plan := ledger.Plan{MaxWorkers: offered.MaxWorkers}
	var refusal events.Outcome
	dir, badDir := offered.Directory(schedule.Spec.Dir)
	// A disk that is only waking up must not cost a run, so the runner waits for the answer.
	slowDir := errors.Is(badDir, catalogue.ErrSlowDirectory)
	if slowDir {
		dir, badDir = schedule.Spec.Dir, nil
	}
	work, project, badProfile := d.profileOf(schedule.Spec)
	switch {
	case badDir != nil:
		refusal, plan.Refused = events.OutcomeRefusedDir, &hostproto.Refused{Message: badDir.Error()}
	case badProfile != nil:
		refusal, plan.Refused = events.OutcomeRefusedProfile, &hostproto.Refused{Message: badProfile.Error()}
	default:
		plan.Members = d.runner.Members(work)
	}
	fire := d.store.Fire(d.id, firing, plan, refusal, d.wallClock())
	if fire == nil {
		return
	}
	run := ledger.FireRun(d.id, fire)
	dispatch := &hostproto.Dispatch{ID: events.HostFireDispatch(run), Kind: events.WorkProfile, Name: fire.Profile, Work: hostproto.Work{
		Run: run, Request: run, Project: project, Schedule: events.ScheduleName(fire.ID), Step: events.MainStep,
		DueAt: fire.DueAt, DueLocal: fire.DueAt.In(d.options.Zone).Format(time.RFC3339Nano), Attempt: 1, Inputs: events.EmptyObject,
	}}
	job := &runner.Job{Dispatch: dispatch, Catalogue: offered, Tasks: work.Tasks, Schedule: fire.ID, Dir: dir, DirUnchecked: slowDir}
	d.start(job, time.Now().Add(ledger.Punctuality))
}

// profileOf returns a schedule's work, and the project of its runs: the first of the host's that may run the profile.
func (d *Daemon) profileOf(spec events.HostScheduleSpec) (*catalogue.Work, events.ProjectName, error) {
	server := d.store.Server()
	work, err := d.catalogue.Profile(spec.Profile)
	if err != nil {
		return nil, "", err
	}
	shared := len(server.Projects) > 1
	for _, project := range server.Projects {
		if work.Permit(project, shared) == nil {
			return work, project, nil
		}
	}
	return work, server.Home, work.Permit(server.Home, shared)
}

func (d *Daemon) findSchedule(id events.HostScheduleID) (*ledger.Schedule, error) {
	if schedule := d.store.Schedule(id); schedule != nil && !schedule.Spec.Deleted {
		return schedule, nil
	}
	return nil, events.Problemf(events.NotFound, "", "host %s has no schedule %.80q", d.id, id).Try("list its schedules to see their ids")
}

func (d *Daemon) runNow(id events.HostScheduleID) error {
	_, err := d.findSchedule(id)
	if err == nil {
		deadline := d.wallClock().Add(d.store.Server().Ahead + time.Minute)
		d.fire(ledger.Firing{ID: id, Request: events.RunID(uuid.NewString()), Deadline: deadline})
	}
	return err
}

// edit checks only what it changes, so that a schedule which has broken can still be switched off.
func (d *Daemon) edit(edit *control.Edit) (events.HostScheduleID, error) {
	spec, isNew := events.HostScheduleSpec{ID: events.HostScheduleID(uuid.NewString()), Enabled: true}, edit.ID == ""
	if !isNew {
		schedule, err := d.findSchedule(edit.ID)
		if err != nil {
			return "", err
		}
		spec = schedule.Spec
	} else if count := len(d.listSchedules()); count >= events.MaxHostSchedules {
		return "", events.Problemf(events.Conflict, "", "host %s has %d schedules, which is the limit", d.id, count).Try("delete some")
	}
	was := spec
	spec.Profile, spec.Enabled, spec.Deleted = *cmp.Or(edit.Profile, &spec.Profile), *cmp.Or(edit.Enabled, &spec.Enabled), edit.Delete
	spec.Cron = strings.Join(strings.Fields(*cmp.Or(edit.Cron, &spec.Cron)), " ")
	var badSpec, badProfile, badDir error
	if edit.Dir != nil {
		spec.Dir = filepath.Clean(*edit.Dir)
	}
	if isNew || spec.Dir != was.Dir {
		_, unusable := d.catalogue.Directory(spec.Dir)
		badDir = cmp.Or(spec.CheckDir(d.id, d.catalogue.Offer("").Directories), unusable)
	}
	if isNew || edit.Profile != nil {
		_, _, badProfile = d.profileOf(spec)
	}
	if isNew || edit.Cron != nil || edit.Dir != nil {
		badSpec = spec.CheckEdit(was)
	}
	if err := cmp.Or(badSpec, badProfile, badDir); err != nil {
		return "", err
	}
	d.store.Edit(spec, d.wallClock())
	return spec.ID, nil
}

func (d *Daemon) listSchedules() (views []control.Schedule) {
	for _, schedule := range d.store.Schedules() {
		if !schedule.Spec.Deleted {
			views = append(views, d.viewOf(schedule))
		}
	}
	return views
}

func (d *Daemon) viewOf(s *ledger.Schedule) control.Schedule {
	return control.Schedule{HostScheduleView: s.Spec.View(d.id, s.LastRunAt, s.LastOutcome, s.NextRunAt()), Pending: d.store.Unsent(s)}
}
