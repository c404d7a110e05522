package events

import "time"

// Arming is where a schedule stands in its calendar.
type Arming struct {
	// NextDue is the nominal time of the next occurrence, and zero for never.
	NextDue time.Time `json:"next_due_at,omitzero"`
	// Armed counts how often the schedule was given a new calendar. It is part of each run's id.
	Armed int `json:"armed"`
	// Resumed marks a once that was resumed after its instant. It fires however late it is.
	Resumed bool `json:"resumed,omitempty"`
}

// ScheduleCreated carries the whole definition.
type ScheduleCreated struct {
	About
	ID   ScheduleID   `json:"schedule_id"`
	Spec ScheduleSpec `json:"spec"`
	Arming
}

// ScheduleUpdated carries the whole definition.
type ScheduleUpdated struct {
	About
	Spec ScheduleSpec `json:"spec"`
	Arming
}

// ScheduleDeleted leaves runs that have started to finish.
type ScheduleDeleted struct {
	About
	// ID is empty in the events of releases that did not record it.
	ID ScheduleID `json:"schedule_id,omitempty"`
}

// SchedulePaused has a reason when no person did it.
type SchedulePaused struct {
	About
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// PauseSource says what switched a schedule off. It is empty in a snapshot written before it was kept.
type PauseSource string

const (
	// PausedByDefinition is enabled: false, which a later definition undoes.
	PausedByDefinition PauseSource = "definition"
	// PausedByEvent is a SchedulePaused, which outlives a push.
	PausedByEvent PauseSource = "pause"
)

// OutlivesPush is true of a schedule's pause unless its definition is known to be the cause. p may be nil.
func (p *Pause) OutlivesPush() bool { return p != nil && p.Source != PausedByDefinition }

// ScheduleResumed arms the schedule from now; a once is armed for its old instant.
type ScheduleResumed struct {
	About
	Arming
}

// ScheduleReset forgets occurrences that a wrong clock brought.
type ScheduleReset struct {
	About
	Arming
}

// ScheduleMissed accounts for Count occurrences, the first due at From and the last at To.
type ScheduleMissed struct {
	About
	Count   int       `json:"count"`
	From    time.Time `json:"from"`
	To      time.Time `json:"to"`
	NextDue time.Time `json:"next_due_at,omitzero"`
}

// Retry is an attempt that is yet to be made.
type Retry struct {
	Request RunID     `json:"request_id"`
	Attempt int       `json:"attempt"`
	DueAt   time.Time `json:"due_at"`
	RetryAt time.Time `json:"retry_at"`
	Event   *Delivery `json:"event,omitempty"`
	// FailedAs is the reason of the attempt before.
	FailedAs Reason `json:"failed_as,omitempty"`
}

// Failed is the run of the attempt before.
func (r Retry) Failed() RunID {
	if r.Attempt <= 2 {
		return r.Request
	}
	return RetryID(r.Request, r.Attempt-1)
}

// RetryBooked concerns the run that failed.
type RetryBooked struct {
	About
	Retry
}

// RetryCleared drops one booked retry.
type RetryCleared struct {
	About
	Request RunID  `json:"request_id"`
	Reason  Reason `json:"reason"`
	// Final says that the attempt which failed now counts as the last, and starts the schedule's followers.
	Final bool `json:"final,omitempty"`
}
