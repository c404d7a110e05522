// Package follow shows runs' output as it is written.
package follow

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/cmd/belfry/internal/render"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
)

// Logs reads the output of a project's runs.
type Logs struct {
	Printer *display.Printer
	API     *client.Client
	Project events.ProjectName
	// Step and Attempt, if given, leave out the output of others.
	Step    events.StepID
	Attempt int
}

const pollEvery = 500 * time.Millisecond

// isTransient reports an error that a server's restart would explain.
func isTransient(err error) bool {
	return errors.Is(err, client.ErrUnreachable) || wire.Is(err, wire.Unavailable)
}

// Await returns the run once it has finished. Until it starts, it says why not.
func (l Logs) Await(ctx context.Context, id events.RunID) (wire.Run, error) {
	if _, err := l.awaitStart(ctx, id); err != nil {
		return wire.Run{}, err
	}
	for {
		run, err := l.API.AwaitRun(ctx, l.Project, id)
		if !isTransient(err) || !timing.Sleep(ctx, pollEvery) {
			return run, err
		}
	}
}

func (l Logs) awaitStart(ctx context.Context, id events.RunID) (wire.Run, error) {
	for said := ""; ; {
		run, err := l.API.Run(ctx, l.Project, id)
		if err != nil && !isTransient(err) || err == nil && (!run.WaitsToBegin() || run.Reason == events.WaitApproval) {
			return run, err
		}
		if standing := render.Standing(l.Printer, run); err == nil && standing != said {
			said = standing
			l.Printer.Note("Run %s is %s", words.ShortID(id), standing)
		}
		if !timing.Sleep(ctx, pollEvery) {
			return run, ctx.Err()
		}
	}
}

// NoteApprovals says when a step of the run comes to wait for approval, until stop is called.
func (l Logs) NoteApprovals(ctx context.Context, id events.RunID) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() {
		said := map[events.StepID]bool{}
		for pending := true; pending && timing.Sleep(ctx, 2*pollEvery); {
			run, err := l.API.Run(ctx, l.Project, id)
			pending = isTransient(err) || run.Status == events.Running && len(run.Steps) == 0
			for _, step := range run.Steps {
				if step.AwaitsApproval() && !said[step.ID] {
					said[step.ID] = true
					l.Printer.Note("Step %s %s. Answer with `belfry approve %s %[1]s`, or reject.", step.ID, step.Message, words.ShortID(run.ID))
				}
				pending = pending || step.Approval != nil && step.Phase == events.PhasePending
			}
		}
	})
	return func() { cancel(); watching.Wait() }
}

// Run writes one run's output as it is, or as lines of JSON. With follow, it goes on until the run has finished.
func (l Logs) Run(ctx context.Context, run wire.Run, follow bool) (written int64, err error) {
	if follow {
		if _, err := l.awaitStart(ctx, run.ID); err != nil {
			return 0, err
		}
	}
	out := l.Printer.Output()
	if l.Printer.JSON {
		out = formatLines(l.Printer.Out, asJSON(run))
	}
	counted := &countingWriter{out: out}
	err = l.copy(ctx, counted, run.ID, follow)
	return counted.written, errors.Join(err, out.Close())
}

// copy outlasts a restart of the server when it follows.
func (l Logs) copy(ctx context.Context, out *countingWriter, id events.RunID, follow bool) error {
	for {
		err := l.API.CopyLogs(ctx, out, l.Project, id, wire.LogQuery{Step: l.Step, Attempt: l.Attempt, Follow: follow, Offset: out.written})
		if !follow || !isTransient(err) || !timing.Sleep(ctx, pollEvery) {
			return err
		}
	}
}
