package history

import (
	"bytes"
	"cmp"
	"context"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/projections"
)

// DropBefore forgets the runs and cards that ended before a time. Of each trail it keeps
// the last earlier entry of each type, which says how things stood at that time.
func (h *History) DropBefore(ctx context.Context, cutoff time.Time) error {
	var keys runKeys
	var dropped uint64
	dropRun := func(w *writes, _ key, value []byte) {
		run, err := decode[projections.Run](value)
		w.note(err)
		if err != nil || !run.FinishedAt.Before(cutoff) {
			return
		}
		dropped += uint64(len(value))
		keys.of(run)
		w.delete(keys.record)
		w.delete(keys.id)
		if len(keys.owner) > 0 {
			w.delete(keys.owner)
		}
		w.keepID(run)
		if run.Erased != nil {
			w.delete(erasedKey(run.ID))
		}
		for _, prefix := range append(outputPrefixes(run), rerunsKey(run.ID), in(tableTrail).text(string(ofRun(run.ID)))) {
			w.note(scan(w.db, prefix, func(k key, _ []byte) (bool, error) { w.delete(k); return true, nil }))
		}
	}
	dropCard := func(w *writes, k key, value []byte) {
		card, err := decode[projections.Card](value)
		w.note(err)
		if err == nil && card.ClosedAt.Before(cutoff) {
			dropped += uint64(len(value))
			_, id := cardKeys(card)
			w.delete(k)
			w.delete(id)
		}
	}
	var previous key
	dropSuperseded := func(ending int) func(*writes, key, []byte) {
		return func(w *writes, k key, _ []byte) {
			if len(previous) == len(k) && bytes.HasPrefix(previous, k[:len(k)-ending]) {
				w.delete(previous)
			}
			previous = k.with()
		}
	}
	for _, s := range []sweep{
		{tableRun, placeBytes, keysPerBatch, placeTime, dropRun},
		keptIDs,
		{tableCard, placeBytes, keysPerBatch, placeTime, dropCard},
		{tableTrail, lineBytes, keysPerBatch, func(_ key, value []byte) time.Time { return readTime(value) }, dropSuperseded(lineBytes)},
		{tableTime, timeBytes, keysPerBatch, func(k key, _ []byte) time.Time { return readTime(k[1:]) }, dropSuperseded(timeBytes)},
	} {
		if err := s.all(ctx, cutoff, h.read); err != nil {
			return err
		}
	}
	if err := h.dropRows(ctx, cutoff); err != nil {
		return err
	}
	return h.reclaim(ctx, dropped)
}

const keysPerBatch = 1000

func placeTime(k key, _ []byte) time.Time { return readTime(k[len(k)-placeBytes:]) }

// sweep visits the old start of each range of a table. Keys of one range differ only in their last ending bytes.
type sweep struct {
	table  byte
	ending int
	batch  int
	timeOf func(k key, value []byte) time.Time
	visit  func(w *writes, k key, value []byte)
}

// all sweeps the table, and borrows the store for each batch.
func (s sweep) all(ctx context.Context, cutoff time.Time, borrow func(context.Context, func(*pebble.DB) error) error) (err error) {
	for from := in(s.table); from != nil && err == nil; {
		err = borrow(ctx, func(db *pebble.DB) error {
			return write(db, func(w *writes) { from = s.some(w, from, cutoff) })
		})
		err = cmp.Or(err, ctx.Err())
	}
	return err
}

// some does a batch's worth, and returns where to go on, or nil.
func (s sweep) some(w *writes, from key, cutoff time.Time) (next key) {
	it, err := under(w.db, in(s.table))
	w.note(err)
	if err != nil {
		return nil
	}
	more := it.SeekGE(from)
	for n := 0; more && n < s.batch; n++ {
		k := key(it.Key())
		if s.timeOf(k, it.Value()).Before(cutoff) {
			s.visit(w, k, it.Value())
			more = it.Next()
		} else {
			more = it.SeekGE(k[:len(k)-s.ending].end())
		}
	}
	if more {
		next = key(it.Key()).with()
	}
	w.note(it.Close())
	return next
}
