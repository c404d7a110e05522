package node

import (
	"cmp"
	"context"
	"io"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

const (
	// snapshotEvery is the fewest events between snapshots. Replaying that many takes under a second.
	snapshotEvery = 100_000
	// snapshotInterval keeps a heavy load from being snapshotted all the time. Each snapshot also flushes the history.
	snapshotInterval = 15 * time.Second
)

// snapshotter saves snapshots of a node's state, a part at a time, between rounds.
type snapshotter struct {
	node   *Node
	saving *semaphore.Weighted
}

// run saves one whenever the events since the last would take a good part of a restart to replay.
func (s *snapshotter) run(ctx context.Context) error {
	for {
		_, changed := s.node.Changed()
		wait, began := time.Second, time.Now()
		if s.due(ctx, snapshotEvery) {
			if !s.save(ctx) {
				wait = time.Minute
			}
			wait = max(wait, snapshotInterval, 2*time.Since(began))
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
		if !timing.Sleep(ctx, wait) {
			return nil
		}
	}
}

// saveBeforeStop speeds the next start, unless saving would take longer than the replay that it spares.
func (s *snapshotter) saveBeforeStop() {
	ctx, done := s.node.withTimeout(s.node.life)
	defer done()
	if s.due(ctx, 1) {
		s.save(ctx)
	}
}

// due reports whether the events since the last snapshot number at least least, and a tenth of the state's size.
func (s *snapshotter) due(ctx context.Context, least uint64) (due bool) {
	n := s.node
	// A node that cannot be read has nothing to save.
	_ = n.ReadLocal(ctx, func(state *projections.State) {
		size := len(state.Runs)
		for _, project := range state.Projects {
			size += project.ScheduleCount()
		}
		due = n.replica.head.Events >= n.replica.snapshotted+max(least, uint64(size)/10)
	})
	return due && !n.storage.Disk().Full() && !n.readers.history.isLagging()
}

func (s *snapshotter) save(ctx context.Context) bool {
	err := s.saving.Acquire(ctx, 1)
	if err == nil {
		defer s.saving.Release(1)
		err = s.write(ctx)
	}
	if err != nil && s.node.life.Err() == nil {
		s.node.log.Warn("cannot save a snapshot, so the next start will take longer", "error", err)
	}
	return err == nil
}

func (s *snapshotter) write(ctx context.Context) error {
	n, r := s.node, s.node.replica
	locked := func(work func()) error {
		return r.lock.write(ctx, func() error {
			if r.broken {
				return errStopping
			}
			work()
			return nil
		})
	}
	var capture *projections.Snapshot
	var head events.Head
	if err := locked(func() { capture, head = r.state.StartSnapshot(), r.head }); err != nil {
		return err
	}
	defer locked(capture.Close) //nolint:errcheck // It fails only when the node is ending.
	if err := n.Snapshots().Save(head, capture.Position.At, func(w io.Writer) (err error) {
		for more := true; more; {
			var part []byte
			began := time.Now()
			if notLocked := locked(func() { part, more, err = capture.Next() }); notLocked != nil || err != nil {
				return cmp.Or(notLocked, err)
			}
			if _, err := w.Write(part); err != nil {
				return err
			}
			// It takes a third of a core at most, unless the node is waiting to stop.
			timing.Sleep(n.leaving, min(2*time.Since(began), 10*time.Millisecond))
		}
		// The history catches up from a snapshot that is not ahead of it, so one must remain.
		n.readers.history.hurry()
		if err := n.history.Wait(ctx, head.Seq); err != nil {
			return err
		}
		return n.history.Sync(ctx)
	}); err != nil {
		return err
	}
	return locked(func() { r.snapshotted = head.Events })
}
