package node

import (
	"sync"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/async"
)

const (
	// maxBacklogBytes bounds the encoded events that wait in memory for one reader.
	maxBacklogBytes = 64 << 20
	// While the reader is in the journal, the bound is divided by laggingShare, which leaves enough for it to come back to.
	laggingShare = 32
)

// backlog holds the latest commits for one reader. Adding never waits: past the bound, the oldest are dropped.
type backlog struct {
	// added says that there is more to read, and urgent that the reader should not wait out a burst.
	added, urgent async.Signal

	mu           sync.Mutex
	commits      []Committed
	bytes, limit int
	last         uint64 // the latest commit, whether or not it is held
	lagging      bool
}

func newBacklog() *backlog {
	return &backlog{limit: maxBacklogBytes, added: async.NewSignal(), urgent: async.NewSignal()}
}

func sizeOf(c Committed) int {
	const perCommit = 256
	size := perCommit
	for _, line := range c.Lines {
		size += len(line)
	}
	return size
}

// offer ignores a commit that it has seen, as it does when the state is reloaded.
func (b *backlog) offer(c Committed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if c.Seq <= b.last {
		return
	}
	b.commits, b.bytes, b.last = append(b.commits, c), b.bytes+sizeOf(c), c.Seq
	b.lagging = b.lagging || b.bytes > b.limit && len(b.commits) > 1
	for b.lagging && b.bytes > b.limit/laggingShare && len(b.commits) > 1 {
		b.dropOldest()
	}
	if b.bytes > b.limit/2 {
		b.urgent.Notify()
	}
	b.added.Notify()
}

// skipTo says that the journal reaches a commit that will not be offered.
func (b *backlog) skipTo(seq uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.last = max(b.last, seq)
	b.added.Notify()
}

func (b *backlog) dropOldest() {
	b.bytes -= sizeOf(b.commits[0])
	b.commits[0] = Committed{}
	b.commits = b.commits[1:]
}

// after returns the commit that follows cursor, if it is held, and the sequence of the latest.
func (b *backlog) after(cursor events.Head) (next Committed, held bool, last uint64) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for len(b.commits) > 0 && b.commits[0].Seq <= cursor.Seq {
		b.dropOldest()
	}
	if len(b.commits) > 0 {
		// Sequences skip the messages of an unfinished commit; the count of events does not.
		next = b.commits[0]
		held = cursor.Events+uint64(len(next.Lines)) == next.Head.Events
	}
	b.lagging = !held && cursor.Seq < b.last
	return next, held, b.last
}

// takeAll empties the backlog, for a reader that fills gaps by itself.
func (b *backlog) takeAll() (commits []Committed) {
	b.mu.Lock()
	defer b.mu.Unlock()
	commits, b.commits, b.bytes, b.lagging = b.commits, nil, 0, false
	return commits
}

// hurry says that someone is waiting for the reader.
func (b *backlog) hurry() {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.commits) > 0 {
		b.urgent.Notify()
	}
}

func (b *backlog) isLagging() bool {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.lagging
}
