package history

import (
	"testing"
	"time"

	"github.com/belfry/belfry/events"
)

func TestDroppingFreesTheFiles(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	for range 20 {
		var evs []events.Event
		for range 100 {
			k := w.work("default", "a")
			evs = append(append(evs, k.start()...), k.end(events.Succeeded, 0)...)
		}
		w.commit(evs...)
	}
	h := w.History
	size := func() int64 { return h.db.Metrics().Total().TablesSize }
	check(h.Sync(w.ctx))
	before := size()
	check(h.DropBefore(w.ctx, w.now.Add(time.Hour)))
	if after := size(); after > before/10 {
		t.Errorf("the files went from %d bytes to %d", before, after)
	}
}
