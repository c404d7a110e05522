package node

import (
	"context"
	"io"
	"time"

	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

// snapshotEvery is the fewest events between snapshots. Replaying that many takes under a second.
const snapshotEvery = 100_000

// leastRest keeps a heavy load from being snapshotted all the time. Each snapshot also flushes the history.
const leastRest = 15 * time.Second

// keepSnapshots saves one whenever the events since the last would take a good part of a restart to replay.
func (n *Node) keepSnapshots(ctx context.Context) error {
	for {
		_, changed := n.Changed()
		rest := time.Second
		if n.snapshotDue(ctx, snapshotEvery) {
			began := time.Now()
			if err := n.saveSnapshot(ctx); err != nil && ctx.Err() == nil {
				n.log.Warn("cannot save a snapshot, so the next start will take longer", "error", err)
				rest = time.Minute
			}
			rest = max(rest, leastRest, 2*time.Since(began))
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
		if !timing.Sleep(ctx, rest) {
			return nil
		}
	}
}

// partingSnapshot speeds the next start, unless saving would take longer than the replay that it spares.
func (n *Node) partingSnapshot() {
	ctx, done := n.patient(n.life)
	defer done()
	if n.snapshotDue(ctx, 1) {
		if err := n.saveSnapshot(ctx); err != nil {
			n.log.Warn("cannot save a snapshot, so the next start will take longer", "error", err)
		}
	}
}

// snapshotDue reports whether the events since the last snapshot number at least least, and a tenth of the state's size.
func (n *Node) snapshotDue(ctx context.Context, least uint64) (due bool) {
	// A node that cannot be read has nothing to save.
	_ = n.ReadLocal(ctx, func(state *projections.State) {
		size := len(state.Runs)
		for _, project := range state.Projects {
			size += project.ScheduleCount()
		}
		due = n.head.Events >= n.snapshotted.Load()+max(least, uint64(size)/10)
	})
	return due && !n.disk.Load().Full()
}

func (n *Node) saveSnapshot(ctx context.Context) error {
	n.saving.Lock()
	defer n.saving.Unlock()
	exclusively := func(work func()) error {
		return n.exclusively(ctx, func() error {
			if n.broken {
				return errStopping
			}
			work()
			return nil
		})
	}
	var capture *projections.Snapshot
	var head journal.Head
	if err := exclusively(func() { capture, head = n.state.StartSnapshot(), n.head }); err != nil {
		return err
	}
	defer exclusively(capture.Close) //nolint:errcheck // It fails only when the node is ending.
	err := n.shelf.Save(head, capture.Position.At, func(w io.Writer) error {
		// It takes a third of a core at most, unless the node is waiting to stop.
		rested := time.Now()
		inTurn := func(work func()) error {
			if !n.isLeaving() {
				timing.Sleep(ctx, min(2*time.Since(rested), 10*time.Millisecond))
			}
			rested = time.Now()
			return exclusively(work)
		}
		if err := writeCapture(w, capture, inTurn); err != nil {
			return err
		}
		// If history fell short of the snapshot, a start from it would need a replay of the whole journal.
		n.archive.hurry()
		if err := n.history.Wait(ctx, head.Seq); err != nil {
			return err
		}
		return n.history.Sync(ctx)
	})
	if err == nil {
		n.snapshotted.Store(head.Events)
	}
	return err
}

// writeCapture takes each part under guard, and writes it outside.
func writeCapture(w io.Writer, capture *projections.Snapshot, guard func(func()) error) error {
	for more := true; more; {
		var part []byte
		var err error
		if err := guard(func() { part, more, err = capture.Next() }); err != nil {
			return err
		}
		if err == nil {
			_, err = w.Write(part)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
