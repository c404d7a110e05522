package follow

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
)

// mostFollowed bounds the connections that All holds open.
const mostFollowed = 2 * wire.MaxRunsPage

// feed interleaves the lines of several runs.
type feed struct {
	Logs
	query wire.RunQuery
	// newest and seen are the runs of the latest poll.
	newest time.Time
	seen   map[events.RunID]bool
	mu     sync.Mutex
}

// All shows the latest run, those that are going, and then every new one, until the context ends.
// Each line starts with its run. With a schedule's name, it keeps to that schedule.
func (l Logs) All(ctx context.Context, schedule events.ScheduleName) error {
	f := &feed{Logs: l, query: wire.RunQuery{Schedule: schedule, Paging: wire.Paging{Limit: wire.MaxRunsPage}}}
	runs, err := f.initialRuns(ctx)
	if err != nil {
		return err
	}
	if len(runs) == 0 {
		l.Printer.Hint("Nothing has run yet. Waiting for a run; Ctrl-C stops.")
	}
	streams, ctx := errgroup.WithContext(ctx)
	streams.SetLimit(1 + mostFollowed)
	streams.Go(func() error {
		for unreachable := false; ; {
			for _, run := range slices.Backward(runs) {
				if !streams.TryGo(func() error { return f.stream(ctx, run) }) {
					f.note(run, "left out, as %d runs are being followed", mostFollowed)
				}
			}
			if !timing.Sleep(ctx, pollEvery) {
				return ctx.Err()
			}
			runs, err = f.poll(ctx)
			if err != nil && !isTransient(err) {
				return err
			}
			if err != nil && !unreachable {
				l.Printer.Note("The server is not answering. Waiting for it to return.")
			}
			unreachable = err != nil
		}
	})
	return streams.Wait()
}

func (f *feed) initialRuns(ctx context.Context) ([]wire.Run, error) {
	latest, err := f.poll(ctx)
	if err != nil {
		return nil, err
	}
	query := f.query
	query.Status = events.Running
	going, err := f.API.Runs(ctx, f.Project, query)
	// A run that began since the poll is left to the next.
	older := slices.DeleteFunc(going.Items, func(r wire.Run) bool { return f.seen[r.ID] || !r.CreatedAt.Before(f.newest) })
	var runs []wire.Run
	for i, run := range latest {
		if i == 0 || run.Status == events.Running {
			runs = append(runs, run)
		}
	}
	return append(runs, older...), err
}

// poll returns the runs that are new, newest first.
func (f *feed) poll(ctx context.Context) (fresh []wire.Run, err error) {
	page, err := f.API.Runs(ctx, f.Project, f.query)
	if err != nil {
		return nil, err
	}
	seen := map[events.RunID]bool{}
	for _, run := range page.Items {
		seen[run.ID] = true
		if !f.seen[run.ID] {
			fresh = append(fresh, run)
		}
	}
	if f.seen != nil && len(fresh) == f.query.Limit {
		f.Printer.Note("Runs are starting faster than they can be followed, so some are left out. Name a schedule to follow only that.")
	}
	f.seen = seen
	if len(fresh) > 0 {
		f.newest = fresh[0].CreatedAt
	}
	return fresh, nil
}

func (f *feed) stream(ctx context.Context, run wire.Run) error {
	if run.Phase == events.PhaseWaiting || run.Phase == events.PhaseQueued {
		f.note(run, "%s", render.Standing(f.Printer, run))
	}
	lines := formatLines(f, f.format(run))
	counted := &countingWriter{out: lines}
	err := errors.Join(f.copy(ctx, counted, run.ID, true), lines.Close())
	if wire.Is(err, events.NotFound) {
		return nil // This run has no such step.
	}
	if err != nil {
		return err
	}
	if ended, err := f.Await(ctx, run.ID); err == nil && (ended.Status != events.Succeeded || counted.written == 0) {
		f.note(ended, "%s", render.Standing(f.Printer, ended))
	}
	return nil
}

func label(run wire.Run) string {
	return events.Printable(render.RunName(run)) + " " + words.ShortID(run.ID)
}

func (f *feed) note(run wire.Run, format string, args ...any) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.Printer.Note("%s: %s", label(run), fmt.Sprintf(format, args...))
}

func (f *feed) format(run wire.Run) format {
	if f.Printer.JSON {
		return asJSON(run)
	}
	return func(w io.Writer) func([]byte) error {
		out, label := f.Printer.OutputVia(w), label(run)
		return func(line []byte) error {
			_, err := fmt.Fprintf(out, "%s | %s\n", label, line)
			return errors.Join(err, out.Close())
		}
	}
}

// Write takes whole lines of one run.
func (f *feed) Write(lines []byte) (int, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.Printer.Out.Write(lines)
}
