package history

import (
	"context"
	"errors"
	"time"

	"github.com/cockroachdb/pebble/v2"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// keyLifetime is how long the id of a run that an idempotency key names outlasts the run's record.
const keyLifetime = 24 * time.Hour

// HasRun reports whether a run with this id had finished by commit searched. It does not wait for later commits.
func (h *History) HasRun(ctx context.Context, id events.RunID) (found bool, searched uint64, err error) {
	err = h.read(ctx, func(db *pebble.DB) error {
		searched = h.Head().Seq
		// An id moves from the first table to the second, so this order cannot miss it.
		for _, table := range []byte{tableRunID, tableDropped} {
			_, value, err := db.Get(in(table).id(string(id)))
			if err == nil {
				found = true
				return value.Close()
			}
			if !errors.Is(err, pebble.ErrNotFound) {
				return err
			}
		}
		return nil
	})
	return found, searched, err
}

// keepID leaves the id of a dropped run for HasRun, if a repeated request could name it.
func (w *writes) keepID(run *projections.Run) {
	if run.Keyed || run.Event != nil {
		w.set(in(tableDropped).id(string(run.ID)), nil)
		w.set(in(tableDroppedAt).time(run.FinishedAt.Add(keyLifetime)).id(string(run.ID)), nil)
	}
}

// keptIDs is the sweep that undoes keepID.
var keptIDs = sweep{
	table: tableDroppedAt, batch: keysPerBatch, ending: timeBytes + len(key(nil).id(string(events.KeyedRunID("", "", "")))),
	timeOf: func(k key, _ []byte) time.Time { return readTime(k[1:]) },
	visit: func(w *writes, k key, _ []byte) {
		w.delete(k)
		w.delete(in(tableDropped).with(k[1+timeBytes:]...))
	},
}
