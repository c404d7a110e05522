package node

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

const (
	progressFile = "progress.json"
	// aliveEvery bounds how much too early the start of a downtime is put, after a crash.
	aliveEvery = 5 * time.Second
)

// progress says how far the node had come, so that the next start can tell
// when the downtime began, and notices if the journal has lost its end.
type progress struct {
	Seq   uint64    `json:"seq"`
	LedAt time.Time `json:"led_at,omitzero"`
}

func readProgress(dir string) (p progress) {
	text, _ := os.ReadFile(filepath.Join(dir, progressFile))
	_ = events.Unmarshal(text, &p) // It is not synced, so a crash may have left it empty.
	return p
}

// keep updates the file each second, and once more when ctx ends.
func (p progress) keep(ctx context.Context, n *Node) error {
	for live := true; live; {
		live = timing.Sleep(ctx, time.Second)
		next := progress{max(p.Seq, n.replica.applied.Get()), p.LedAt}
		if n.loop.leading() && (next.Seq != p.Seq || n.Now().Sub(p.LedAt).Abs() >= aliveEvery) {
			next.LedAt = n.Now()
			n.peers.hearLeader(next.LedAt)
		}
		if text, err := events.Marshal(next); err == nil && next != p && !n.storage.Disk().Full() {
			_ = os.WriteFile(filepath.Join(n.config.Dir, progressFile), text, 0o600) // Nothing depends on it.
			p = next
		}
	}
	return nil
}
