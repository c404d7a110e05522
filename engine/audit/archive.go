package audit

import (
	"context"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections/history"
)

// archived is what an Auditor has when it reads an archive.
type archived struct {
	archive *archive.Archive
	// horizon is the last commit for which it turns there.
	horizon uint64
}

// OpenArchive returns the Auditor of an archive as it stands. For it, now is the time of the last commit.
func OpenArchive(ctx context.Context, from *archive.Archive) (*Auditor, error) {
	whole, err := from.Whole(ctx)
	if err != nil {
		return nil, err
	}
	f := &file{end: whole.End}
	return Auditor{journal: whole, now: func() time.Time { return f.endsAt }, file: f, archived: &archived{from, whole.End.Seq}}.Reporting(nil), nil
}

// FromStart returns a server's Auditor that reads the archive for what the journal has trimmed.
func (a *Auditor) FromStart(ctx context.Context) (*Auditor, error) {
	return a.ReachingBack(ctx, wire.Moment{Seq: 1})
}

// ReachingBack is FromStart if any of the moments has been trimmed. Other questions then need no working store.
func (a *Auditor) ReachingBack(ctx context.Context, moments ...wire.Moment) (*Auditor, error) {
	joined, _ := a.view.History.Journal().(archive.Joined)
	if joined.Archive == nil {
		return a, nil
	}
	base, err := a.base(ctx)
	trimmed := func(m wire.Moment) bool {
		return m.Seq != 0 && m.Seq <= base.Head.Seq || !m.At.IsZero() && !m.At.After(base.At)
	}
	if err != nil || !slices.ContainsFunc(moments, trimmed) {
		return a, err
	}
	reaching := *a
	reaching.archived = &archived{joined.Archive, base.Head.Seq}
	reaching.journal, err = joined.Whole(ctx)
	return &reaching, err
}

// seqAt is the last commit made by a time, for a server or an archive.
func (a *Auditor) seqAt(ctx context.Context, t time.Time) (seq uint64, err error) {
	if a.server != nil {
		seq, err = a.view.History.SeqAt(ctx, t)
	}
	if err != nil || a.archived == nil || seq >= a.horizon {
		return seq, err
	}
	commit, err := a.archive.LastBy(ctx, t, a.horizon)
	return commit.Seq, err
}

// between yields the messages after a sequence, and stops at last if the journal can be read at random.
func (a *Auditor) between(ctx context.Context, after, last uint64) journal.Messages {
	if j, ok := a.journal.(interface {
		Between(ctx context.Context, after, last uint64) journal.Messages
	}); ok {
		return j.Between(ctx, after, last)
	}
	return a.journal.Messages(ctx, after)
}

// firstCommitOf is where the events of the run with exactly this id start, or zero if that is not known.
func (a *Auditor) firstCommitOf(ctx context.Context, id events.RunID) uint64 {
	// After an error, the search for them is only longer.
	view, err := a.views(ctx)
	if err != nil {
		return 0
	}
	run, _ := view.FindRun(ctx, id)
	if run == nil && a.archived != nil {
		if past, _ := archive.PastOf(ctx, view.History); past != nil {
			run, _ = past.Run(ctx, id)
		}
	}
	if run == nil || len(run.Commits) == 0 {
		return 0
	}
	return run.Commits[0]
}

// indexed is the part of a file or an archive that its views are made from.
func (a *Auditor) indexed(ctx context.Context) (history.Journal, error) {
	if whole, ok := a.journal.(archive.Span); ok {
		return whole.Recent(ctx)
	}
	return a.journal, nil
}
