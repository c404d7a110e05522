package audit

import (
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// file is what an Auditor has when the journal is a file, or an archive alone.
type file struct {
	end    events.Head
	closer io.Closer
	// scratch holds the views that are made from the file when a question first needs them.
	scratch string
	made    history.View
	endsAt  time.Time
}

// Open returns the Auditor of an export or a backup. For it, now is the time of the last commit.
func Open(path string) (*Auditor, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a file; give one that `belfry audit export` or `belfry backup` wrote", path)
	}
	var source journal.Source
	f := new(file)
	if backup, err := journal.OpenBackup(path); err == nil {
		source, f.end, f.closer = backup, backup.Head, backup
	} else if !errors.Is(err, journal.ErrNotBackup) {
		return nil, err
	} else {
		export, err := openExport(func() (io.ReadCloser, error) { return os.Open(path) })
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		source, f.end, f.closer = export, export.Head, export
	}
	return Auditor{journal: &forward{Source: source}, now: func() time.Time { return f.endsAt }, file: f}.Reporting(nil), nil
}

// Close releases a file, and the views made from it.
func (a *Auditor) Close() (err error) {
	if a.file == nil {
		return nil
	}
	if a.made.History != nil {
		err = a.made.History.Close()
	}
	if f, isFile := a.journal.(*forward); isFile {
		f.rewind()
		err = errors.Join(err, a.closer.Close())
	}
	return errors.Join(err, os.RemoveAll(a.scratch))
}

// views returns the state and the history at the journal's end. A file is indexed for that, once.
func (a *Auditor) views(ctx context.Context) (view history.View, err error) {
	if a.server != nil {
		return a.view, nil
	}
	if a.made.History != nil {
		return a.made, nil
	}
	source, err := a.indexed(ctx)
	if err != nil {
		return view, err
	}
	state, base, err := history.Start(ctx, source)
	if err == nil && a.scratch == "" {
		a.scratch, err = os.MkdirTemp("", "belfry-audit-")
	}
	if err == nil {
		view.History, err = history.Open(ctx, history.Config{Dir: a.scratch, Journal: source})
	}
	if err != nil {
		return view, err
	}
	if err := a.fill(ctx, view.History, state, base); err != nil {
		return view, errors.Join(err, view.History.Close())
	}
	view.Read = func(_ context.Context, read func(*projections.State) error) error { return read(state) }
	a.made, a.endsAt = view, state.Position.At
	return view, nil
}

func (a *Auditor) fill(ctx context.Context, h *history.History, state *projections.State, base events.Head) error {
	if err := h.CatchUp(ctx, base.Seq); err != nil {
		return err
	}
	for commit, err := range a.decoded(ctx, base) {
		var finished projections.Finished
		if err == nil {
			finished, err = history.Fold(state, commit)
		}
		if err == nil {
			err = h.Add(ctx, commit, finished)
		}
		if err != nil {
			return err
		}
		a.report(commit.Seq, a.end.Seq)
	}
	return nil
}

// forward gives single commits from a source that can only be read in order. Asking in order costs one pass.
type forward struct {
	journal.Source
	next func() (journal.Commit, error, bool)
	stop func()
	last journal.Commit
}

func (f *forward) rewind() {
	if f.stop != nil {
		f.stop()
	}
	f.next, f.stop, f.last = nil, nil, journal.Commit{}
}

func (f *forward) Commit(ctx context.Context, seq uint64) (journal.Commit, error) {
	if f.next == nil || seq < f.last.Seq {
		f.rewind()
		var from events.Head
		if base, err := f.Base(ctx); err == nil {
			from = base.Head
			base.Close()
		}
		if seq <= from.Seq {
			return journal.Commit{}, journal.ErrTrimmed
		}
		f.next, f.stop = iter.Pull2(journal.NewChain(from).Commits(f.Messages(ctx, from.Seq)))
	}
	for f.last.Seq < seq {
		commit, err, more := f.next()
		if err != nil || !more {
			f.rewind()
			return journal.Commit{}, errors.Join(fmt.Errorf("commit %d cannot be read", seq), err)
		}
		f.last = commit
	}
	return f.last, nil
}
