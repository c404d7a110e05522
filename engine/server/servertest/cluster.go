package servertest

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing/timingtest"
)

var handedOut sync.Map

// FreeAddress returns a loopback address for a listener that must be known beforehand. It is below the
// ports that the system hands out, so no outgoing connection takes it while its server is down.
func FreeAddress() string {
	for {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(18000))
		if _, used := handedOut.LoadOrStore(address, true); used {
			continue
		}
		if listener, err := net.Listen("tcp", address); err == nil {
			listener.Close()
			return address
		}
	}
}

// ClusterConfigs are those of three members, named a, b and c. The environment gains a cluster secret if it has none.
func ClusterConfigs(t testing.TB, env map[string]string) []server.Config {
	if env == nil {
		env = map[string]string{}
	}
	if env[server.SecretVariable] == "" {
		env[server.SecretVariable] = events.NewTokenSecret()
	}
	peers := []string{FreeAddress(), FreeAddress(), FreeAddress()}
	configs := make([]server.Config, len(peers))
	for i := range configs {
		c := Config(t, env)
		c.Name, c.Cluster, c.Peers, c.NATS = events.NodeName(rune('a'+i)), peers[i], peers, FreeAddress()
		c.Log = c.Log.With("server", c.Name)
		configs[i] = c
	}
	return configs
}

// StartAll starts servers side by side, as the members of a new cluster must be, and waits until each is ready.
func StartAll(t testing.TB, configs []server.Config) []*Server {
	t.Helper()
	servers, failures := make([]*Server, len(configs)), make([]error, len(configs))
	var starting sync.WaitGroup
	for i, config := range configs {
		starting.Go(func() {
			servers[i], failures[i] = TryStart(t, config)
			if failures[i] == nil {
				failures[i] = servers[i].Node.AwaitReady(Context(t))
			}
		})
	}
	starting.Wait()
	if err := errors.Join(failures...); err != nil {
		t.Fatal(err)
	}
	if len(servers) > 2 {
		servers[0].AwaitReplicas(t)
	}
	return servers
}

// AwaitReplicas returns once the cluster can lose any member. A new member is ready before it has a copy of every stream.
func (s *Server) AwaitReplicas(t testing.TB) {
	t.Helper()
	timingtest.Eventually(t, "every replica is current", func() bool {
		return !slices.ContainsFunc(s.Node.Diagnose(t.Context()), func(c doctor.Check) bool { return c.Topic == doctor.Replicas && c.Verdict != doctor.OK })
	})
}
