package broker

import (
	"context"
	"crypto/rand"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"net"
	"net/url"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
)

// Config describes an embedded NATS server.
type Config struct {
	Name    string
	Dir     string      // JetStream's store; the caller holds its lock
	Listen  string      // for clients; empty for none
	TLS     *tls.Config // for clients; nil for none
	Cluster *Cluster    // nil for a standalone server
	Gate    Gate        // nil lets in only the server's own connections
	Log     *slog.Logger

	// Bulk leaves writes to the operating system's cache, for a load that is synced as a whole afterwards.
	Bulk bool
}

// Cluster describes the routes between embedded servers.
type Cluster struct {
	Listen    string
	Advertise string // where peers reach Listen, if that is another address
	Peers     []string
	TLS       *tls.Config // authenticates both ends
}

// maxPayload leaves room for an event that is larger than a usual journal message.
const maxPayload = 8 << 20

// Embedded is a NATS server in this process.
type Embedded struct {
	config  Config
	ownKey  string // what the server's own connections present; it never leaves memory
	running atomic.Pointer[server.Server]
	log     atomic.Pointer[serverLog]
	// admitting keeps a sweep from passing over a client that is being let in.
	admitting sync.RWMutex
}

// Start runs a NATS server and returns once it takes connections.
func Start(ctx context.Context, config Config) (*Embedded, error) {
	e := &Embedded{config: config, ownKey: rand.Text()}
	if err := e.start(ctx); err != nil {
		return nil, err
	}
	if config.Listen != "" {
		e.config.Listen = e.running.Load().Addr().String() // A restart keeps the port that was picked.
	}
	return e, nil
}

func splitAddress(address string) (string, int, error) {
	host, digits, err := net.SplitHostPort(address)
	port, portErr := strconv.ParseUint(digits, 10, 16)
	switch {
	case err != nil || portErr != nil:
		return "", 0, fmt.Errorf("%q is not an address: write HOST:PORT, such as 127.0.0.1:4222", address)
	case port == 0:
		return host, server.RANDOM_PORT, nil
	}
	return host, int(port), nil
}

func (e *Embedded) options() (options *server.Options, err error) {
	options = &server.Options{
		ServerName: e.config.Name,
		NoSigs:     true,
		DontListen: e.config.Listen == "",
		MaxPayload: maxPayload,
		TLSConfig:  e.config.TLS,
		TLSTimeout: 10,

		AuthTimeout:                10,
		CustomClientAuthentication: authenticator{e},

		JetStream:              true,
		DisableJetStreamBanner: true,
		StoreDir:               e.config.Dir,
		SyncAlways:             !e.config.Bulk,
		// The room of shed messages comes back only when NATS compacts their blocks, which it does at this interval.
		SyncInterval: 3 * time.Second,
		// NATS would fix its limit at start from the space then free. Belfry watches the disk itself.
		JetStreamMaxStore: math.MaxInt64 / 4,
	}
	if e.config.Listen != "" {
		options.Host, options.Port, err = splitAddress(e.config.Listen)
		if err != nil {
			return nil, err
		}
	}
	cluster := e.config.Cluster
	if cluster == nil {
		return options, nil
	}
	options.Cluster = server.ClusterOpts{
		Name: "belfry", Advertise: cluster.Advertise, TLSConfig: cluster.TLS, TLSTimeout: 10,
		// A route to a peer that hangs is dropped, so that requests stop being sent its way.
		PingInterval: time.Second, MaxPingsOut: 3,
		PoolSize:    1,
		NoAdvertise: true, // Clients are given their addresses; a guessed one may not be reachable.
	}
	options.Cluster.Host, options.Cluster.Port, err = splitAddress(cluster.Listen)
	if err != nil {
		return nil, err
	}
	for _, peer := range cluster.Peers {
		if _, _, err := splitAddress(peer); err != nil {
			return nil, err
		}
		options.Routes = append(options.Routes, &url.URL{Scheme: "nats-route", Host: peer})
	}
	return options, nil
}

func (e *Embedded) start(ctx context.Context) error {
	options, err := e.options()
	if err != nil {
		return err
	}
	s, err := server.NewServer(options)
	if err != nil {
		return fmt.Errorf("start NATS: %w", err)
	}
	log := newServerLog(e.config.Log)
	s.SetLogger(log, false, false)
	e.log.Store(log)
	e.running.Store(s)
	s.Start()
	// With a longer wait, ReadyForConnections sleeps 25 ms between checks.
	for !s.ReadyForConnections(50 * time.Microsecond) {
		select {
		case err = <-log.fatal:
		case <-ctx.Done():
			err = context.Cause(ctx)
		case <-time.After(time.Millisecond):
			continue
		}
		e.Stop()
		return fmt.Errorf("start NATS: %w", err)
	}
	return nil
}

// Addr is where clients connect.
func (e *Embedded) Addr() string { return e.config.Listen }

// InProcessConn connects to whichever server is running now, so connections outlive a Restart.
func (e *Embedded) InProcessConn() (net.Conn, error) {
	s := e.running.Load()
	if !s.Running() {
		return nil, errors.New("NATS is not running")
	}
	return s.InProcessConn()
}

// Connect returns a connection that may do anything.
func (e *Embedded) Connect() (*nats.Conn, error) {
	return connect("", e.config.Name, e.config.Log, nats.InProcessServer(e), nats.Token(e.ownKey))
}

// Failed reports that NATS has stopped using its store after a failed write, as on a full disk.
func (e *Embedded) Failed() bool {
	return e.log.Load().storeFailed.Load() || !e.running.Load().JetStreamEnabled() || !e.running.Load().Running()
}

// Restart stops the server and starts it again, which is the only way back from Failed.
// In between it calls whileStopped, whose error leaves the server stopped.
func (e *Embedded) Restart(ctx context.Context, whileStopped func() error) error {
	e.Stop()
	if err := whileStopped(); err != nil {
		return err
	}
	return e.start(ctx)
}

// Stop hands any stream that this server leads to a peer, and shuts down.
func (e *Embedded) Stop() {
	s := e.running.Load()
	s.Shutdown()
	s.WaitForShutdown()
}
