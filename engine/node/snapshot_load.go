package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// startingPoint is the newest sound snapshot, else the journal's base.
func (n *Node) startingPoint(ctx context.Context) (*projections.State, journal.Head, error) {
	for _, path := range n.shelf.Paths() {
		state, head, err := n.loadShelved(ctx, path)
		if err == nil {
			return state, head, nil
		}
		if _, damaged := errors.AsType[*journal.DamageError](err); damaged || ctx.Err() != nil {
			return nil, head, err
		}
		if _, newer := errors.AsType[*journal.NewerFormatError](err); newer {
			return nil, head, fmt.Errorf("%s: %w", path, err)
		}
		n.log.Warn("discarding a snapshot; its state is rebuilt from the journal", "file", path, "why", err)
		if err := os.Remove(path); err != nil {
			return nil, head, err
		}
	}
	return history.Start(ctx, n.journal)
}

func (n *Node) loadShelved(ctx context.Context, path string) (*projections.State, journal.Head, error) {
	read := n.headStart
	if n.headStart = nil; read == nil || read.path != path {
		read = startReading(path)
	}
	select {
	case <-read.done:
	case <-ctx.Done():
		return nil, journal.Head{}, context.Cause(ctx)
	}
	if read.err != nil {
		return nil, read.head, read.err
	}
	return read.state, read.head, n.journal.Holds(ctx, read.head)
}

// HeadStart is a snapshot that is being read.
type HeadStart struct {
	path  string
	done  chan struct{}
	state *projections.State
	head  journal.Head
	err   error
}

// TakeHeadStart begins to read the newest snapshot in a data directory, which needs no NATS. It is nil if there is none.
func TakeHeadStart(dir string) *HeadStart {
	if paths := shelfIn(dir).Paths(); len(paths) > 0 {
		return startReading(paths[0])
	}
	return nil
}

func shelfIn(dir string) journal.Shelf { return journal.Shelf(filepath.Join(dir, SnapshotDir)) }

func startReading(path string) *HeadStart {
	read := &HeadStart{path: path, done: make(chan struct{})}
	go func() {
		defer close(read.done)
		var snapshot *journal.Snapshot
		if snapshot, read.err = journal.OpenSnapshotFile(path); read.err == nil {
			defer snapshot.Close()
			read.head = snapshot.Head
			read.state, read.err = loadSnapshot(snapshot)
		}
	}()
	return read
}

func loadSnapshot(snapshot *journal.Snapshot) (*projections.State, error) {
	state, err := projections.Load(snapshot)
	if err == nil && (state.Position.Seq != snapshot.Head.Seq || state.Position.Hash != snapshot.Head.Hash.String()) {
		err = fmt.Errorf("its header names commit %d, and its contents commit %d", snapshot.Head.Seq, state.Position.Seq)
	}
	return state, err
}
