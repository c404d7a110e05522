package wire

import (
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// Run is one attempt at a target.
type Run struct {
	ID           events.RunID       `json:"id"`
	ScheduleID   *events.ScheduleID `json:"schedule_id"`
	Request      events.RunID       `json:"request_id" doc:"The id of the first attempt"`
	Target       events.Target      `json:"target"`
	Inputs       events.JSON        `json:"inputs"`
	Status       events.Status      `json:"status" enum:"running,succeeded,failed,skipped"`
	Attempt      int                `json:"attempt"`
	StartedAt    time.Time          `json:"started_at" doc:"When its first process or call began. While none has, created_at"`
	FinishedAt   *time.Time         `json:"finished_at"`
	ErrorMessage *string            `json:"error_message" doc:"Why it failed or was skipped"`

	Phase        events.Phase          `json:"phase" enum:"queued,waiting,dispatched,running,unknown,done"`
	Reason       events.Reason         `json:"reason,omitempty"`
	Message      string                `json:"message,omitempty" doc:"The reason as a sentence"`
	Project      events.ProjectName    `json:"project"`
	Schedule     events.ScheduleName   `json:"schedule,omitempty"`
	Host         events.HostID         `json:"host,omitempty" doc:"Where it runs, if that is one host"`
	HostSchedule events.HostScheduleID `json:"host_schedule_id,omitempty"`
	Cause        events.Cause          `json:"cause"`
	By           events.Actor          `json:"by,omitempty"`
	CreatedAt    time.Time             `json:"created_at" doc:"When the run was recorded; lists are in this order"`
	LateMs       *int64                `json:"late_ms,omitempty" doc:"For an occurrence whose work began: how long after its due time and jitter"`
	RerunOf      events.RunID          `json:"rerun_of,omitempty" doc:"The run that this one repeats"`
	Reruns       []events.RunID        `json:"reruns,omitempty" doc:"The latest 100 runs that repeat this one; left out in a list"`
	DueAt        time.Time             `json:"due_at"`
	Version      events.Digest         `json:"version,omitempty" doc:"Of the scripts and steps that it runs"`
	Locks        []events.LockName     `json:"locks,omitempty"`
	Blocker      events.RunID          `json:"blocked_by,omitempty" doc:"The run that a skipped occurrence gave way to"`
	Unplaced     int                   `json:"unplaced_steps,omitempty" doc:"How many steps ended for want of a host"`
	StepCount    int                   `json:"step_count"`
	Steps        []Step                `json:"steps,omitempty" doc:"In a list, left out for a run of more than 20 steps"`
}

// Began reports whether the work of any of the run's listed steps has begun.
func (r Run) Began() bool {
	return slices.ContainsFunc(r.Steps, func(s Step) bool { return !s.StartedAt.IsZero() })
}

// Step is one step of a run.
type Step struct {
	events.Step
	Phase   events.Phase `json:"phase" enum:"pending,queued,waiting,dispatched,running,unknown,done"`
	Attempt int          `json:"attempt"`
	// Try has the status running from the step's first wait or dispatch to its end, and while it waits, the wait's reason.
	events.Try
	Earlier       []events.Try  `json:"earlier,omitempty" doc:"The attempts that failed before this one"`
	ScriptVersion events.Digest `json:"script_version,omitempty"`
	Expanded      bool          `json:"expanded,omitempty" doc:"It only gathers the steps that name it as parent, one a host"`
	Parent        events.StepID `json:"parent,omitempty"`
	WaitingSince  time.Time     `json:"waiting_since,omitzero"`
	RetryAt       time.Time     `json:"retry_at,omitzero" doc:"The next check; it starts sooner if a host can take it"`
	GiveUpAt      time.Time     `json:"give_up_at,omitzero"`
	events.PassedOver
}

// RunQuery selects runs, which are listed newest first.
type RunQuery struct {
	Paging
	Before       string                `query:"before,omitempty" doc:"Only runs that started before this RFC 3339 instant, or before the run with this id"`
	Status       events.Status         `query:"status,omitempty" enum:"running,succeeded,failed,skipped"`
	Phase        events.Phase          `query:"phase,omitempty" enum:"queued,waiting,dispatched,running,unknown,done"`
	Schedule     events.ScheduleName   `query:"schedule,omitempty"`
	Host         events.HostID         `query:"host,omitempty" doc:"The host that keeps host_schedule_id"`
	HostSchedule events.HostScheduleID `query:"host_schedule_id,omitempty"`
}

// NewRun runs a script, workflow or profile by hand.
type NewRun struct {
	Target events.Target `json:"target"`
	RunOptions
	events.Execution
}

// RunOptions say how to run a target by hand.
type RunOptions struct {
	Inputs events.JSON `json:"inputs,omitempty" doc:"A JSON object; default {}, or the schedule's"`
}

// Started names the run that a request created.
type Started struct {
	Request events.RunID `json:"request_id" doc:"Also the id of the run"`
}

// MaxWaitSecs bounds RunWait.
const MaxWaitSecs = 300

// RunWait holds an answer back until the run has finished.
type RunWait struct {
	Secs int `query:"wait_secs,omitempty" doc:"Wait up to this long, at most 300, for the run to finish"`
}

// LogQuery selects a run's output.
type LogQuery struct {
	Step   events.StepID `query:"step,omitempty" doc:"Only this step's output"`
	Follow bool          `query:"follow,omitempty" doc:"Keep sending until the run has finished"`
	Offset int64         `query:"offset,omitempty" doc:"Skip this many bytes, to go on after a broken connection"`
}

// RunEvent is an event and its place in the journal.
type RunEvent = events.Entry
