// Package hostproto is what servers and hosts say to each other.
package hostproto

import (
	"cmp"
	"time"

	"github.com/belfry/belfry/events"
)

// Version is that of HostMessage, and OrderVersion that of HostOrder. Fields may be added within a version, provided
// that a reader which ignores them stays right. From version 2, a host sends batches and output in a stream, and reads one.
const Version, OrderVersion = 2, 1

// Level is this release's events.Offer.Level. At 1, a host knows items, results, files and parts.
// At 2, it also knows Dispatch.Card and WorkerStops.
const Level = 2

const (
	// HeartbeatEvery is the longest that a connected host stays silent.
	HeartbeatEvery = 2 * time.Second
	// SilenceLimit is how long a host may be silent before it is offline.
	SilenceLimit = 10 * time.Second
	// DispatchDeadline is how long after it was placed a dispatch may still start.
	DispatchDeadline = 10 * time.Minute
	// MaxMessageBytes bounds a message or an order, leaving room under NATS's 1 MiB.
	MaxMessageBytes = 900 << 10
	// NoRoomExitCode (EX_TEMPFAIL) is how a board worker says that it left its card for lack of room.
	NoRoomExitCode = 75
)

// HostMessage is all that a host sends. With Batch zero it is a heartbeat, and
// each one gets an order in reply. Otherwise the host resends it until an order
// acknowledges Batch, and sends no other batch meanwhile. In a stream, one with
// no Batch has only Logs.
type HostMessage struct {
	Protocol int             `json:"protocol,omitempty"`
	Ledger   events.LedgerID `json:"ledger,omitempty"`
	// Boot rises each time a daemon opens the ledger.
	Boot  uint64 `json:"boot,omitempty"`
	Batch uint64 `json:"batch,omitempty"`
	// Offer comes in a boot's first batch, when it changes, and when an order asks for it.
	Offer *events.Offer `json:"offer,omitempty"`
	// Logs are stored before Reports are decided. A result follows the last of its logs.
	Logs []LogChunk `json:"logs,omitempty"`
	// Reports are in the order of their numbers, from batch to batch too, but for results that waited for their logs.
	Reports []Report `json:"reports,omitempty"`
	// Goodbye takes the host offline at once. This boot gets no more work, but its batches are still taken.
	Goodbye bool `json:"goodbye,omitempty"`
	// Fault is why the host cannot keep its ledger. It is offline for as long as its messages have one.
	Fault string `json:"fault,omitempty"`
	// Reconnected asks for all that is unanswered at once, as orders may have been lost.
	Reconnected bool `json:"reconnected,omitempty"`
	// SentAt is the host's clock, for showing skew.
	SentAt time.Time `json:"sent_at,omitzero"`
	// OrdersInFlight is set by the server, while it is still sending the host earlier orders.
	OrdersInFlight bool `json:"-"`
}

// LogChunk is captured text. Offset counts the bytes sent before it for the same
// dispatch, so that readers can drop repeats. A reader takes a chunk only from
// the host that the dispatch went to.
type LogChunk struct {
	Dispatch events.DispatchID `json:"dispatch_id"`
	Offset   int64             `json:"offset"`
	Data     []byte            `json:"data,omitempty"`
	// Member is the crew member that printed all of Data.
	Member int `json:"member,omitempty"`
	// AtMs is when the host read Data, in Unix milliseconds. An older host leaves it out.
	AtMs int64 `json:"at_ms,omitempty"`
}

// Report is one piece of news, and exactly one of its kinds is set. The engine
// ignores a repeat, and anything about work that it did not give to the sender.
type Report struct {
	// Number is needed on Fired, Missed and Shed, whose repeats nothing else gives away.
	Number   events.ReportNumber `json:"n,omitempty"`
	Dispatch events.DispatchID   `json:"dispatch_id,omitempty"`
	// Recalled marks Started or Ended as replayed from the ledger for a Recall.
	Recalled bool `json:"recalled,omitempty"`

	// Accepted answers the repeat of a dispatch that the ledger has, and whose work has not begun, as during a clone.
	Accepted bool `json:"accepted,omitempty"`

	Started time.Time  `json:"started,omitzero"`
	Refused *Refused   `json:"refused,omitempty"`
	Ended   *WorkEnded `json:"ended,omitempty"`

	Card *CardRequest `json:"card,omitempty"`

	// Holds is a host schedule as the host has it: after an edit on the host,
	// and in answer to each one that an order carries.
	Holds  *HeldSchedule    `json:"holds,omitempty"`
	Fired  *events.HostFire `json:"fired,omitempty"`
	Missed *events.HostMiss `json:"missed,omitempty"`

	Shed *events.Shed `json:"shed,omitempty"`
	// Reconciled follows the last report for a Recall.
	Reconciled events.EpochID `json:"reconciled,omitempty"`
}

// Refused promises that the dispatch has not started and never will.
type Refused struct {
	Refusal events.Refusal `json:"refusal"`
	Message string         `json:"message,omitempty"`
}

// WorkEnded says that no process of the dispatch is left. Its status is succeeded or failed.
type WorkEnded struct {
	events.Ending
	events.Result
	// Cost is the ReportedCost of the work's output, or a crew's sum. Work that failed has one too, though it gives no Output.
	Cost events.JSON `json:"cost,omitempty"`
	// FetchFailed says that it could not start because git could not fetch its repository.
	FetchFailed bool `json:"fetch_failed,omitempty"`
	// Workers says how each member ended, if any is a board worker.
	Workers []WorkerEnded `json:"workers,omitempty"`
}

// WorkerEnded is the exit of one board worker.
type WorkerEnded struct {
	Member int `json:"member,omitempty"`
	events.Ending
	ExitCode    *int `json:"exit_code,omitempty"`
	FetchFailed bool `json:"fetch_failed,omitempty"`
	// Worktree is that of the card that it still held.
	Worktree *events.Worktree `json:"worktree,omitempty"`
}

// WorkerStop ends one worker's process, as its card was cancelled. It is repeated until the worker leaves or the dispatch ends.
type WorkerStop struct {
	events.Worker
	Card events.CardID `json:"card_id"`
}

// HeldSchedule is a host's copy of a host schedule.
type HeldSchedule struct {
	Spec      events.HostScheduleSpec `json:"spec"`
	NextRunAt time.Time               `json:"next_run_at,omitzero"`
}

// CardAction is what a board worker asks for.
type CardAction string

const (
	// ActionClaim gives the worker the card it already holds, else its step's, else the oldest it can take.
	ActionClaim CardAction = "claim"
	ActionDone  CardAction = "done"
	ActionFail  CardAction = "fail"
	// ActionLeave says that the worker exited, and returns any card it holds.
	// The end of the dispatch does that for all of its workers.
	ActionLeave CardAction = "leave"
)

// CardRequest is from a worker of the report's dispatch. The order that
// acknowledges its batch carries the answer.
type CardRequest struct {
	// Ticket pairs the request with its answer.
	Ticket  uint64             `json:"ticket"`
	Action  CardAction         `json:"action"`
	Member  int                `json:"member,omitempty"`
	Profile events.ProfileName `json:"profile"`
	// Card, for done and fail, defaults to the card that the worker holds.
	Card    events.CardID `json:"card_id,omitempty"`
	Message string        `json:"message,omitempty"`
	Output  events.JSON   `json:"output,omitempty"`
	// LogOffset is the Offset that the dispatch's next LogChunk will have, once all that the worker has printed is in one.
	LogOffset int64 `json:"log_offset,omitempty"`
	// Worktree, for done and fail, is the card's.
	Worktree *events.Worktree `json:"worktree,omitempty"`
	// Ended, for leave, is how the worker exited.
	Ended *WorkerEnded `json:"ended,omitempty"`
}

// CardAnswer to a claim has no card when the board has nothing for the worker.
type CardAnswer struct {
	Ticket  uint64          `json:"ticket"`
	Card    *ClaimedCard    `json:"card,omitempty"`
	Problem *events.Problem `json:"problem,omitempty"`
}

// ClaimedCard is what a worker learns of its card.
type ClaimedCard struct {
	ID      events.CardID      `json:"id"`
	Project events.ProjectName `json:"project"`
	events.CardSpec
	Run    events.RunID  `json:"run_id,omitempty"`
	Step   events.StepID `json:"step,omitempty"`
	Inputs events.JSON   `json:"inputs,omitempty"`
	// Attempt counts the card's claims from 1, and never repeats for a card. A step's card has the step's attempt.
	Attempt int `json:"attempt,omitempty"`
	// Worktree is added by the host, for a card of a repository with checkout: worktree.
	Worktree *events.Worktree `json:"worktree,omitempty"`
}

// HostOrder is all that an engine sends to a host, and only once what it tells
// is committed. A host ignores an order for another ledger. Orders can be lost,
// late or repeated: what stays unanswered is sent again.
type HostOrder struct {
	Protocol int             `json:"protocol"`
	Ledger   events.LedgerID `json:"ledger"`
	// Boot is the boot that Ack, Introduce, Rejected and Shutdown are meant for.
	Boot uint64 `json:"boot"`
	// Now is the engine's clock, by which deadlines and edit versions are read.
	Now time.Time `json:"now"`
	Ack uint64    `json:"ack,omitempty"`
	// Home is the project of the runs that the host fires itself.
	Home events.ProjectName `json:"home,omitempty"`
	// Shared says that the host serves several projects, which its token does not tell it.
	Shared bool `json:"shared,omitempty"`
	// Introduce asks for the offer. The batch in flight was not taken: send it again with one.
	Introduce bool `json:"introduce,omitempty"`
	// Rejected says why the engine will not have this daemon now. It keeps trying.
	Rejected string `json:"rejected,omitempty"`
	// Removed says that an admin has removed the host, which is to switch its schedules off. No other refusal means that.
	Removed bool `json:"removed,omitempty"`
	// Membership comes when the host connects, and then about once a heartbeat.
	Membership *Membership `json:"membership,omitempty"`

	// Dispatches that the ledger already has are answered from it.
	Dispatches []Dispatch `json:"dispatches,omitempty"`
	// Parts are those of a dispatch that is too large for an order.
	Parts []Part `json:"parts,omitempty"`
	// Stops are answered by Ended, or for a dispatch that never arrived, by recording it as refused.
	Stops       []events.DispatchID `json:"stops,omitempty"`
	WorkerStops []WorkerStop        `json:"worker_stops,omitempty"`
	CardAnswers []CardAnswer        `json:"card_answers,omitempty"`
	Schedules   []SyncedSchedule    `json:"schedules,omitempty"`
	RunNow      []events.RunNow     `json:"run_now,omitempty"`
	Recall      *Recall             `json:"recall,omitempty"`
	// Unfinished are the fires of host schedules that the engine takes to be running. The host reports the end of any that is not.
	Unfinished []events.DispatchID `json:"unfinished,omitempty"`
	// Shutdown tells a sandbox that someone stopped it: end the work, say goodbye and exit.
	Shutdown bool `json:"shutdown,omitempty"`
}

// Membership is a host's place in the fleet.
type Membership struct {
	// JoinedAt changes when the engine's record of the host is a new one. The host then reports all of its schedules.
	JoinedAt time.Time `json:"joined_at"`
	// Projects are those that the host serves.
	Projects []events.ProjectName `json:"projects,omitempty"`
}

// SyncedSchedule is the engine's copy of a host schedule.
type SyncedSchedule struct {
	Spec events.HostScheduleSpec `json:"spec"`
	// LastTick keeps a wiped host from firing a tick again.
	LastTick time.Time `json:"last_tick,omitzero"`
	// LastRunAt and LastOutcome give a wiped host its run record back.
	LastRunAt   time.Time      `json:"last_run_at,omitzero"`
	LastOutcome events.Outcome `json:"last_outcome,omitempty"`
}

// Recall asks, after a restore, for a Recalled report of each engine dispatch that
// started or ended since then or is still going, and for Holds of every host schedule.
// It is repeated until the host reports Reconciled.
type Recall struct {
	Epoch events.EpochID `json:"epoch"`
	Since time.Time      `json:"since"`
}

// Work is what a process or a call is told about itself.
type Work struct {
	Run      events.RunID        `json:"run_id"`
	Request  events.RunID        `json:"request_id"`
	Project  events.ProjectName  `json:"project"`
	Schedule events.ScheduleName `json:"schedule"`
	Step     events.StepID       `json:"step"`
	DueAt    time.Time           `json:"due_at"`
	// DueLocal is DueAt in RFC 3339, with the offset of the schedule's zone. An older server leaves it out.
	DueLocal string      `json:"due_local,omitempty"`
	Attempt  int         `json:"attempt"`
	Inputs   events.JSON `json:"inputs"`
	// Steps is an object with the output of each earlier step that gave one.
	Steps events.JSON `json:"steps,omitempty"`
	// Item and ItemIndex, which counts from zero, are for an item of a for_each.
	Item      Item `json:"item,omitempty"`
	ItemIndex *int `json:"item_index,omitempty"`
	// Event is what started the run. A large body comes among the dispatch's files, as events.BodyStep.
	Event *events.Delivery `json:"event,omitempty"`
	// Results, for a failure or always step, is an object with the Outcome of each earlier step.
	Results events.JSON `json:"results,omitempty"`
}

// Item is JSON that keeps a null, which is an item like any other.
type Item events.JSON

// MarshalJSON writes the value itself.
func (i Item) MarshalJSON() ([]byte, error) { return events.JSON(i).MarshalJSON() }

// UnmarshalJSON keeps the text.
func (i *Item) UnmarshalJSON(data []byte) error {
	*i = Item(data)
	return nil
}

// Text is a string as it is, and any other item as JSON.
func (i Item) Text() string { return cmp.Or(events.JSON(i), "null").Text() }

// Outcome is how an earlier step ended.
type Outcome struct {
	events.Ending
	ExitCode *int `json:"exit_code,omitempty"`
}

// StepFiles are the files that an earlier step left.
type StepFiles struct {
	Step events.StepID `json:"step"`
	events.Files
}

// Dispatch asks a host to start some work, once.
type Dispatch struct {
	ID       events.DispatchID `json:"id"`
	Deadline time.Time         `json:"deadline"`
	Kind     events.WorkKind   `json:"kind"`
	// Name is the profile's or crew's; a script comes as Source.
	Name   events.ProfileName `json:"name,omitempty"`
	Source string             `json:"source,omitempty"`
	Repo   events.RepoName    `json:"repo,omitempty"`
	// TimeoutSecs and the profile's own both apply.
	TimeoutSecs int      `json:"timeout_secs,omitempty"`
	Work        Work     `json:"work"`
	Launch      *Launch  `json:"launch,omitempty"`
	Secrets     *Secrets `json:"secrets,omitempty"`
	// Card is the card that started an ordinary profile, whose exit closes it. A board worker claims its own.
	Card *ClaimedCard `json:"card,omitempty"`
	// FilesIn are to be fetched before the work starts. FilesRoom is how many bytes of files it may leave, if under events.MaxRunFilesBytes.
	FilesIn   []StepFiles `json:"files_in,omitempty"`
	FilesRoom *int64      `json:"files_room,omitempty"`
	// LargeAnswer makes a call's answer the step's output up to events.MaxStepOutputBytes, and not just events.SmallOutputBytes.
	LargeAnswer bool `json:"large_answer,omitempty"`
}

// Secrets are those that a step names. The node adds Values as it sends the order, or else Fault, which fails the work.
type Secrets struct {
	Names  []events.SecretName                      `json:"names"`
	Values map[events.SecretName]events.SecretValue `json:"values,omitempty"`
	Fault  string                                   `json:"fault,omitempty"`
}

// Launch is for a sandbox's launcher. The node derives Token as it sends the
// order, so it is in no journal; the host masks it and never stores it.
type Launch struct {
	Sandbox events.HostID   `json:"sandbox"`
	ID      events.LaunchID `json:"launch_id"`
	Token   string          `json:"token,omitempty"`
}
