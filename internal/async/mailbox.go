package async

import (
	"iter"
	"sync"
)

// Mailbox is a queue that never blocks its senders. It has any number of senders and one receiver.
type Mailbox[T any] struct {
	mu      sync.Mutex
	waiting []T
	closed  bool
	ready   chan struct{}
}

// NewMailbox returns an empty box.
func NewMailbox[T any]() *Mailbox[T] { return &Mailbox[T]{ready: make(chan struct{}, 1)} }

// Put adds items. A closed box drops them.
func (b *Mailbox[T]) Put(items ...T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || len(items) == 0 {
		return
	}
	b.waiting = append(b.waiting, items...)
	select {
	case b.ready <- struct{}{}:
	default:
	}
}

// Ready yields when Take may have something.
func (b *Mailbox[T]) Ready() <-chan struct{} { return b.ready }

// Take empties the box.
func (b *Mailbox[T]) Take() []T {
	b.mu.Lock()
	defer b.mu.Unlock()
	taken := b.waiting
	b.waiting = nil
	return taken
}

// Batches yields what waits, until the box is closed and empty.
func (b *Mailbox[T]) Batches() iter.Seq[[]T] {
	return func(yield func([]T) bool) {
		for range b.ready {
			if batch := b.Take(); len(batch) > 0 && !yield(batch) {
				return
			}
		}
	}
}

// Close ends Batches.
func (b *Mailbox[T]) Close() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !b.closed {
		b.closed = true
		close(b.ready)
	}
}
