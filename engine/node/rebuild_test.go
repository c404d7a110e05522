package node

import (
	"context"
	"flag"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

var backlogEvents = flag.Uint64("backlog", 0, "how many events wait for the history; by default a few thousand, under a bound lowered to match")

// gated holds up whoever asks for its error. A rebuild does that once it has locked the history.
type gated struct {
	context.Context
	wait func()
}

func (g gated) Err() error {
	g.wait()
	return g.Context.Err()
}

func TestTheLeaderFiresWhileALongBacklogWaitsForTheHistory(t *testing.T) {
	s := newSite(t)
	if *backlogEvents > 0 {
		s.ctx = t.Context()
	}
	n := s.start(Config{Name: "ash", Sole: true})
	b, waiting := n.readers.history, *backlogEvents
	if waiting == 0 {
		b.mu.Lock()
		b.limit, waiting = 64<<10, 3000
		b.mu.Unlock()
	}
	ids := s.finishRuns(n, 1)
	must(n.View().Run(s.ctx, home, ids[0]))

	stalled, resume, rebuilt := make(chan struct{}), make(chan struct{}), make(chan error, 1)
	stall, letGo := sync.OnceFunc(func() { close(stalled); <-resume }), sync.OnceFunc(func() { close(resume) })
	defer letGo()
	go func() { rebuilt <- n.history.Rebuild(gated{s.ctx, stall}) }()
	<-stalled
	stalledAt := n.history.Head().Seq

	var slowest time.Duration
	for round := 0; !s.holds(n, func(*projections.State) bool { return n.replica.head.Events >= waiting }); round++ {
		must(0, <-s.enqueue(n, home, func(e *decide.Engine) error {
			for range 200 {
				ids = append(ids, must(decide.Do(e, "tester", decide.RunTarget{Project: home, Target: someWork})))
			}
			return nil
		}).done)
		name, began := events.ScheduleName(fmt.Sprint("due-", round)), time.Now()
		must(Submit(s.ctx, n, "tester", dueNow(n, name, someWork)))
		s.until("it has fired", func() bool { return s.holds(n, func(state *projections.State) bool { return hasFired(state, name) }) })
		slowest = max(slowest, time.Since(began))
		must(0, n.Ready(s.ctx))
	}
	b.mu.Lock()
	if b.bytes > b.limit && len(b.commits) > 1 || n.history.Head().Seq != stalledAt {
		t.Errorf("%d bytes wait for a history that is at commit %d", b.bytes, n.history.Head().Seq)
	}
	t.Logf("%d runs wait, %d bytes of them in memory; the slowest fire took %s", len(ids), b.bytes, slowest)
	b.mu.Unlock()

	letGo()
	must(0, <-rebuilt)
	s.until("the history has caught up", func() bool {
		return s.holds(n, func(state *projections.State) bool { return n.history.Head().Seq == state.Position.Seq })
	})
	for _, id := range ids {
		must(n.View().Run(s.ctx, home, id))
	}
}
