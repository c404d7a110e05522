package events

import "time"

// ScheduleRenamed concerns the new name. The schedule keeps its id, and with that its runs, due time, retries and alerts.
type ScheduleRenamed struct {
	About
	ID   ScheduleID   `json:"schedule_id"`
	From ScheduleName `json:"from"`
}

// ProjectDeleted follows the deletion of all that the project held. Its past stays under its name.
type ProjectDeleted struct{ About }

// RunErased concerns a finished run. Its output and files are removed after this is recorded.
type RunErased struct {
	About
	Reason string `json:"reason,omitempty"`
}

// Erasure says who erased a run's output and files.
type Erasure struct {
	By     Actor     `json:"by"`
	At     time.Time `json:"at"`
	Reason string    `json:"reason,omitempty"`
}

// MaxErasureReasonBytes bounds RunErased.Reason.
const MaxErasureReasonBytes = 500
