package events

import "time"

// Wait is why a step is not on a host.
type Wait struct {
	Reason  Reason `json:"reason"`
	Message string `json:"message"`
	// RetryAt is the next check. The step starts sooner if a host can take it.
	RetryAt time.Time `json:"retry_at,omitzero"`
	// GiveUpAt is when the wait fails or skips the step.
	GiveUpAt time.Time `json:"give_up_at,omitzero"`
	PassedOver
}

// CrewWaiting is recorded when a step begins to wait, and at each later check.
type CrewWaiting struct {
	About
	Step StepID `json:"step"`
	Wait
}

// StepID is the step that waits.
func (w *CrewWaiting) StepID() StepID { return w.Step }

// StepExpanded gives the step a child, "<step>@<host>", on each of the hosts, or else one for each of the items.
type StepExpanded struct {
	About
	Step  StepID   `json:"step"`
	Hosts []HostID `json:"hosts,omitempty"`
	// Items is a list.
	Items JSON `json:"items,omitempty"`
}

// Review is a person's answer to an approval.
type Review struct {
	By       Actor     `json:"by"`
	At       time.Time `json:"at"`
	Approved bool      `json:"approved"`
	Comment  string    `json:"comment,omitempty"`
}

// StepReviewed comes before the end of an approval.
type StepReviewed struct {
	About
	Step     StepID `json:"step"`
	Approved bool   `json:"approved"`
	Comment  string `json:"comment,omitempty"`
}

// Carried is what a step of an earlier run achieved.
type Carried struct {
	Step StepID `json:"step"`
	// From is the run in which the work was done.
	From  RunID  `json:"from_run_id"`
	RanOn HostID `json:"ran_on,omitempty"`
	// Item is the digest of the item that it was done for.
	Item   Digest  `json:"item,omitempty"`
	Output JSON    `json:"output,omitempty"`
	Files  *Files  `json:"files,omitempty"`
	Review *Review `json:"review,omitempty"`
}

// StepCarried follows the creation of a rerun of what failed. The step ends with this result when its turn comes.
type StepCarried struct {
	About
	Carried
}

// Files describes the archive of what one dispatch left for later steps. The bytes are kept outside the journal.
type Files struct {
	Dispatch DispatchID `json:"dispatch_id"`
	Count    int        `json:"count"`
	// Bytes counts the files' contents.
	Bytes int64 `json:"bytes"`
	// SHA256 is the archive's, in hexadecimal.
	SHA256 string `json:"sha256"`
	// Seq is the archive's last record in the files stream, which lists its others.
	Seq uint64 `json:"seq,omitempty"`
}

// StepLocked takes all of a step's locks at once. Its end releases them.
type StepLocked struct {
	About
	Step  StepID     `json:"step"`
	Locks []LockName `json:"locks"`
}

// OfDispatch names the dispatch that an event concerns.
type OfDispatch struct {
	About
	Step     StepID     `json:"step"`
	Dispatch DispatchID `json:"dispatch_id,omitempty"`
}

// StepID is the step that an event concerns.
func (d *OfDispatch) StepID() StepID { return d.Step }

// StepDispatched addresses the step to the ledger that the host has at this point in the journal.
type StepDispatched struct {
	OfDispatch
	// Workers is how many of the host's slots the work takes, when more than one.
	Workers int `json:"workers,omitempty"`
	// ClaimBy is set for board workers, which must claim the step's card themselves.
	ClaimBy time.Time `json:"claim_by,omitzero"`
}

// StepStarted is left out when the host reports the start and the result together.
type StepStarted struct {
	OfDispatch
	StartedAt time.Time `json:"started_at"`
}

// Refusal says why a host did not take a dispatch.
type Refusal string

const (
	// RefusedCap means that the host had no room.
	RefusedCap Refusal = "cap"
	// RefusedLate means that the dispatch arrived past its deadline.
	RefusedLate Refusal = "late"
	// RefusedUnable means that the host no longer has the profile, repository or permission.
	RefusedUnable Refusal = "unable"
	// RefusedStopped means that the order to stop came first, or the daemon is shutting down.
	RefusedStopped Refusal = "stopped"
)

// StepRefused frees the step to be placed again.
type StepRefused struct {
	OfDispatch
	Refusal Refusal `json:"refusal"`
	Message string  `json:"message,omitempty"`
	// AskAgainAt is how long the host counts as full, unless it frees a slot or changes its offer.
	AskAgainAt time.Time `json:"ask_again_at,omitzero"`
	// WorkOnly says that the host counts as full only for this step's profile or crew, or for scripts.
	WorkOnly bool `json:"work_only,omitempty"`
}

// StepUnknown means that the work may or may not be going on.
type StepUnknown struct {
	OfDispatch
	LostAt time.Time `json:"lost_at"`
}

// StepFound undoes StepUnknown.
type StepFound struct{ OfDispatch }

// StepRetried ends one attempt of a step, which is then placed again.
type StepRetried struct {
	OfDispatch
	Ending
	Result
}

// Result is what a host saw of finished work. Its times are the host's.
type Result struct {
	StartedAt  time.Time `json:"started_at,omitzero"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	ExitCode   *int      `json:"exit_code,omitempty"`
	Signal     string    `json:"signal,omitempty"`
	HTTPStatus int       `json:"http_status,omitempty"`
	// Output is the JSON value that later steps receive.
	Output   JSON      `json:"output,omitempty"`
	Files    *Files    `json:"files,omitempty"`
	Worktree *Worktree `json:"worktree,omitempty"`
	// LogBytes counts the captured text that the host sent.
	LogBytes int64 `json:"log_bytes,omitempty"`
	// Outcome is set for a fire of a host schedule.
	Outcome Outcome `json:"outcome,omitempty"`
}

// StepFinished also ends the dispatch, if it names one.
type StepFinished struct {
	OfDispatch
	Ending
	Result
	PassedOver
	// Carried says that no work was done, and that the result is that of its step.carried.
	Carried bool `json:"carried,omitempty"`
}

// DispatchStopping stands until the host says that the work is over.
type DispatchStopping struct{ OfDispatch }

// DispatchEnded frees the slots of board workers, or of work whose step was given up on.
type DispatchEnded struct {
	OfDispatch
	Ending
	Result
}

// DispatchRecalled keeps a restored engine from starting the step again.
type DispatchRecalled struct{ OfDispatch }
