package history

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// indexedKey is missing from a store whose index is not whole, such as one of format 1.
var indexedKey = in(tableMeta).text("indexed").with()

// completeIndex indexes the stored runs in the background, if they lack rows. It needs no journal, which may have been trimmed.
// Add waits meanwhile, and so do the readers of the index.
func (h *History) completeIndex() {
	h.writing.Lock()
	h.background.Go(func() {
		defer close(h.indexed)
		defer h.writing.Unlock()
		if err := h.use(h.indexStoredRuns); err != nil && h.life.Err() == nil {
			h.damaged(err)
		}
	})
}

func (h *History) indexStoredRuns(db *pebble.DB) error {
	if whole, err := get(db, indexedKey, func([]byte) error { return nil }); whole || err != nil {
		return err
	}
	var runs []*projections.Run
	var classes []class
	size := 0
	flush := func() error {
		err := write(db, func(w *writes) { h.blocks.addRuns(w, runs, classes) })
		runs, classes, size = runs[:0], classes[:0], 0
		return cmp.Or(err, h.life.Err())
	}
	err := write(db, func(w *writes) {
		w.deleteRange(in(tableTags), in(tableTags).end())
		w.deleteRange(in(tableFigures), in(tableFigures).end())
	})
	if err == nil {
		err = scan(db, in(tableRun), func(k key, value []byte) (bool, error) {
			run, err := decode[projections.Run](value)
			runs, classes, size = append(runs, run), append(classes, classIn(k)), size+len(value)
			if err == nil && size >= 4<<20 {
				err = flush()
			}
			return true, err
		})
	}
	if err == nil {
		err = flush()
	}
	if err != nil {
		return err
	}
	return db.Set(indexedKey, nil, pebble.NoSync)
}

// readIndex is read for a reader of the index.
func (h *History) readIndex(ctx context.Context, do func(*pebble.DB) error) error {
	limited, cancel := context.WithTimeout(ctx, waitTimeout)
	defer cancel()
	err := h.await(limited, h.indexed)
	if err != nil && limited.Err() != nil && ctx.Err() == nil {
		return events.Problemf(Behind, "", "this server is indexing its finished runs, once, after an upgrade").Try("firing goes on meanwhile; try again shortly")
	}
	if err != nil {
		return err
	}
	return h.read(ctx, do)
}

// dropRows removes the rows of dropped runs from the blocks that start before the cutoff.
func (h *History) dropRows(ctx context.Context, cutoff time.Time) error {
	blocks := sweep{tableTags, placeBytes, 4, placeTime, func(w *writes, k key, _ []byte) {
		b := &block{project: events.ProjectName(k[1 : len(k)-placeBytes-1]), start: k[len(k)-placeBytes:].with()}
		rows := w.readBlock(b)
		kept := slices.DeleteFunc(rows, func(r row) bool {
			if !readTime(r[:]).Before(cutoff) {
				return false
			}
			found, err := get(w.db, r.recordKey(b.project), func([]byte) error { return nil })
			w.note(err)
			return !found
		})
		if len(kept) == 0 {
			w.delete(b.key(tableTags))
			w.delete(b.key(tableFigures))
		} else if len(kept) < len(rows) {
			w.putRows(b, kept, w.batch.Set)
		}
	}}
	return blocks.all(ctx, cutoff, func(_ context.Context, do func(*pebble.DB) error) error {
		h.writing.Lock()
		defer h.writing.Unlock()
		clear(h.blocks)
		return h.use(do)
	})
}
