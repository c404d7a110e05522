package server_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/auth"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/fsutil"
	"github.com/belfry/belfry/internal/timing/timingtest"
)

// leaderOf returns the index of the server that leads.
func leaderOf(t *testing.T, servers []running) (at int) {
	t.Helper()
	timingtest.Eventually(t, "a server leads", func() bool {
		at = slices.IndexFunc(servers, func(s running) bool { return s.Node.Ready(t.Context()) == nil && s.Node.Status().Leading })
		return at >= 0
	})
	return at
}

func restart(t *testing.T, s running, change func(*server.Config)) running {
	t.Helper()
	check(s.Stop())
	config := s.Config
	config.HTTP = "127.0.0.1:0"
	change(&config)
	s = servertest.StartAll(t, []server.Config{config})[0]
	s.AwaitReplicas(t)
	return s
}

func TestAnyMemberTakesWritesAndEveryMemberReadsThem(t *testing.T) {
	t.Parallel()
	servers := servertest.StartAll(t, servertest.ClusterConfigs(t, nil))
	for i := range 30 {
		name := events.ProjectName(fmt.Sprint("p", i))
		do(t, servers[i%3], decide.CreateProject{Name: name})
		if !hasProject(t, servers[(i+1+i/3%2)%3], name) {
			t.Fatalf("%s was acknowledged, and another member lacks it", name)
		}
	}
	follower := servers[(leaderOf(t, servers)+1)%3]
	_, err := try(t, follower, decide.CreateProject{Name: "p0"})
	if problem, _ := errors.AsType[*events.Problem](err); problem == nil || problem.Kind != events.Conflict {
		t.Errorf("a refusal came through a follower as %v", err)
	}
	// Random text does not compress, so this travels in several parts.
	var source strings.Builder
	for source.Len() < 450<<10 {
		source.WriteString(events.NewTokenSecret())
	}
	if script := do(t, follower, decide.SaveScript{Project: "p0", Name: "a/b", Source: source.String()}); script.Source != source.String() {
		t.Error("a large script came back changed")
	}

	secret := events.NewTokenSecret()
	token := do(t, servers[0], decide.CreateToken{Project: "p0", Name: "clerk", Role: events.RoleViewer, Hash: events.HashToken(secret)})
	clerk := visit(t, servers[1].NATS, nats.Token(secret))
	must(servers[2].Node.Authenticate(t.Context(), servers[0].Token))
	do(t, servers[2], decide.RevokeToken{ID: token.ID})
	<-clerk.closed

	// A member that is lost for good is replaced by an empty one of its name.
	host := withHost(t, servers...)
	lost := leaderOf(t, servers)
	fire(t, servers[lost], "before")
	check(servers[lost].Stop())
	other := servers[(lost+1)%3]
	timingtest.Eventually(t, "Needs you names the lost member", func() bool { return needs(other, node.NeedServerDown) })
	fire(t, other, "without")
	timingtest.Eventually(t, "its replica of the output is named", func() bool {
		return slices.Contains(other.Node.Journal().Lagging(t.Context()), string(servers[lost].Config.Name)+" for "+journal.OutputStream)
	})
	replaced := restart(t, servers[lost], func(c *server.Config) { c.Dir = t.TempDir() })
	fire(t, replaced, "after")
	if run := finishedRun(t, replaced, "before"); logOf(t, replaced, run) != "hello\n" || len(host.received()) != 3 {
		t.Errorf("%d dispatches, and the first printed %q", len(host.received()), logOf(t, replaced, run))
	}
}

func TestTheSecretIsRotatedAndTheReleaseUpgradedOneMemberAtATime(t *testing.T) {
	t.Parallel()
	const old, fresh = "the old secret", "the new secret"
	env := map[string]string{server.SecretVariable: old, server.NextSecretVariable: fresh}
	servers := servertest.StartAll(t, servertest.ClusterConfigs(t, maps.Clone(env)))
	oldToken := servers[0].Token
	host := withHost(t, servers...)
	for i := range servers {
		servers[i] = restart(t, servers[i], func(c *server.Config) {
			c.Getenv = servertest.Config(t, map[string]string{server.SecretVariable: fresh, server.PreviousSecretVariable: old}).Getenv
			c.Generation = node.Generation + 1
		})
		fire(t, servers[i], events.ScheduleName(fmt.Sprint("step", i)))
		// While an older member is left, it leads, so nothing is written that it cannot read.
		if leader := leaderOf(t, servers); i < 2 && leader <= i {
			t.Errorf("with %d members upgraded, upgraded member %d leads", i+1, leader)
		}
	}
	if _, err := servers[1].Node.Authenticate(t.Context(), oldToken); !errors.Is(err, auth.ErrBadToken) || len(host.received()) != 3 {
		t.Errorf("%d dispatches; the admin token of the old secret: %v", len(host.received()), err)
	}
}

func TestOneServerBecomesThreeAndTheLastOfThreeBecomesOne(t *testing.T) {
	t.Parallel()
	configs := servertest.ClusterConfigs(t, nil)
	must(server.StageRestore(t.Context(), fixture("backup"), configs[2].Dir))
	servers := servertest.StartAll(t, configs)
	if info := must(servers[0].Node.Journal().Info(t.Context())); info.Replicas != 3 || hold(t, servers[0]) != events.HoldRestore || !hasProject(t, servers[1], "shop") {
		t.Fatalf("the journal is %+v, and the hold %q", info, hold(t, servers[0]))
	}
	do(t, servers[0], decide.CreateProject{Name: "clustered"})
	survivor := servers[1]
	survivor.AwaitReplicas(t)
	for _, s := range servers {
		check(s.Stop())
	}

	alone := servertest.Config(t, nil)
	alone.Dir = survivor.Data
	_, err := servertest.TryStart(t, alone)
	wantError(t, err, "cluster member", "belfry backup")

	file := filepath.Join(t.TempDir(), "backup")
	check(fsutil.Replace(file, func(w io.Writer) error {
		return server.BackUpStopped(servertest.Context(t), w, survivor.Data, t.TempDir(), slog.Default())
	}))
	alone.Dir = t.TempDir()
	must(server.StageRestore(t.Context(), file, alone.Dir))
	s := servertest.StartWith(t, alone)
	if !hasProject(t, s, "clustered") || logOf(t, s, finishedRun(t, s, "first")) != "hello\n" {
		t.Error("the survivor's backup has lost something")
	}
}

func TestWithoutAQuorumNothingIsAcknowledgedAndWithOneAgainAllCarriesOn(t *testing.T) {
	t.Parallel()
	servers := servertest.StartAll(t, servertest.ClusterConfigs(t, nil))
	host := withHost(t, servers...)
	at := leaderOf(t, servers)
	alone, second, third := servers[at], servers[(at+1)%3], servers[(at+2)%3]
	check(errors.Join(second.Stop(), third.Stop()))

	ctx, cancel := context.WithTimeout(t.Context(), time.Second)
	defer cancel()
	if _, err := node.Submit(ctx, alone.Node, "tester", once("doubtful", time.Now())); err == nil {
		t.Fatal("one member of three acknowledged a write")
	}
	if alone.Node.Ready(t.Context()) == nil || len(host.received()) != 0 {
		t.Fatalf("it is ready, or has sent %d dispatches that are in no journal", len(host.received()))
	}

	second.Config.HTTP = "127.0.0.1:0"
	fire(t, servertest.StartAll(t, []server.Config{second.Config})[0], "after")
}
