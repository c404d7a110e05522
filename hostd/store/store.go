// Package store keeps a ledger on disk.
//
// Commits are appended to a log, with at most one fsync each. When the log has grown, a new one is begun, and in the
// background the state at that point is written as a snapshot and its settled entries as an archive. Memory so holds
// only what is live, while the ledger still knows a dispatch from months ago.
package store

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/internal/fsutil"
)

// Store is a ledger with its files. It is not safe for concurrent use.
type Store struct {
	*ledger.State
	Identity Identity

	dir          string
	log          *logFile
	generation   int
	snapshotSize int64
	mustSync     bool
	lastCommit   time.Time
	archive      *archive
	compacting   chan compaction // nil unless one is going on
	archived     []compaction    // their entries are still in memory
}

// Open reads the ledger in dir, or starts one. The caller holds a lock on it.
func Open(dir string, zone *time.Location) (*Store, error) {
	if err := cmp.Or(os.MkdirAll(dir, 0o700), fsutil.RemoveLeftovers(dir)); err != nil {
		return nil, err
	}
	s := &Store{State: ledger.New(zone), dir: dir}
	logs, err := s.generations("log")
	if err != nil {
		return nil, err
	}
	if s.Identity, err = nextIdentity(dir, len(logs) > 0); err != nil {
		return nil, err
	}
	if s.archive, err = openArchive(dir); err != nil {
		return nil, err
	}
	s.Archived = s.archive.find
	if len(logs) == 0 {
		return s, s.beginLog()
	}
	return s, s.load(logs[len(logs)-1])
}

func (s *Store) path(kind string, generation int) string {
	return filepath.Join(s.dir, fmt.Sprintf("%s.%d", kind, generation))
}

func (s *Store) generations(kind string) (found []int, err error) {
	entries, err := os.ReadDir(s.dir)
	for _, entry := range entries {
		var n int
		if _, err := fmt.Sscanf(entry.Name(), kind+".%d", &n); err == nil && entry.Name() == filepath.Base(s.path(kind, n)) {
			found = append(found, n)
		}
	}
	slices.Sort(found)
	return found, err
}

// load applies the latest snapshot and every log from its generation on.
func (s *Store) load(last int) error {
	snapshots, err := s.generations("snapshot")
	if err != nil {
		return err
	}
	var files []string
	first := 1
	if len(snapshots) > 0 {
		first = snapshots[len(snapshots)-1]
		files = append(files, s.path("snapshot", first))
	}
	s.generation = max(first, last)
	for generation := first; generation <= s.generation; generation++ {
		files = append(files, s.path("log", generation))
	}
	var size int64
	for i, path := range files {
		var torn bool
		if size, torn, err = replay(path, s.State); os.IsNotExist(err) {
			return damaged(path, errors.New("it is missing"))
		} else if err != nil {
			return err
		} else if torn && i < len(files)-1 {
			return damaged(path, fmt.Errorf("the commit at byte %d fails its checksum", size))
		}
	}
	if err := s.openLog(size); err != nil {
		return err
	}
	return errors.Join(s.log.file.Truncate(size), s.log.file.Sync())
}

func (s *Store) openLog(size int64) error {
	file, err := os.OpenFile(s.path("log", s.generation), os.O_WRONLY, 0)
	if err == nil {
		s.log = &logFile{file: file, synced: size}
	}
	return err
}

func (s *Store) beginLog() error {
	path := s.path("log", s.generation+1)
	err := fsutil.WriteFile(path, nil)
	if s.generation++; err == nil {
		err = s.openLog(0)
	}
	if err != nil {
		s.generation--
		os.Remove(path)
	}
	return err
}

// Commit stores the ledger's changes, with an fsync if they need one or sync is set. After an error nothing may be
// acted on until a later Commit succeeds.
func (s *Store) Commit(sync bool) error {
	records, urgent := s.TakeRecords()
	if len(records) > 0 {
		s.lastCommit = time.Now()
	}
	s.mustSync = s.mustSync || urgent || sync
	if err := s.log.append(records, s.mustSync); err != nil {
		return fmt.Errorf("write the ledger: %w", err)
	}
	s.mustSync = false
	return nil
}

// Err reports an archive that could not be read. The ledger then took the dispatch for one that it had started.
func (s *Store) Err() error {
	err := s.archive.err
	s.archive.err = nil
	return err
}

// Close commits what is left.
func (s *Store) Close() error {
	if s.compacting != nil {
		<-s.compacting
	}
	s.archive.close()
	return errors.Join(s.Commit(true), s.log.file.Close())
}
