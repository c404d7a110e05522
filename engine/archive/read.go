package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/klauspost/compress/zstd"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// Between yields the messages after one sequence, up to and including another. It fetches only the blocks that have them.
func (a *Archive) Between(ctx context.Context, after, last uint64) journal.Messages {
	return a.between(ctx, after, last, opened.messages)
}

func (a *Archive) between(ctx context.Context, from, last uint64, read func(opened, context.Context, int) ([][]byte, error)) journal.Messages {
	return func(yield func([]byte, error) bool) {
		for after := from; after < last; {
			var messages [][]byte
			if err := cmp.Or(ctx.Err(), a.read(ctx, func(c *catalog) error {
				o, i, err := a.locate(ctx, c, after+1)
				if err == nil {
					messages, err = read(o, ctx, i)
				}
				if err == nil {
					messages = messages[after-o.before(i).Seq:]
				}
				return err
			})); err != nil {
				yield(nil, err)
				return
			}
			for _, raw := range messages[:min(uint64(len(messages)), last-after)] {
				after++
				if !yield(raw, nil) {
					return
				}
			}
		}
	}
}

func (a *Archive) message(ctx context.Context, seq uint64) (journal.Message, error) {
	for raw, err := range a.Between(ctx, seq-1, seq) {
		if err != nil {
			return journal.Message{}, err
		}
		return journal.ParseMessage(raw)
	}
	return journal.Message{}, fmt.Errorf("there is no commit %d", seq)
}

// Commit returns the commit whose Seq is seq.
func (a *Archive) Commit(ctx context.Context, seq uint64) (journal.Commit, error) {
	m, err := a.message(ctx, seq)
	if err != nil {
		return journal.Commit{}, err
	}
	before := seq - uint64(m.Part) - 1
	for commit, err := range journal.NewChainAfter(before).Commits(a.Between(ctx, before, seq)) {
		return commit, err
	}
	return journal.Commit{}, fmt.Errorf("message %d is not the end of a commit", seq)
}

// LastBy returns the last commit, up to a limit, that was made at or before a time. It is zero if there is none.
func (a *Archive) LastBy(ctx context.Context, t time.Time, limit uint64) (found journal.Commit, err error) {
	err = a.read(ctx, func(c *catalog) error {
		// A damaged segment matters unless a commit before it is already past the time.
		var damage error
		for o, err := range a.newestFirst(ctx, c.upTo(limit)) {
			if err != nil && !journal.IsDamage(err) {
				return err
			}
			if err != nil {
				damage = err
				continue
			}
			if o.last != openEnded && o.head().Seq < min(o.last, limit) {
				damage = missing(o.head().Seq+1, o.last)
			}
			for i, b := range slices.Backward(o.Blocks) {
				if o.before(i).Seq >= limit || b.Earliest.After(t) {
					damage = nil
					continue
				}
				messages, err := o.messages(ctx, i)
				if err != nil {
					return err
				}
				found = journal.Commit{}
				chain := journal.NewChainAfter(o.before(i).Seq)
				for _, raw := range messages {
					commit, whole, err := chain.Add(raw)
					if err != nil {
						return err
					}
					if whole && commit.Seq <= limit && !commit.At.After(t) {
						found = commit
					}
				}
				if found.Seq == b.Head.Seq && found.At.Before(t) {
					return damage
				}
				if found.Seq != 0 {
					return nil
				}
			}
		}
		return damage
	})
	return found, err
}

// TimeBy returns a time, at most a block early, by which the journal had no more than a number of events. It is zero if there is none.
func (a *Archive) TimeBy(ctx context.Context, count uint64) (at time.Time, err error) {
	err = a.read(ctx, func(c *catalog) error {
		for o, err := range a.newestFirst(ctx, c.chain[:c.merged]) {
			if err != nil {
				return err
			}
			for _, b := range slices.Backward(o.Blocks) {
				if b.Head.Events <= count {
					at = b.At
					return nil
				}
			}
		}
		return nil
	})
	return at, err
}

// snapshotBefore finds the latest snapshot that has at least some bytes of the journal between it and a commit.
// With none, it returns the earliest commit from which the archive can be read: the zero head, if that is its start.
func (a *Archive) snapshotBefore(ctx context.Context, seq uint64, bytes int) (found events.Head, err error) {
	err = a.read(ctx, func(c *catalog) error {
		found = c.Base
		if seq < c.Base.Seq {
			return journal.ErrTrimmed
		}
		passed := 0
		for o, err := range a.newestFirst(ctx, c.upTo(seq)) {
			if err != nil {
				return err
			}
			for _, b := range slices.Backward(o.Blocks) {
				if b.Head.Seq > seq {
					continue
				}
				if b.Snapshot != nil && passed >= bytes {
					found = b.Head
					return nil
				}
				passed += b.Bytes
			}
		}
		return nil
	})
	return found, err
}

// snapshotAt opens the snapshot at a head that has one.
func (a *Archive) snapshotAt(ctx context.Context, head events.Head) (snapshot *journal.Snapshot, err error) {
	if head.Seq == 0 {
		return nil, journal.ErrNoSnapshot
	}
	err = a.read(ctx, func(c *catalog) error {
		o, i, err := a.locate(ctx, c, head.Seq)
		if err != nil {
			return err
		}
		b := o.Blocks[i]
		if b.Head != head || b.Snapshot == nil {
			return errSnapshotMerged
		}
		packed, err := o.fetch(ctx, *b.Snapshot, head.Seq)
		if err != nil {
			return err
		}
		decoder, err := zstd.NewReader(bytes.NewReader(packed), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return err
		}
		header := journal.SnapshotHeader{Format: journal.SnapshotFormat, Head: head, At: b.At}
		snapshot = &journal.Snapshot{SnapshotHeader: header, Reader: decoder, Closer: decoder.IOReadCloser()}
		return nil
	})
	return snapshot, err
}

var errSnapshotMerged = errors.New("a merge has just replaced the snapshot that was being read; try again")

// StateBefore returns the latest state that the archive has from at or before a commit.
func (a *Archive) StateBefore(ctx context.Context, seq uint64) (*projections.State, events.Head, error) {
	head, err := a.snapshotBefore(ctx, seq, 0)
	if err != nil {
		return nil, head, err
	}
	return history.Start(ctx, Span{archive: a, Start: head})
}

// Span is a stretch of the archive, as a journal that starts from a snapshot or from nothing.
type Span struct {
	archive    *Archive
	Start, End events.Head
	// thorough also checks the snapshots and indexes that it passes.
	thorough bool
}

// Whole lists the archive, and returns all of it.
func (a *Archive) Whole(ctx context.Context) (Span, error) {
	s := Span{archive: a, thorough: true}
	a.mu.Lock()
	a.listed = nil
	a.mu.Unlock()
	err := a.read(ctx, func(c *catalog) (err error) {
		s.Start = c.Base
		s.End, err = a.headOf(ctx, c.chain)
		if err == nil && s.End.Seq == 0 {
			err = errNoArchive
		}
		return err
	})
	return s, err
}

// Recent returns the span from the latest snapshot on.
func (s Span) Recent(ctx context.Context) (recent Span, err error) {
	s.thorough = false
	s.Start, err = s.archive.snapshotBefore(ctx, s.End.Seq, 0)
	return s, err
}

// Base opens the snapshot that the span starts from.
func (s Span) Base(ctx context.Context) (*journal.Snapshot, error) {
	return s.archive.snapshotAt(ctx, s.Start)
}

// Messages yields what follows a sequence, to the span's end.
func (s Span) Messages(ctx context.Context, after uint64) journal.Messages {
	if s.thorough && after == s.Start.Seq {
		return s.archive.between(ctx, after, s.End.Seq, opened.checkBlock)
	}
	return s.archive.Between(ctx, after, s.End.Seq)
}

// Between yields the messages after one sequence, up to and including another.
func (s Span) Between(ctx context.Context, after, last uint64) journal.Messages {
	return s.archive.Between(ctx, after, min(last, s.End.Seq))
}

// Commit reads from all of the archive.
func (s Span) Commit(ctx context.Context, seq uint64) (journal.Commit, error) {
	return s.archive.Commit(ctx, seq)
}
