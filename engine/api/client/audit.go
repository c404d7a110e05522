package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"net/http"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// Why tells the story of a schedule's occurrence, a host schedule's tick or a run.
func (c *Client) Why(ctx context.Context, project events.ProjectName, query wire.WhyQuery) (wire.Story, error) {
	return get[wire.Story](ctx, c, projectPath(project)+"/why", query)
}

// ScheduleHistory lists a schedule's edits, newest first.
func (c *Client) ScheduleHistory(ctx context.Context, project events.ProjectName, name events.ScheduleName, paging wire.Paging) (wire.Page[wire.Edit], error) {
	return list[wire.Edit](ctx, c, projectPath(project)+"/schedules/"+segment(name)+"/history", paging)
}

// Forecast says what will fire, where it could run, and which caps it will exceed.
func (c *Client) Forecast(ctx context.Context, project events.ProjectName, query wire.ForecastQuery) (wire.Forecast, error) {
	return get[wire.Forecast](ctx, c, projectPath(project)+"/forecast", query)
}

// Replay shows a project as it stood. It tells progress, unless that is nil, how far it has come.
func (c *Client) Replay(ctx context.Context, project events.ProjectName, query wire.ReplayQuery, progress func(wire.Progress)) (wire.Replay, error) {
	return slowly[wire.Replay](ctx, c, http.MethodGet, projectPath(project)+"/replay", query, progress)
}

// Diff lists how a project differs between two moments.
func (c *Client) Diff(ctx context.Context, project events.ProjectName, query wire.DiffQuery, progress func(wire.Progress)) (wire.Diff, error) {
	return slowly[wire.Diff](ctx, c, http.MethodGet, projectPath(project)+"/replay/diff", query, progress)
}

// Verify has the server check its own journal. To take nothing on its word, verify what ExportEvents returns.
func (c *Client) Verify(ctx context.Context, query wire.VerifyQuery, progress func(wire.Progress)) (wire.Verification, error) {
	return slowly[wire.Verification](ctx, c, http.MethodGet, "/v1/audit/verify", query, progress)
}

// Rebuild makes the history of the server that answers anew.
func (c *Client) Rebuild(ctx context.Context, progress func(wire.Progress)) (wire.Rebuilt, error) {
	return slowly[wire.Rebuilt](ctx, c, http.MethodPost, "/v1/rebuild", none{}, progress)
}

// ExportEvents returns an export as it arrives. One that breaks off ends in a read error. The caller closes it.
func (c *Client) ExportEvents(ctx context.Context, query wire.ExportQuery) (io.ReadCloser, error) {
	return stream(ctx, c, "/v1/audit/export", query)
}

// Events lists the events that the token may see, newest first.
func (c *Client) Events(ctx context.Context, query wire.EventQuery) (wire.Page[events.Entry], error) {
	return list[events.Entry](ctx, c, "/v1/events", query)
}

// FollowEvents yields events as they are committed, and goes on where it left off if the connection breaks.
// Without query.After or query.Since, what comes during a break before the first event is lost.
func (c *Client) FollowEvents(ctx context.Context, query wire.FollowQuery) iter.Seq2[events.Entry, error] {
	return func(yield func(events.Entry, error) bool) {
		// A break can come in the middle of a commit, so that commit is asked for again.
		var last uint64
		var seen int
		for connected := false; ; connected = true {
			body, err := stream(ctx, c, "/v1/events/follow", query)
			if err != nil && (!connected || !errors.Is(err, ErrUnreachable) && !wire.Is(err, wire.Unavailable)) {
				yield(events.Entry{}, err)
				return
			}
			if err == nil {
				skip := seen
				for entry, failed := range lines[events.Entry](body) {
					if err = failed; err != nil {
						break
					}
					if entry.Commit != last {
						last, seen, skip, query.After = entry.Commit, 0, 0, entry.Commit-1
					}
					if skip--; skip < 0 {
						if seen++; !yield(entry, nil) {
							return
						}
					}
				}
				if err == nil {
					return
				}
				if !errors.Is(err, errBrokeOff) {
					yield(events.Entry{}, err)
					return
				}
			}
			if !timing.Sleep(ctx, retryPause) {
				yield(events.Entry{}, context.Cause(ctx))
				return
			}
		}
	}
}

var errBrokeOff = errors.New("the server's answer broke off")

// lines decodes JSON Lines, and closes them.
func lines[T any](body io.ReadCloser) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		defer body.Close()
		scanner := bufio.NewScanner(body)
		scanner.Buffer(nil, math.MaxInt32)
		var nothing T
		for scanner.Scan() && scanner.Err() == nil {
			var line T
			if err := events.Unmarshal(scanner.Bytes(), &line); !yield(line, err) || err != nil {
				return
			}
		}
		if err := scanner.Err(); err != nil {
			yield(nothing, fmt.Errorf("%w: %w", errBrokeOff, err))
		}
	}
}

// slowly makes a call whose answer comes after reports of its progress.
func slowly[Out, Q any](ctx context.Context, c *Client, method, path string, query Q, progress func(wire.Progress)) (out Out, err error) {
	values := queryOf(query)
	values.Set("progress", "true")
	response, err := c.send(ctx, request{method: method, path: path, query: values})
	if err != nil {
		return out, err
	}
	for line, err := range lines[wire.Progressing[Out]](response.Body) {
		switch {
		case err != nil:
			return out, err
		case line.Problem != nil:
			return out, line.Problem
		case line.Result != nil:
			return *line.Result, nil
		case line.Progress != nil && progress != nil:
			progress(*line.Progress)
		}
	}
	return out, errBrokeOff
}
