package client

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// Runs lists a project's runs, newest first.
func (c *Client) Runs(ctx context.Context, project events.ProjectName, query wire.RunQuery) (wire.Page[wire.Run], error) {
	return list[wire.Run](ctx, c, projectPath(project)+"/runs", query)
}

// Run reads one run with all of its steps.
func (c *Client) Run(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Run, error) {
	return get[wire.Run](ctx, c, runPath(project, id), none{})
}

// StartRun runs a script, workflow or profile by hand.
func (c *Client) StartRun(ctx context.Context, project events.ProjectName, run wire.NewRun) (wire.Started, error) {
	return post[wire.Started](ctx, c, projectPath(project)+"/runs", run)
}

// CancelRun returns at once; the run ends when its work has.
func (c *Client) CancelRun(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Run, error) {
	return post[wire.Run](ctx, c, runPath(project, id)+"/cancel", none{})
}

// Rerun starts a run with this one's inputs and the current target.
func (c *Client) Rerun(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Started, error) {
	return post[wire.Started](ctx, c, runPath(project, id)+"/rerun", none{})
}

// RunEvents lists what the journal holds of a run, oldest first.
func (c *Client) RunEvents(ctx context.Context, project events.ProjectName, id events.RunID, paging wire.Paging) (wire.Page[wire.RunEvent], error) {
	return list[wire.RunEvent](ctx, c, runPath(project, id)+"/events", paging)
}

// AwaitRun returns the run once it has finished.
func (c *Client) AwaitRun(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Run, error) {
	const waitSecs = 30
	for {
		run, _, err := exchange[wire.Run](ctx, c, request{
			method: http.MethodGet, path: runPath(project, id), query: queryOf(wire.RunWait{Secs: waitSecs}), slow: events.Seconds(waitSecs),
		})
		if err != nil || run.Status != events.Running {
			return run, err
		}
	}
}

// CopyLogs writes a run's output to w. If the connection breaks, it goes on
// from the same byte, on another server if need be.
func (c *Client) CopyLogs(ctx context.Context, w io.Writer, project events.ProjectName, id events.RunID, query wire.LogQuery) error {
	for {
		body, err := stream(ctx, c, runPath(project, id)+"/logs", query)
		if err != nil {
			return err
		}
		source := &watchedReader{Reader: body}
		copied, err := io.Copy(w, source)
		body.Close()
		if err == nil || !errors.Is(err, source.err) {
			return err
		}
		if query.Offset += copied; copied == 0 && !query.Follow || !timing.Sleep(ctx, retryPause) {
			return fmt.Errorf("read the output of run %s: %w", id, errors.Join(err, ctx.Err()))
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

func runPath(project events.ProjectName, id events.RunID) string {
	return projectPath(project) + "/runs/" + segment(id)
}
