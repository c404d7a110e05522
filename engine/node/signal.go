package node

import (
	"context"
	"sync"
)

// mark is a sequence that only rises, and can be waited for.
type mark struct {
	mu      sync.Mutex
	seq     uint64
	changed chan struct{} // nil while nobody waits
}

func (m *mark) get() uint64 {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.seq
}

func (m *mark) raise(seq uint64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if seq <= m.seq {
		return
	}
	m.seq = seq
	if m.changed != nil {
		close(m.changed)
		m.changed = nil
	}
}

// watch returns the sequence, and a channel that is closed when it next rises.
func (m *mark) watch() (uint64, <-chan struct{}) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.changed == nil {
		m.changed = make(chan struct{})
	}
	return m.seq, m.changed
}

func (m *mark) reach(ctx context.Context, seq uint64) error {
	for m.get() < seq {
		at, changed := m.watch()
		if at >= seq {
			break
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// nudge wakes one goroutine. Nudges that it has not yet seen count as one.
type nudge chan struct{}

func newNudge() nudge { return make(nudge, 1) }

func (n nudge) send() {
	select {
	case n <- struct{}{}:
	default:
	}
}
