package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/async"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// Committed is a commit as a reader sees it. All of it is shared, and read-only.
type Committed struct {
	history.Commit
	Finished projections.Finished
	// Took is how long the journal took to acknowledge it. It is zero if another node decided it, or it was read back.
	Took time.Duration
}

// readers passes every commit, in order, to the history and to the observers. Each has a goroutine and a cursor of its own.
type readers struct {
	snapshots         snapshotFiles
	burst             burst
	history, observed *backlog

	mu        sync.Mutex
	observers []func(Committed)
	observing async.Signal
}

func newReaders(snapshots snapshotFiles) *readers {
	return &readers{snapshots: snapshots, history: newBacklog(), observed: newBacklog(), observing: async.NewSignal()}
}

func (r *readers) offer(c Committed) {
	r.history.offer(c)
	r.observed.offer(c)
}

func (r *readers) skipTo(seq uint64) {
	r.history.skipTo(seq)
	r.observed.skipTo(seq)
}

func (r *readers) writeHistory(ctx context.Context, h *history.History) error {
	return r.follow(ctx, "the history of finished runs", r.history, h.Head(), func(c Committed) error { return h.Add(ctx, c.Commit, c.Finished) })
}

func (r *readers) observe(observer func(Committed)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.observers = append(r.observers, observer)
	r.observing.Notify()
}

// runObservers waits for the first observer, which then gets every commit after from.
func (r *readers) runObservers(ctx context.Context, from events.Head) error {
	r.observed.after(from) // Drops what the start replayed.
	select {
	case <-r.observing:
	case <-ctx.Done():
		return nil
	}
	return r.follow(ctx, "the metrics", r.observed, from, func(c Committed) error {
		r.mu.Lock()
		observers := r.observers
		r.mu.Unlock()
		for _, observe := range observers {
			observe(c)
		}
		return nil
	})
}

// follow hands over each commit after from, until ctx ends. Only damage to the journal
// stops it sooner, since a view can be rebuilt and a full disk emptied.
func (r *readers) follow(ctx context.Context, name string, b *backlog, from events.Head, handle func(Committed) error) error {
	c := cursor{readers: r, backlog: b, at: from, handle: handle}
	for {
		err := c.drain(ctx)
		if ctx.Err() != nil {
			return nil //nolint:nilerr // The node is stopping.
		}
		if _, damaged := errors.AsType[*journal.DamageError](err); damaged {
			return err
		}
		if err != nil {
			r.snapshots.log.Warn("cannot update "+name+"; trying again", "error", err)
			timing.Sleep(ctx, 5*time.Second)
			continue
		}
		select {
		case <-b.added:
			r.burst.waitOut(ctx, readerDelay, b.urgent)
		case <-ctx.Done():
		}
	}
}

// cursor is one reader's place in the journal.
type cursor struct {
	readers *readers
	backlog *backlog
	at      events.Head
	handle  func(Committed) error
}

// drain takes commits from the backlog while it has the next one, and otherwise from the journal.
func (c *cursor) drain(ctx context.Context) (err error) {
	for err == nil {
		next, held, last := c.backlog.after(c.at)
		switch {
		case ctx.Err() != nil || c.at.Seq >= last:
			return nil //nolint:nilerr // The caller looks at the context.
		case held:
			err = c.advance(next)
		default:
			err = c.replay(ctx, last)
		}
	}
	return err
}

func (c *cursor) advance(next Committed) error {
	if next.Seq <= c.at.Seq {
		return nil
	}
	err := c.handle(next)
	if err == nil {
		c.at = next.Head
	}
	return err
}

// replay reads the journal until the backlog has the next commit. What a commit
// finished is not in the commit, so this folds a state of its own, from a snapshot.
func (c *cursor) replay(ctx context.Context, last uint64) error {
	state, start, err := c.readers.snapshots.load(ctx, c.at.Seq, nil)
	if err == nil {
		// If the journal was trimmed past the cursor, an empty commit marks where it now starts.
		err = c.advance(Committed{Commit: history.Commit{Commit: journal.Commit{Head: start, At: state.Position.At}}})
	}
	if err != nil {
		return err
	}
	for chain, held := journal.NewChain(start), false; !held && c.at.Seq < last; _, held, last = c.backlog.after(c.at) {
		for commit, err := range history.Decode(chain.Commits(c.readers.snapshots.journal.Between(ctx, chain.Head().Seq, last))) {
			next := Committed{Commit: commit}
			if err == nil {
				next.Finished, err = history.Fold(state, commit)
			}
			if err == nil {
				err = c.advance(next)
			}
			if err != nil {
				return err
			}
			c.readers.burst.waitOut(ctx, 0, nil)
		}
	}
	return nil
}
