package node

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

const wholeLock = math.MaxInt32

// Read calls look with a state that has every change acknowledged, by any node, before the call.
// Nothing fires while look runs, so it must be brief, must not call the node, and must copy what it keeps.
func (n *Node) Read(ctx context.Context, look func(*projections.State)) error {
	if err := n.Sync(ctx); err != nil {
		return err
	}
	return n.ReadLocal(ctx, look)
}

// View answers for finished runs and cards as well as live ones.
func (n *Node) View() history.View {
	return history.View{History: n.history, Read: func(ctx context.Context, look func(*projections.State) error) (err error) {
		defer n.archive.hurry()
		unread := n.Read(ctx, func(state *projections.State) { err = look(state) })
		return cmp.Or(unread, err)
	}}
}

// ReadLocal is Read without asking whether other nodes have got further. It suits metrics.
func (n *Node) ReadLocal(ctx context.Context, look func(*projections.State)) error {
	if !n.lock.TryAcquire(1) {
		ctx, done := n.patient(ctx)
		defer done()
		if n.lock.Acquire(ctx, 1) != nil {
			return context.Cause(ctx)
		}
	}
	defer n.lock.Release(1)
	if n.broken {
		return errStopping
	}
	look(n.state)
	return nil
}

// Sync waits until this node has every change acknowledged before the call.
func (n *Node) Sync(ctx context.Context) error {
	if n.config.Sole {
		return nil
	}
	ctx, done := n.patient(ctx)
	defer done()
	b := n.barriers.join(n)
	select {
	case <-b.passed:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if b.err != nil {
		return n.whyUnavailable()
	}
	return n.applied.reach(ctx, b.last)
}

// barrier is one question to the journal's stream, on behalf of all the readers that came before it was sent.
type barrier struct {
	passed chan struct{}
	last   uint64
	err    error
}

type barriers struct {
	mu     sync.Mutex
	next   *barrier
	asking bool
}

func (all *barriers) join(n *Node) *barrier {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.next == nil {
		all.next = &barrier{passed: make(chan struct{})}
	}
	if !all.asking {
		all.asking = true
		go func() {
			for b := all.take(); b != nil; b = all.take() {
				b.last, b.err = n.askLast()
				close(b.passed)
			}
		}()
	}
	return all.next
}

func (all *barriers) take() (b *barrier) {
	all.mu.Lock()
	defer all.mu.Unlock()
	b, all.next, all.asking = all.next, nil, all.next != nil
	return b
}

func (n *Node) askLast() (uint64, error) {
	for {
		info, err := n.journal.Info(n.life)
		if err != nil || n.peers.credible(events.NodeName(info.Leader)) {
			n.learn(info.Last)
			return info.Last, err
		}
		timing.Sleep(n.life, 20*time.Millisecond)
	}
}

// learn tells the loop that a message is stored.
func (n *Node) learn(seq uint64) {
	if n.known.raise(seq); seq > n.applied.get() {
		n.reconsider.send()
	}
}

// Changed returns the last message that this node has applied, and a channel that is closed
// at the next. Call it before reading, and no change is missed.
func (n *Node) Changed() (uint64, <-chan struct{}) { return n.applied.watch() }

// Committed is a commit as an observer sees it. All of it is shared, and read-only.
type Committed struct {
	history.Commit
	Finished projections.Finished
	// Took is how long the journal took to acknowledge it. It is zero if another node decided it.
	Took time.Duration
}

// Observe has each new commit passed to observer, in order and off the fire path.
func (n *Node) Observe(observer func(Committed)) {
	for {
		old := n.observers.Load()
		observers := []func(Committed){observer}
		if old != nil {
			observers = slices.Concat(*old, observers)
		}
		if n.observers.CompareAndSwap(old, &observers) {
			return
		}
	}
}
