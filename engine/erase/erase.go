// Package erase removes the output and files of runs whose erasure is on record.
package erase

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// Eraser is safe for concurrent use, also with those of other servers.
type Eraser struct {
	view   history.View
	output *journal.Output
	files  *journal.Files
	// turn keeps two erasures from each storing again what the other is to remove.
	turn *semaphore.Weighted
}

// New returns the Eraser of one server.
func New(view history.View, output *journal.Output, files *journal.Files) *Eraser {
	return &Eraser{view, output, files, semaphore.NewWeighted(1)}
}

// clockSlack allows for a stream whose server has another time than the leader had.
const clockSlack = 5 * time.Minute

// Remove writes over all that is stored of a run's output and files. It is harmless to repeat.
func (e *Eraser) Remove(ctx context.Context, run *projections.Run, progress func(done, total int)) error {
	if err := e.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer e.turn.Release(1)
	chosen := func(dispatch events.DispatchID) bool {
		id, _ := dispatch.Parts()
		return id == run.ID || slices.ContainsFunc(run.Pings, func(ping events.Ping) bool { return ping.Output != "" && ping.Output == dispatch })
	}
	records, err := e.view.History.OutputRecords(ctx, run)
	if err != nil {
		return err
	}
	chunks, err := e.chunksOf(ctx, run, chosen)
	if err != nil {
		return err
	}
	count := 0
	done := func() {
		count++
		progress(count, len(records)+len(chunks))
	}
	if err := errors.Join(e.output.Erase(ctx, records, chosen, done), e.files.Erase(ctx, chunks, done)); err != nil {
		return err
	}
	return e.view.History.NoteRemoved(ctx, run, slices.Max(append(records, 0)))
}

// chunksOf lists a run's chunks oldest first, so that an archive's last, which names its others, goes after them.
// Files that a rerun carried over belong to the earlier run, and stay.
func (e *Eraser) chunksOf(ctx context.Context, run *projections.Run, chosen func(events.DispatchID) bool) ([]uint64, error) {
	seqs, err := e.files.Find(ctx, run.CreatedAt.Add(-clockSlack), run.FinishedAt.Add(clockSlack), chosen)
	for _, step := range run.Steps {
		if step.Files == nil || !chosen(step.Files.Dispatch) || err != nil {
			continue
		}
		last, unread := e.files.Get(ctx, hostproto.FileChunk{Of: step.Files.Dispatch, Seq: step.Files.Seq})
		if unread == nil {
			seqs = append(seqs, step.Files.Seq)
		}
		for i := 0; i < len(last.Earlier) && err == nil; i++ {
			// A host wrote the list, so each chunk is checked to be its own.
			if _, err = e.files.Get(ctx, hostproto.FileChunk{Of: last.Dispatch, Seq: last.Earlier[i]}); err == nil {
				seqs = append(seqs, last.Earlier[i])
			} else if errors.Is(err, journal.ErrFilesGone) {
				err = nil
			}
		}
		if unread != nil && !errors.Is(unread, journal.ErrFilesGone) {
			err = unread
		}
	}
	slices.Sort(seqs)
	return slices.Compact(seqs), err
}

// RemovePending finishes the erasures that a crash or a lost connection cut short, and removes output that came after one.
func (e *Eraser) RemovePending(ctx context.Context) error {
	ids, err := e.view.History.Unremoved(ctx)
	for _, id := range ids {
		run, failed := e.view.FindRun(ctx, id)
		if failed == nil && run != nil && run.Erased != nil {
			failed = e.Remove(ctx, run, func(int, int) {})
		}
		err = errors.Join(err, failed)
	}
	return err
}

const checkEvery = 30 * time.Second

// Run calls RemovePending from time to time, until ctx ends.
func (e *Eraser) Run(ctx context.Context, log *slog.Logger) error {
	for timing.Sleep(ctx, checkEvery) {
		if err := e.RemovePending(ctx); err != nil && ctx.Err() == nil {
			log.Warn("cannot finish erasing a run's output and files; trying again", "error", err)
		}
	}
	return nil
}
