// Package call makes a profile's HTTP calls and NATS requests. Nothing is ever sent a second time.
package call

import (
	"sync"
	"time"
)

// MaxReply bounds what is read of an answer.
const MaxReply = 1 << 20

// Target is where a profile's calls go.
type Target interface {
	// Start does not block.
	Start(*Call)
	// Retire lets go of connections once the calls in progress are over.
	Retire()
}

// Call is one request.
type Call struct {
	Key  string // the same for one attempt of one step, on any host
	Body []byte
	// Sent, if set, is called at most once, from any goroutine, when the request goes out and before Done. It must not block.
	Sent func(time.Time)
	// Done is called once, from any goroutine.
	Done func(Result)

	mu        sync.Mutex
	over      bool
	interrupt func()
}

// Result is how a call went. An answer that reports a failure has both a Reply and an Err.
type Result struct {
	HTTPStatus int
	Reply      []byte
	Cut        bool // the answer was longer than MaxReply
	Err        error
}

// Abort ends the call with that error, unless it is over. A call that was still waiting is never sent.
func (c *Call) Abort(cause error) {
	if interrupt := c.finish(Result{Err: cause}); interrupt != nil {
		interrupt()
	}
}

// begin reports whether the call is still wanted, and notes how to break it off.
func (c *Call) begin(interrupt func()) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.interrupt = interrupt
	return !c.over
}

// markSent notes that the request goes out now, unless the call is over. It reports whether it did.
func (c *Call) markSent() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over {
		return false
	}
	if c.Sent != nil {
		c.Sent(time.Now().UTC())
	}
	return true
}

// finish returns nil if the call was over already or never begun.
func (c *Call) finish(result Result) (interrupt func()) {
	c.mu.Lock()
	wasOver := c.over
	interrupt, c.interrupt, c.over = c.interrupt, nil, true
	c.mu.Unlock()
	if wasOver {
		return nil
	}
	c.Done(result)
	return interrupt
}
