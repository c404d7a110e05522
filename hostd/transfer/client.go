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
	// An unanswered request is repeated after firstResend, and ever less often up to lastResend, since the line may be slow.
	firstResend, lastResend = 3 * time.Second, 30 * time.Second
	retryPause              = 100 * time.Millisecond
)

// Client is safe for concurrent use. It connects when it is first needed, and waits out servers that are away.
type Client struct {
	host   events.HostID
	dialer *uplink.Dialer
	window *semaphore.Weighted
	cache  cache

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
		host: host, dialer: dialer, window: semaphore.NewWeighted(hostproto.FileWindowBytes),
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
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.waiting {
		select {
		case e.resend <- struct{}{}:
		default:
		}
	}
}

// begin waits for room in the window for size bytes, and sends the request, so that requests leave in order.
// The caller must call finish, which waits for the answer.
func (c *Client) begin(ctx context.Context, request hostproto.FileRequest, chunk []byte, size int64) (finish func() (answer, error)) {
	size = min(max(size, hostproto.FileWindowBytes/hostproto.MaxFileRequests), hostproto.FileChunkBytes)
	if c.window.Acquire(ctx, size) != nil {
		return func() (answer, error) { return answer{}, context.Cause(ctx) }
	}
	s := c.connect()
	select {
	case <-s.up:
	case <-s.ctx.Done():
	case <-ctx.Done():
	}
	if err := cmp.Or(context.Cause(ctx), context.Cause(s.ctx)); err != nil {
		c.window.Release(size)
		return func() (answer, error) { return answer{}, err }
	}
	e := &exchange{make(chan answer, 1), make(chan struct{}, 1)}
	c.mu.Lock()
	c.tickets++
	request.Ticket = c.tickets
	c.waiting[request.Ticket] = e
	c.mu.Unlock()
	message, err := hostproto.EncodeChunk(request, chunk)
	if err == nil {
		c.publish(s, message)
	}
	return func() (answer, error) {
		defer func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			delete(c.waiting, request.Ticket)
			c.window.Release(size)
		}()
		if err != nil {
			return answer{}, err
		}
		return c.await(ctx, s, e, message)
	}
}

// publish fails while the connection is down, and the reconnect then has the request sent again.
func (c *Client) publish(s *session, message []byte) {
	_ = s.conn.Publish(hostproto.FileRequestSubject(c.host), message)
}

// await repeats a request until it has a final answer.
func (c *Client) await(ctx context.Context, s *session, e *exchange, message []byte) (answer, error) {
	for wait := firstResend; ; c.publish(s, message) {
		select {
		case <-e.resend:
			wait = firstResend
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
	}
}
