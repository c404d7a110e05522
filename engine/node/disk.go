package node

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

func (n *Node) measureDisk() error {
	now, err := doctor.MeasureDisk(n.config.Dir, n.config.Quota)
	if err != nil {
		return err
	}
	was := n.disk.Swap(&now)
	// A write that met the full disk gets no answer, and readers would wait behind it.
	if w := n.writing.Load(); now.Full() && w.stalled() {
		w.abandon(ErrDiskFull)
	}
	switch wasFull := was != nil && was.Full(); {
	case now.Full() && !wasFull:
		n.log.Error("the disk is full: this server records and fires nothing until it has room", "free", now.Free)
	case !now.Full() && wasFull:
		n.log.Info("the disk has room again", "free", now.Free)
	default:
		return nil
	}
	n.reconsider.send()
	return nil
}

// progressFile says how far the node had come, so that the next start can tell
// when the downtime began, and notices if the journal has lost its end.
const progressFile = "progress.json"

type progress struct {
	Seq  uint64    `json:"seq"`
	Lead time.Time `json:"led_at,omitzero"`
}

// checkProgress comes before any view is opened, since a view that is ahead of the journal would be emptied.
func (n *Node) checkProgress(ctx context.Context) (last progress, err error) {
	text, _ := os.ReadFile(filepath.Join(n.config.Dir, progressFile))
	_ = events.Unmarshal(text, &last) // It is not synced, so a crash may have left it empty.
	n.peers.hearLeader(last.Lead)
	return last, n.journal.Reaches(ctx, last.Seq)
}

// aliveEvery bounds how much too early the start of a downtime is put, after a crash.
const aliveEvery = 5 * time.Second

func (n *Node) watchDisk(ctx context.Context, saved progress) error {
	for live := true; live; {
		live = timing.Sleep(ctx, time.Second)
		if err := n.measureDisk(); err != nil {
			return err
		}
		now := progress{max(saved.Seq, n.applied.get()), saved.Lead}
		if n.leading() && (now.Seq != saved.Seq || n.Now().Sub(saved.Lead).Abs() >= aliveEvery) {
			now.Lead = n.Now()
			n.peers.hearLeader(now.Lead)
		}
		if text, err := events.Marshal(now); err == nil && now != saved && !n.disk.Load().Full() {
			_ = os.WriteFile(filepath.Join(n.config.Dir, progressFile), text, 0o600) // Nothing depends on it.
			saved = now
		}
	}
	return nil
}
