package events

import (
	"slices"
	"time"

	"github.com/belfry/belfry/events/trigger"
)

// Outcome is how a fire of a host schedule went.
type Outcome string

const (
	OutcomeStarted         Outcome = "started"
	OutcomeWorked          Outcome = "worked"
	OutcomeDrained         Outcome = "drained"
	OutcomeSkippedBusy     Outcome = "skipped_busy"
	OutcomeRefusedCap      Outcome = "refused_cap"
	OutcomeRefusedCron     Outcome = "refused_cron"
	OutcomeRefusedDir      Outcome = "refused_dir"
	OutcomeRefusedProfile  Outcome = "refused_profile"
	OutcomeRefusedDisabled Outcome = "refused_disabled"
	OutcomeWorkerFailed    Outcome = "worker_failed"
	OutcomeError           Outcome = "error"
)

// Status is the status of a run with this outcome.
func (o Outcome) Status() Status {
	switch o {
	case OutcomeStarted:
		return Running
	case OutcomeWorked, OutcomeDrained:
		return Succeeded
	case OutcomeSkippedBusy, OutcomeRefusedCap, OutcomeRefusedDisabled:
		return Skipped
	}
	return Failed
}

// EditVersion orders the edits of a host schedule. It is the engine's time in
// milliseconds, which a host estimates from the last order it had, and always
// exceeds the version that the edit replaced.
type EditVersion int64

// Next is the version of an edit made at that time, over version v.
func (v EditVersion) Next(engineTime time.Time) EditVersion {
	return max(v+1, EditVersion(engineTime.UnixMilli()))
}

// HostScheduleSpec is the definition of a host schedule, which either side may edit.
type HostScheduleSpec struct {
	ID      HostScheduleID `json:"id"`
	Profile ProfileName    `json:"profile"`
	Cron    string         `json:"cron"`
	Dir     string         `json:"dir"`
	Enabled bool           `json:"enabled"`
	Version EditVersion    `json:"version"`
	Deleted bool           `json:"deleted,omitempty"`
}

// Supersedes is the whole merge rule, and both sides use it: a delete is
// final, else the later edit wins, and content breaks a tie.
func (s HostScheduleSpec) Supersedes(other HostScheduleSpec) bool {
	switch {
	case s.Deleted != other.Deleted:
		return s.Deleted
	case s.Version != other.Version:
		return s.Version > other.Version
	case s.Enabled != other.Enabled:
		return other.Enabled
	}
	return string(s.Profile)+"\n"+s.Cron+"\n"+s.Dir > string(other.Profile)+"\n"+other.Cron+"\n"+other.Dir
}

// Check reports a definition that no host could run.
func (s HostScheduleSpec) Check() error {
	_, badCron := trigger.CompileIn(s.Cron, time.UTC)
	return first(Within("id", s.ID.Check()), Within("profile", s.Profile.Check()), Within("", badCron), checkLength("dir", len(s.Dir), 1024, "bytes"))
}

// CheckEdit is Check for a definition that someone has just written over was.
func (s HostScheduleSpec) CheckEdit(was HostScheduleSpec) error {
	if s.Cron == was.Cron {
		return s.Check()
	}
	return first(Within("", trigger.CheckDialect(s.Cron)), s.Check())
}

// CheckDir is the rule for a new directory, on the server and the host alike. It goes by name, since the server cannot
// follow a link. An offer has what its own links lead to.
func (s HostScheduleSpec) CheckDir(host HostID, offered []string) error {
	if slices.Contains(offered, s.Dir) {
		return nil
	}
	return Problemf(Invalid, "dir", "host %s does not offer %.200q", host, s.Dir).
		Try("add it to the host's directories, also if it is a link to one of them; they are now %.500q", offered[:min(10, len(offered))])
}

// HostScheduleSaved is the edit that won.
type HostScheduleSaved struct {
	About
	Spec HostScheduleSpec `json:"spec"`
}

// HostScheduleHeard is the host's word that it holds the engine's definition.
type HostScheduleHeard struct {
	About
	ID        HostScheduleID `json:"host_schedule_id"`
	Version   EditVersion    `json:"version"`
	NextRunAt time.Time      `json:"next_run_at,omitzero"`
}

// RunNow asks a host to fire a host schedule outside its calendar.
type RunNow struct {
	ID HostScheduleID `json:"host_schedule_id"`
	// Request makes the run's id, with HostRunID, so a repeated order starts nothing.
	Request  RunID     `json:"request_id"`
	Deadline time.Time `json:"deadline"`
}

// HostScheduleRequested is resent to the host until it fires or the deadline passes.
type HostScheduleRequested struct {
	About
	RunNow
}

// HostFire is a host's record of one fire. If the outcome is started, the work
// goes on as HostFireDispatch of the run, and its end is reported like any other.
type HostFire struct {
	ID      HostScheduleID `json:"host_schedule_id"`
	Profile ProfileName    `json:"profile"`
	// Request is set for a run-now, whose DueAt is no tick.
	Request   RunID     `json:"request_id,omitempty"`
	DueAt     time.Time `json:"due_at"`
	FiredAt   time.Time `json:"fired_at"`
	Outcome   Outcome   `json:"outcome"`
	Message   string    `json:"message,omitempty"`
	NextRunAt time.Time `json:"next_run_at,omitzero"`
}

// HostFireDispatch names the work of a host schedule's run.
func HostFireDispatch(run RunID) DispatchID { return NewDispatchID(run, MainStep, 1, 1) }

// HostScheduleFired creates a run, in the first of the host's projects that may run the profile.
type HostScheduleFired struct {
	About
	Report ReportNumber `json:"report"`
	HostFire
}

// HostMiss is a host's record of ticks that it did not fire.
type HostMiss struct {
	ID        HostScheduleID `json:"host_schedule_id"`
	Count     int            `json:"count"`
	From      time.Time      `json:"from"`
	To        time.Time      `json:"to"`
	NextRunAt time.Time      `json:"next_run_at,omitzero"`
}

// HostScheduleMissed accounts for ticks, which a host never fires late.
type HostScheduleMissed struct {
	About
	Report ReportNumber `json:"report"`
	HostMiss
}

// HostScheduleView is a host schedule as both the API and its own host show it.
type HostScheduleView struct {
	ID          HostScheduleID `json:"id"`
	Host        HostID         `json:"host_id"`
	Profile     ProfileName    `json:"profile"`
	Cron        string         `json:"cron"`
	Dir         string         `json:"dir"`
	Enabled     bool           `json:"enabled"`
	Version     EditVersion    `json:"version"`
	LastRunAt   *time.Time     `json:"last_run_at"`
	LastOutcome *Outcome       `json:"last_outcome"`
	NextRunAt   *time.Time     `json:"next_run_at"`
}

// View joins the definition to its run record, whose zero values become null.
func (s HostScheduleSpec) View(host HostID, lastRunAt time.Time, lastOutcome Outcome, nextRunAt time.Time) HostScheduleView {
	view := HostScheduleView{ID: s.ID, Host: host, Profile: s.Profile, Cron: s.Cron, Dir: s.Dir, Enabled: s.Enabled, Version: s.Version}
	if !lastRunAt.IsZero() {
		view.LastRunAt = &lastRunAt
	}
	if lastOutcome != "" {
		view.LastOutcome = &lastOutcome
	}
	if !nextRunAt.IsZero() {
		view.NextRunAt = &nextRunAt
	}
	return view
}
