// Package transfer is a host's end of the files that steps pass on: it packs and stores what work left, and fetches
// and unpacks what work is given.
package transfer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/uplink"
	"github.com/belfry/belfry/internal/timing"
)

const (
	// An unanswered request is repeated firstResend after its answer was due, and ever less often up to lastResend.
	firstResend, lastResend = 3 * time.Second, 30 * time.Second
	retryPause              = 100 * time.Millisecond
)

// Client is safe for concurrent use. It connects when it is first needed, and waits out servers that are away.
type Client struct {
	host     events.HostID
	dialer   *uplink.Dialer
	requests *semaphore.Weighted
	// A link may be much thinner one way than the other.
	up, down *pacer
	cache    cache

	life context.Context
	end  context.CancelFunc

	mu      sync.Mutex
	session *session
	tickets uint64
	waiting map[uint64]*exchange
}

// session is one connection. It is given up only if NATS refuses the host its subjects.
type session struct {
	ctx  context.Context
	end  context.CancelCauseFunc
	up   chan struct{}
	conn *nats.Conn // set before up is closed
}

// exchange is a request that awaits its answer.
type exchange struct {
	answered chan answer
	resend   chan struct{}
}

type answer struct {
	hostproto.FileAnswer
	chunk []byte
}

// New returns a client that keeps fetched archives in dir, and deletes any that are there.
func New(dir string, host events.HostID, dialer *uplink.Dialer) (*Client, error) {
	c := &Client{
		host: host, dialer: dialer, requests: semaphore.NewWeighted(hostproto.MaxFileRequests), up: newPacer(), down: newPacer(),
		// An answer to an earlier daemon must not pass for one to this daemon.
		tickets: rand.Uint64N(1 << 52), waiting: map[uint64]*exchange{},
		cache: cache{dir: dir, archives: map[events.Files]*cached{}},
	}
	c.life, c.end = context.WithCancel(context.Background())
	return c, os.RemoveAll(dir)
}

// Close ends all transfers.
func (c *Client) Close() {
	c.end()
	c.cache.close()
}

func (c *Client) connect() *session {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.session != nil && c.session.ctx.Err() == nil {
		return c.session
	}
	s := &session{up: make(chan struct{})}
	s.ctx, s.end = context.WithCancelCause(c.life)
	c.session = s
	go func() {
		conn, err := c.dialer.DialFiles(s.ctx, c.host, c.receive, c.resendAll, func() {
			s.end(fmt.Errorf("NATS does not let this host publish %s and subscribe to %s; allow those, or upgrade its server",
				hostproto.FileRequestSubject(c.host), hostproto.FileAnswerSubject(c.host)))
		})
		if err != nil {
			s.end(err)
			return
		}
		s.conn = conn
		close(s.up)
		context.AfterFunc(s.ctx, conn.Close)
	}()
	return s
}

func (c *Client) receive(m *nats.Msg) {
	header, chunk, err := hostproto.DecodeChunk[hostproto.FileAnswer](m.Data)
	c.mu.Lock()
	defer c.mu.Unlock()
	if e := c.waiting[header.Ticket]; e != nil && err == nil {
		select {
		case e.answered <- answer{header, chunk}:
		default:
		}
	}
}

func (c *Client) resendAll() {
	c.up.reset()
	c.down.reset()
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.waiting {
		select {
		case e.resend <- struct{}{}:
		default:
		}
	}
}

// begin waits for room to store data, or to fetch the bytes that the request asks for. It then sends the request, so
// that requests leave in order. finish waits for the answer.
func (c *Client) begin(ctx context.Context, request hostproto.FileRequest, data []byte) (finish func() (answer, error)) {
	fail := func(err error) func() (answer, error) { return func() (answer, error) { return answer{}, err } }
	s := c.connect()
	select {
	case <-s.up:
	case <-s.ctx.Done():
	case <-ctx.Done():
	}
	if err := cmp.Or(context.Cause(ctx), context.Cause(s.ctx)); err != nil {
		return fail(err)
	}
	if c.requests.Acquire(ctx, 1) != nil {
		return fail(context.Cause(ctx))
	}
	pace := c.up
	if request.Fetch != nil {
		pace = c.down
	}
	sent, err := pace.send(ctx, len(data)+request.Bytes)
	if err != nil {
		c.requests.Release(1)
		return fail(err)
	}
	e := &exchange{make(chan answer, 1), make(chan struct{}, 1)}
	c.mu.Lock()
	c.tickets++
	request.Ticket = c.tickets
	c.waiting[request.Ticket] = e
	c.mu.Unlock()
	message, err := hostproto.EncodeChunk(request, data)
	if err == nil {
		err = c.publish(s, message)
	}
	// The window must hear of the answer when it comes, whatever the caller is waiting for then.
	var got answer
	var awaited sync.WaitGroup
	awaited.Go(func() {
		if err == nil {
			got, err = c.await(ctx, s, e, message, firstResend+2*pace.roundTrip())
		}
		// An answer that was shorter than asked for says little of the link.
		pace.finish(sent, err == nil && len(got.chunk) >= request.Bytes/2)
		c.requests.Release(1)
		c.mu.Lock()
		defer c.mu.Unlock()
		delete(c.waiting, request.Ticket)
	})
	return func() (answer, error) {
		awaited.Wait()
		return got, err
	}
}

// publish returns only an error that a repeat would meet again. While the connection is down it fails with none,
// and the reconnect then has the request sent again.
func (c *Client) publish(s *session, message []byte) error {
	if err := s.conn.Publish(hostproto.FileRequestSubject(c.host), message); errors.Is(err, nats.ErrMaxPayload) {
		return fmt.Errorf("%w; set max_payload to 1 MiB or more on the NATS server", err)
	}
	return nil
}

// await repeats a request until it has a final answer.
func (c *Client) await(ctx context.Context, s *session, e *exchange, message []byte, first time.Duration) (answer, error) {
	for wait := first; ; {
		select {
		case <-e.resend:
			wait = first
		case <-time.After(wait):
			wait = min(2*wait, lastResend)
		case got := <-e.answered:
			if got.Error == "" {
				return got, nil
			} else if !got.Retry {
				return got, errors.New(events.Printable(got.Error))
			}
			timing.Sleep(ctx, retryPause+rand.N(retryPause))
		case <-ctx.Done():
			return answer{}, context.Cause(ctx)
		case <-s.ctx.Done():
			return answer{}, context.Cause(s.ctx)
		}
		if err := c.publish(s, message); err != nil {
			return answer{}, err
		}
	}
}
