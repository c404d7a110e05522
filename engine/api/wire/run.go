package wire

import (
	"fmt"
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
	Card         events.CardID         `json:"card_id,omitempty" doc:"The card that started it"`
	Cost         float64               `json:"cost,omitempty" doc:"What its steps, and the cards that its workers closed, reported"`
	RerunOf      events.RunID          `json:"rerun_of,omitempty" doc:"The run that this one repeats"`
	FailedOnly   bool                  `json:"failed_only,omitempty" doc:"It carries over what that run achieved"`
	Reruns       []events.RunID        `json:"reruns,omitempty" doc:"The latest 100 runs that repeat this one; left out in a list"`
	DueAt        time.Time             `json:"due_at"`
	Version      events.Digest         `json:"version,omitempty" doc:"Of the scripts and steps that it runs"`
	Locks        []events.LockName     `json:"locks,omitempty"`
	Blocker      events.RunID          `json:"blocked_by,omitempty" doc:"The run that a skipped occurrence gave way to"`
	Unplaced     int                   `json:"unplaced_steps,omitempty" doc:"How many steps ended for want of a host"`
	CleaningUp   bool                  `json:"cleaning_up,omitempty" doc:"It was cancelled, and its failure and always steps still run. A second cancel stops them"`
	Event        *events.Delivery      `json:"event,omitempty" doc:"The webhook, message or run that started it, without the body"`
	Pings        []events.Ping         `json:"pings,omitempty" doc:"What a monitored job said"`
	Erased       *events.Erasure       `json:"erased,omitempty" doc:"Who erased its output and files"`
	StepCount    int                   `json:"step_count" doc:"Items included"`
	Steps        []Step                `json:"steps,omitempty" doc:"Of more than 1,000 items, those that failed or are under way come first, and the rest are left out. A list leaves out more than 20 steps or 100 KiB"`
}

// MaxItemsShown bounds the items in Run.Steps. The list of a run's steps has them all.
const MaxItemsShown = 1000

// Began reports whether any of the run's work has begun. Until then, started_at only repeats created_at.
func (r Run) Began() bool {
	return !r.StartedAt.Equal(r.CreatedAt) || slices.ContainsFunc(r.Steps, func(s Step) bool { return !s.StartedAt.IsZero() })
}

// WaitsToBegin reports whether the run is queued or waiting, and has not begun.
func (r Run) WaitsToBegin() bool {
	return (r.Phase == events.PhaseQueued || r.Phase == events.PhaseWaiting) && !r.Began()
}

// Outline puts each step's items or hosts after it. Of more than mostChildren, it keeps those that are in trouble or under way.
func (r Run) Outline(mostChildren int) (steps []Step) {
	children := map[events.StepID][]Step{}
	for _, step := range r.Steps {
		children[step.Parent] = append(children[step.Parent], step)
	}
	for _, step := range children[""] {
		steps = append(append(steps, step), MostUrgent(children[step.ID], mostChildren)...)
	}
	return steps
}

// MostUrgent leaves up to most steps as they are. Of more, it picks failures first and successes last.
func MostUrgent(steps []Step, most int) (picked []Step) {
	if len(steps) <= most {
		return steps
	}
	for _, status := range Urgency {
		for i := 0; i < len(steps) && len(picked) < most; i++ {
			if steps[i].Status == status {
				picked = append(picked, steps[i])
			}
		}
	}
	return picked
}

// Urgency orders the statuses of steps. A step that has not begun has none.
var Urgency = []events.Status{events.Failed, events.Running, events.Skipped, "", events.Succeeded}

// Step is one step or item of a run. Of its definition, a long run is cut short and a list under for_each is left out.
type Step struct {
	events.Step
	Phase   events.Phase `json:"phase" enum:"pending,queued,waiting,dispatched,running,unknown,done"`
	Attempt int          `json:"attempt"`
	// Try has the status running from the step's first wait or dispatch to its end, and while it waits, the wait's reason.
	events.Try
	Earlier       []events.Try   `json:"earlier,omitempty" doc:"The attempts that failed before this one"`
	ScriptVersion events.Digest  `json:"script_version,omitempty"`
	Expanded      bool           `json:"expanded,omitempty" doc:"It only gathers the steps that name it as parent, one for each host or item"`
	Parent        events.StepID  `json:"parent,omitempty"`
	Children      *Tally         `json:"children,omitempty" doc:"How those steps stand"`
	Item          events.JSON    `json:"item,omitempty" doc:"Its item of the parent's for_each; left out for null"`
	Review        *events.Review `json:"review,omitempty" doc:"Who approved or rejected it"`
	CarriedFrom   events.RunID   `json:"carried_from,omitempty" doc:"The run that did the work, if this one took over its result"`
	WaitingSince  time.Time      `json:"waiting_since,omitzero"`
	RetryAt       time.Time      `json:"retry_at,omitzero" doc:"The next check; it starts sooner if a host can take it"`
	GiveUpAt      time.Time      `json:"give_up_at,omitzero"`
	events.PassedOver
}

// AwaitsApproval reports whether the step can be approved or rejected now.
func (s Step) AwaitsApproval() bool { return s.Reason == events.WaitApproval }

// Tally counts steps by status.
type Tally struct {
	Total     int   `json:"total"`
	Running   int   `json:"running" doc:"Those that wait too"`
	Succeeded int   `json:"succeeded"`
	Failed    int   `json:"failed"`
	Stopped   int   `json:"stopped,omitempty" doc:"Of those that failed, the ones that were cancelled or stopped with their run"`
	Skipped   int   `json:"skipped"`
	LogBytes  int64 `json:"log_bytes,omitempty" doc:"What all of their attempts printed"`
}

// Done counts those that have ended.
func (t Tally) Done() int { return t.Succeeded + t.Failed + t.Skipped }

func (t Tally) String() string {
	text := fmt.Sprintf("%d of %d succeeded", t.Succeeded, t.Total)
	for _, part := range []struct {
		count int
		word  string
	}{{t.Failed - t.Stopped, "failed"}, {t.Stopped, "stopped"}, {t.Skipped, "skipped"}, {t.Running, "under way"}} {
		if part.count > 0 {
			text += fmt.Sprintf(", %d %s", part.count, part.word)
		}
	}
	return text
}

// StepQuery selects a run's steps, which are listed in the workflow's order and followed by their items.
type StepQuery struct {
	Paging
	Step   events.StepID `query:"step,omitempty" doc:"Only this step or item, and a step's items or hosts"`
	Status events.Status `query:"status,omitempty" enum:"running,succeeded,failed,skipped"`
}

// Review is the body of an approval or a rejection.
type Review struct {
	Comment string `json:"comment,omitempty" doc:"Why, in up to 2,000 bytes"`
}

// RerunOptions say how much of a run to repeat.
type RerunOptions struct {
	FailedOnly bool `json:"failed_only,omitempty" doc:"Keep the run's version, and carry over the steps and items that succeeded"`
}

// CancelOptions say how to cancel a run.
type CancelOptions struct {
	KeepCleanup bool `json:"keep_cleanup,omitempty" doc:"Never count as a second cancel, which would stop the failure and always steps"`
}

// RunQuery selects runs, which are listed newest first.
type RunQuery struct {
	Paging
	Before       string                `query:"before,omitempty" doc:"Only runs that started before this RFC 3339 instant, or before the run with this id"`
	Status       events.Status         `query:"status,omitempty" enum:"running,succeeded,failed,skipped"`
	Phase        events.Phase          `query:"phase,omitempty" enum:"queued,waiting,dispatched,running,unknown,done"`
	Schedule     events.ScheduleName   `query:"schedule,omitempty" doc:"A schedule's name, or a deleted one's"`
	Host         events.HostID         `query:"host,omitempty" doc:"Only runs with a step that was sent to this host"`
	HostSchedule events.HostScheduleID `query:"host_schedule_id,omitempty" doc:"One of that host's schedules"`
	RunFilter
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
	Step    events.StepID `query:"step,omitempty" doc:"Only this step's output, or one item's, such as part.3"`
	Attempt int           `query:"attempt,omitempty" doc:"Only this attempt of each step; the first is 1"`
	Follow  bool          `query:"follow,omitempty" doc:"Keep sending until the run has finished"`
	Offset  int64         `query:"offset,omitempty" doc:"Skip this many bytes, to go on after a broken connection"`
}

// RunEvent is an event and its place in the journal.
type RunEvent = events.Entry
