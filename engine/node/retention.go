package node

import (
	"bytes"
	"context"
	"errors"
	"io"
	"time"

	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// keepTrimmed drops what is older than the retention, a quarter of it at a time.
func (n *Node) keepTrimmed(ctx context.Context) error {
	period := min(max(n.config.Retain/4, time.Second), time.Hour)
	for wait := time.Second; timing.Sleep(ctx, wait); {
		if err := n.trim(ctx); err != nil && ctx.Err() == nil {
			n.log.Warn("cannot trim old records", "error", err)
		}
		if wait = period; n.disk.Load().Low() {
			wait = min(period, time.Minute)
		}
	}
	return nil
}

func (n *Node) trim(ctx context.Context) error {
	cutoff := n.Now().Add(-n.config.Retain)
	var mine, held bool
	if err := n.ReadLocal(ctx, func(state *projections.State) {
		// The last leader still trims after a full disk has made it resign.
		mine, held = state.Leader.Node == n.config.Name, state.Hold != nil
	}); err != nil || held { // While firing is held, the clock may be wrong.
		return err
	}
	if err := n.history.DropBefore(ctx, cutoff); err != nil || !mine {
		return err
	}
	if err := n.output.DropBefore(ctx, cutoff); err != nil {
		return err
	}
	feed, err := n.openFeed(ctx)
	if err != nil {
		return err
	}
	return errors.Join(feed.DropBefore(ctx, cutoff), n.trimJournal(ctx, cutoff))
}

// trimJournal replays the journal up to the cutoff, and makes that state its new base.
func (n *Node) trimJournal(ctx context.Context, cutoff time.Time) error {
	last, err := n.journal.Search(ctx, func(h journal.Header) bool { return h.At.After(cutoff) })
	if err != nil {
		return err
	}
	// History cannot get the trimmed runs later.
	last = min(last, n.applied.get())
	if !n.disk.Load().Full() {
		last = min(last, n.history.Head().Seq)
	}
	if info, err := n.journal.Info(ctx); err != nil || last <= info.First {
		return err
	}
	if err := n.history.Sync(ctx); err != nil {
		return err
	}
	state, base, err := history.Start(ctx, n.journal)
	if err != nil {
		return err
	}
	head := base
	for commit, err := range history.Decode(journal.NewChain(base).Commits(n.journal.Between(ctx, base.Seq, last))) {
		if err == nil {
			_, err = history.Fold(state, commit)
		}
		if err != nil {
			return err
		}
		head = commit.Head
	}
	if head == base {
		return nil
	}
	// It is built in memory, since the disk may be all but full.
	var built bytes.Buffer
	if err := journal.WriteSnapshot(&built, head, state.Position.At, func(w io.Writer) error {
		return writeCapture(w, state.StartSnapshot(), func(work func()) error { work(); return nil })
	}); err != nil {
		return err
	}
	snapshot, err := journal.OpenSnapshot(io.NopCloser(&built))
	if err != nil {
		return err
	}
	err = n.journal.Trim(ctx, snapshot, func(stored *journal.Snapshot) error {
		_, err := loadSnapshot(stored)
		return err
	})
	if err == nil {
		n.log.Info("trimmed the journal", "through_commit", head.Seq)
	}
	return err
}
