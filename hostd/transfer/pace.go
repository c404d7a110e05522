package transfer

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

// pacer shares a window among the transfers in one direction, which take turns.
type pacer struct {
	turn  *semaphore.Weighted
	freed chan struct{}

	mu     sync.Mutex
	window hostproto.Window
}

func newPacer() *pacer { return &pacer{turn: semaphore.NewWeighted(1), freed: make(chan struct{}, 1)} }

// send waits until the window is open. Unless it fails, the caller must call finish.
func (p *pacer) send(ctx context.Context, bytes int) (hostproto.Sent, error) {
	if p.turn.Acquire(ctx, 1) != nil {
		return hostproto.Sent{}, context.Cause(ctx)
	}
	defer p.turn.Release(1)
	for {
		p.mu.Lock()
		if p.window.Open() {
			defer p.mu.Unlock()
			return p.window.Send(bytes, time.Now()), nil
		}
		p.mu.Unlock()
		select {
		case <-p.freed:
		case <-ctx.Done():
			return hostproto.Sent{}, context.Cause(ctx)
		}
	}
}

func (p *pacer) finish(sent hostproto.Sent, measure bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if measure {
		p.window.Answered(sent, time.Now())
	} else {
		p.window.Release(sent)
	}
	select {
	case p.freed <- struct{}{}:
	default:
	}
}

func (p *pacer) cut(bytes int) int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.window.Cut(bytes)
}

func (p *pacer) roundTrip() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.window.RoundTrip()
}

func (p *pacer) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.window.Reset()
}

// storeChunk is begin for a chunk, which it sends in pieces if that is more than the link should carry at once.
func (c *Client) storeChunk(ctx context.Context, id events.DispatchID, chunk []byte, earlier []uint64) (finish func() (answer, error)) {
	whole := hostproto.FileRequest{Dispatch: id, Earlier: earlier}
	if c.up.cut(len(chunk)) == len(chunk) {
		return c.begin(ctx, whole, chunk)
	}
	var pieces []func() (answer, error)
	for len(chunk) > 0 {
		n := c.up.cut(len(chunk))
		pieces, chunk = append(pieces, c.begin(ctx, hostproto.FileRequest{Dispatch: id}, chunk[:n])), chunk[n:]
	}
	return func() (answer, error) {
		for _, finish := range pieces {
			stored, err := finish()
			if err != nil {
				return stored, err
			}
			whole.Pieces = append(whole.Pieces, stored.Seq)
		}
		return c.begin(ctx, whole, nil)()
	}
}
