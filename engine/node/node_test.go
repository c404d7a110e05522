package node

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/broker"
	"github.com/belfry/belfry/projections"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// site is one NATS, on which a test starts any number of nodes.
type site struct {
	t      *testing.T
	ctx    context.Context
	broker *broker.Embedded
}

func newSite(t *testing.T) site {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(cancel)
	embedded := must(broker.Start(ctx, broker.Config{Name: "nats", Dir: t.TempDir(), Log: slog.New(slog.DiscardHandler)}))
	t.Cleanup(embedded.Stop)
	return site{t, ctx, embedded}
}

func (s site) start(config Config) *Node {
	config.Conn, config.Dir, config.Replicas = must(s.broker.Connect()), cmp.Or(config.Dir, s.t.TempDir()), 1
	config.Log, config.Getenv = slog.New(slog.DiscardHandler), func(string) string { return "" }
	s.t.Cleanup(config.Conn.Close)
	n := must(Start(s.ctx, config))
	s.t.Cleanup(func() { _ = n.Stop() })
	must(0, n.AwaitReady(s.ctx))
	return n
}

func (s site) projects(n *Node) (count int) {
	must(0, n.Read(s.ctx, func(state *projections.State) { count = len(state.Projects) }))
	return count
}

// Neither hears the other, so each believes that it leads until the fence says otherwise.
func TestALeaderThatLosesTheFenceStartsOverAndDecidesEachCommandOnce(t *testing.T) {
	s := newSite(t)
	rivals := []*Node{s.start(Config{Name: "ash", Sole: true}), s.start(Config{Name: "birch", Sole: true})}
	const each = 10
	var writers sync.WaitGroup
	for i, n := range rivals {
		writers.Go(func() {
			for k := range each {
				// A command decided twice would be refused the second time.
				if _, err := Submit(s.ctx, n, "tester", decide.CreateProject{Name: events.ProjectName(fmt.Sprintf("p%d-%d", i, k))}); err != nil {
					t.Error(err)
				}
			}
		})
	}
	writers.Wait()
	if got := s.projects(s.start(Config{Name: "cedar", Sole: true})); got != 1+2*each {
		t.Errorf("the journal has %d projects, want %d", got, 1+2*each)
	}
}

func TestADeposedLeaderGivesNoStaleAnswer(t *testing.T) {
	s := newSite(t)
	deposed := s.start(Config{Name: "ash"})
	must(Submit(s.ctx, deposed, "tester", decide.SaveScript{Project: "default", Name: "a/b", Source: "one"}))
	usurper := s.start(Config{Name: "birch", Sole: true})
	must(Submit(s.ctx, usurper, "tester", decide.SaveScript{Project: "default", Name: "a/b", Source: "two"}))
	must(0, usurper.Stop())

	// By its own state this changes nothing, so no fence would stop it from saying so.
	must(Submit(s.ctx, deposed, "tester", decide.SaveScript{Project: "default", Name: "a/b", Source: "one"}))
	must(0, deposed.Read(s.ctx, func(state *projections.State) {
		if source := state.Projects["default"].Scripts["a/b"].Source; source != "one" {
			t.Errorf("the script is %q", source)
		}
	}))
}

type fastClock struct{ systemClock }

func (c fastClock) Now() time.Time { return c.systemClock.Now().Add(2 * leapLimit) }

func TestANodeWhoseClockIsDaysOffTheOthersHoldsFiringWhenItLeads(t *testing.T) {
	s := newSite(t)
	leader, wrong := s.start(Config{Name: "ash"}), s.start(Config{Name: "birch", Clock: fastClock{}})
	if needs := wrong.Needs(); len(needs) == 0 || needs[len(needs)-1].Kind != NeedServerClock {
		t.Errorf("it needs %+v", needs)
	}
	// A newer generation defers to it, and is still there to be compared with.
	s.start(Config{Name: "cedar", Generation: Generation + 1})
	must(0, leader.Stop())
	must(Submit(s.ctx, wrong, "tester", decide.CreateProject{Name: "shop"}))
	must(0, wrong.Read(s.ctx, func(state *projections.State) {
		if state.Hold == nil || state.Hold.Reason != events.HoldClockLeap {
			t.Errorf("%s leads, and the hold is %+v", state.Leader.Node, state.Hold)
		}
	}))
}

func TestTheLaterOfTwoNodesWithOneNameStops(t *testing.T) {
	s := newSite(t)
	first, second := s.start(Config{Name: "ash"}), s.start(Config{Name: "ash"})
	<-second.Done()
	if err := second.Stop(); err == nil || !strings.Contains(err.Error(), "--name") {
		t.Errorf("it ended with %v", err)
	}
	must(Submit(s.ctx, first, "tester", decide.CreateProject{Name: "shop"}))
}

func TestAMemberThatWasPausedIsNotBelievedAtFirst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := peers{pauses: map[events.NodeName]*pauseWatch{}}
		p.noteAwake("ash")
		time.Sleep(heartbeatEvery)
		if !p.credible("ash") {
			t.Error("a member that beats is doubted")
		}
		time.Sleep(5 * time.Second)
		for woke := time.Now(); time.Since(woke) <= journal.QuorumWindow; time.Sleep(heartbeatEvery) {
			if p.credible("ash") {
				t.Fatalf("it is believed %s after it woke", time.Since(woke))
			}
			p.noteAwake("ash")
		}
		time.Sleep(2 * heartbeatEvery)
		if !p.credible("ash") {
			t.Error("it is still doubted")
		}
	})
}
