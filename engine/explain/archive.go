package explain

import (
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// older looks in the archive, if there is one behind the history. After a failure the inquiry goes on without it,
// since a store that is down must not hide what the history knows.
func (t *inquiry) older(look func(*archive.Past) error) {
	if t.past != nil && t.err == nil && t.unread == nil {
		t.unread = look(t.past)
	}
}

// admitUnread says that the archive might have given another answer.
func (t *inquiry) admitUnread() {
	switch {
	case t.unread == nil:
	case wire.Is(t.err, events.NotFound):
		t.err = t.unread
	default:
		t.conclude("This may lack older records (%v)", t.unread)
	}
}

// runStarting finds a run by a start of its id. One in the history is taken without a look for older ones that start alike.
func (t *inquiry) runStarting(start string) (*projections.Run, error) {
	run, err := t.view.Run(t.ctx, t.project, events.RunID(start))
	if !wire.Is(err, events.NotFound) {
		return run, err
	}
	var runs []*projections.Run
	t.older(func(p *archive.Past) (err error) {
		runs, err = p.RunsStarting(t.ctx, t.project, start)
		return err
	})
	switch len(runs) {
	case 0:
		return nil, err
	case 1:
		return runs[0], nil
	}
	return nil, events.Problemf(events.Invalid, "", "more than one run's id starts with %q: %s and %s", start, runs[0].ID, runs[1].ID).Try("give more of the id")
}

// reruns lists the first few runs that repeat one.
func (t *inquiry) reruns(run *projections.Run) []events.RunID {
	ids, err := t.view.Reruns(t.ctx, run)
	t.fail(err)
	t.older(func(p *archive.Past) error {
		older, err := p.Reruns(t.ctx, run, events.MaxListedHosts)
		ids = append(older, slices.DeleteFunc(ids, func(id events.RunID) bool { return slices.Contains(older, id) })...)
		return err
	})
	return ids[:min(len(ids), events.MaxListedHosts)]
}

// olderCard finds a card that was closed before the history starts, or nil.
func (t *inquiry) olderCard(id events.CardID) (card *projections.Card) {
	if runID, step, opened := id.Step(); opened {
		if run := t.run(runID); run != nil && run.Step(step) != nil {
			return run.Card(run.Step(step))
		}
		return nil
	}
	t.older(func(p *archive.Past) (err error) {
		card, err = p.Card(t.ctx, t.project, id)
		return err
	})
	return card
}

// lateEvents are those of an archived run that came after its end.
func (t *inquiry) lateEvents(run *projections.Run) (entries []events.Entry) {
	subject := history.SubjectOf(&events.DispatchEnded{OfDispatch: events.OfDispatch{About: run.About()}})
	t.older(func(p *archive.Past) (err error) {
		entries, err = p.Trail(t.ctx, history.TrailQuery{Subject: subject, After: run.Commits[len(run.Commits)-1]}, nil)
		return err
	})
	return entries
}
