package node

import (
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/engine/auth"
	"github.com/belfry/belfry/engine/secrets"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/async"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// replica is the state, and how far in the journal it has come. Only the loop changes it.
type replica struct {
	journal   *journal.Journal
	snapshots snapshotFiles
	keys      *auth.Keyring
	secrets   *secrets.Store
	readers   *readers
	ends      runEnds

	// lock guards the five below. The loop holds it from a decision until
	// its commit is acknowledged, so that a reader never sees an uncommitted event.
	lock        *stateLock
	state       *projections.State
	head        events.Head
	recorded    events.Leader // what leader was made from
	broken      bool          // the state holds events that may not be in the journal
	snapshotted uint64        // the events in the latest snapshot

	chain   *journal.Chain
	applied async.Watermark // the last message that the state reflects
	known   async.Watermark // the last message known to be stored
	leader  atomic.Pointer[leadership]
	writing atomic.Pointer[write]
	// recheck has the loop look again at the journal, and at who should lead.
	recheck async.Signal
}

// leadership is what the journal last said of who leads.
type leadership struct {
	node events.NodeName // empty once it has resigned
	term uint64          // rises with each change
	mine bool            // this node's loop is deciding
}

func newReplica(snapshots snapshotFiles, keys *auth.Keyring, store *secrets.Store, readers *readers) *replica {
	r := &replica{journal: snapshots.journal, snapshots: snapshots, keys: keys, secrets: store, readers: readers, lock: newStateLock(), recheck: async.NewSignal()}
	r.leader.Store(&leadership{})
	return r
}

// load builds the state from a snapshot and the journal. The caller holds the lock, or is starting the node.
func (r *replica) load(ctx context.Context, preload *Preload) (err error) {
	r.broken, r.state = true, nil
	r.state, r.head, err = r.snapshots.load(ctx, math.MaxUint64, preload)
	if err != nil {
		return err
	}
	r.snapshotted, r.chain = r.head.Events, journal.NewChain(r.head)
	r.readers.skipTo(r.head.Seq)
	for commit, err := range history.Decode(r.chain.Commits(r.journal.Messages(ctx, r.head.Seq))) {
		if err == nil {
			err = r.fold(commit)
		}
		if err != nil {
			return err
		}
	}
	r.broken = false
	r.keys.LoadTokens(r.state)
	r.secrets.Load(r.state)
	r.ends.endMissing(r.state)
	r.noteLeader()
	r.applied.Raise(r.chain.Head().Seq)
	return nil
}

// fold applies a commit that the engine did not: another node's, or this node's claim. It needs the lock.
func (r *replica) fold(commit history.Commit) error {
	finished, err := history.Fold(r.state, commit)
	if err != nil {
		r.broken = true
		return err
	}
	r.announce(Committed{Commit: commit, Finished: finished})
	return nil
}

// announce passes on a commit that the state now has. It needs the lock.
func (r *replica) announce(c Committed) {
	r.head = c.Head
	r.readers.offer(c)
	if !r.broken {
		r.keys.UpdateTokens(r.state, c.Events)
		r.secrets.Update(r.state, c.Events)
		r.noteLeader()
		r.readers.burst.note(len(c.Events))
		r.applied.Raise(c.Seq)
		for _, run := range c.Finished.Runs {
			r.ends.end(run.ID, run)
		}
	}
}

func (r *replica) noteLeader() {
	now := r.state.Leader
	if now == r.recorded {
		return
	}
	next := &leadership{node: now.Node, term: r.leader.Load().term + 1}
	if now.Resigned {
		next.node = ""
	}
	r.recorded = now
	r.leader.Store(next)
}

func (r *replica) apply(ctx context.Context, commit history.Commit) error {
	return r.lock.write(ctx, func() error { return r.fold(commit) })
}

// applyMessage takes the message that follows the chain's head.
func (r *replica) applyMessage(ctx context.Context, raw []byte) error {
	commit, whole, err := r.chain.Add(raw)
	if err == nil && whole {
		var decoded history.Commit
		decoded, err = history.DecodeOne(commit)
		if err == nil {
			err = r.apply(ctx, decoded)
		}
	}
	if err == nil {
		r.applied.Raise(r.chain.Head().Seq)
	}
	return err
}

// catchUp applies everything known to be stored.
func (r *replica) catchUp(ctx context.Context) error {
	for commit, err := range history.Decode(r.chain.Commits(r.journal.Between(ctx, r.chain.Head().Seq, r.known.Get()))) {
		if err == nil {
			err = r.apply(ctx, commit)
		}
		if errors.Is(err, journal.ErrTrimmed) {
			return r.lock.write(ctx, func() error { return r.load(ctx, nil) })
		}
		if err != nil {
			return err
		}
	}
	r.applied.Raise(r.chain.Head().Seq)
	return nil
}

// learn tells the loop that a message is stored.
func (r *replica) learn(seq uint64) {
	r.known.Raise(seq)
	if seq > r.applied.Get() {
		r.recheck.Notify()
	}
}

// commitTimeout outlasts an election. Past it, the node reads the journal to learn what became
// of the commit and claims anew, so that the journal shows the outage and nothing stale is sent.
const commitTimeout = 30 * time.Second

// commit appends events after the chain's head.
func (r *replica) commit(ctx context.Context, writer events.NodeName, at time.Time, decided []events.Event) (history.Commit, error) {
	const usualLine = 320
	text, ends := make([]byte, 0, usualLine*len(decided)), make([]int, len(decided))
	for i, event := range decided {
		var err error
		text, err = events.AppendLine(text, event)
		if err != nil {
			return history.Commit{}, &fault{cause: err}
		}
		ends[i] = len(text)
	}
	lines, start := make([][]byte, len(ends)), 0
	for i, end := range ends {
		lines[i], start = text[start:end], end
	}

	ctx, cancel := context.WithTimeout(ctx, commitTimeout)
	defer cancel()
	r.writing.Store(&write{since: time.Now(), abandon: cancel})
	defer r.writing.Store(nil)
	commit, err := r.journal.Append(ctx, r.chain.Head(), at, string(writer), lines)
	if errors.Is(err, journal.ErrTooLarge) {
		err = &fault{cause: err}
	}
	if err == nil {
		r.chain = journal.NewChain(commit.Head)
	}
	return history.Commit{Commit: commit, Events: decided}, err
}

// write is the commit in flight.
type write struct {
	since   time.Time
	abandon context.CancelFunc
}

func (w *write) stalled() bool { return w != nil && time.Since(w.since) > stallLimit }
