// Package process runs a host's commands so that they outlive the daemon.
//
// Every command is a child of the keeper, a small second process that the daemon starts on first need. The keeper
// holds the output pipes, masks and caps what comes through them, enforces timeouts and collects exit statuses. One
// keeper serves all commands, so a start costs one fork and exec. It keeps each event until the daemon has stored it,
// which lets a restarted daemon carry on where the last one stopped.
package process

import (
	"syscall"
	"time"

	"github.com/belfry/belfry/hostd/container"
)

// protocolVersion covers the messages below and the keeper's saved file. An upgraded daemon meets the old keeper.
const protocolVersion = 1

// MarkVariable holds Spec.ID in a command's environment. It identifies descendants that left the session.
const MarkVariable = "BELFRY_WORK_ID"

// Spec says how to run one command.
type Spec struct {
	ID        string // unique on this machine
	Path      string
	Args      []string // including the program's name
	Env       []string
	Dir       string
	User      *syscall.Credential // nil for the daemon's own
	Timeout   time.Duration       // zero for none
	Grace     time.Duration       // between TERM and KILL
	MaxOutput int64
	Secrets   []string
	MaxMemory int64  // zero for none
	CgroupDir string // where MaxMemory may be enforced; empty to look for a delegated one
	// Container is what runs inside, where the fields above start an engine's client.
	Container *container.Command
	// KeepSecrets has the keeper tell Secrets to a later daemon, and stay until one has taken the exit.
	KeepSecrets bool
}

// Event is one fact about a command. Exactly one of PID, Output, Flushed and Exit is set.
type Event struct {
	ID     string
	At     time.Time
	PID    int    // the command has started
	Output []byte // masked and capped
	Offset int64  // of Output within all that the command's events carry
	// Flushed answers Supervisor.Flush, and is never repeated.
	Flushed bool
	Exit    *Exit // always the last event
	// Secrets come with PID, under Spec.KeepSecrets. They are never saved.
	Secrets []string
}

// Cause says why a command ended.
type Cause uint8

const (
	Exited      Cause = iota // by itself, or by a signal from elsewhere
	NotStarted               // see Exit.Error
	TimedOut                 // and its whole tree is gone
	Stopped                  // on request, and its whole tree is gone
	Interrupted              // the keeper was ended or lost, or as Exit.Error says
	OutOfMemory              // the kernel enforced Spec.MaxMemory
)

// Exit is how a command ended.
type Exit struct {
	Cause  Cause
	Code   int    // -1 if there is none
	Signal string // such as SIGKILL
	Error  string
}

// hello is the keeper's first message on a connection. Batches of events follow.
type hello struct {
	Version int
	Known   []string
}

type verb uint8

const (
	verbStart  verb = iota + 1
	verbStop        // end the command's tree
	verbStored      // output before Offset need not be kept
	verbForget      // the exit is stored
	verbFlush       // report what the command has written so far
)

// request goes from daemon to keeper, in batches.
type request struct {
	Verb   verb
	ID     string
	Spec   *Spec
	Offset int64
}

// Files in the keeper's directory.
const (
	lockFile   = "keeper.lock"
	socketFile = "keeper.sock"
	savedFile  = "keeper.saved"
	logFile    = "keeper.log"
)
