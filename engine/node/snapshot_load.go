package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"os"
	"path/filepath"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// snapshotFiles finds the state from which to read the journal.
type snapshotFiles struct {
	dir     journal.SnapshotDir
	journal *journal.Journal
	log     *slog.Logger
}

var errSnapshotTooNew = errors.New("the snapshot is past the commit that is wanted")

// load returns the newest sound snapshot at or before commit last, else the journal's base. preload may be nil.
func (s snapshotFiles) load(ctx context.Context, last uint64, preload *Preload) (*projections.State, events.Head, error) {
	for _, path := range s.dir.Paths() {
		if preload == nil || preload.path != path {
			preload = startReading(path, last)
		}
		select {
		case <-preload.done:
		case <-ctx.Done():
			return nil, events.Head{}, context.Cause(ctx)
		}
		err := preload.err
		if errors.Is(err, errSnapshotTooNew) || errors.Is(err, os.ErrNotExist) {
			continue
		}
		if err == nil {
			err = s.journal.Holds(ctx, preload.head)
		}
		if _, damaged := errors.AsType[*journal.DamageError](err); damaged || err == nil || ctx.Err() != nil {
			return preload.state, preload.head, err
		}
		if _, newer := errors.AsType[*journal.NewerFormatError](err); newer {
			return nil, events.Head{}, fmt.Errorf("%s: %w", path, err)
		}
		s.log.Warn("discarding a snapshot; its state is rebuilt from the journal", "file", path, "why", err)
		if err := os.RemoveAll(path); err != nil {
			return nil, events.Head{}, err
		}
	}
	return history.Start(ctx, s.journal)
}

// Preload is a snapshot that is being read.
type Preload struct {
	path  string
	done  chan struct{}
	state *projections.State
	head  events.Head
	err   error
}

// StartPreload begins to read the newest snapshot in a data directory, which needs no NATS. It is nil if there is none.
func StartPreload(dir string) *Preload {
	if paths := snapshotsIn(dir).Paths(); len(paths) > 0 {
		return startReading(paths[0], math.MaxUint64)
	}
	return nil
}

func snapshotsIn(dir string) journal.SnapshotDir {
	return journal.SnapshotDir(filepath.Join(dir, SnapshotDir))
}

func startReading(path string, last uint64) *Preload {
	p := &Preload{path: path, done: make(chan struct{})}
	go func() {
		defer close(p.done)
		p.err = p.read(last)
	}()
	return p
}

func (p *Preload) read(last uint64) error {
	snapshot, err := journal.OpenSnapshotFile(p.path)
	if err != nil {
		return err
	}
	defer snapshot.Close()
	p.head = snapshot.Head
	if p.head.Seq > last {
		return errSnapshotTooNew
	}
	p.state, err = history.LoadSnapshot(snapshot)
	return err
}
