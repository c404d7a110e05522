package node

import (
	"context"
	"os"
	"path/filepath"
	"time"

	"github.com/belfry/belfry/engine/doctor"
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

// aliveFile's time says when a node last led. After a crash, that is when the downtime began.
const aliveFile = "alive"

func (n *Node) lastAlive() time.Time {
	info, err := os.Stat(filepath.Join(n.config.Dir, aliveFile))
	if err != nil {
		return time.Time{}
	}
	return info.ModTime().UTC()
}

func (n *Node) watchDisk(ctx context.Context) error {
	alive := filepath.Join(n.config.Dir, aliveFile)
	for pause(ctx, time.Second) {
		if err := n.measureDisk(); err != nil {
			return err
		}
		if now := n.Now(); n.leading() && os.Chtimes(alive, now, now) != nil {
			_ = os.WriteFile(alive, nil, 0o600) // Without it, downtime is counted from the last commit.
		}
	}
	return nil
}
