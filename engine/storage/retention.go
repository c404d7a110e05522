package storage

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

// Standing is what retention needs to know of the server.
type Standing struct {
	// Applied is the last commit in its state.
	Applied uint64
	// LastLeader says that it leads or led last, as it has after a full disk has made it resign.
	LastLeader bool
	// Held says that firing is held, in which case the clock may be wrong.
	Held bool
}

// keepTrimmed drops what is older than the retention, a quarter of it at a time.
func (s *Storage) keepTrimmed(ctx context.Context) {
	period := min(max(s.config.Retain/4, time.Second), time.Hour)
	for wait := time.Second; timing.Sleep(ctx, wait); {
		if err := s.trim(ctx); err != nil && ctx.Err() == nil {
			s.config.Log.Warn("cannot trim old records", "error", err)
		}
		wait = period
		if s.Disk().Low() {
			wait = min(period, time.Minute)
		}
	}
}

func (s *Storage) trim(ctx context.Context) error {
	cutoff := s.config.Now().Add(-s.config.Retain)
	standing, err := s.parts.Retention(ctx)
	if err != nil || standing.Held {
		return err
	}
	if err := s.parts.History.DropBefore(ctx, cutoff); err != nil || !standing.LastLeader {
		return err
	}
	for _, kind := range bulkKinds {
		err = errors.Join(err, kind.open(s.parts).DropBefore(ctx, cutoff))
	}
	return errors.Join(err, s.trimJournal(ctx, cutoff, standing.Applied))
}

// trimJournal replays the journal up to the cutoff, and makes that state its new base.
func (s *Storage) trimJournal(ctx context.Context, cutoff time.Time, applied uint64) error {
	last, err := s.parts.Journal.Search(ctx, func(h journal.Header) bool { return h.At.After(cutoff) })
	if err != nil {
		return err
	}
	// History cannot get the trimmed runs later.
	last = min(last, applied)
	if !s.Disk().Full() {
		last = min(last, s.parts.History.Head().Seq)
	}
	if info, err := s.parts.Journal.Info(ctx); err != nil || last <= info.First {
		return err
	}
	if err := s.parts.History.Sync(ctx); err != nil {
		return err
	}
	state, base, err := history.Start(ctx, s.parts.Journal)
	if err != nil {
		return err
	}
	head := base
	for commit, err := range history.Decode(journal.NewChain(base).Commits(s.parts.Journal.Between(ctx, base.Seq, last))) {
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
	if err := journal.WriteSnapshot(&built, head, state.Position.At, func(w io.Writer) error { return writeState(w, state) }); err != nil {
		return err
	}
	snapshot, err := journal.OpenSnapshot(io.NopCloser(&built))
	if err != nil {
		return err
	}
	err = s.parts.Journal.Trim(ctx, snapshot, func(stored *journal.Snapshot) error {
		_, err := history.LoadSnapshot(stored)
		return err
	})
	if err == nil {
		s.config.Log.Info("trimmed the journal", "through_commit", head.Seq)
	}
	return err
}

func writeState(w io.Writer, state *projections.State) error {
	snapshot := state.StartSnapshot()
	defer snapshot.Close()
	for {
		part, more, err := snapshot.Next()
		if err == nil {
			_, err = w.Write(part)
		}
		if err != nil || !more {
			return err
		}
	}
}
