package node

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
)

// The history and the feed follow the commits at a distance, so that they take no core from a fire.
const (
	// gather lets a lone fire reach its host first, and small commits be handled together.
	gather = 10 * time.Millisecond
	// A commit of rushEvents or more is part of a burst, which is over rushTail after the last such commit.
	rushEvents = 400
	rushTail   = 100 * time.Millisecond
	// rushLimit is the longest that a burst keeps them waiting. Past it, the burst is the normal load.
	rushLimit = 2 * time.Second
)

// rush knows whether a burst of fires is going on.
type rush struct {
	mu           sync.Mutex
	began, until time.Time
}

// note takes a commit of count events.
func (r *rush) note(count int) {
	if count < rushEvents {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	now := time.Now()
	if now.After(r.until) {
		r.began = now
	}
	r.until = now.Add(rushTail)
}

func (r *rush) left() time.Duration {
	r.mu.Lock()
	defer r.mu.Unlock()
	return min(time.Until(r.until), time.Until(r.began.Add(rushLimit)))
}

// giveWay waits for at least least, and then until no burst is going on. It ends early if wanted is nudged.
func (r *rush) giveWay(ctx context.Context, least time.Duration, wanted nudge) {
	for wait := max(least, r.left()); wait > 0; wait = r.left() {
		select {
		case <-time.After(wait):
		case <-wanted:
			return
		case <-ctx.Done():
			return
		}
	}
}

// maxPendingEvents bounds the memory of what awaits the history. Past it, the loop waits.
const maxPendingEvents = 400_000

// pending is a commit for the history, or a sequence for it to catch up to by itself.
type pending struct {
	Committed
	news    bool // not replayed from before a reload
	catchUp uint64
}

// archive is the queue between the loop and the history.
type archive struct {
	mu            sync.Mutex
	queue         []pending
	events        atomic.Int64
	written       mark // counts the pendings that are done
	added, wanted nudge
}

func (a *archive) add(p pending) {
	a.mu.Lock()
	a.queue = append(a.queue, p)
	a.mu.Unlock()
	a.events.Add(int64(len(p.Events)))
	a.added.send()
}

func (a *archive) take() (queue []pending) {
	a.mu.Lock()
	defer a.mu.Unlock()
	queue, a.queue = a.queue, nil
	return queue
}

// hurry says that someone is waiting for the history.
func (a *archive) hurry() {
	a.mu.Lock()
	defer a.mu.Unlock()
	if len(a.queue) > 0 {
		a.wanted.send()
	}
}

func (a *archive) awaitRoom(ctx context.Context) error {
	for done := a.written.get(); a.events.Load() > maxPendingEvents; done = a.written.get() {
		a.hurry()
		if err := a.written.reach(ctx, done+1); err != nil {
			return err
		}
	}
	return nil
}

func (n *Node) writeHistory(ctx context.Context) error {
	for {
		select {
		case <-n.archive.added:
		case <-ctx.Done():
			return nil
		}
		n.rush.giveWay(ctx, gather, n.archive.wanted)
		queue := n.archive.take()
		for i, p := range queue {
			queue[i] = pending{}
			if observers := n.observers.Load(); observers != nil && p.news {
				for _, observe := range *observers {
					observe(p.Committed)
				}
			}
			if err := n.addToHistory(ctx, p); err != nil {
				return err
			}
			n.archive.events.Add(-int64(len(p.Events)))
			n.archive.written.raise(n.archive.written.get() + 1)
		}
	}
}

// addToHistory keeps trying, since the view mends itself and a full disk can be emptied.
func (n *Node) addToHistory(ctx context.Context, p pending) error {
	for {
		var err error
		if p.Seq == 0 {
			err = n.history.CatchUp(ctx, p.catchUp)
		} else {
			err = n.history.Add(ctx, p.Commit, p.Finished)
		}
		if _, damaged := errors.AsType[*journal.DamageError](err); damaged || err == nil || ctx.Err() != nil {
			return err
		}
		n.log.Warn("cannot write the history of finished runs; trying again", "error", err)
		timing.Sleep(ctx, 5*time.Second)
	}
}

func (n *Node) openFeed(ctx context.Context) (*journal.Feed, error) {
	return n.journal.OpenFeed(ctx, "belfry.events.>", FeedSubject)
}

// mostUnfed bounds the commits kept at hand for the feed, which reads the rest from the journal.
const mostUnfed = 256

// keepForFeed is for the loop, the only sender.
func (t *term) keepForFeed(commit journal.Commit) {
	if commit.First == commit.Seq && len(t.unfed) < mostUnfed {
		t.unfed <- commit
	}
}

// publishFeed runs on the leader until ctx ends.
func (n *Node) publishFeed(ctx context.Context, unfed <-chan journal.Commit) {
	var feed *journal.Feed
	var err error
	for failures := 0; ctx.Err() == nil; {
		n.rush.giveWay(ctx, gather, nil)
		last, changed := n.Changed()
		var atHand []journal.Commit
		for range len(unfed) {
			atHand = append(atHand, <-unfed)
		}
		if feed == nil {
			feed, err = n.openFeed(ctx)
		}
		if err == nil {
			err = feed.Advance(ctx, last, func() { n.rush.giveWay(ctx, 0, nil) }, atHand...)
		}
		if err != nil {
			// The first failures are usually the last leader still feeding, or an election.
			if failures++; failures%100 == 20 {
				n.log.Warn("the public feed is behind; trying again", "error", err)
			}
			feed = nil
			timing.Sleep(ctx, 250*time.Millisecond)
			continue
		}
		failures = 0
		n.fed.Store(feed.Position().Seq)
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// FeedSubject reads just the start of a line: its type, and then its project if it has one.
func FeedSubject(line []byte) string {
	kind, _ := events.LineType(line) // The state has applied this line, so its type is known.
	var project []byte
	if rest, has := bytes.CutPrefix(line[min(len(line), len(`{"type":""`)+len(kind)):], []byte(`,"project":"`)); has {
		project, _, _ = bytes.Cut(rest, []byte(`"`))
	}
	return events.FeedSubject(events.ProjectName(project), kind)
}
