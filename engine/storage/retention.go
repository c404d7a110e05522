package storage

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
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

// archivedRetain is the longest that a server with an archive keeps finished runs, unless it is told otherwise. Output lasts as long.
const archivedRetain = 30 * 24 * time.Hour

func (s *Storage) retain() time.Duration {
	if s.config.Retain == 0 && s.config.Archive != nil {
		return archivedRetain
	}
	return s.config.Retain
}

// window is how many bytes of the journal are kept, or zero if only its age counts.
func (s *Storage) window() uint64 {
	if s.config.Retain != 0 || s.config.Archive == nil {
		return 0
	}
	return min(archive.WindowBytes, uint64(s.Disk().Total/16))
}

// overflow is the last commit that is outside the window, once the journal is half as large again.
func (s *Storage) overflow(ctx context.Context) (uint64, error) {
	window := s.window()
	if window == 0 {
		return 0, nil
	}
	info, err := s.parts.Journal.Info(ctx)
	if err != nil || info.Bytes < window+window/2 {
		return 0, err
	}
	return info.Last - uint64(float64(info.Last-info.First)*float64(window)/float64(info.Bytes)), nil
}

// keepTrimmed drops what is older than the retention, a quarter of it at a time, and what overflows the window.
func (s *Storage) keepTrimmed(ctx context.Context) {
	period := min(max(s.retain()/4, time.Second), time.Hour)
	var due time.Time
	for wait := time.Second; timing.Sleep(ctx, wait); {
		wait = min(period, 5*time.Second)
		began := time.Now()
		if last, _ := s.overflow(ctx); last == 0 && began.Before(due) { // If the journal cannot be measured, the next trim says so.
			continue
		}
		err := s.Trim(ctx)
		if err != nil && ctx.Err() == nil {
			s.config.Log.Warn("cannot trim old records", "error", err)
		}
		due = time.Now().Add(period)
		if s.Disk().Low() || err != nil {
			due = time.Now().Add(min(period, time.Minute))
		}
		// Each trim loads the whole state, so a large one is trimmed less often.
		wait = max(wait, min(period, 4*time.Since(began)))
		if err != nil {
			wait = min(period, time.Minute)
		}
	}
}

// Trim applies the retention now.
func (s *Storage) Trim(ctx context.Context) error {
	<-s.running
	s.trimming.Lock()
	defer s.trimming.Unlock()
	cutoff := s.config.Now().Add(-s.retain())
	standing, err := s.parts.Retention(ctx)
	if err != nil || standing.Held || s.retain() == 0 {
		return err
	}
	if standing.LastLeader {
		for _, kind := range bulkKinds {
			err = errors.Join(err, kind.open(s.parts).DropBefore(ctx, cutoff))
		}
		err = errors.Join(err, s.trimJournal(ctx, cutoff, standing.Applied))
	}
	if s.config.Archive != nil {
		var unread error
		cutoff, unread = s.historyCutoff(ctx, cutoff)
		err = errors.Join(err, unread)
	}
	return errors.Join(err, s.parts.History.DropBefore(ctx, cutoff))
}

// bytesPerHistoryEvent sizes the history by the window: beside a full one, it has the runs of the last ten million events.
const bytesPerHistoryEvent = 13

// historyCutoff is for a server with an archive. It is never past the journal's base, as only what is before that has been read back.
func (s *Storage) historyCutoff(ctx context.Context, cutoff time.Time) (time.Time, error) {
	base, err := journal.BaseHeader(ctx, s.parts.Journal)
	if err != nil || base.Head.Seq == 0 {
		return time.Time{}, err
	}
	if kept, all := s.window()/bytesPerHistoryEvent, s.parts.History.Head().Events; kept > 0 && all > kept {
		var surplus time.Time
		surplus, err = s.config.Archive.TimeBy(ctx, all-kept)
		cutoff = timing.Later(cutoff, surplus)
	}
	return timing.Earliest(cutoff, base.At), err
}

// trimJournal replays the journal up to the cutoff, and makes that state its new base.
func (s *Storage) trimJournal(ctx context.Context, cutoff time.Time, applied uint64) error {
	last, err := s.parts.Journal.Search(ctx, func(h journal.Header) bool { return h.At.After(cutoff) })
	if err != nil {
		return err
	}
	overflow, err := s.overflow(ctx)
	if err != nil {
		return err
	}
	// History cannot get the trimmed runs later.
	last = min(max(last, overflow), applied)
	if !s.Disk().Full() {
		last = min(last, s.parts.History.Head().Seq)
	}
	info, err := s.parts.Journal.Info(ctx)
	if err != nil || last <= info.First {
		return err
	}
	if archiver := s.Archiver(); archiver != nil {
		if err := archiver.Secure(ctx, info.First-1, last); err != nil {
			return fmt.Errorf("the archive does not have them yet: %w", err)
		}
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
	if err := journal.WriteSnapshot(&built, head, state.Position.At, func(w io.Writer) error { return history.WriteState(w, state) }); err != nil {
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
