package history

import (
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func erasedKey(id events.RunID) key { return in(tableErased).text(string(id)) }

// markErased notes the first erasure on the run's record.
func (w *writes) markErased(at time.Time, e *events.RunErased) {
	run, err := loadByID[projections.Run](w.batch, in(tableRunID).id(string(e.Run)), tableRun)
	w.note(err)
	if run == nil || run.Erased != nil {
		return
	}
	run.Erased = &events.Erasure{By: e.By, At: at, Reason: e.Reason}
	w.addRuns([]*projections.Run{run})
	w.set(erasedKey(run.ID), nil)
}

// outputPrefixes start the keys of all the output of a run, its pings' too.
func outputPrefixes(run *projections.Run) []key {
	prefixes := []key{runOutputKey(run.ID)}
	for _, ping := range run.Pings {
		if ping.Output != "" {
			prefixes = append(prefixes, outputKey(ping.Output, ""))
		}
	}
	return prefixes
}

// OutputRecords lists, in order, the records that hold or held output of a run.
func (h *History) OutputRecords(ctx context.Context, run *projections.Run) (seqs []uint64, err error) {
	if err := h.indexAllOutput(ctx); err != nil {
		return nil, err
	}
	err = h.read(ctx, func(db *pebble.DB) (err error) {
		for _, prefix := range outputPrefixes(run) {
			if err == nil {
				err = scan(db, prefix, func(k key, _ []byte) (bool, error) {
					seqs = append(seqs, binary.BigEndian.Uint64(k[len(k)-8:]))
					return true, nil
				})
			}
		}
		return err
	})
	slices.Sort(seqs)
	return slices.Compact(seqs), err
}

// NoteRemoved records that an erased run has no files left, and no output up to a record.
func (h *History) NoteRemoved(ctx context.Context, run *projections.Run, through uint64) error {
	return h.read(ctx, func(db *pebble.DB) error {
		return write(db, func(w *writes) {
			w.set(erasedKey(run.ID), []byte{1})
			for _, prefix := range outputPrefixes(run) {
				w.note(scan(db, prefix, func(k key, _ []byte) (bool, error) {
					if binary.BigEndian.Uint64(k[len(k)-8:]) <= through {
						w.delete(k)
					}
					return true, nil
				}))
			}
		})
	})
}

// Unremoved lists the erased runs that may still have bytes: those that this server has not seen to, and those whose lost host sent output afterwards.
func (h *History) Unremoved(ctx context.Context) (ids []events.RunID, err error) {
	err = h.read(ctx, func(db *pebble.DB) error {
		return scan(db, in(tableErased), func(k key, removed []byte) (bool, error) {
			id, pending := events.RunID(k[1:len(k)-1]), len(removed) == 0
			err := scan(db, runOutputKey(id), func(key, []byte) (bool, error) { pending = true; return false, nil })
			if pending {
				ids = append(ids, id)
			}
			return true, err
		})
	})
	return ids, err
}
