package node

import (
	"bytes"
	"context"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections/history"
)

// feedWriter copies commits to the public feed while this node leads. The feed's own last message is its cursor.
type feedWriter struct {
	node    *Node
	backlog *backlog
	fed     atomic.Uint64 // the last commit in the feed
}

func (f *feedWriter) offer(commit journal.Commit) {
	if commit.First == commit.Seq {
		f.backlog.offer(Committed{Commit: history.Commit{Commit: commit}})
	}
}

func (f *feedWriter) run(ctx context.Context) {
	defer f.backlog.takeAll()
	n := f.node
	var feed *journal.Feed
	var err error
	for failures := 0; ctx.Err() == nil; {
		n.readers.burst.waitOut(ctx, readerDelay, nil)
		last, changed := n.Changed()
		var inMemory []journal.Commit
		for _, c := range f.backlog.takeAll() {
			inMemory = append(inMemory, c.Commit.Commit)
		}
		if feed == nil {
			feed, err = n.journal.OpenFeed(ctx, "belfry.events.>", FeedSubject)
		}
		if err == nil {
			err = feed.Advance(ctx, last, func() { n.readers.burst.waitOut(ctx, 0, nil) }, inMemory...)
		}
		if err != nil {
			// The first failures are usually the last leader still feeding, or an election.
			failures++
			if failures%100 == 20 {
				n.log.Warn("the public feed is behind; trying again", "error", err)
			}
			feed = nil
			timing.Sleep(ctx, 250*time.Millisecond)
			continue
		}
		failures = 0
		f.fed.Store(feed.Position().Seq)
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
