package journal

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// Shelf is the directory in which a server keeps its latest snapshots.
type Shelf string

const (
	snapshotSuffix = ".snapshot"
	// The one before the newest is kept in case the newest is damaged.
	shelfKeeps = 2
)

// Save writes a snapshot and drops the oldest.
func (s Shelf) Save(head Head, at time.Time, fill func(io.Writer) error) error {
	if err := os.MkdirAll(string(s), 0o700); err != nil {
		return err
	}
	path := filepath.Join(string(s), fmt.Sprintf("%020d%s", head.Seq, snapshotSuffix))
	if err := WriteFile(path, func(w io.Writer) error { return WriteSnapshot(w, head, at, fill) }); err != nil {
		return fmt.Errorf("save a snapshot: %w", err)
	}
	entries, err := os.ReadDir(string(s))
	kept := s.Paths()
	kept = kept[:min(len(kept), shelfKeeps)]
	for _, entry := range entries {
		// This also clears what a crash left half written.
		if path := filepath.Join(string(s), entry.Name()); !slices.Contains(kept, path) {
			err = errors.Join(err, os.Remove(path))
		}
	}
	return err
}

// Paths lists the snapshots, newest first.
func (s Shelf) Paths() (paths []string) {
	entries, _ := os.ReadDir(string(s)) // Without snapshots, the journal is read from its start.
	for _, entry := range slices.Backward(entries) {
		if strings.HasSuffix(entry.Name(), snapshotSuffix) {
			paths = append(paths, filepath.Join(string(s), entry.Name()))
		}
	}
	return paths
}

// OpenSnapshotFile opens one of a Shelf's Paths.
func OpenSnapshotFile(path string) (*Snapshot, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	return OpenSnapshot(file)
}

// WriteFile replaces a file, readable only by its owner, so that a crash leaves the old one or the whole new one.
func WriteFile(path string, fill func(io.Writer) error) error {
	return writeChecked(path, fill, func(string) error { return nil })
}

// writeChecked is WriteFile with a look at the new file before it takes the old one's place.
func writeChecked(path string, fill func(io.Writer) error, accept func(written string) error) error {
	// A rename would put a plain file in the place of a device or a pipe.
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a plain file; give the name of one", path)
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*.partial")
	if err != nil {
		return fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	defer os.Remove(file.Name())
	defer file.Close()
	buffered := bufio.NewWriter(file)
	for _, step := range []func() error{
		func() error { return fill(buffered) }, buffered.Flush, file.Sync,
		func() error { return accept(file.Name()) },
		func() error { return os.Rename(file.Name(), path) },
	} {
		if err := step(); err != nil {
			return err
		}
	}
	return SyncPath(filepath.Dir(path))
}

// SyncPath puts a file, or a directory's list of names, on disk.
func SyncPath(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
}
