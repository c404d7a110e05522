package store

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"
	json "github.com/goccy/go-json"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/internal/timing"
)

// maxArchiveBytes is some three million runs, before compression. Past it the oldest go. Tests lower it.
var maxArchiveBytes int64 = 1 << 30

// summary describes the archive.
type summary struct {
	Bytes   int64     `json:"bytes"`
	LastDue time.Time `json:"last_due"`
}

// archive adds settled entries to a batch, with the deletion of as many old ones as they displace.
func (s *Store) archive(batch *pebble.Batch, entries []*ledger.Entry) error {
	for _, entry := range entries {
		active := s.LastActive(entry).Unix()
		size, badEntry := put(batch, append(numberedKey(entryKey, active), entry.ID...), entry)
		_, badID := put(batch, append([]byte{idKey}, entry.ID...), active)
		if err := cmp.Or(badEntry, badID); err != nil {
			return err
		}
		s.summary, s.oldest = summary{s.summary.Bytes + size, timing.Later(s.summary.LastDue, entry.Due)}, min(s.oldest, active)
	}
	if s.summary.Bytes > maxArchiveBytes {
		// Damage among the oldest entries must not stop checkpoints. Pebble has logged it.
		_ = s.db.scan(entryKey, s.oldest, func(key, value []byte) (bool, error) {
			s.summary.Bytes, s.oldest = s.summary.Bytes-int64(len(value)), numberIn(key)
			id := key[len(numberedKey(entryKey, 0)):]
			return s.summary.Bytes > maxArchiveBytes, cmp.Or(batch.Delete(key, nil), batch.Delete(append([]byte{idKey}, id...), nil))
		})
	}
	_, err := put(batch, []byte{summaryKey}, s.summary)
	return err
}

// findArchived costs nothing for a new dispatch, which is due later than anything archived.
func (s *Store) findArchived(id events.DispatchID, due time.Time) *ledger.Entry {
	if due.After(s.summary.LastDue) {
		return nil
	}
	var active int64
	err := s.db.get(append([]byte{idKey}, id...), &active)
	if errors.Is(err, pebble.ErrNotFound) {
		return nil
	}
	entry := new(ledger.Entry)
	if err == nil {
		err = s.db.get(append(numberedKey(entryKey, active), id...), entry)
	}
	if err == nil {
		return entry
	}
	// The entry may exist. Failing the attempt is safe; starting it is not.
	return &ledger.Entry{ID: id, Due: due, Final: &hostproto.Report{Dispatch: id, Ended: &hostproto.WorkEnded{Ending: events.Ending{
		Status: events.Failed, Reason: events.Interrupted,
		Message: events.Clip(fmt.Sprintf("the host cannot tell whether it has run this before: %v", damaged(s.db.dir, err))),
	}}}}
}

// Recall yields a report of all the engine's work that is going on or was active since then. It reads the archive
// as it goes, and logs any part that it cannot read.
func (s *Store) Recall(since time.Time) iter.Seq[*hostproto.Report] {
	inMemory := slices.Collect(s.Entries())
	return func(yield func(*hostproto.Report) bool) {
		offer := func(entry *ledger.Entry) bool {
			report := s.Recalled(entry, since)
			return report == nil || yield(report)
		}
		for _, entry := range inMemory {
			if !offer(entry) {
				return
			}
		}
		err := s.db.scan(entryKey, since.Unix(), func(_, value []byte) (bool, error) {
			entry := new(ledger.Entry)
			err := json.Unmarshal(value, entry)
			return err == nil && offer(entry), err
		})
		if err != nil {
			s.db.log.Error("part of the ledger's archive cannot be recalled", "error", err)
		}
	}
}
