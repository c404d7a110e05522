package projections

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// Run is one attempt at a target.
type Run struct {
	ID         events.RunID        `json:"id"`
	Order      Order               `json:"order"`
	Project    events.ProjectName  `json:"project"`
	Schedule   events.ScheduleName `json:"schedule,omitempty"`
	ScheduleID events.ScheduleID   `json:"schedule_id,omitempty"`
	// Host and HostSchedule are set for a fire of a host schedule.
	Host         events.HostID         `json:"host,omitempty"`
	HostSchedule events.HostScheduleID `json:"host_schedule_id,omitempty"`

	Request    events.RunID  `json:"request_id"`
	FailedOnly bool          `json:"failed_only,omitempty"`
	RerunOf    events.RunID  `json:"rerun_of,omitempty"`
	Attempt    int           `json:"attempt"`
	Cause      events.Cause  `json:"cause"`
	By         events.Actor  `json:"by,omitempty"`
	Target     events.Target `json:"target"`
	Version    events.Digest `json:"version,omitempty"`
	Inputs     events.JSON   `json:"inputs"`
	// CardID is the card that started the run.
	CardID events.CardID `json:"card_id,omitempty"`
	// Cost sums what its steps, and the cards that its workers closed, have reported.
	Cost float64 `json:"cost,omitempty"`
	// Execution is what a run with no schedule was given, and a rerun takes again.
	Execution *events.Execution `json:"execution,omitempty"`
	Event     *events.Delivery  `json:"event,omitempty"`
	Keyed     bool              `json:"keyed,omitempty"`
	// Pings are those of a monitored job, whose run has no steps. EndBy is when it fails for want of another.
	Pings []events.Ping `json:"pings,omitempty"`
	EndBy time.Time     `json:"end_by,omitzero"`
	// SlowAt is when it will have outlasted expect_duration_secs, until that has been told. DurationWatched says that it was set.
	SlowAt          time.Time `json:"slow_at,omitzero"`
	DurationWatched bool      `json:"duration_watched,omitempty"`
	// Locks are held from the start of the run to its end.
	Locks []events.LockName `json:"locks,omitempty"`

	DueAt time.Time `json:"due_at"`
	// JitterMs is how long after DueAt it was meant to fire.
	JitterMs int64 `json:"jitter_ms,omitempty"`
	// Timezone is that of its schedule's cron.
	Timezone   string    `json:"timezone,omitempty"`
	CreatedAt  time.Time `json:"created_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	// Ending has the status running until the run has finished.
	events.Ending
	// Queued says what a run that has not begun waits for.
	Queued   events.Reason  `json:"queued,omitempty"`
	Stopping *events.Ending `json:"stopping,omitempty"`
	// Forced says that a second cancel has stopped the failure and always steps too.
	Forced bool `json:"forced,omitempty"`
	// Carried are the results that a rerun's steps have yet to take over.
	Carried map[events.StepID]*events.Carried `json:"carried,omitempty"`
	// Blocker is the run that a skipped occurrence gave way to.
	Blocker events.RunID `json:"blocked_by,omitempty"`
	// Defaults fill in the steps of a queued run when it begins.
	Defaults *events.Execution `json:"defaults,omitempty"`
	// Steps are the plan's, followed by the children of those that run on each host or item. A queued run has none yet.
	Steps []*Step `json:"steps,omitempty"`
	// Erased is set only in the history.
	Erased *events.Erasure `json:"erased,omitempty"`
	// Commits are the journal sequences that hold the run's events.
	Commits []uint64 `json:"commits,omitempty"`

	project  *Project
	schedule *Schedule
	// plan is nil in a finished run, and in one from a snapshot of the first release.
	plan *Plan
	byID map[events.StepID]*Step
	counts
	generation uint32
	touched    bool
}

// counts sum up a live run's steps: those that are not done, are on a host, hold a slot and wait for a machine.
type counts struct {
	open, onHosts, working, parked int
	// finals counts the open failure and always steps, and unsuccessful the steps that are done and did not succeed.
	finals, unsuccessful int
	// outputs and files count the steps that gave any.
	outputs, files int
	filesBytes     int64
	// needs counts the edges between steps, expressions the steps that have any, and fansOut those that have children or will.
	needs, expressions, fansOut int
	outputBytes                 int
}

// RunCursor is a run's place in a list.
type RunCursor struct {
	CreatedAt time.Time
	Order     Order
}

// Compare puts older runs first.
func (c RunCursor) Compare(other RunCursor) int {
	return cmp.Or(c.CreatedAt.Compare(other.CreatedAt), cmp.Compare(c.Order, other.Order))
}

// Cursor is the run's place in a list.
func (r *Run) Cursor() RunCursor { return RunCursor{r.CreatedAt, r.Order} }

// About heads an event that concerns the run.
func (r *Run) About() events.About {
	return events.About{Project: r.Project, Schedule: r.Schedule, Run: r.ID}
}

// Name is that of the run's schedule, or else of its target.
func (r *Run) Name() string { return cmp.Or(string(r.Schedule), r.Target.String()) }

// Plan is what a live run runs. It is nil in a run from a snapshot of the first release.
func (r *Run) Plan() *Plan { return r.plan }

// Owner returns a live run's schedule, or nil if it has none or that was deleted.
func (r *Run) Owner() *Schedule { return r.schedule }

// OpenSteps counts a live run's steps that are not done.
func (r *Run) OpenSteps() int { return r.open }

// StepsOnHosts counts a live run's steps that have been given to a host and have not ended.
func (r *Run) StepsOnHosts() int { return r.onHosts }

// StepCount also counts the steps that a queued run will have.
func (r *Run) StepCount() int {
	if r.Defaults != nil {
		return len(r.plan.Steps)
	}
	return len(r.Steps)
}

// PlannedSteps are the steps that a queued run will have.
func (r *Run) PlannedSteps() (steps []events.Step) {
	if r.Defaults != nil {
		for _, step := range r.plan.Steps {
			steps = append(steps, FillStep(step, r.Defaults))
		}
	}
	return steps
}

// OpenFinals counts a live run's failure and always steps that have yet to end, unless they have been stopped.
func (r *Run) OpenFinals() int {
	if r.Forced {
		return 0
	}
	return r.finals
}

// KeepsGoing reports whether a live run's independent steps go on after a failure.
func (r *Run) KeepsGoing() bool { return r.plan != nil && r.plan.KeepGoing }

// Typed reports whether a live run's workflow declares its inputs.
func (r *Run) Typed() bool { return r.plan != nil && len(r.plan.Inputs) > 0 }

// HasExpressions reports whether any step of a live run has an if or a for_each in CEL.
func (r *Run) HasExpressions() bool { return r.expressions > 0 }

// FansOut reports whether a live run has steps that run on each host or item.
func (r *Run) FansOut() bool { return r.fansOut > 0 }

// Needs counts the edges between a live run's steps.
func (r *Run) Needs() int { return r.needs }

// FilesBytes is the size of the files that a live run's steps have left.
func (r *Run) FilesBytes() int64 { return r.filesBytes }

// OutputBytes is the size of the outputs that a live run's steps have given.
func (r *Run) OutputBytes() int { return r.outputBytes }

// WorkingSteps counts a live run's steps that are on a host or wait for room on one.
func (r *Run) WorkingSteps() int { return r.working }

// HoldsSlot reports whether a live run counts against its project's concurrency.
func (r *Run) HoldsSlot() bool { return r.working > 0 }

// IsParked reports whether a live run does nothing but wait for a machine.
func (r *Run) IsParked() bool { return r.parked > 0 && r.working == 0 }

// Limited reports whether the project's limits apply. Alerts and launches must
// get through when the project is full, and hosts fire their own schedules.
func (r *Run) Limited() bool {
	return r.Cause != events.CauseAlert && r.Cause != events.CauseLaunch && r.Cause != events.CauseHostSchedule
}

// CountsAsFailure reports whether a finished run counts toward its schedule's brakes and standing alerts.
func (r *Run) CountsAsFailure() bool { return r.FailedByItself() && r.Cause.Automatic() }

// FailedByItself reports whether a finished run failed, and was not cancelled or replaced.
func (r *Run) FailedByItself() bool {
	return r.Status == events.Failed && r.Reason != events.Cancelled && r.Reason != events.Replaced
}

// Step returns the step with this id, or nil.
func (r *Run) Step(id events.StepID) *Step {
	if r.byID != nil {
		return r.byID[id]
	}
	for _, step := range r.Steps {
		if step.ID == id {
			return step
		}
	}
	return nil
}

// Standing is the run's phase, with the reason and message that explain it.
func (r *Run) Standing() (events.Phase, events.Reason, string) {
	switch {
	case r.Status != events.Running:
		return events.PhaseDone, r.Reason, r.Message
	case r.Cause == events.CausePing:
		return events.PhaseRunning, "", "the job has said that it started"
	case r.Queued == events.WaitLock:
		return events.PhaseQueued, r.Queued, "waiting for its locks"
	case r.Queued != "":
		return events.PhaseQueued, r.Queued, "waiting for an earlier run of its schedule"
	}
	rising := []events.Phase{events.PhaseQueued, events.PhaseWaiting, events.PhaseDispatched, events.PhaseRunning, events.PhaseUnknown}
	phase, reason, message := events.PhasePending, events.Reason(""), ""
	for _, step := range r.Steps {
		if !step.Expanded && slices.Index(rising, step.Phase) > slices.Index(rising, phase) {
			phase = step.Phase
			reason, message = step.Why()
		}
	}
	if phase == events.PhasePending {
		phase, message = events.PhaseQueued, "waiting for its turn to be placed"
	}
	if r.Stopping != nil {
		reason, message = r.Stopping.Reason, "stopping: "+r.Stopping.Message
		if !r.Forced && slices.ContainsFunc(r.Steps, func(s *Step) bool { return s.Final() && s.Phase != events.PhaseDone }) {
			message += "; its failure and always steps still run, until a second cancel"
		}
	}
	return phase, reason, message
}

// Copy returns the run as it stands, safe to keep, and like one read from history.
func (r *Run) Copy() *Run {
	copied := *r
	copied.project, copied.schedule, copied.byID = nil, nil, nil
	copied.Carried = maps.Clone(r.Carried)
	copied.Commits, copied.Steps = slices.Clone(r.Commits), slices.Clone(r.Steps)
	for i, step := range copied.Steps {
		copied.Steps[i] = new(*step)
		copied.Steps[i].links = links{}
	}
	return &copied
}
