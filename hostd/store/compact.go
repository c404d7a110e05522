package store

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"slices"
	"time"

	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/internal/fsutil"
)

const (
	// A log is closed at busyLogSize, or at quietLogSize when nothing is going on.
	busyLogSize, quietLogSize = 8 << 20, 1 << 20
	// lingering keeps archived entries in memory while their neighbours in time are still arriving.
	lingering = 3 * time.Second
)

type compaction struct {
	settled      []*ledger.Entry
	shelf        *shelf
	snapshotSize int64
	finished     time.Time
	err          error
}

// Tidy moves compaction along. Call it about once a second. Its errors cost only space.
func (s *Store) Tidy() error {
	select {
	case done := <-s.compacting:
		if s.compacting = nil; done.err != nil {
			return fmt.Errorf("compact the ledger: %w", done.err)
		}
		s.snapshotSize, s.archived = done.snapshotSize, append(s.archived, done)
		s.archive.add(done.shelf)
	default:
	}
	for len(s.archived) > 0 && time.Since(s.archived[0].finished) > lingering {
		s.Forget(s.archived[0].settled)
		s.archived = slices.Delete(s.archived, 0, 1)
	}
	limit := int64(busyLogSize)
	if time.Since(s.lastCommit) > lingering {
		limit = quietLogSize
	}
	if s.compacting != nil || s.log.size() < limit+s.snapshotSize {
		return nil
	}
	return s.compact()
}

func (s *Store) compact() error {
	old := s.log
	if err := s.Commit(true); err != nil {
		return err
	}
	if err := s.beginLog(); err != nil {
		return err
	}
	old.file.Close()
	records, settled := s.Checkpoint()
	if len(s.archived) > 0 {
		onDisk := map[*ledger.Entry]bool{}
		for _, earlier := range s.archived {
			for _, entry := range earlier.settled {
				onDisk[entry] = true
			}
		}
		settled = slices.DeleteFunc(settled, func(entry *ledger.Entry) bool { return onDisk[entry] })
	}
	done, generation := make(chan compaction, 1), s.generation
	s.compacting = done
	go func() {
		c := compaction{settled: settled}
		if c.shelf, c.err = writeShelf(s.dir, generation, settled); c.err == nil {
			c.snapshotSize, c.err = s.writeSnapshot(generation, records)
		}
		c.finished = time.Now()
		done <- c
	}()
	return nil
}

func (s *Store) writeSnapshot(generation int, records []ledger.Record) (size int64, err error) {
	err = fsutil.Replace(s.path("snapshot", generation), func(f io.Writer) error {
		var line bytes.Buffer
		for some := range slices.Chunk(records, 1000) {
			if err := appendLine(&line, 0, some); err != nil {
				return err
			}
			n, err := line.WriteTo(f)
			if size += n; err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return 0, err
	}
	for _, kind := range []string{"log", "snapshot"} {
		found, _ := s.generations(kind)
		for _, older := range found {
			if older < generation {
				os.Remove(s.path(kind, older))
			}
		}
	}
	return size, nil
}
