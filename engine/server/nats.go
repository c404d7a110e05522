package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/auth"
	"github.com/belfry/belfry/engine/natscheck"
	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/broker"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/trust"
	"github.com/belfry/belfry/projections"
)

// DefaultClusterAddress is for a member that is given peers and no address of its own.
const DefaultClusterAddress = "127.0.0.1:6222"

func (s *Server) connect(ctx context.Context) (err error) {
	if s.config.mode() == external {
		err = s.dialExternal()
	} else {
		err = s.embed(ctx)
	}
	if err != nil {
		return err
	}
	s.onStop(func() error {
		_ = s.conn.FlushTimeout(time.Second) // The last orders are sent again if they are lost.
		s.conn.Close()
		return nil
	})
	if s.config.mode() == external {
		return s.checkExternal(ctx)
	}
	return nil
}

// A start that waits for an external NATS says so after firstWaitNotice, and then every waitNoticeEvery.
const firstWaitNotice, waitNoticeEvery = 5 * time.Second, 30 * time.Second

// checkExternal waits for JetStream to answer, and settles the number of replicas.
func (s *Server) checkExternal(ctx context.Context) error {
	e := &s.config.External
	var noticeAt time.Time
	for {
		replicas, err := natscheck.Require(ctx, s.conn, e.Replicas)
		if err == nil {
			e.Replicas = replicas
			s.background(s.explainSlowStart)
		}
		if !errors.Is(err, natscheck.ErrNoAnswer) {
			return err
		}
		if time.Now().After(noticeAt) {
			noticeAt = time.Now().Add(waitNoticeEvery)
			s.config.Log.Warn("waiting for NATS; most servers of its cluster must be up", "reason", err)
		}
		if !timing.Sleep(ctx, 200*time.Millisecond) {
			return fmt.Errorf("%w: %w", err, context.Cause(ctx))
		}
	}
}

func (s *Server) explainSlowStart(ctx context.Context) {
	for wait := firstWaitNotice; ; wait = waitNoticeEvery {
		select {
		case <-time.After(wait):
		case <-s.started:
			return
		case <-ctx.Done():
			return
		}
		s.config.Log.Warn("still opening Belfry's streams in NATS. New ones need a JetStream server with room for each replica (see --replicas), "+
			"and existing ones most of their replicas; a long journal also takes time to read", "replicas", s.replicas())
	}
}

func (s *Server) dialExternal() (err error) {
	e := s.config.External
	var secure *tls.Config
	if e.CA != "" || e.Cert != "" {
		secure, err = trust.Client("", e.CA)
		if err != nil {
			return err
		}
	}
	if e.Cert != "" {
		own, err := trust.ServerFromFiles(e.Cert, e.Key)
		if err != nil {
			return err
		}
		secure.GetClientCertificate = own.GetClientCertificate
	}
	s.conn, err = broker.External{URL: e.URL, Credentials: e.Credentials, TLS: secure, Plain: s.config.TLS.Mode == TLSOff}.Dial(string(s.config.Name), s.config.Log)
	return err
}

func (s *Server) embed(ctx context.Context) (err error) {
	c := &s.config
	config := broker.Config{Name: string(c.Name), Dir: s.dir.path(storeDir), Listen: c.NATS, TLS: s.creds.nats, Gate: s.admit, Log: c.Log}
	if c.mode() == clustered {
		config.Cluster = &broker.Cluster{Listen: cmp.Or(c.Cluster, DefaultClusterAddress), Advertise: c.ClusterAdvertise, Peers: c.Peers, TLS: s.creds.routes}
	} else if err := s.restoreAlone(ctx); err != nil {
		return err
	}
	if err := s.protectJournal(); err != nil {
		return explainDamage(err)
	}
	s.embedded, err = broker.Start(ctx, config)
	if err != nil {
		return fmt.Errorf("%w; if the address is taken, choose another with --nats or --cluster", err)
	}
	s.onStop(func() error { s.embedded.Stop(); return nil })
	s.background(s.restartFailedStore)
	scheme := "nats://"
	if config.TLS != nil {
		scheme = "tls://"
	}
	s.NATS = scheme + dialable(s.embedded.Addr())
	s.conn, err = s.embedded.Connect()
	return err
}

func (s *Server) protectJournal() error {
	return storage.Dir(s.Data).Protect(s.config.mode() == clustered, s.config.Log)
}

// hostAddresses are for other machines, and hold no credentials.
func (s *Server) hostAddresses() (addresses []string) {
	if s.embedded == nil {
		for address := range strings.SplitSeq(s.config.External.URL, ",") {
			scheme, rest, schemed := strings.Cut(strings.TrimSpace(address), "://")
			if !schemed {
				scheme, rest = "nats", scheme
			}
			addresses = append(addresses, scheme+"://"+rest[strings.LastIndex(rest, "@")+1:])
		}
		return addresses
	}
	scheme, _, _ := strings.Cut(s.NATS, "://")
	host, port, _ := net.SplitHostPort(s.embedded.Addr())
	if names := s.config.TLS.Names; len(names) > 0 && !trust.IsLoopback(host) {
		host = names[0]
	} else if net.ParseIP(host).IsUnspecified() {
		host, _ = os.Hostname()
	}
	return []string{scheme + "://" + net.JoinHostPort(host, port)}
}

func (s *Server) replicas() int {
	switch c := &s.config; {
	case c.mode() == clustered:
		return min(len(c.Peers), maxReplicas)
	case c.mode() == external:
		return c.External.Replicas
	}
	return 1
}

// restartFailedStore restarts NATS after it has stopped using its store, once the disk has room.
func (s *Server) restartFailedStore(ctx context.Context) {
	for wait := time.Second; timing.Sleep(ctx, wait); {
		wait = time.Second
		if !s.embedded.Failed() {
			continue
		}
		if disk, err := storage.MeasureDisk(s.Data, 0); err != nil || disk.Full() {
			continue
		}
		s.config.Log.Warn("restarting NATS, which stopped using its store after a failed write")
		if err := s.embedded.Restart(ctx, s.protectJournal); err != nil && ctx.Err() == nil {
			s.config.Log.Error("NATS did not restart; trying again", "error", err)
		}
		wait = 5 * time.Second
	}
}

// InProcessConn reaches the embedded NATS without a socket. The connection still needs a token.
func (s *Server) InProcessConn() (net.Conn, error) { return s.embedded.InProcessConn() }

// admitTimeout is under the two seconds for which NATS clients wait to be let in.
const admitTimeout = 1500 * time.Millisecond

func (s *Server) admit(token string) (broker.Grant, error) {
	ctx, cancel := context.WithTimeout(context.Background(), admitTimeout)
	defer cancel()
	select {
	case <-s.started:
	case <-ctx.Done():
		return broker.Grant{}, errors.New("the server is starting")
	}
	if ledger, asks := strings.CutPrefix(token, hostproto.RemovalQuery); asks {
		return s.answerRemovalQuery(ctx, events.LedgerID(ledger))
	}
	holder, err := s.Node.Authenticate(ctx, token)
	if errors.Is(err, auth.ErrBadToken) {
		err = broker.ErrRefused
	}
	if err == nil && holder.Role == events.RoleHost && s.Node.CutOff() {
		err = errors.New("the server is cut off")
	}
	return grantFor(holder), err
}

func (s *Server) answerRemovalQuery(ctx context.Context, ledger events.LedgerID) (broker.Grant, error) {
	var removed bool
	err := s.Node.Read(ctx, func(state *projections.State) { removed = state.RemovedLedgers[ledger] })
	if err == nil && !removed {
		err = broker.ErrRefused
	}
	return broker.Grant{Holder: "a removed host", Until: time.Now().Add(hostproto.SilenceLimit)}, err
}

// grantFor gives hosts and projects' tokens nothing that JetStream answers: NATS does not
// check a request's reply subject, so whoever may ask can have the answer stored in any stream.
func grantFor(token events.Token) broker.Grant {
	grant := broker.Grant{Holder: string(token.ID)}
	switch {
	case token.Role == events.RoleHost:
		grant.Holder = hostHolder + grant.Holder
		grant.Publish = []string{hostproto.MessageSubject(token.Host), hostproto.FileRequestSubject(token.Host)}
		grant.Subscribe = []string{hostproto.OrderSubject(token.Host), hostproto.FileAnswerSubject(token.Host)}
	case token.Only != nil: // The feed would show it the whole project.
	case token.Project != "":
		grant.Subscribe = []string{events.FeedSubject(token.Project, ">")}
	case token.Role == events.RoleAdmin:
		grant.Subscribe = []string{"belfry.events.>", "_INBOX.>"}
		grant.Publish = []string{
			"$JS.API.INFO", "$JS.API.STREAM.NAMES", "$JS.API.STREAM.LIST", "$JS.API.STREAM.INFO.*", "$JS.API.STREAM.MSG.GET.*",
			"$JS.API.STREAM.LEADER.STEPDOWN.*", "$JS.API.DIRECT.GET.>", "$JS.API.CONSUMER.>", "$JS.ACK.>", "$JS.FC.>",
		}
	}
	return grant
}

// hostHolder starts the name under which NATS knows a host's connection.
const hostHolder = "host "

// sweepClients ends the NATS connections of tokens that have stopped working. A member that is
// cut off from the rest also drops its hosts, which then try the other members.
func (s *Server) sweepClients(ctx context.Context) {
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for changed := s.Node.Revoked(); ; {
		select {
		case <-ticker.C:
			s.admins.refresh(s.Node)
			if !s.Node.CutOff() {
				continue
			}
		case <-changed:
			changed = s.Node.Revoked()
		case <-ctx.Done():
			return
		}
		if s.embedded == nil {
			continue
		}
		s.sweep(false)
		timing.Sleep(ctx, lastOrderGrace)
		s.sweep(true)
	}
}

// lastOrderGrace lets the order that tells a host of its removal arrive before its connection ends.
const lastOrderGrace = 500 * time.Millisecond

func (s *Server) sweep(hostsToo bool) {
	cutOff := s.Node.CutOff()
	if err := s.embedded.Sweep(func(holder string) bool {
		id, isHost := strings.CutPrefix(holder, hostHolder)
		return isHost && !hostsToo || s.Node.Honours(events.TokenID(id)) && (!isHost || !cutOff)
	}); err != nil {
		s.config.Log.Error("cannot drop the connections of revoked tokens", "error", err)
	}
}
