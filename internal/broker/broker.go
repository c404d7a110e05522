// Package broker connects a server to NATS: one embedded in the process, or an existing cluster.
package broker

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/internal/trust"
)

// InboxPrefix keeps the replies that servers get apart from the inboxes of other clients.
const InboxPrefix = "belfry.inbox"

func connect(address, name string, log *slog.Logger, options ...nats.Option) (*nats.Conn, error) {
	return nats.Connect(address, append([]nats.Option{
		nats.Name("belfry server " + name),
		nats.CustomInboxPrefix(InboxPrefix),
		nats.MaxReconnects(-1),
		nats.ReconnectWait(100 * time.Millisecond),
		nats.ReconnectJitter(50*time.Millisecond, 50*time.Millisecond),
		// A heartbeat or an order that was held through an outage would mislead whoever got it.
		nats.ReconnectBufSize(-1),
		nats.IgnoreAuthErrorAbort(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { log.Warn("NATS reports an error", "error", err) }),
	}, options...)...)
}

// External says how to reach an existing NATS cluster.
type External struct {
	URL         string // one or more, separated by commas; may hold a user and password or a token
	Credentials string // a .creds file
	TLS         *tls.Config
	// Plain allows a connection to another machine without TLS.
	Plain bool
}

// Dial connects the server called name. Once connected, it reconnects for ever.
func (e External) Dial(name string, log *slog.Logger) (*nats.Conn, error) {
	// A server that hangs is left within a few seconds.
	options := []nats.Option{nats.PingInterval(time.Second), nats.MaxPingsOutstanding(3)}
	if e.Credentials != "" {
		options = append(options, nats.UserCredentials(e.Credentials))
	}
	if e.TLS != nil || !e.Plain && e.remote() {
		options = append(options, nats.Secure(cmp.Or(e.TLS, &tls.Config{})))
	}
	conn, err := connect(e.URL, name, log, options...)
	if _, malformed := errors.AsType[*url.Error](err); malformed {
		// The error quotes the address, and with it any password.
		return nil, errors.New("the NATS address is malformed; write it like tls://nats.example:4222")
	}
	if errors.Is(err, nats.ErrSecureConnWanted) {
		return nil, errors.New("connect to NATS: it does not offer TLS; turn that on there, or accept the risk with --tls off")
	}
	if err != nil {
		return nil, fmt.Errorf("connect to NATS: %w", err)
	}
	return conn, nil
}

func (e External) remote() bool {
	for address := range strings.SplitSeq(e.URL, ",") {
		if _, rest, schemed := strings.Cut(address, "://"); schemed {
			address = rest
		}
		if u, err := url.Parse("//" + strings.TrimSpace(address)); err != nil || !trust.IsLoopback(u.Hostname()) {
			return true
		}
	}
	return false
}
