package node

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// Disk is the room that a node's data directory has.
type Disk struct {
	Free  Size `json:"free"`
	Total Size `json:"total"`
}

// Size is a number of bytes.
type Size int64

func (s Size) String() string {
	if s < 1<<30 {
		return fmt.Sprintf("%.0f MiB", float64(s)/(1<<20))
	}
	return fmt.Sprintf("%.1f GiB", float64(s)/(1<<30))
}

// Full reports that only the reserve is left. Writes stop here and not at the last byte,
// because NATS gives up on a store whose write failed, and trimming needs room too.
func (d Disk) Full() bool { return d.Free < min(d.Total/16, 128<<20) }

// Low reports that someone should act before the disk is Full.
func (d Disk) Low() bool { return d.Free < min(d.Total/5, 4<<30) }

// MeasureDisk looks at the file system that holds dir. With a quota, it also adds up the directory.
func MeasureDisk(dir string, quota Size) (Disk, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return Disk{}, fmt.Errorf("measure the disk of %s: %w", dir, err)
	}
	d := Disk{Free: Size(stat.Bavail) * Size(stat.Bsize), Total: Size(stat.Blocks) * Size(stat.Bsize)}
	if quota == 0 {
		return d, nil
	}
	left := quota
	// Files come and go during the walk; one that has gone takes no room.
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				left -= Size(info.Size())
			}
		}
		return nil
	})
	if left < d.Free {
		d = Disk{Free: max(left, 0), Total: quota}
	}
	return d, nil
}

func (n *Node) measureDisk() error {
	now, err := MeasureDisk(n.config.Dir, n.config.Quota)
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
