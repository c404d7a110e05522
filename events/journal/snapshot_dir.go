package journal

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/fsutil"
)

// SnapshotDir is the directory in which a server keeps its latest snapshots.
type SnapshotDir string

const (
	snapshotSuffix = ".snapshot"
	// The one before the newest is kept in case the newest is damaged.
	snapshotsKept = 2
)

// Save writes a snapshot and drops the oldest.
func (s SnapshotDir) Save(head events.Head, at time.Time, fill func(io.Writer) error) error {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	path := filepath.Join(string(s), fmt.Sprintf("%020d%s", head.Seq, snapshotSuffix))
	if err := fsutil.Replace(path, func(w io.Writer) error { return WriteSnapshot(w, head, at, fill) }); err != nil {
		return fmt.Errorf("save a snapshot: %w", err)
	}
	entries, err := os.ReadDir(string(s))
	kept := s.Paths()
	kept = kept[:min(len(kept), snapshotsKept)]
	for _, entry := range entries {
		// This also clears what a crash left half written.
		if path := filepath.Join(string(s), entry.Name()); !slices.Contains(kept, path) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// Paths lists the snapshots, newest first.
func (s SnapshotDir) Paths() (paths []string) {
	entries, _ := os.ReadDir(string(s)) // Without snapshots, the journal is read from its start.
	for _, entry := range slices.Backward(entries) {
		if strings.HasSuffix(entry.Name(), snapshotSuffix) {
			paths = append(paths, filepath.Join(string(s), entry.Name()))
		}
	}
	return paths
}

// OpenSnapshotFile opens one of a SnapshotDir's Paths.
func OpenSnapshotFile(path string) (*Snapshot, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return OpenSnapshot(file)
}
