package storage

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"

	"github.com/belfry/belfry/engine/doctor"
)

// StoreDir is where a data directory has the store of the embedded NATS.
const StoreDir = "nats"

// MeasureDisk looks at the file system that holds dir. With a quota, it also adds up the directory.
func MeasureDisk(dir string, quota doctor.Size) (doctor.Disk, error) {
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return doctor.Disk{}, fmt.Errorf("measure the disk of %s: %w", dir, err)
	}
	block := doctor.Size(stat.Bsize)
	disk := doctor.Disk{Free: doctor.Size(stat.Bavail) * block, Total: doctor.Size(stat.Blocks) * block}
	if quota == 0 {
		return disk, nil
	}
	if left := quota - sizeOf(dir); left < disk.Free {
		return doctor.Disk{Free: max(left, 0), Total: quota}, nil
	}
	return disk, nil
}

func sizeOf(dir string) (size doctor.Size) {
	// Files come and go during the walk; one that has gone takes no room.
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += doctor.Size(info.Size())
			}
		}
		return nil
	})
	return size
}

// space is one measurement.
type space struct {
	doctor.Disk
	// bulk is what the streams that can be shed take on the disk, with shed messages that are not compacted away yet.
	bulk doctor.Size
	// roomAt is the last time that there was room for any message of output.
	roomAt time.Time
}

// largestMessage is the most that a host sends at once.
const largestMessage = 1 << 20

// room is how much more the bulk streams may take on the disk. They leave four reserves: the one that is never used,
// one for the journal to grow into, and two for the outbox of a host on the same disk. A quarter of
// a reserve is always theirs, as shedding that would gain little.
func (s *space) room() doctor.Size { return max(s.Free-4*s.Reserve(), s.Reserve()/4-s.bulk) }

// budget is how many bytes of messages the bulk streams keep. It is half of what they may
// take, since NATS compacts a block only when more than half of it has been shed.
func (s *space) budget() doctor.Size { return (s.bulk + s.room()) / 2 }

// LocalOutbox is the most that a host may keep in the server's data directory, for which output leaves room.
func (s *Storage) LocalOutbox() doctor.Size { return 2 * s.Disk().Reserve() }

// Disk is the latest measurement, at most a second old.
func (s *Storage) Disk() doctor.Disk { return s.space.Load().Disk }

func (s *Storage) measure() error {
	admitted := s.admitted.Load()
	disk, err := MeasureDisk(s.config.Dir, s.config.Quota)
	if err != nil {
		return err
	}
	now, was := &space{Disk: disk, roomAt: time.Now()}, s.space.Load()
	for _, kind := range bulkKinds {
		now.bulk += sizeOf(Dir(s.config.Dir).stream(kind.stream))
	}
	if was != nil && now.room() < largestMessage {
		now.roomAt = was.roomAt
	}
	s.space.Store(now)
	s.admitted.Add(-admitted)
	switch wasFull := was != nil && was.Full(); {
	case now.Full() && !wasFull:
		s.config.Log.Error("the disk is full: this server records and fires nothing until it has room", "free", now.Free)
	case !now.Full() && wasFull:
		s.config.Log.Info("the disk has room again", "free", now.Free)
	}
	return nil
}
