package explain

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// inquiry reads the views for one answer. It keeps its first error, and after one every lookup finds nothing.
type inquiry struct {
	ctx     context.Context
	view    history.View
	project events.ProjectName
	now     time.Time
	err     error
	// past is nil without an archive, and unread is why it could not be read.
	past   *archive.Past
	unread error

	story wire.Story
	// eventsRead counts the events of runs that went into the story, and itemEventsRead those that were passed over.
	eventsRead, itemEventsRead int
}

// lookups bounds how many stories and lists of edits are put together at once, and so their memory.
var lookups = semaphore.NewWeighted(4)

// inquire answers about a project once it has a turn.
func inquire[T any](ctx context.Context, x Explainer, project events.ProjectName, turns *semaphore.Weighted, answer func(*inquiry) T) (none T, err error) {
	if err := turns.Acquire(ctx, 1); err != nil {
		return none, err
	}
	defer turns.Release(1)
	t := &inquiry{ctx: ctx, project: project}
	t.view, t.err = x.open(ctx)
	// A commit's time can be ahead of this server's clock.
	t.look(func(s *projections.State, _ *projections.Project) { t.now = timing.Later(x.now().UTC(), s.Position.At) })
	if t.err == nil {
		t.past, t.err = archive.PastOf(ctx, t.view.History)
	}
	if t.err != nil {
		return none, t.err
	}
	result := answer(t)
	return result, t.err
}

func (t *inquiry) fail(err error) {
	if t.err == nil {
		t.err = err
	}
}

func (t *inquiry) look(read func(*projections.State, *projections.Project)) {
	if t.err != nil {
		return
	}
	t.fail(t.view.Look(t.ctx, func(s *projections.State) {
		if p := s.Projects[t.project]; p != nil {
			read(s, p)
		} else {
			t.fail(NoProject(t.project))
		}
	}))
}

func (t *inquiry) trail(q history.TrailQuery) []events.Entry {
	if t.err != nil {
		return nil
	}
	entries, err := t.view.History.Trail(t.ctx, q)
	t.fail(err)
	t.older(func(p *archive.Past) (err error) {
		entries, err = p.Trail(t.ctx, q, entries)
		return err
	})
	return entries
}

// last returns a subject's latest entry of these types, up to and including a commit, or nil.
func (t *inquiry) last(subject history.Subject, seq uint64, types ...events.Type) *events.Entry {
	return only(t.trail(history.TrailQuery{Subject: subject, Types: types, Before: seq + 1, Limit: 1}))
}

// next returns a subject's first entry of these types after a commit, or nil.
func (t *inquiry) next(subject history.Subject, seq uint64, types ...events.Type) *events.Entry {
	return only(t.following(subject, seq, 1, types...))
}

func (t *inquiry) following(subject history.Subject, seq uint64, most int, types ...events.Type) []events.Entry {
	return t.trail(history.TrailQuery{Subject: subject, Types: types, After: seq, Limit: most, Oldest: true})
}

func only[T any](found []T) *T {
	if len(found) == 0 {
		return nil
	}
	return &found[0]
}

func lastOf[T any](all []T) *T { return only(all[max(0, len(all)-1):]) }

// first returns the first entry whose event is an E that fits, with that event, or two nils.
func first[E events.Event](entries []events.Entry, fits func(E) bool) (entry *events.Entry, event E) {
	at := slices.IndexFunc(entries, func(e events.Entry) bool { event, is := e.Event.(E); return is && fits(event) })
	if at < 0 {
		return nil, event
	}
	return &entries[at], entries[at].Event.(E)
}

// lastBy is the last commit made by a time, and its own time.
func (t *inquiry) lastBy(when time.Time) (uint64, time.Time) {
	seq, at, err := t.view.History.LastBy(t.ctx, when)
	t.fail(err)
	if t.past != nil && seq < t.past.Horizon {
		t.older(func(p *archive.Past) error {
			older, olderAt, err := p.LastBy(t.ctx, when)
			if older > seq {
				seq, at = older, olderAt
			}
			return err
		})
	}
	return seq, at
}

func (t *inquiry) seqAt(when time.Time) uint64 {
	seq, _ := t.lastBy(when)
	return seq
}

// run returns nil for a run of another project too.
func (t *inquiry) run(id events.RunID) *projections.Run {
	run, err := t.view.FindRun(t.ctx, id)
	t.fail(err)
	if run == nil {
		t.older(func(p *archive.Past) (err error) {
			run, err = p.Run(t.ctx, id)
			return err
		})
	}
	if run == nil || run.Project != t.project {
		return nil
	}
	return run
}

// latestRun returns the last run that a query matches and that began by a time, or nil.
func (t *inquiry) latestRun(q history.RunQuery, by time.Time) *projections.Run {
	q.Project, q.Before, q.Limit = t.project, projections.RunCursor{CreatedAt: by.Add(1)}, 1
	runs, _, err := t.view.Runs(t.ctx, q)
	t.fail(err)
	if len(runs) > 0 {
		return runs[0]
	}
	var older events.RunID
	t.older(func(p *archive.Past) (err error) {
		older, err = p.LatestRun(t.ctx, q, by)
		return err
	})
	return t.run(older)
}
