package history

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

func (h *History) damaged(err error) {
	select {
	case h.damage <- err:
	default:
	}
}

func (h *History) repair() {
	for {
		select {
		case <-h.life.Done():
			return
		case reason := <-h.damage:
			h.config.Log.Warn("the history is being made anew from the journal", "reason", reason)
			if h.Rebuild(h.life) != nil {
				timing.Sleep(h.life, 10*time.Second)
			}
		}
	}
}

// Add takes the next commit and what it finished. It ignores a commit that it has, and
// reads any that it lacks from the journal. It can block, so keep it off the fire path.
func (h *History) Add(ctx context.Context, commit Commit, finished projections.Finished) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	// Sequences skip the messages of an unfinished commit; the count of events does not.
	if head := h.Head(); head.Seq < commit.Seq && head.Events+uint64(len(commit.Lines)) != commit.Head.Events {
		return h.catchUp(ctx, commit.Seq)
	}
	return h.add(commit, finished)
}

func (h *History) add(commit Commit, finished projections.Finished) error {
	last := h.position()
	if commit.Seq <= last.Seq {
		return nil
	}
	next := position{commit.Head, commit.At}
	return h.use(func(db *pebble.DB) error {
		err := write(db, func(w *writes) {
			classes := w.addRuns(finished.Runs)
			h.blocks.addRuns(w, finished.Runs, classes)
			w.removeCards(finished.Retried)
			w.addCards(finished.Cards)
			w.addTrails(commit)
			w.addTime(last.At, commit)
			setRecord(w, headKey, &next)
		})
		if err == nil {
			h.advance(func() { h.head = next })
		} else {
			clear(h.blocks)
		}
		return err
	})
}

// CatchUp reads the journal until the view holds the commit at seq. Unless it
// does already, that takes a replay from the journal's start.
func (h *History) CatchUp(ctx context.Context, seq uint64) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	return h.catchUp(ctx, seq)
}

func (h *History) catchUp(ctx context.Context, seq uint64) error {
	if h.Head().Seq >= seq {
		return nil
	}
	state, base, err := Start(ctx, h.config.Journal)
	if err == nil {
		err = h.add(Commit{Commit: journal.Commit{Head: base, At: state.Position.At}}, projections.Finished{})
	}
	if err != nil || base.Seq >= seq {
		return err
	}
	for commit, err := range Commits(ctx, h.config.Journal, base) {
		var finished projections.Finished
		if err == nil {
			finished, err = Fold(state, commit)
		}
		if err == nil {
			err = h.add(commit, finished)
		}
		if err != nil || commit.Seq >= seq {
			return err
		}
	}
	return fmt.Errorf("the journal ends before commit %d", seq)
}

// Rebuild makes the view anew. Readers and Add wait meanwhile. Once it has begun, only Close stops it.
func (h *History) Rebuild(ctx context.Context) error {
	h.writing.Lock()
	defer h.writing.Unlock()
	if err := cmp.Or(ctx.Err(), h.life.Err()); err != nil {
		return err
	}
	h.mu.Lock()
	reached := h.reached
	h.mu.Unlock()
	h.indexing.Lock()
	err := h.empty()
	h.indexing.Unlock()
	if err == nil {
		err = h.catchUp(h.life, reached)
	}
	if err == nil {
		err = h.indexAllOutput(h.life)
	}
	if err != nil {
		h.damaged(err) // so that it is tried again
		return fmt.Errorf("rebuild the history: %w", err)
	}
	return h.Sync(h.life)
}

// Sync puts all that has been added on disk. Without it, a crash takes the view back some way.
func (h *History) Sync(ctx context.Context) error {
	return h.use(func(db *pebble.DB) error {
		flushed, err := db.AsyncFlush()
		if err != nil {
			return err
		}
		return h.await(ctx, flushed)
	})
}
