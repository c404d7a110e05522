package async

import (
	"context"
	"sync"
)

// Watermark is a sequence number that only rises, and can be waited for. The zero value is ready to use.
type Watermark struct {
	mu      sync.Mutex
	seq     uint64
	changed chan struct{} // nil while nobody waits
}

// Get returns the sequence.
func (w *Watermark) Get() uint64 {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.seq
}

// Raise ignores a sequence that is not higher.
func (w *Watermark) Raise(seq uint64) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if seq <= w.seq {
		return
	}
	w.seq = seq
	if w.changed != nil {
		close(w.changed)
		w.changed = nil
	}
}

// Watch returns the sequence, and a channel that is closed when it next rises.
func (w *Watermark) Watch() (uint64, <-chan struct{}) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.changed == nil {
		w.changed = make(chan struct{})
	}
	return w.seq, w.changed
}

// Wait returns once the sequence has reached seq.
func (w *Watermark) Wait(ctx context.Context, seq uint64) error {
	for at, changed := w.Watch(); at < seq; at, changed = w.Watch() {
		select {
		case <-changed:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

// Signal wakes one goroutine. Notifications that it has not yet received count as one.
type Signal chan struct{}

// NewSignal returns a Signal with nothing pending.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}
