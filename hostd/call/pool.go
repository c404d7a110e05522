package call

import (
	"cmp"
	"context"
	"crypto/tls"
	"net"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"
)

const (
	dialTimeout = 30 * time.Second
	// idleTimeout is under that of common servers. A call that crosses a server's hang-up cannot be sent again.
	idleTimeout = 1500 * time.Millisecond
	maxIdle     = 1024
	// probeTime is how long a receiver must leave a connection open after its answer, before any is reused.
	probeTime = time.Second
	// reusePause follows a call that was lost on a reused connection.
	reusePause = time.Hour
)

// pool holds the connections to one receiver. http.Transport's own pool will not do: it repeats some requests, and
// trusts every HTTP/1.1 server to keep connections open, while some, such as uWSGI, close each one without saying so.
type pool struct {
	transport       *http.Transport
	scheme, address string

	mu         sync.Mutex
	keepsAlive bool
	probing    bool
	pausedTill time.Time
	idle       []*connection // longest idle first
	sweeping   bool
}

type connection struct {
	*http.ClientConn
	reused    bool
	idleSince time.Time
}

func newPool(target *url.URL, trust *tls.Config) *pool {
	port := cmp.Or(target.Port(), map[string]string{"http": "80", "https": "443"}[target.Scheme])
	return &pool{scheme: target.Scheme, address: net.JoinHostPort(target.Hostname(), port), transport: &http.Transport{
		Proxy:               http.ProxyFromEnvironment,
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSClientConfig:     trust,
		TLSHandshakeTimeout: dialTimeout,
		DisableCompression:  true,
	}}
}

func (p *pool) get(ctx context.Context) (*connection, error) {
	if conn := p.takeIdle(); conn != nil {
		return conn, nil
	}
	conn, err := p.transport.NewClientConn(ctx, p.scheme, p.address)
	return &connection{ClientConn: conn}, err
}

func (p *pool) takeIdle() *connection {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.keepsAlive && len(p.idle) > 0 {
		last := len(p.idle) - 1
		conn := p.idle[last]
		p.idle = slices.Delete(p.idle, last, last+1)
		if conn.Err() == nil && time.Since(conn.idleSince) < idleTimeout {
			return conn
		}
		p.keepsAlive = conn.Err() == nil // If the receiver closed it, it may have been replaced.
		conn.Close()
	}
	return nil
}

// put takes back a connection whose answer has been read.
func (p *pool) put(conn *connection) {
	reusable := conn.Available() > 0 // The exchange was whole, and neither side asked to close.
	p.mu.Lock()
	defer p.mu.Unlock()
	switch now := time.Now(); {
	case reusable && p.keepsAlive && len(p.idle) < maxIdle:
		conn.reused, conn.idleSince, p.idle = true, now, append(p.idle, conn)
		p.sweepLater()
	case reusable && !p.keepsAlive && !p.probing && now.After(p.pausedTill):
		p.probing = true
		time.AfterFunc(probeTime, func() { p.endProbe(conn) })
	default:
		go conn.Close() // Closing TLS writes, and may block.
	}
}

func (p *pool) endProbe(conn *connection) {
	defer conn.Close()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.probing, p.keepsAlive = false, conn.Err() == nil
}

// suspendReuse is for a receiver that turns out to close connections later than the probe waits.
func (p *pool) suspendReuse() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.keepsAlive, p.pausedTill = false, time.Now().Add(reusePause)
}

// sweepLater needs the lock.
func (p *pool) sweepLater() {
	if !p.sweeping && len(p.idle) > 0 {
		p.sweeping = true
		time.AfterFunc(idleTimeout/4, func() { p.closeIdle(idleTimeout) })
	}
}

func (p *pool) closeIdle(olderThan time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = slices.DeleteFunc(p.idle, func(conn *connection) bool {
		stale := time.Since(conn.idleSince) >= olderThan
		if stale {
			go conn.Close()
		}
		return stale
	})
	p.sweeping = false
	p.sweepLater()
}
