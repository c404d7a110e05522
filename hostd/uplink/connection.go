package uplink

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/trust"
)

// Connection says how a host reaches its servers.
type Connection struct {
	// Servers are NATS addresses, separated by commas.
	Servers string
	// Token is the join token. TokenFunc, if set, is asked for it at each connect.
	Token     string
	TokenFunc func() string
	// CAFile is trusted in place of the authority that the token pins.
	CAFile string
	// Credentials is a .creds file, for a NATS cluster that Belfry does not run.
	Credentials string
	// InProcess is a server in this process, which is then used in place of Servers.
	InProcess nats.InProcessConnProvider
}

// Handlers are called from the connection's goroutines.
type Handlers struct {
	// Order is told whether the order took long to arrive.
	Order     func(order *hostproto.HostOrder, slow bool)
	Receipt   func(*hostproto.Receipt)
	Connected func()
	Trouble   func(error)
}

// Dialer makes a connection that has been checked.
type Dialer struct {
	urls    []string
	options []nats.Option
	// authority is nil if TLS is left to the addresses and the server. mayFallBack allows for a server with no TLS.
	authority   *tls.Config
	mayFallBack bool
	// ownLogin says that the host has a user in a NATS that Belfry does not run.
	ownLogin bool
}

// Dialer checks the settings without connecting.
func (c Connection) Dialer() (*Dialer, error) {
	d := &Dialer{options: []nats.Option{
		nats.MaxReconnects(-1),
		nats.IgnoreAuthErrorAbort(),
		// A handshake with TLS takes four round trips.
		nats.Timeout(hostproto.SilenceLimit / 2),
		nats.CustomReconnectDelay(reconnectDelay),
		// The link resends what matters. Held through an outage, a heartbeat would mislead.
		nats.ReconnectBufSize(-1),
		// A server that hangs is left within a few seconds, and never blocks a write for long.
		nats.PingInterval(hostproto.HeartbeatEvery),
		nats.MaxPingsOutstanding(2),
		nats.FlusherTimeout(hostproto.SilenceLimit),
		nats.ReconnectOnFlusherError(),
		nats.NoCallbacksAfterClientClose(),
	}}
	token, pin := trust.SplitToken(c.Token)
	if c.Credentials != "" {
		d.options = append(d.options, nats.UserCredentials(c.Credentials))
	}
	offLoopback, ownLogin := false, c.Credentials != ""
	if c.InProcess != nil {
		d.options = append(d.options, nats.InProcessServer(c.InProcess))
	} else {
		for address := range strings.SplitSeq(c.Servers, ",") {
			server, err := parseServer(address)
			if err != nil {
				return nil, err
			}
			d.urls = append(d.urls, server.String())
			offLoopback, ownLogin = offLoopback || !trust.IsLoopback(server.Hostname()), ownLogin || server.User != nil
		}
	}
	switch {
	case c.TokenFunc != nil:
		d.options = append(d.options, nats.TokenHandler(c.TokenFunc))
	case token != "" && !ownLogin:
		d.options = append(d.options, nats.Token(token))
	case token == "" && !ownLogin:
		return nil, errors.New("this host has no join token; set BELFRY_HOST_TOKEN to one from `belfry hosts join ID`, with --rejoin if it has joined before")
	}
	// Off loopback a join token is never sent without TLS. On loopback the server decides.
	if c.InProcess == nil && (c.CAFile != "" || !ownLogin && (offLoopback || pin != "")) {
		var err error
		d.authority, err = trust.Client(pin, c.CAFile)
		if err != nil {
			return nil, err
		}
	}
	d.mayFallBack, d.ownLogin = !offLoopback, ownLogin
	return d, nil
}

func parseServer(address string) (*url.URL, error) {
	address = strings.TrimSpace(address)
	if !strings.Contains(address, "://") {
		address = "nats://" + address
	}
	server, err := url.Parse(address)
	if err != nil {
		return nil, errors.New("a server's address is malformed; write it like nats://10.0.0.1:4222")
	}
	if server.Scheme != "nats" && server.Scheme != "tls" || server.Hostname() == "" {
		return nil, fmt.Errorf("%q is not a NATS address; hosts use the server's --nats address, like nats://10.0.0.1:4222", server.Redacted())
	}
	return server, nil
}

// reconnectDelay is quick while a server restarts, and gentler through a long outage.
func reconnectDelay(attempts int) time.Duration {
	if attempts < 100 {
		return 100 * time.Millisecond
	}
	return 500 * time.Millisecond
}

// ErrTokenRefused is a trouble that WasRemoved may explain.
var ErrTokenRefused = errors.New("the server refuses the token")

// WasRemoved reports whether a server says that the host which has this ledger was removed from the fleet.
func (d *Dialer) WasRemoved(ledger events.LedgerID) bool {
	conn, err := d.connect(append(slices.Clip(d.options), nats.Token(hostproto.RemovalQuery+string(ledger)), nats.NoReconnect()))
	if err != nil {
		return false
	}
	defer conn.Close()
	return conn.AuthRequired() // A NATS that lets everyone in has answered nothing.
}

// Dial connects as host, trying until ctx ends. The connection then reconnects for ever.
func (d *Dialer) Dial(ctx context.Context, host events.HostID, on Handlers) (*nats.Conn, error) {
	trouble := func(_ *nats.Conn, err error) {
		if d.ownLogin && (errors.Is(err, nats.ErrAuthorization) || errors.Is(err, nats.ErrPermissionViolation)) {
			err = fmt.Errorf("%w; this host's NATS user must be able to publish %s and subscribe to %s", err, hostproto.MessageSubject(host), hostproto.OrderSubject(host))
		} else if errors.Is(err, nats.ErrAuthorization) {
			err = fmt.Errorf("%w; it may be revoked, or another server's. `belfry hosts join %s --rejoin` gives a new one. A NATS that Belfry does not run needs a login of its own instead", ErrTokenRefused, host)
		} else if errors.Is(err, nats.ErrPermissionViolation) {
			err = fmt.Errorf("the token is not host %s's; the id in the host's file must be the one that it was joined under, or `belfry hosts join %[1]s --rejoin` gives a token for this id", host)
		}
		if err != nil {
			on.Trouble(err)
		}
	}
	conn, err := d.keepConnecting(ctx, trouble,
		nats.Name("belfry host "+string(host)),
		nats.ReconnectHandler(func(*nats.Conn) { on.Connected() }),
		nats.DisconnectErrHandler(trouble), nats.ReconnectErrHandler(trouble),
		nats.ErrorHandler(func(conn *nats.Conn, _ *nats.Subscription, err error) { trouble(conn, err) }),
	)
	if err != nil {
		return nil, err
	}
	var stream hostproto.Incoming
	_, err = conn.Subscribe(hostproto.OrderSubject(host), func(message *nats.Msg) {
		reply := func(r *hostproto.Receipt) { _ = conn.Publish(hostproto.MessageSubject(host), r.Encode()) } // The server asks again.
		if err := on.receive(message.Data, &stream, reply); err != nil {
			on.Trouble(fmt.Errorf("an order cannot be read: %w", err))
		}
	})
	if err != nil {
		conn.Close()
		return nil, err
	}
	on.Connected()
	return conn, nil
}

// slowOrder is under the time after which the engine repeats a dispatch.
const slowOrder = time.Second

func (on Handlers) receive(data []byte, stream *hostproto.Incoming, reply func(*hostproto.Receipt)) error {
	segment, receipt, err := hostproto.DecodeFrame(data)
	switch {
	case err != nil:
		return err
	case receipt != nil:
		on.Receipt(receipt)
		return nil
	case segment != nil:
		receipt, data, err = stream.Take(segment)
		if err != nil {
			return err
		}
		reply(receipt)
	}
	if data == nil {
		return nil
	}
	order, slow := new(hostproto.HostOrder), false
	if err := events.Unmarshal(data, order); err != nil {
		return err
	}
	if segment != nil {
		// The order has waited for the link, and the host must not take that for a difference between clocks.
		slow, order.Now = segment.Now.Sub(order.Now) > slowOrder, segment.Now
	}
	on.Order(order, slow)
	return nil
}

// DialFiles is Dial for a second connection, which carries only files, so that no heartbeat, result or order waits behind them.
// forbidden is called if NATS refuses the host those subjects.
func (d *Dialer) DialFiles(ctx context.Context, host events.HostID, answer nats.MsgHandler, reconnected, forbidden func()) (*nats.Conn, error) {
	// The first connection reports any trouble that both have.
	conn, err := d.keepConnecting(ctx, func(*nats.Conn, error) {},
		nats.Name("belfry host "+string(host)+" files"),
		nats.PingInterval(hostproto.SilenceLimit),
		nats.ReconnectHandler(func(*nats.Conn) { reconnected() }),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			if errors.Is(err, nats.ErrPermissionViolation) {
				forbidden()
			}
		}),
	)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Subscribe(hostproto.FileAnswerSubject(host), answer); err != nil {
		conn.Close()
		return nil, err
	}
	return conn, nil
}

func (d *Dialer) keepConnecting(ctx context.Context, trouble nats.ConnErrHandler, more ...nats.Option) (*nats.Conn, error) {
	options := slices.Concat(d.options, more)
	for attempts := 1; ; attempts++ {
		conn, err := d.connect(options)
		if err == nil && conn.MaxPayload() < hostproto.MaxStreamedBytes {
			err = fmt.Errorf("the NATS server at %s takes messages of up to %d bytes, and Belfry needs 1 MiB; raise its max_payload", conn.ConnectedAddr(), conn.MaxPayload())
			conn.Close()
		}
		if err == nil {
			return conn, nil
		}
		trouble(nil, err)
		if !timing.Sleep(ctx, reconnectDelay(attempts)) {
			return nil, ctx.Err()
		}
	}
}

func (d *Dialer) connect(options []nats.Option) (*nats.Conn, error) {
	urls := strings.Join(d.urls, ",")
	if d.authority != nil {
		conn, err := nats.Connect(urls, append(options, nats.Secure(d.authority))...)
		if !errors.Is(err, nats.ErrSecureConnWanted) {
			return conn, err
		} else if !d.mayFallBack {
			return nil, fmt.Errorf("%w; a token is not sent to another machine in clear, so turn on the server's TLS or use a tunnel on loopback", err)
		}
	}
	// Without TLS, only the addresses that were given are trusted with the token.
	return nats.Connect(urls, append(options, nats.IgnoreDiscoveredServers())...)
}

// PublicServers is Servers without the logins that its addresses may hold.
func (c Connection) PublicServers() string {
	var public []string
	for address := range strings.SplitSeq(c.Servers, ",") {
		if server, err := parseServer(address); err == nil {
			server.User = nil
			public = append(public, server.String())
		}
	}
	return strings.Join(public, ",")
}
