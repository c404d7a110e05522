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

	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/engine/auth"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/erase"
	"github.com/belfry/belfry/engine/secrets"
	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/engine/transfer"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/egress"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// Config describes a node.
type Config struct {
	Name    events.NodeName
	Version string
	// Dir holds the node's views. The caller holds its lock.
	Dir string
	// Preload, if set, was started in Dir.
	Preload  *Preload
	Conn     *nats.Conn
	Replicas int
	// Sole promises that no other node can reach the journal, which spares heartbeats and checks for stale reads.
	Sole bool
	// ExternalNATS says that Conn leads to a NATS that Belfry did not set up.
	ExternalNATS bool
	Engine       decide.Config
	Auth         auth.Config
	SecretKeys   secrets.ClusterSecrets
	// HostAddresses are where hosts can reach NATS through this node.
	HostAddresses []string
	// Retain is how long commits are kept. Zero is for ever.
	Retain time.Duration
	// Archive may be nil.
	Archive *archive.Archive
	// Quota bounds Dir. Zero leaves that to its disk.
	Quota doctor.Size
	// Getenv finds the addresses of webhooks and of the outside monitor.
	Getenv func(string) string
	// Allowed widens what the addresses of projects' sinks may reach.
	Allowed egress.Allowed
	Log     *slog.Logger
	// Clock and Generation are the system's and this release's, unless a test says otherwise.
	Clock      Clock
	Generation int
}

// The views in a data directory. All can be deleted while the node is stopped.
const (
	HistoryDir  = storage.HistoryDir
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
	errStalled  = fmt.Errorf("%w: it leads, but has not finished a round of decisions for over %s", ErrUnavailable, roundLimit)
	errBusy     = fmt.Errorf("%w: too many requests are waiting ahead of this one", ErrUnavailable)
)

const (
	// requestTimeout outlasts an election in NATS.
	requestTimeout = 15 * time.Second
	// resignTimeout bounds a clean stop on a node that cannot commit.
	resignTimeout = 5 * time.Second
)

// Node is one server's engine. Its methods are safe for concurrent use.
type Node struct {
	*auth.Keyring

	config    Config
	log       *slog.Logger
	journal   *journal.Journal
	output    *journal.Output
	history   *history.History
	eraser    *erase.Eraser
	storage   *storage.Storage
	secrets   *secrets.Store
	transfers *transfer.Service

	replica   *replica
	readers   *readers
	snapshots *snapshotter
	peers     *peers
	barriers  *barriers
	forwarder *forwarder
	loop      *loop

	sourceNeeds atomic.Pointer[[]events.Need]

	// life ends when the node has stopped or failed. Before that, the end of leaving asks the loop to resign.
	life, leaving context.Context
	end           context.CancelCauseFunc
	leave         context.CancelFunc
	workers       sync.WaitGroup
	stop          func() error
}

// Start brings the node up to the journal's end, and then follows or leads until Stop.
// It waits for JetStream for as long as ctx lasts.
func Start(ctx context.Context, config Config) (*Node, error) {
	config.Clock = cmp.Or[Clock](config.Clock, systemClock{})
	config.Generation = cmp.Or(config.Generation, Generation)
	config.Engine.DefaultZone = cmp.Or(config.Engine.DefaultZone, "UTC")
	config.Auth.Now = config.Clock.Now
	n := &Node{config: config, log: config.Log}
	n.Keyring = auth.NewKeyring(config.Auth, n.Sync)
	n.life, n.end = context.WithCancelCause(context.Background())
	n.leaving, n.leave = context.WithCancel(context.Background())
	n.stop = sync.OnceValue(n.shutDown)
	abort := context.AfterFunc(ctx, func() { n.end(context.Cause(ctx)) })
	defer abort()
	if err := n.open(); err != nil {
		n.end(err)
		return nil, errors.Join(context.Cause(n.life), n.release())
	}
	n.spawn("run the engine", n.loop.run)
	return n, nil
}

func (n *Node) open() (err error) {
	c := &n.config
	n.storage, err = storage.Open(storage.Config{Dir: c.Dir, Quota: c.Quota, Retain: c.Retain, Archive: c.Archive, ExternalNATS: c.ExternalNATS, Log: n.log, Now: n.Now})
	if err != nil {
		return err
	}
	n.journal, err = journal.Open(n.life, c.Conn, c.Replicas)
	if err != nil {
		return err
	}
	// This comes before any view is opened, since a view that is ahead of the journal would be emptied.
	reached := readProgress(c.Dir)
	if err := n.journal.Reaches(n.life, reached.Seq); err != nil {
		return err
	}
	n.output, err = n.journal.OpenOutput(n.life)
	if err != nil {
		return err
	}
	n.history, err = history.Open(n.life, history.Config{Dir: filepath.Join(c.Dir, HistoryDir), Journal: archive.Joined{Journal: n.journal, Archive: c.Archive}, Output: n.output, Log: n.log})
	if err != nil {
		return err
	}
	if err := n.output.Resume(n.life, n.history.OutputSeq()); err != nil {
		return err
	}
	if err := n.openSecrets(); err != nil {
		return err
	}

	n.transfers, err = transfer.Open(n.life, transfer.Config{Conn: c.Conn, Journal: n.journal, Storage: n.storage, State: n, Log: n.log})
	if err != nil {
		return err
	}

	files := snapshotFiles{snapshotsIn(c.Dir), n.journal, n.log}
	n.readers = newReaders(files)
	n.replica = newReplica(files, n.Keyring, n.secrets, n.readers)
	n.peers = newPeers(n)
	n.loop = newLoop(n)
	n.barriers, n.forwarder = &barriers{ask: n.lastStored}, &forwarder{node: n, inbox: c.Conn.NewInbox() + "."}
	n.snapshots = &snapshotter{node: n, saving: semaphore.NewWeighted(1)}
	n.peers.hearLeader(reached.LedAt)

	n.spawn("write the history", func(ctx context.Context) error { return n.readers.writeHistory(ctx, n.history) })
	preload := c.Preload
	c.Preload = nil
	if err := n.replica.load(n.life, preload); err != nil {
		return err
	}
	loaded := n.replica.head
	n.spawn("pass commits to observers", func(ctx context.Context) error { return n.readers.runObservers(ctx, loaded) })
	n.eraser = erase.New(n.View(), n.output, n.transfers.Stream)
	n.spawn("finish erasures", func(ctx context.Context) error { return n.eraser.Run(ctx, n.log) })
	n.spawn("keep secrets", n.secrets.Run)
	n.spawn("keep snapshots", n.snapshots.run)
	n.spawn("record progress", func(ctx context.Context) error { return reached.keep(ctx, n) })
	n.spawn("manage the disk", func(ctx context.Context) error {
		return n.storage.Run(ctx, storage.Parts{Journal: n.journal, Output: n.output, Files: n.transfers.Stream, History: n.history, OnDisk: n.loop.onDisk, Retention: n.standing})
	})
	if err := n.transfers.Serve(n.life); err != nil || c.Sole {
		return err
	}
	n.spawn("send heartbeats", n.peers.sendHeartbeats)
	return errors.Join(n.forwarder.serve(), n.peers.listen(n.life), diagnosis{n}.serve())
}

// Eraser removes the bytes of erased runs.
func (n *Node) Eraser() *erase.Eraser { return n.eraser }

func (n *Node) standing(ctx context.Context) (s storage.Standing, err error) {
	err = n.ReadLocal(ctx, func(state *projections.State) {
		s = storage.Standing{Applied: n.replica.applied.Get(), LastLeader: state.Leader.Node == n.config.Name, Held: state.Hold != nil}
	})
	return s, err
}

// spawn runs a part of the node. If it fails, the node does.
func (n *Node) spawn(job string, work func(context.Context) error) {
	n.workers.Go(func() {
		if err := work(n.life); err != nil {
			n.end(fmt.Errorf("%s: %w", job, err))
		}
	})
}

// subscribe lasts as long as ctx.
func subscribe(ctx context.Context, conn *nats.Conn, subject string, handle nats.MsgHandler) error {
	subscription, err := conn.Subscribe(subject, handle)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() })
	}
	return err
}

// Done is closed when the node has failed or stopped. Stop then says why.
func (n *Node) Done() <-chan struct{} { return n.life.Done() }

// Stop resigns, saves a snapshot and closes the views. It returns the error that had already ended the node, if one had.
func (n *Node) Stop() error { return n.stop() }

func (n *Node) shutDown() error {
	n.leave()
	select {
	case <-n.loop.exited:
		if n.life.Err() == nil {
			n.snapshots.saveBeforeStop()
		}
	case <-time.After(resignTimeout):
	}
	n.forwarder.drain()
	failure := context.Cause(n.life)
	n.end(errStopping)
	return cmp.Or(failure, n.release())
}

func (n *Node) release() error {
	n.workers.Wait()
	if n.transfers != nil {
		n.transfers.Close()
	}
	if n.history == nil {
		return nil
	}
	return n.history.Close()
}

// withTimeout bounds a request by requestTimeout and by the node's life.
func (n *Node) withTimeout(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancelCause(ctx)
	timer := time.AfterFunc(requestTimeout, func() { cancel(n.whyUnavailable()) })
	unhook := context.AfterFunc(n.life, func() { cancel(errStopping) })
	return ctx, func() {
		timer.Stop()
		unhook()
		cancel(nil)
	}
}

// Now is the node's time.
func (n *Node) Now() time.Time { return n.config.Clock.Now() }

// Journal is the live journal, for reading.
func (n *Node) Journal() *journal.Journal { return n.journal }

// Output is the stream of what work printed.
func (n *Node) Output() *journal.Output { return n.output }

// Transfers stores and reads the files that steps pass on.
func (n *Node) Transfers() *transfer.Service { return n.transfers }

// Storage manages the node's disk.
func (n *Node) Storage() *storage.Storage { return n.storage }

// Snapshots is where this node keeps its snapshots.
func (n *Node) Snapshots() journal.SnapshotDir { return snapshotsIn(n.config.Dir) }
