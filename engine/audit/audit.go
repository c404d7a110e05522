// Package audit reads the journal itself: it replays, verifies, searches and exports it.
// It only reads, and works alike on a server and on a file.
package audit

import (
	"context"
	"iter"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/explain"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// Auditor answers from one journal. A server's is safe for concurrent use.
type Auditor struct {
	explain.Explainer
	journal history.Journal
	now     func() time.Time
	// progress hears how far a read of the journal has come.
	progress func(wire.Progress)
	dropper  textDropper
	*server
	*file
	*archived
}

// server is what an Auditor has when the journal is live.
type server struct {
	view      history.View
	live      *journal.Journal
	snapshots journal.SnapshotDir
}

var (
	// replays lets one go on at a time in a server, since each takes a core and a second copy of the state.
	replays = semaphore.NewWeighted(1)
	// searches bounds how many batches of the journal are in memory for lists and streams of events.
	searches = semaphore.NewWeighted(4)
)

// Live returns the Auditor of a running server. The snapshots in the directory, if there are any, shorten replays.
func Live(view history.View, j *journal.Journal, snapshots journal.SnapshotDir, now func() time.Time) *Auditor {
	return Auditor{journal: j, now: now, server: &server{view, j, snapshots}}.Reporting(nil)
}

// Reporting returns an Auditor that tells progress how far its long reads have come.
func (a Auditor) Reporting(progress func(wire.Progress)) *Auditor {
	a.progress, a.Explainer = progress, explain.Opening(a.views, func() time.Time { return a.now() })
	return &a
}

func (a *Auditor) report(done, total uint64) {
	if a.progress != nil {
		a.progress(wire.Progress{Done: done, Total: total})
	}
}

// Access is what a caller may see.
type Access struct {
	// Everything is for a server admin, or someone who holds a copy of the journal.
	Everything bool
	// Roles are otherwise the caller's.
	Roles events.Roles
}

// head is the last commit that was acknowledged before the call. A file's may be unknown, and then it is zero.
func (a *Auditor) head(ctx context.Context) (events.Head, error) {
	if a.server == nil {
		return a.end, nil
	}
	err := a.view.Look(ctx, func(*projections.State) {})
	for err == nil {
		// A rebuild can empty the view at any time.
		if head := a.view.History.Head(); head.Seq > 0 {
			return head, a.view.History.Wait(ctx, head.Seq)
		}
		err = a.view.History.Wait(ctx, 1)
	}
	return events.Head{}, err
}

// decoded yields the commits after from. On a server it keeps to one core, and leaves the rest for firing.
func (a *Auditor) decoded(ctx context.Context, from events.Head) iter.Seq2[history.Commit, error] {
	return func(yield func(history.Commit, error) bool) {
		if a.server == nil {
			history.Commits(ctx, a.journal, from)(yield)
			return
		}
		for raw, err := range journal.NewChain(from).Commits(a.journal.Messages(ctx, from.Seq)) {
			var commit history.Commit
			if err == nil {
				commit, err = history.DecodeOne(raw)
			}
			if !yield(commit, err) || err != nil {
				return
			}
		}
	}
}

// base is the commit after which the journal's record starts.
func (a *Auditor) base(ctx context.Context) (journal.SnapshotHeader, error) {
	return journal.BaseHeader(ctx, a.journal)
}

// Rebuild makes a server's history anew from the journal.
func (a *Auditor) Rebuild(ctx context.Context) (wire.Rebuilt, error) {
	if err := replays.Acquire(ctx, 1); err != nil {
		return wire.Rebuilt{}, err
	}
	defer replays.Release(1)
	h := a.view.History
	total, result := h.Head().Seq, make(chan error, 1)
	go func() { result <- h.Rebuild(ctx) }()
	for ticks := time.Tick(100 * time.Millisecond); ; {
		select {
		case err := <-result:
			return wire.Rebuilt{Head: h.Head()}, err
		case <-ticks:
			a.report(h.Head().Seq, total)
		}
	}
}
