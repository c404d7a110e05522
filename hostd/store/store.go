// Package store keeps a ledger on disk, in Pebble.
//
// Each commit's records are one key of a log. When the log has grown, a checkpoint replaces it with the records of
// what is live, and moves settled entries to the archive. Memory so holds only what is live, while the ledger still
// knows a dispatch from months ago.
package store

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
	json "github.com/goccy/go-json"

	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/internal/fsutil"
)

// checkpointAfter is how far the log may outgrow twice its latest checkpoint.
const checkpointAfter = 1 << 20

// Store is a ledger with its files. It is not safe for concurrent use.
type Store struct {
	*ledger.State
	Identity Identity

	dir string
	// lock is the database's lock file, which is another or none once the directory is deleted or replaced.
	lock fs.FileInfo
	gone error
	db   *database
	// commits holds a number that next has reached on disk. Without it, damage to the last 32 KiB of Pebble's
	// write-ahead log would pass for a torn write, and the ledger would forget work that it has started.
	commits *os.File
	unsaved []ledger.Record
	next    int64 // the number of the next commit
	summary summary
	// oldest is a Unix time before which nothing is archived. A scan from earlier would step over every deleted entry.
	oldest int64

	logSize, checkpointSize int64
}

// Open reads the ledger in dir, or starts one. The caller holds a lock on it.
func Open(dir string, zone *time.Location, log *slog.Logger) (_ *Store, err error) {
	path := filepath.Join(dir, "db")
	if err := cmp.Or(os.MkdirAll(path, 0o700), fsutil.RemoveLeftovers(dir)); err != nil {
		return nil, err
	}
	s := &Store{State: ledger.New(zone), dir: dir}
	s.Archived = s.findArchived
	if err := migrate(dir, path, log); err != nil {
		return nil, err
	}
	found, err := pebble.Peek(path, vfs.Default)
	if err != nil {
		return nil, damaged(path, err)
	}
	s.Identity, err = nextIdentity(dir, found.Exists)
	if err != nil {
		return nil, err
	}
	s.db, err = openDatabase(path, log)
	if pebble.IsCorruptionError(err) {
		return nil, damaged(path, err)
	} else if err != nil {
		return nil, err
	}
	s.lock, err = os.Stat(filepath.Join(path, "LOCK"))
	if err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	flags := os.O_RDWR | os.O_CREATE
	if s.Identity.Boot == 1 {
		flags |= os.O_TRUNC // A new incarnation has promised nothing.
	}
	s.commits, err = os.OpenFile(filepath.Join(dir, "commits"), flags, 0o600)
	if err != nil {
		return nil, errors.Join(err, s.db.Close())
	}
	if err := s.load(); err != nil {
		return nil, errors.Join(damaged(path, err), s.db.Close(), s.commits.Close())
	}
	return s, nil
}

func (s *Store) load() error {
	if err := s.db.get([]byte{summaryKey}, &s.summary); err != nil && !errors.Is(err, pebble.ErrNotFound) {
		return err
	}
	err := s.db.scan(logKey, 0, func(key, value []byte) (bool, error) {
		s.next, s.logSize = numberIn(key)+1, s.logSize+int64(len(value))
		return true, applyRecords(s.State, value)
	})
	var made int64
	if err == nil && binary.Read(s.commits, binary.BigEndian, &made) == nil && made > s.next {
		return fmt.Errorf("it has %d of the %d commits that were made", s.next, made)
	}
	return err
}

func applyRecords(state *ledger.State, encoded []byte) error {
	var records []ledger.Record
	if err := json.Unmarshal(encoded, &records); err != nil {
		return err
	}
	for _, record := range records {
		state.Apply(record)
	}
	return nil
}

// Gone returns an error once the ledger's directory has been deleted, moved or replaced. From then on the ledger is
// in memory only, and Commit stores nothing: a write could reach another daemon's files.
func (s *Store) Gone() error {
	if s.gone == nil {
		lock, err := os.Stat(filepath.Join(s.db.dir, "LOCK"))
		if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) || err == nil && !os.SameFile(lock, s.lock) {
			s.gone = fmt.Errorf("its ledger in %s was deleted or replaced while the daemon ran", s.dir)
		}
	}
	return s.gone
}

// Commit stores the ledger's changes with one fsync. Unless all is set, acknowledgements alone wait for the next
// commit: losing one only repeats some reports. After an error nothing may be acted on until a later Commit succeeds.
func (s *Store) Commit(all bool) error {
	s.unsaved = append(s.unsaved, s.TakeRecords()...)
	if s.Gone() != nil {
		s.unsaved = nil
		return nil //nolint:nilerr // The daemon asks Gone itself, and must still report what is running.
	}
	needed := func(r ledger.Record) bool { return all || r.Acknowledged == 0 }
	if err := s.db.wait(); err != nil || !slices.ContainsFunc(s.unsaved, needed) {
		return err
	}
	batch := s.db.NewBatch()
	if err := s.addToLog(batch, s.unsaved); err != nil {
		return err
	}
	s.unsaved = nil
	return s.write(batch)
}

func (s *Store) addToLog(batch *pebble.Batch, records []ledger.Record) error {
	size, err := put(batch, numberedKey(logKey, s.next), records)
	if err == nil {
		s.next, s.logSize = s.next+1, s.logSize+size
	}
	return err
}

// write always syncs, since Pebble keeps an unsynced write in the process, where a kill would lose it.
func (s *Store) write(batch *pebble.Batch) error {
	err := s.db.write(func() error { return cmp.Or(batch.Commit(pebble.Sync), batch.Close()) })
	if err == nil {
		// This needs no sync, and may fail: a count that is too low only checks less.
		_, _ = s.commits.WriteAt(binary.BigEndian.AppendUint64(nil, uint64(s.next)), 0)
	}
	return err
}

// Compact writes a checkpoint if the log has grown. Its errors cost only space.
func (s *Store) Compact() error {
	if s.logSize < checkpointAfter+2*s.checkpointSize || s.Gone() != nil {
		return nil //nolint:nilerr // A ledger that is gone has nothing to compact.
	}
	return s.checkpoint()
}

func (s *Store) checkpoint() error {
	if err := s.Commit(true); err != nil {
		return err
	}
	records, settled := s.Checkpoint()
	batch := s.db.NewBatch()
	s.logSize = 0
	err := cmp.Or(batch.DeleteRange([]byte{logKey}, numberedKey(logKey, s.next), nil), s.addToLog(batch, records), s.archive(batch, settled))
	if err == nil {
		err = s.write(batch)
	}
	if err == nil {
		s.Forget(settled)
		s.checkpointSize = s.logSize
	}
	return err
}

// Close commits what is left.
func (s *Store) Close() error {
	err := s.Commit(true)
	if err == nil {
		err = s.db.write(s.db.Close)
	}
	return errors.Join(err, s.commits.Close())
}
