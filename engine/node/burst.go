package node

import (
	"context"
	"sync"
	"time"

	"github.com/belfry/belfry/internal/async"
)

const (
	// readerDelay lets a lone fire reach its host first, and small commits be read together.
	readerDelay = 10 * time.Millisecond
	// A commit of burstEvents or more is part of a burst, which is over burstTail after the last such commit.
	burstEvents = 400
	burstTail   = 100 * time.Millisecond
	// burstLimit is the longest that a burst keeps readers waiting. Past it, the burst is the normal load.
	burstLimit = 2 * time.Second
)

// burst tracks a burst of fires, which the journal's readers wait out so that they take no core from it.
type burst struct {
	mu           sync.Mutex
	began, until time.Time
}

// note takes a commit of count events.
func (b *burst) note(count int) {
	if count < burstEvents {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	now := time.Now()
	if now.After(b.until) {
		b.began = now
	}
	b.until = now.Add(burstTail)
}

func (b *burst) left() time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	return min(time.Until(b.until), time.Until(b.began.Add(burstLimit)))
}

// waitOut waits for at least least, and then until no burst is going on, unless urgent is notified.
func (b *burst) waitOut(ctx context.Context, least time.Duration, urgent async.Signal) {
	for wait := max(least, b.left()); wait > 0; wait = b.left() {
		select {
		case <-time.After(wait):
		case <-urgent:
			return
		case <-ctx.Done():
			return
		}
	}
}
