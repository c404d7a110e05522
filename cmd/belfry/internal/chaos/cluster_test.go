package chaos

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/cmd/belfry/internal/launch"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

// diskSize is each server's --max-disk, which a sparse file can fill at once.
const diskSize = 8 << 30

// cluster is three server processes whose routes pass through proxies.
type cluster struct {
	*harness.Site
	t       *testing.T
	servers []*launch.Server
	// links[i][j] carries what server i dials to server j.
	links [3][3]*proxy
	// api fails over between the servers.
	api *client.Client
}

func startCluster(t *testing.T) *cluster {
	c := &cluster{Site: harness.NewSite(t), t: t}
	c.Env = append(c.Env, "BELFRY_CLUSTER_SECRET="+events.NewTokenSecret(), "BELFRY_ALLOW_NETWORKS=loopback")
	routes := []string{servertest.FreeAddress(), servertest.FreeAddress(), servertest.FreeAddress()}
	// Servers also dial the addresses that they hear of, which must not lead around the proxies.
	nowhere := newProxy(t, "")
	for i, route := range routes {
		var peers []string
		for j := range routes {
			c.links[i][j] = newProxy(t, routes[j])
			peers = append(peers, c.links[i][j].address)
		}
		name := string(rune('a' + i))
		c.servers = append(c.servers, c.NewServer(name, "server", "--name", name, "--cluster", route, "--cluster-advertise", nowhere.address,
			"--peers", strings.Join(peers, ","), "--http", servertest.FreeAddress(), "--nats", servertest.FreeAddress(), "--max-disk", fmt.Sprint(diskSize)))
	}
	c.api = startAll(t, c.Site, c.servers)
	return c
}

// startAll starts servers side by side, and points the site's commands at them.
func startAll(t *testing.T, site *harness.Site, servers []*launch.Server) *client.Client {
	var starting sync.WaitGroup
	failures := make([]error, len(servers))
	for i, s := range servers {
		site.Keep(s.Process)
		starting.Go(func() { failures[i] = s.Start(servertest.Context(t)) })
	}
	starting.Wait()
	if err := errors.Join(failures...); err != nil {
		t.Fatal(err)
	}
	urls := joined(servers, func(s *launch.Server) string { return s.URL })
	site.Env = append(site.Env, "BELFRY_URL="+urls, "BELFRY_TOKEN="+servers[0].Token)
	return must(client.New(client.Config{URL: urls, Token: servers[0].Token}))
}

func joined(servers []*launch.Server, part func(*launch.Server) string) string {
	parts := make([]string, len(servers))
	for i, s := range servers {
		parts[i] = part(s)
	}
	return strings.Join(parts, ",")
}

// startHost joins a host, and starts it with these variables and NATS addresses.
func startHost(t *testing.T, site *harness.Site, api *client.Client, join wire.NewHost, config, servers string, env ...string) *launch.Process {
	id, token := join.ID, must(api.JoinHost(t.Context(), join)).Token
	data := filepath.Join(site.Dir, string(id))
	check(os.WriteFile(data+".yaml", []byte("id: "+string(id)+"\n"+config), 0o600))
	host := must(site.Start(t.Context(), string(id), append(env, "BELFRY_HOST_TOKEN="+token), "host", "--data", data, "--config", data+".yaml", "--server", servers))
	site.Keep(host)
	harness.Eventually(t, func() error {
		seen, err := api.Host(t.Context(), id)
		if err == nil && !seen.Online {
			err = fmt.Errorf("host %s is not online", id)
		}
		return err
	})
	return host
}

func (c *cluster) startHost(id events.HostID, config string) *launch.Process {
	return startHost(c.t, c.Site, c.api, wire.NewHost{ID: id}, config, c.natsAddresses())
}

func (c *cluster) natsAddresses() string {
	return joined(c.servers, func(s *launch.Server) string { return s.NATS })
}

// leaderOf waits for one of the servers to say that it leads and can write.
func leaderOf(t *testing.T, servers []*launch.Server) (leader *launch.Server) {
	t.Helper()
	harness.Eventually(t, func() error {
		for _, s := range servers {
			ctx, cancel := context.WithTimeout(t.Context(), 5*time.Second)
			seen, err := s.API.Cluster(ctx)
			cancel()
			if err == nil && seen.Ready && seen.Leader.Node == seen.Node {
				leader = s
				return nil
			}
		}
		return errors.New("no server leads")
	})
	return leader
}

func (c *cluster) without(gone *launch.Server) []*launch.Server {
	return slices.DeleteFunc(slices.Clone(c.servers), func(s *launch.Server) bool { return s == gone })
}

// settle waits until all three servers serve, and every stream has all its replicas. It returns the journal's leader.
func (c *cluster) settle() (streamLeader *launch.Server) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		for _, s := range c.servers {
			if seen, err := s.API.Cluster(c.t.Context()); err != nil || !seen.Ready {
				return fmt.Errorf("server %s is not ready: %s (%w)", s.Name, seen.Trouble, err)
			}
		}
		return c.withJetStream(func(ctx context.Context, js jetstream.JetStream) error {
			for _, name := range []string{journal.FeedStream, journal.OutputStream, journal.Stream} {
				stream, err := js.Stream(ctx, name)
				if err != nil {
					return err
				}
				replicas := stream.CachedInfo().Cluster
				at := slices.IndexFunc(c.servers, func(s *launch.Server) bool { return s.Name == replicas.Leader })
				if at < 0 || slices.ContainsFunc(replicas.Replicas, func(p *jetstream.PeerInfo) bool { return !p.Current || p.Active > 2*time.Second }) {
					return fmt.Errorf("a replica of %s is behind", name)
				}
				streamLeader = c.servers[at]
			}
			return nil
		})
	})
	return streamLeader
}

func (c *cluster) withJetStream(use func(context.Context, jetstream.JetStream) error) error {
	conn, err := nats.Connect(c.servers[0].NATS, nats.Token(c.servers[0].Token))
	if err != nil {
		return err
	}
	defer conn.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), 2*time.Second)
	defer cancel()
	return use(ctx, must(jetstream.New(conn)))
}

// arrange returns the engine's leader, having moved the journal's leader onto it or off it.
func (c *cluster) arrange(together bool) (leader *launch.Server) {
	c.t.Helper()
	harness.Eventually(c.t, func() error {
		streamLeader := c.settle()
		leader = leaderOf(c.t, c.servers)
		if (streamLeader == leader) == together {
			return nil
		}
		target := leader
		if !together {
			target = c.without(leader)[0]
		}
		return errors.Join(errors.New("the journal is led elsewhere"), c.withJetStream(func(ctx context.Context, js jetstream.JetStream) error {
			_, err := js.Conn().RequestWithContext(ctx, "$JS.API.STREAM.LEADER.STEPDOWN."+journal.Stream, fmt.Appendf(nil, `{"placement":{"preferred":%q}}`, target.Name))
			return err
		}))
	})
	return leader
}

// Each of these breaks a server, and returns what mends it.

func (c *cluster) kill(s *launch.Server) func() {
	s.Kill()
	return func() { c.Restart(s.Process) }
}

func (c *cluster) stop(s *launch.Server) func() {
	s.Stop()
	return func() { c.Restart(s.Process) }
}

func (c *cluster) freeze(s *launch.Server) func() {
	s.Signal(syscall.SIGSTOP)
	return func() { s.Signal(syscall.SIGCONT) }
}

func (c *cluster) isolate(s *launch.Server) func() {
	i := slices.Index(c.servers, s)
	set := func(cut bool) {
		for j := range c.servers {
			if j != i {
				c.links[i][j].setCut(cut)
				c.links[j][i].setCut(cut)
			}
		}
	}
	set(true)
	return func() { set(false) }
}

func (c *cluster) fillDisk(s *launch.Server) func() {
	filler := filepath.Join(s.Data, "filler")
	check(errors.Join(os.WriteFile(filler, nil, 0o600), os.Truncate(filler, diskSize)))
	return func() { check(os.Remove(filler)) }
}
