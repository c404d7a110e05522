package events

import "time"

// The state and the API's answers both hold the values in this file.

// Phase says more than a status.
type Phase string

const (
	// PhasePending is a step that has not been considered yet; no run has this phase.
	PhasePending    Phase = "pending"
	PhaseQueued     Phase = "queued"
	PhaseWaiting    Phase = "waiting"
	PhaseDispatched Phase = "dispatched"
	PhaseRunning    Phase = "running"
	PhaseUnknown    Phase = "unknown"
	PhaseDone       Phase = "done"
)

// Try is one attempt of a step. Its status is empty until it has ended.
type Try struct {
	Host         HostID     `json:"host,omitempty"`
	Dispatch     DispatchID `json:"dispatch_id,omitempty"`
	DispatchedAt time.Time  `json:"dispatched_at,omitzero"`
	Ending
	Result
}

// Pause says who paused something, or else why the engine did.
type Pause struct {
	By      Actor       `json:"by,omitempty"`
	At      time.Time   `json:"at"`
	Reason  Reason      `json:"reason,omitempty"`
	Message string      `json:"message,omitempty"`
	Source  PauseSource `json:"source,omitempty" enum:"definition,pause" doc:"For a schedule: definition if it was saved with enabled false, or pause if a person or the engine paused it"`
}

// StandingAlert is an alert that nothing has cleared yet.
type StandingAlert struct {
	Kind    AlertKind     `json:"kind"`
	Message string        `json:"message"`
	Since   time.Time     `json:"since"`
	Details *AlertDetails `json:"details,omitempty"`
}

// Claim is who holds a card: a token's name, or a worker on a host.
type Claim struct {
	By     Actor     `json:"by"`
	Host   HostID    `json:"host,omitempty"`
	Worker Worker    `json:"worker,omitzero"`
	At     time.Time `json:"at"`
	// LeaseUntil is zero for a worker whose host is online.
	LeaseUntil time.Time `json:"lease_until,omitzero"`
}

// SandboxState is where a sandbox's launch stands.
type SandboxState string

// NeedKind sorts the things that a person must act on. A step that waits or
// was not placed, and a standing alert, use their reason or kind as well.
type NeedKind string

// Need is something that a person must act on.
type Need struct {
	Kind NeedKind `json:"kind"`
	About
	Reason  Reason    `json:"reason,omitempty"`
	Message string    `json:"message"`
	Remedy  string    `json:"remedy"`
	Since   time.Time `json:"since,omitzero"`
	Count   int       `json:"count,omitempty" doc:"For the kind more: how many needs it stands for"`
}

// CountNeeds includes those that a list only sums up.
func CountNeeds(needs []Need) (n int) {
	for _, need := range needs {
		n += max(1, need.Count)
	}
	return n
}

// Position is the last commit that a State holds.
type Position struct {
	Seq  uint64    `json:"seq"`
	Hash string    `json:"hash"`
	At   time.Time `json:"at"`
}

// Leader is the node whose decisions the journal last took.
type Leader struct {
	Node  NodeName  `json:"node"`
	Since time.Time `json:"since"`
	// LastAlive is when the leader before it was last known to run.
	LastAlive time.Time `json:"last_alive,omitzero"`
	Rules     int       `json:"rules,omitempty"`
	Resigned  bool      `json:"resigned,omitempty"`
}

// Hold is why nothing fires.
type Hold struct {
	Reason HoldReason `json:"reason"`
	Detail string     `json:"detail,omitempty"`
	Since  time.Time  `json:"since"`
}
