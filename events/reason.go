package events

// Reason says why something waits, was skipped or failed.
type Reason string

// Why no host takes a step, closest to working first.
const (
	OnlineNoWorkers   Reason = "online_no_workers"
	DeferredCapacity  Reason = "deferred:capacity"
	Draining          Reason = "draining"
	Launching         Reason = "launching"
	RepoNotCloned     Reason = "repo_not_cloned"
	ProfileUnassigned Reason = "profile_unassigned"
	FailedRelaunching Reason = "failed_relaunching"
	ProfileNotOffered Reason = "profile_not_offered"
	StoppedByUser     Reason = "stopped_by_user"
	HostIsOffline     Reason = "host_offline"
	RepoNotAttached   Reason = "repo_not_attached"
	NoMachine         Reason = "no_machine"
)

// What else a run or step can wait for.
const (
	WaitOverlap     Reason = "overlap"
	WaitLock        Reason = "lock"
	WaitConcurrency Reason = "concurrency"
	WaitRetry       Reason = "retry"
	WaitApproval    Reason = "approval"
	WaitItems       Reason = "too_many_items"
	WaitHold        Reason = "firing_held"
)

// Why an occurrence was skipped.
const (
	SkipOverlap       Reason = "overlap"
	SkipQueueFull     Reason = "queue_full"
	SkipLate          Reason = "late"
	SkipBlackout      Reason = "blackout"
	SkipDailyLimit    Reason = "max_runs_per_day"
	SkipProjectPaused Reason = "project_paused"
	// SkipOutOfRange is for an event before start_at or after end_at.
	SkipOutOfRange Reason = "out_of_range"
	// SkipServerDown is for a ping that may have come while no server could take it.
	SkipServerDown Reason = "server_down"
	// SkipLogOnly is for a ping that only brought output.
	SkipLogOnly        Reason = "log"
	SkipAlreadyStarted Reason = "already_started"
)

// Why a step was skipped, other than for want of a host.
const (
	NeedsSkipped Reason = "needs_skipped"
	NeedsFailed  Reason = "needs_failed"
	// Condition is for a step that its if or when ruled out.
	Condition Reason = "condition"
)

// Why work failed.
const (
	ExitCode      Reason = "exit_code"
	Signalled     Reason = "signal"
	CallFailed    Reason = "call_failed"
	StartFailed   Reason = "start_failed"
	BadOutput     Reason = "bad_output"
	BadInputs     Reason = "bad_inputs"
	BadExpression Reason = "bad_expression"
	NoPing        Reason = "no_ping"
	PingFailed    Reason = "ping_failed"
	Rejected      Reason = "rejected"
	// FilesUnavailable is for a step whose host could not fetch or store its files.
	FilesUnavailable Reason = "files_unavailable"
	Timeout          Reason = "timeout"
	Cancelled        Reason = "cancelled"
	Replaced         Reason = "replaced"
	Interrupted      Reason = "interrupted"
	HostLost         Reason = "host_lost"
	NoHostTimeout    Reason = "no_host_timeout"
	CapacityTimeout  Reason = "capacity_timeout"
	CardUnclaimed    Reason = "card_unclaimed"
	CardWasFailed    Reason = "card_failed"
	TargetMissing    Reason = "target_missing"
	NotAuthorized    Reason = "not_authorized"
	// EngineFault is for a schedule or run that was set aside because deciding about it failed.
	EngineFault Reason = "engine_fault"
	// RunEnded is the reason of a step that its run's end overtook.
	RunEnded Reason = "run_ended"
)

// What else an open card can wait for, and why an attempt of one failed.
const (
	// OverBudget is also why a step was skipped.
	OverBudget     Reason = "budget"
	NoBoardProfile Reason = "no_board_profile"
	NoWorker       Reason = "no_worker"
	WaitWorker     Reason = "workers_busy"
	LeaseLost      Reason = "lease_lost"
	// FetchFailed is for an attempt that had no worktree because git could not fetch.
	FetchFailed Reason = "fetch_failed"
	// CardAbandoned is for a worker that exited with status 0 while it held a card.
	CardAbandoned Reason = "card_abandoned"
)

// Why a schedule was paused or a retry cleared.
const (
	TooManyFailures Reason = "pause_after_failures"
	WasPaused       Reason = "paused"
	WasEdited       Reason = "edited"
	ManualSuccess   Reason = "manual_success"
)

// NoHost is the reason of a run whose pinned step had no host.
func NoHost(step StepID) Reason { return Reason("no_host:" + step) }

// Eligibility is one host's standing for some work.
type Eligibility string

const (
	Ready     Eligibility = "ready"
	CanClone  Eligibility = "can_clone"
	NoRepo    Eligibility = "no_repo"
	NoProfile Eligibility = "no_profile"
	Offline   Eligibility = "offline"
	Full      Eligibility = "full"
)

// HostVerdict says why a host can or cannot take some work.
type HostVerdict struct {
	Host     HostID      `json:"host"`
	State    Eligibility `json:"state" enum:"ready,can_clone,no_repo,no_profile,offline,full"`
	Reason   Reason      `json:"reason"`
	Sentence string      `json:"sentence"`
	Drained  bool        `json:"drained,omitempty" doc:"Someone drained it, which lasts until it is undrained"`
	Excluded bool        `json:"excluded,omitempty" doc:"runOn rules it out"`
}

// PassedOver lists the hosts closest to taking a step, and counts them all.
type PassedOver struct {
	Hosts      []HostVerdict `json:"hosts,omitempty"`
	HostsTotal int           `json:"hosts_total,omitempty"`
}
