package client

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// Runs lists a project's runs, newest first.
func (c Operations) Runs(ctx context.Context, project events.ProjectName, query wire.RunQuery) (wire.Page[wire.Run], error) {
	return Do(ctx, c, op.ListRuns, op.Path{Project: project}, query)
}

// Run reads one run with its steps.
func (c Operations) Run(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Run, error) {
	return Do(ctx, c, op.GetRun, op.Path{Project: project, Run: id}, wire.RunWait{})
}

// StartRun runs a script, workflow or profile by hand.
func (c Operations) StartRun(ctx context.Context, project events.ProjectName, run wire.NewRun) (wire.Started, error) {
	return Do(ctx, c, op.StartRun, op.Path{Project: project}, run)
}

// CancelRun returns at once; the run ends when its work has.
func (c Operations) CancelRun(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Run, error) {
	return Do(ctx, c, op.CancelRun, op.Path{Project: project, Run: id}, wire.CancelOptions{})
}

// Rerun starts a run with this one's inputs and the current target.
func (c Operations) Rerun(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Started, error) {
	return Do(ctx, c, op.Rerun, op.Path{Project: project, Run: id}, wire.RerunOptions{})
}

// RunEvents lists what the journal holds of a run, oldest first.
func (c Operations) RunEvents(ctx context.Context, project events.ProjectName, id events.RunID, paging wire.Paging) (wire.Page[wire.RunEvent], error) {
	return Do(ctx, c, op.ListRunEvents, op.Path{Project: project, Run: id}, paging)
}

// TypeInputs turns inputs that were given as text into the numbers and booleans that the target declares.
// A target that cannot be read leaves them as they are, for the request that uses them to be refused.
func (c Operations) TypeInputs(ctx context.Context, project events.ProjectName, target events.Target, inputs events.JSON) events.JSON {
	var specs events.InputSpecs
	switch target.Kind {
	case events.TargetWorkflow:
		workflow, _ := c.Workflow(ctx, project, events.SourceName(target.Name))
		specs = workflow.Inputs
	case events.TargetEndpoint:
		endpoint, _ := c.Endpoint(ctx, project, target.Route())
		specs = wire.OrZero(wire.OrZero(endpoint.Published).Plan).Inputs
	}
	return specs.FromText(inputs)
}

// AwaitRun returns the run once it has finished.
func (c Operations) AwaitRun(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Run, error) {
	for {
		run, err := Do(ctx, c, op.GetRun, op.Path{Project: project, Run: id}, wire.RunWait{Secs: 30})
		if err != nil || run.Status != events.Running {
			return run, err
		}
	}
}

// CopyLogs writes a run's output to w. If the connection breaks, it goes on
// from the same byte, on another server if need be.
func (c *Client) CopyLogs(ctx context.Context, w io.Writer, project events.ProjectName, id events.RunID, query wire.LogQuery) error {
	return c.copyLogs(ctx, w, "run "+string(id), query, func(query wire.LogQuery) (io.ReadCloser, error) {
		return stream(ctx, c, op.GetRunLogs, op.Path{Project: project, Run: id}, query)
	})
}

func (c *Client) copyLogs(ctx context.Context, w io.Writer, of string, query wire.LogQuery, open func(wire.LogQuery) (io.ReadCloser, error)) error {
	for {
		body, err := open(query)
		if err != nil {
			return err
		}
		source := &watchedReader{Reader: body}
		copied, err := io.Copy(w, source)
		body.Close()
		if err == nil || !errors.Is(err, source.err) {
			return err
		}
		query.Offset += copied
		if copied == 0 && !query.Follow || !timing.Sleep(ctx, retryPause) {
			return fmt.Errorf("read the output of %s: %w", of, errors.Join(err, ctx.Err()))
		}
	}
}

// watchedReader tells a failure to read from a failure to write.
type watchedReader struct {
	io.Reader
	err error
}

func (r *watchedReader) Read(p []byte) (n int, err error) {
	n, r.err = r.Reader.Read(p)
	return n, r.err
}
