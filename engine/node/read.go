package node

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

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
		defer n.readers.history.hurry()
		unread := n.Read(ctx, func(state *projections.State) { err = look(state) })
		return cmp.Or(unread, err)
	}}
}

// ReadLocal is Read without asking whether other nodes have got further. It suits metrics.
func (n *Node) ReadLocal(ctx context.Context, look func(*projections.State)) error {
	return n.replica.lock.read(func() (context.Context, func()) { return n.withTimeout(ctx) }, func() error {
		if n.replica.broken {
			return errStopping
		}
		look(n.replica.state)
		return nil
	})
}

// Changed returns the last message that this node has applied, and a channel that is closed
// at the next. Call it before reading, and no change is missed.
func (n *Node) Changed() (uint64, <-chan struct{}) { return n.replica.applied.Watch() }

// Observe has each commit passed to observer, in order and off the fire path. The first observer gets all since Start.
func (n *Node) Observe(observer func(Committed)) { n.readers.observe(observer) }

// Sync waits until this node has every change acknowledged before the call.
func (n *Node) Sync(ctx context.Context) error {
	if n.config.Sole {
		return nil
	}
	ctx, done := n.withTimeout(ctx)
	defer done()
	b := n.barriers.join()
	select {
	case <-b.passed:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	if b.err != nil {
		return n.whyUnavailable()
	}
	return n.replica.applied.Wait(ctx, b.last)
}

func (n *Node) lastStored() (uint64, error) {
	for {
		info, err := n.journal.Info(n.life)
		if err != nil || n.peers.credible(events.NodeName(info.Leader)) {
			n.replica.learn(info.Last)
			return info.Last, err
		}
		timing.Sleep(n.life, 20*time.Millisecond)
	}
}

// barrier is one question to the journal's stream, on behalf of all the readers that came before it was sent.
type barrier struct {
	passed chan struct{}
	last   uint64
	err    error
}

type barriers struct {
	ask func() (last uint64, err error)

	mu     sync.Mutex
	next   *barrier
	asking bool
}

func (all *barriers) join() *barrier {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.next == nil {
		all.next = &barrier{passed: make(chan struct{})}
	}
	if !all.asking {
		all.asking = true
		go func() {
			for b := all.take(); b != nil; b = all.take() {
				b.last, b.err = all.ask()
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
