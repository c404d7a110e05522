package events

import "time"

// ComingFire is a run that a schedule will start, unless something changes first.
type ComingFire struct {
	At      time.Time `json:"at" doc:"With its jitter. For a monitor, when its ping is due"`
	DueAt   time.Time `json:"due_at"`
	Attempt int       `json:"attempt" doc:"Above 1 for a retry"`
}
