package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

// finishRuns starts runs that no host can take, so each ends in its own commit.
func (s site) finishRuns(n *Node, count int) (ids []events.RunID) {
	for range count {
		ids = append(ids, must(Submit(s.ctx, n, "tester", decide.RunTarget{Project: home, Target: someWork})))
	}
	return ids
}

func TestStalledReadersStopNothingHoldLittleAndThenMissNothing(t *testing.T) {
	s := newSite(t)
	n := s.start(Config{Name: "ash", Sole: true})
	want := s.finishRuns(n, 3)
	// The observer will start from this snapshot, and not from the journal's start.
	if !n.snapshots.save(s.ctx) {
		t.Fatal("no snapshot was saved")
	}

	const limit = 4 << 10
	b := n.readers.observed
	b.mu.Lock()
	b.limit = limit
	b.mu.Unlock()
	resume, finished := make(chan struct{}), make(chan events.RunID, 100)
	var seen uint64
	n.Observe(func(c Committed) {
		if len(c.Finished.Runs) > 0 && len(finished) == 4 {
			<-resume
		}
		seen += uint64(len(c.Events))
		if seen != c.Head.Events {
			t.Errorf("by commit %d it has seen %d events of %d", c.Seq, seen, c.Head.Events)
		}
		for _, run := range c.Finished.Runs {
			finished <- run.ID
		}
	})
	want = append(want, s.finishRuns(n, 2)...)
	s.until("the observer has stalled", func() bool { return len(finished) == 4 })
	want = append(want, s.finishRuns(n, 20)...)
	b.mu.Lock()
	if b.bytes > limit || !b.lagging {
		t.Errorf("%d bytes wait for it", b.bytes)
	}
	b.mu.Unlock()
	must(n.View().Run(s.ctx, home, want[len(want)-1])) // The history did not wait for the observer.

	close(resume)
	want = append(want, s.finishRuns(n, 5)...)
	s.until("it has caught up", func() bool { return len(finished) == len(want) && !b.isLagging() })
	for _, id := range want {
		if got := <-finished; got != id {
			t.Fatalf("it saw run %s in place of %s", got, id)
		}
	}
}

func TestADeletedHistoryIsRebuiltThoughTheSnapshotIsAheadOfIt(t *testing.T) {
	s := newSite(t)
	config := Config{Name: "ash", Sole: true, Dir: t.TempDir()}
	n := s.start(config)
	ids := s.finishRuns(n, 5)
	must(0, errors.Join(n.Stop(), os.RemoveAll(filepath.Join(config.Dir, HistoryDir))))
	n = s.start(config)
	for _, id := range append(ids, s.finishRuns(n, 5)...) {
		must(n.View().Run(s.ctx, home, id))
	}
	if len(n.Snapshots().Paths()) != 1 {
		t.Errorf("the snapshots are %v", n.Snapshots().Paths())
	}
}

func TestAWriterWaitsForTheReadsInProgressAndNotForTheQueue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const read = 3 * time.Millisecond
		lock := newStateLock()
		var readers sync.WaitGroup
		for range 1000 {
			readers.Go(func() {
				must(0, lock.read(func() (context.Context, func()) { return t.Context(), func() {} }, func() error {
					time.Sleep(read)
					return nil
				}))
			})
		}
		for range 10 {
			synctest.Wait()
			began := time.Now()
			must(0, lock.write(t.Context(), func() error { return nil }))
			if waited := time.Since(began); waited > readersTurn+read {
				t.Errorf("it waited %s", waited)
			}
		}
		readers.Wait()
	})
}

func TestAFairQueueServesSendersInTurnAndBoundsEach(t *testing.T) {
	q := newFairQueue[byte, string](3)
	var refused, served []string
	for _, item := range []string{"a1", "a2", "a3", "a4", "b1", "c1", "b2"} {
		if !q.push(item[0], item) {
			refused = append(refused, item)
		}
	}
	for !q.empty() {
		served = append(served, q.pop())
	}
	if got := fmt.Sprint(served, refused); got != "[a1 b1 c1 a2 b2 a3] [a4]" {
		t.Error(got)
	}
}
