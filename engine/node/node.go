// Package node is the loop around the pure engine. It owns the clock, takes and gives up
// leadership, commits what the engine decides, and only then acts on it.
package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// Config describes a node.
type Config struct {
	Name    events.NodeName
	Version string
	// Dir holds the node's views. The caller holds its lock.
	Dir string
	// HeadStart, if set, was taken in Dir.
	HeadStart *HeadStart
	Conn      *nats.Conn
	Replicas  int
	// Sole promises that no other node can reach the journal, which spares heartbeats and checks for stale reads.
	Sole bool
	// ExternalNATS says that Conn leads to a NATS that Belfry did not set up.
	ExternalNATS bool
	Engine       decide.Config
	// Secret is shared by all nodes. Sandboxes' tokens derive from it.
	Secret string
	// HostAddresses are where hosts can reach NATS through this node.
	HostAddresses []string
	// Pin names the servers' generated authority, if they use one.
	Pin string
	// Retain is how long commits are kept. Zero is for ever.
	Retain time.Duration
	// Quota bounds Dir. Zero leaves that to its disk.
	Quota doctor.Size
	// Getenv finds the addresses of webhooks and of the outside monitor.
	Getenv func(string) string
	// OnUnknownToken is a last chance to call SetAdminTokens before a token is refused.
	OnUnknownToken func()
	Log            *slog.Logger
	// Clock and Generation are the system's and this release's, unless a test says otherwise.
	Clock      Clock
	Generation int
}

// The views in a data directory. All can be deleted while the node is stopped.
const (
	HistoryDir  = "history"
	SnapshotDir = "snapshots"
)

var (
	// ErrUnavailable means that the request changed nothing, and may be tried again.
	ErrUnavailable = errors.New("the server is unavailable")
	// ErrOutcomeUnknown means that a change may or may not have been recorded.
	ErrOutcomeUnknown = errors.New("the server cannot tell whether the change was recorded; check before you repeat it")
	// ErrDiskFull is an ErrUnavailable.
	ErrDiskFull = fmt.Errorf("%w: its disk is full, so it records and fires nothing; free some space, or restart it with --retain to trim the journal", ErrUnavailable)

	errStopping = fmt.Errorf("%w: it is stopping", ErrUnavailable)
	errNoQuorum = fmt.Errorf("%w: it cannot reach a leader and most of the journal's replicas; see `belfry doctor`", ErrUnavailable)
)

// requestPatience outlasts an election in NATS.
const requestPatience = 15 * time.Second

// Node is one engine. Its methods are safe for concurrent use.
type Node struct {
	config    Config
	started   time.Time
	log       *slog.Logger
	journal   *journal.Journal
	output    *journal.Output
	history   *history.History
	shelf     journal.Shelf
	headStart *HeadStart // until the first load

	// lock guards the four below. The loop holds all of it from a decision until
	// its commit is acknowledged, so that a reader never sees an uncommitted event.
	lock     *semaphore.Weighted
	state    *projections.State
	head     journal.Head
	recorded projections.Leader // what leader was made from
	broken   bool               // the state holds events that may not be in the journal

	chain    *journal.Chain // the loop's own
	applied  mark           // the last message that the state reflects
	known    mark           // the last message known to be stored
	leader   atomic.Pointer[leadership]
	disk     atomic.Pointer[doctor.Disk]
	keys     keyring
	peers    peers
	pulse    pulse
	barriers barriers
	archive  archive
	rush     rush
	skews    skews

	requests    chan *request
	beat        nudge // sends a heartbeat now
	reconsider  nudge // has the loop look again at who should lead
	writing     atomic.Pointer[write]
	answering   atomic.Int32  // forwarded commands
	saving      sync.Mutex    // a snapshot
	snapshotted atomic.Uint64 // events in the latest
	fed         atomic.Uint64 // the last commit in the feed
	observers   atomic.Pointer[[]func(Committed)]

	// life ends when the node has stopped or failed. Before that, leaving asks the loop to resign.
	life    context.Context
	end     context.CancelCauseFunc
	leaving chan struct{}
	left    chan struct{}
	workers sync.WaitGroup
	stop    func() error
}

// leadership is what the journal last said of who leads.
type leadership struct {
	node events.NodeName // empty once it has resigned
	term uint64          // rises with each change
	mine bool            // this node's loop is deciding
}

// Start brings the node up to the journal's end, and then follows or leads until Stop.
// It waits for JetStream for as long as ctx lasts.
func Start(ctx context.Context, config Config) (*Node, error) {
	config.Clock = cmp.Or[Clock](config.Clock, systemClock{})
	config.Generation = cmp.Or(config.Generation, Generation)
	n := &Node{
		config: config, started: config.Clock.Now(), log: config.Log, shelf: shelfIn(config.Dir),
		lock:     semaphore.NewWeighted(wholeLock),
		requests: make(chan *request, maxBatchInputs), beat: newNudge(), reconsider: newNudge(),
		leaving: make(chan struct{}), left: make(chan struct{}),
	}
	n.headStart, n.config.HeadStart = config.HeadStart, nil
	n.keys.tokens, n.keys.ids = map[events.TokenHash]projections.Token{}, map[events.TokenID]bool{}
	n.leader.Store(&leadership{})
	n.archive.added, n.archive.wanted = newNudge(), newNudge()
	n.life, n.end = context.WithCancelCause(context.Background())
	n.stop = sync.OnceValue(n.shutDown)
	abort := context.AfterFunc(ctx, func() { n.end(context.Cause(ctx)) })
	defer abort()
	if err := n.open(); err != nil {
		close(n.left)
		n.end(err)
		return nil, errors.Join(context.Cause(n.life), n.release())
	}
	n.spawn("run the engine", func(ctx context.Context) error {
		defer close(n.left)
		return n.run(ctx)
	})
	return n, nil
}

func (n *Node) open() (err error) {
	if err := n.measureDisk(); err != nil {
		return err
	}
	if n.journal, err = journal.Open(n.life, n.config.Conn, n.config.Replicas); err != nil {
		return err
	}
	reached, err := n.checkProgress(n.life)
	if err != nil {
		return err
	}
	if n.output, err = n.journal.OpenOutput(n.life); err != nil {
		return err
	}
	n.history, err = history.Open(n.life, history.Config{Dir: filepath.Join(n.config.Dir, HistoryDir), Journal: n.journal, Output: n.output, Log: n.log})
	if err != nil {
		return err
	}
	if err := n.output.Resume(n.life, n.history.OutputSeq()); err != nil {
		return err
	}
	n.spawn("watch the disk", func(ctx context.Context) error { return n.watchDisk(ctx, reached) })
	n.spawn("write the history", n.writeHistory)
	if err := n.load(n.life); err != nil {
		return err
	}
	n.spawn("keep snapshots", n.keepSnapshots)
	if n.config.Retain > 0 {
		n.spawn("trim the journal", n.keepTrimmed)
	}
	if n.config.Sole {
		return nil
	}
	return errors.Join(n.meetPeers(), n.serveForwarded(), n.serveCheckups())
}

// spawn runs a part of the node. If it fails, the node does.
func (n *Node) spawn(job string, work func(context.Context) error) {
	n.workers.Go(func() {
		if err := work(n.life); err != nil {
			n.end(fmt.Errorf("%s: %w", job, err))
		}
	})
}

// Done is closed when the node has failed or stopped. Stop then says why.
func (n *Node) Done() <-chan struct{} { return n.life.Done() }

// Stop resigns, saves a snapshot and closes the views. It returns the error that had already ended the node, if one had.
func (n *Node) Stop() error { return n.stop() }

func (n *Node) isLeaving() bool {
	select {
	case <-n.leaving:
		return true
	default:
		return false
	}
}

// resignPatience bounds a clean stop on a node that cannot commit.
const resignPatience = 5 * time.Second

func (n *Node) shutDown() error {
	close(n.leaving)
	select {
	case <-n.left:
		if n.life.Err() == nil {
			n.partingSnapshot()
		}
	case <-time.After(resignPatience):
	}
	// Commands that were forwarded and decided must still get their answers.
	for waited := 0; n.answering.Load() > 0 && waited < 100 && timing.Sleep(n.life, 5*time.Millisecond); waited++ {
	}
	failure := context.Cause(n.life)
	n.end(errStopping)
	return cmp.Or(failure, n.release())
}

func (n *Node) release() error {
	n.workers.Wait()
	if n.history == nil {
		return nil
	}
	return n.history.Close()
}

// patient bounds a request by requestPatience and by the node's life.
func (n *Node) patient(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(requestPatience, func() { cancel(n.whyUnavailable()) })
	unhook := context.AfterFunc(n.life, func() { cancel(errStopping) })
	return ctx, func() {
		timer.Stop()
		unhook()
		cancel(nil)
	}
}

func (n *Node) whyUnavailable() error {
	if n.disk.Load().Full() {
		return ErrDiskFull
	}
	return errNoQuorum
}

// Now is the node's time.
func (n *Node) Now() time.Time { return n.config.Clock.Now() }

// Journal is the live journal, for reading.
func (n *Node) Journal() *journal.Journal { return n.journal }

// Output is the stream of what work printed.
func (n *Node) Output() *journal.Output { return n.output }
