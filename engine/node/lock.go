package node

import (
	"context"
	"runtime"
	"time"

	"golang.org/x/sync/semaphore"
)

// readersTurn is the longest that a writer lets waiting readers go first.
const readersTurn = 5 * time.Millisecond

// stateLock is a readers-writer lock in which any number of readers delay a writer by at most
// readersTurn, plus the few reads that are then in progress.
type stateLock struct {
	width int64
	// queue admits readers in order, width at a time. A writer may skip it, but not held.
	queue, held *semaphore.Weighted
}

func newStateLock() *stateLock {
	width := int64(min(max(runtime.GOMAXPROCS(0), 2), 8))
	return &stateLock{width, semaphore.NewWeighted(width), semaphore.NewWeighted(width)}
}

// read makes the context that bounds its wait only if it has to wait.
func (l *stateLock) read(bound func() (context.Context, func()), work func() error) error {
	for _, stage := range []*semaphore.Weighted{l.queue, l.held} {
		if !stage.TryAcquire(1) {
			ctx, done := bound()
			defer done()
			if stage.Acquire(ctx, 1) != nil {
				return context.Cause(ctx)
			}
		}
		defer stage.Release(1)
	}
	return work()
}

func (l *stateLock) write(ctx context.Context, work func() error) error {
	queued := l.queue.TryAcquire(l.width)
	if !queued {
		turn, cancel := context.WithTimeout(ctx, readersTurn)
		queued = l.queue.Acquire(turn, l.width) == nil
		cancel()
	}
	if queued {
		defer l.queue.Release(l.width)
	}
	if err := l.held.Acquire(ctx, l.width); err != nil {
		return err
	}
	defer l.held.Release(l.width)
	return work()
}
