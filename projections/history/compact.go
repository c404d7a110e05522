package history

import (
	"context"

	"github.com/cockroachdb/pebble/v2"
)

// reclaim frees the files of what has been dropped, which the store would otherwise keep until later writes happen to
// rewrite them. That rewrites the rest too, so it waits until the drops are a good share of the store, but for the first since the start.
func (h *History) reclaim(ctx context.Context, dropped uint64) error {
	if dropped == 0 {
		return nil
	}
	return h.use(func(db *pebble.DB) error {
		// The files are compressed and the count is not, so the two are level when a fraction has been dropped.
		if h.unreclaimed.Add(dropped) < db.Metrics().DiskSpaceUsage() && h.reclaimed.Load() {
			return nil
		}
		h.unreclaimed.Store(0)
		h.reclaimed.Store(true)
		return db.Compact(ctx, []byte{0}, []byte{0xff}, true)
	})
}
