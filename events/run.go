package events

import "time"

// Status is how a run or a step stands.
type Status string

const (
	Running   Status = "running"
	Succeeded Status = "succeeded"
	Failed    Status = "failed"
	Skipped   Status = "skipped"
)

// Cause says what started a run.
type Cause string

const (
	CauseSchedule     Cause = "schedule"
	CauseRetry        Cause = "retry"
	CauseManual       Cause = "manual"
	CauseRerun        Cause = "rerun"
	CauseBackfill     Cause = "backfill"
	CauseEndpoint     Cause = "endpoint"
	CauseWebhook      Cause = "webhook"
	CauseNATS         Cause = "nats"
	CauseAfter        Cause = "after"
	CausePing         Cause = "ping"
	CauseAlert        Cause = "alert"
	CauseLaunch       Cause = "launch"
	CauseCard         Cause = "card"
	CauseHostSchedule Cause = "host_schedule"
)

// Automatic reports whether a schedule's retry policy and brakes apply.
func (c Cause) Automatic() bool {
	return c == CauseSchedule || c == CauseRetry || c == CausePing || c.IsEvent()
}

// IsEvent reports whether an event trigger started the run.
func (c Cause) IsEvent() bool { return c == CauseWebhook || c == CauseNATS || c == CauseAfter }

// Ending is how a run or a step ended.
type Ending struct {
	Status  Status `json:"status"`
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// RunCreated settles an occurrence when its cause is the schedule. The run
// keeps the scripts and steps that its target names at this point in the journal.
type RunCreated struct {
	About
	Cause   Cause  `json:"cause"`
	Target  Target `json:"target"`
	Version Digest `json:"version,omitempty"`
	// Request is the first attempt's run, and is left out when this is that run.
	Request RunID `json:"request_id,omitempty"`
	Attempt int   `json:"attempt"`
	// RerunOf is the run that this one repeats, and whose due time it keeps.
	RerunOf RunID `json:"rerun_of,omitempty"`
	// FailedOnly marks a rerun that runs Version, whatever its target names now, and carries over what succeeded.
	FailedOnly bool `json:"failed_only,omitempty"`
	// Event is what started it, or started the run that it retries or repeats.
	Event *Delivery `json:"event,omitempty"`
	// Keyed says that its id is a KeyedRunID.
	Keyed bool `json:"keyed,omitempty"`
	// Inputs are left out when they are the schedule's own.
	Inputs  JSON      `json:"inputs,omitempty"`
	DueAt   time.Time `json:"due_at"`
	NextDue time.Time `json:"next_due_at,omitzero"`
	// JitterMs is how long after DueAt the occurrence was meant to fire.
	JitterMs int64 `json:"jitter_ms,omitempty"`
	// ZoneRules says by which rules for its cron's zone the leader computes due times.
	ZoneRules Digest `json:"zone_rules,omitempty"`
	// DayEnds is when the day that counts toward max_runs_per_day is over.
	DayEnds time.Time `json:"day_ends_at,omitzero"`
	// Execution is given for a run that has no schedule to take it from.
	Execution *Execution `json:"execution,omitempty"`
	// Card is the card that started the run.
	Card CardID `json:"card_id,omitempty"`
	// Queued says what the run waits for, if it cannot begin.
	Queued Reason `json:"queued,omitempty"`
}

// RunSkipped settles an occurrence with a run that is over before it begins.
type RunSkipped struct {
	About
	DueAt   time.Time `json:"due_at"`
	NextDue time.Time `json:"next_due_at,omitzero"`
	Reason  Reason    `json:"reason"`
	Message string    `json:"message"`
	// ZoneRules says by which rules for its cron's zone the leader computes due times.
	ZoneRules Digest `json:"zone_rules,omitempty"`
	// Event is set when it is an event that is skipped. That settles no occurrence.
	Event *Delivery `json:"event,omitempty"`
	// Blocker is the run that was still going, or that awaits its retry.
	Blocker RunID `json:"blocked_by,omitempty"`
}

// RunQueued moves a run from its schedule's queue to the queues of its locks.
type RunQueued struct {
	About
	Reason Reason `json:"reason"`
}

// RunStarted lets a queued run's steps go ahead, holding its locks.
type RunStarted struct{ About }

// RunStopping fixes how the run will end once no host is working on it, and its failure and always steps have ended.
type RunStopping struct {
	About
	Ending
	// Forced follows a second cancel, and stops those steps too.
	Forced bool `json:"forced,omitempty"`
}

// RunFinished takes the run out of memory and releases its locks.
type RunFinished struct {
	About
	Ending
}
