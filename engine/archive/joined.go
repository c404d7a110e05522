package archive

import (
	"context"
	"errors"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

// errForeign means that the archive's chain and the server's journal have parted, or never met.
var errForeign = errors.New("it belongs to another installation, or holds commits that this one was restored without")

// Joined is a live journal whose single commits are found in the archive once they have been trimmed. Its archive may be nil.
type Joined struct {
	*journal.Journal
	Archive *Archive
}

// checkOwner returns nil if the archive leads up to the live journal, so that no answer comes from another installation's.
func (j Joined) checkOwner(ctx context.Context) error {
	base, err := journal.BaseHead(ctx, j.Journal)
	a := j.Archive
	a.mu.Lock()
	known := a.shared == base
	a.mu.Unlock()
	if err != nil || known {
		return err
	}
	m, err := a.message(ctx, base.Seq)
	if err != nil {
		return err
	}
	if m.Hash != base.Hash {
		return &ReadError{a.url, errForeign}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.shared = base
	return nil
}

// Commit returns the commit whose Seq is seq.
func (j Joined) Commit(ctx context.Context, seq uint64) (journal.Commit, error) {
	commit, err := j.Journal.Commit(ctx, seq)
	if j.Archive == nil || !errors.Is(err, journal.ErrTrimmed) {
		return commit, err
	}
	if err := j.checkOwner(ctx); err != nil {
		return commit, err
	}
	return j.Archive.Commit(ctx, seq)
}

// Whole is a live journal that starts where its archive does.
type Whole struct {
	Joined
	start events.Head
}

// Whole is for a journal that has been trimmed.
func (j Joined) Whole(ctx context.Context) (w Whole, err error) {
	w.Joined = j
	if err := j.checkOwner(ctx); err != nil {
		return w, err
	}
	err = j.Archive.read(ctx, func(c *catalog) error {
		w.start = c.Base
		return nil
	})
	return w, err
}

// Base opens the snapshot that the archive starts from.
func (w Whole) Base(ctx context.Context) (*journal.Snapshot, error) {
	return w.Archive.snapshotAt(ctx, w.start)
}

// Messages yields what follows a sequence. From the start, it also checks the archive's snapshots and indexes.
func (w Whole) Messages(ctx context.Context, after uint64) journal.Messages {
	return func(yield func([]byte, error) bool) {
		read := opened.messages
		if after == w.start.Seq {
			read = opened.checkBlock
		}
		if info, err := w.Info(ctx); err != nil {
			yield(nil, err)
		} else {
			w.between(ctx, after, info.Last, read)(yield)
		}
	}
}

// Between yields the messages after one sequence, up to and including another that is known to be stored.
func (w Whole) Between(ctx context.Context, after, last uint64) journal.Messages {
	return w.between(ctx, after, last, opened.messages)
}

func (j Joined) between(ctx context.Context, from, last uint64, read func(opened, context.Context, int) ([][]byte, error)) journal.Messages {
	return func(yield func([]byte, error) bool) {
		for after := from; after < last; {
			info, err := j.Info(ctx)
			if err != nil {
				yield(nil, err)
				return
			}
			messages, live := j.Between(ctx, after, last), after+1 >= info.First
			if !live {
				messages = j.Archive.between(ctx, after, min(last, info.First-1), read)
			}
			for raw, err := range messages {
				if live && errors.Is(err, journal.ErrTrimmed) { // A trim has overtaken the read.
					break
				}
				if !yield(raw, err) || err != nil {
					return
				}
				after++
			}
		}
	}
}
