package node

import (
	"context"
	"errors"
	"time"

	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections/history"
)

// load builds the state from a snapshot and the journal. The caller holds the whole lock, or is starting the node.
func (n *Node) load(ctx context.Context) (err error) {
	n.broken, n.state = true, nil
	if n.state, n.head, err = n.startingPoint(ctx); err != nil {
		return err
	}
	n.snapshotted.Store(n.head.Events)
	n.archive.add(pending{catchUp: n.head.Seq})
	n.chain = journal.NewChain(n.head)
	for commit, err := range history.Decode(n.chain.Commits(n.journal.Messages(ctx, n.head.Seq))) {
		if err == nil {
			err = n.archive.awaitRoom(ctx)
		}
		if err == nil {
			err = n.fold(commit)
		}
		if err != nil {
			return err
		}
	}
	n.broken = false
	n.copyTokens()
	n.noteLeader()
	n.applied.raise(n.chain.Head().Seq)
	return nil
}

// fold applies a commit that the engine did not: another node's, or this node's claim. It needs the whole lock.
func (n *Node) fold(commit history.Commit) error {
	finished, err := history.Fold(n.state, commit)
	if err != nil {
		n.broken = true
		return err
	}
	n.announce(Committed{Commit: commit, Finished: finished})
	return nil
}

// announce passes on a commit that the state now has. It needs the whole lock.
func (n *Node) announce(c Committed) {
	n.head = c.Head
	n.archive.add(pending{Committed: c, news: c.Seq > n.applied.get()})
	if !n.broken {
		n.noteTokens(c.Events)
		n.noteLeader()
		n.rush.note(len(c.Events))
		n.applied.raise(c.Seq)
	}
}

// noteLeader needs the lock.
func (n *Node) noteLeader() {
	was, now := n.leader.Load(), n.state.Leader
	if now == n.recorded {
		return
	}
	next := &leadership{node: now.Node, term: was.term + 1}
	if now.Resigned {
		next.node = ""
	}
	n.recorded = now
	n.leader.Store(next)
}

// exclusively runs work under the whole lock.
func (n *Node) exclusively(ctx context.Context, work func() error) error {
	if err := n.lock.Acquire(ctx, wholeLock); err != nil {
		return err
	}
	defer n.lock.Release(wholeLock)
	return work()
}

func (n *Node) takeDecoded(ctx context.Context, commit history.Commit) error {
	if err := n.archive.awaitRoom(ctx); err != nil {
		return err
	}
	return n.exclusively(ctx, func() error { return n.fold(commit) })
}

// catchUp applies everything known to be stored.
func (n *Node) catchUp(ctx context.Context) error {
	for commit, err := range history.Decode(n.chain.Commits(n.journal.Between(ctx, n.chain.Head().Seq, n.known.get()))) {
		if err == nil {
			err = n.takeDecoded(ctx, commit)
		}
		if errors.Is(err, journal.ErrTrimmed) {
			return n.exclusively(ctx, func() error { return n.load(ctx) })
		}
		if err != nil {
			return err
		}
	}
	n.peers.hearLeader(time.Time{})
	n.applied.raise(n.chain.Head().Seq)
	return nil
}
