package client

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// Why tells the story of a schedule's occurrence, a host schedule's tick or a run.
func (c Operations) Why(ctx context.Context, project events.ProjectName, query wire.WhyQuery) (wire.Story, error) {
	return Do(ctx, c, op.Why, op.Path{Project: project}, query)
}

// ScheduleHistory lists a schedule's edits, newest first.
func (c Operations) ScheduleHistory(ctx context.Context, project events.ProjectName, name events.ScheduleName, paging wire.Paging) (wire.Page[wire.Edit], error) {
	return Do(ctx, c, op.ListScheduleEdits, op.Path{Project: project, Schedule: name}, paging)
}

// Forecast says what will fire, where it could run, and which caps it will exceed.
func (c Operations) Forecast(ctx context.Context, project events.ProjectName, query wire.ForecastQuery) (wire.Forecast, error) {
	return Do(ctx, c, op.Forecast, op.Path{Project: project}, query)
}

// Replay shows a project as it stood. It tells progress, unless that is nil, how far it has come.
func (c Operations) Replay(ctx context.Context, project events.ProjectName, query wire.ReplayQuery, progress func(wire.Progress)) (wire.Replay, error) {
	return slowly(ctx, c, op.Replay, op.Path{Project: project}, query, progress)
}

// Diff lists how a project differs between two moments.
func (c Operations) Diff(ctx context.Context, project events.ProjectName, query wire.DiffQuery, progress func(wire.Progress)) (wire.Diff, error) {
	return slowly(ctx, c, op.Diff, op.Path{Project: project}, query, progress)
}

// Verify has the server check its own journal. To take nothing on its word, verify what ExportEvents returns.
func (c Operations) Verify(ctx context.Context, query wire.VerifyQuery, progress func(wire.Progress)) (wire.Verification, error) {
	return slowly(ctx, c, op.Verify, op.Path{}, query, progress)
}

// Rebuild makes the history of the server that answers anew.
func (c Operations) Rebuild(ctx context.Context, progress func(wire.Progress)) (wire.Rebuilt, error) {
	return slowly(ctx, c, op.Rebuild, op.Path{}, none{}, progress)
}

// ExportEvents returns an export as it arrives. One that breaks off ends in a read error. The caller closes it.
func (c *Client) ExportEvents(ctx context.Context, query wire.ExportQuery) (io.ReadCloser, error) {
	return stream(ctx, c, op.ExportEvents, op.Path{}, query)
}

// Events lists the events that the token may see, newest first.
func (c Operations) Events(ctx context.Context, query wire.EventQuery) (wire.Page[events.Entry], error) {
	return Do(ctx, c, op.ListEvents, op.Path{}, query)
}

// FollowEvents yields events as they are committed, and goes on where it left off if the connection breaks.
// Without query.After or query.Since, what comes during a break before the first event is lost.
func (c *Client) FollowEvents(ctx context.Context, query wire.FollowQuery) iter.Seq2[events.Entry, error] {
	return func(yield func(events.Entry, error) bool) {
		// A break can come in the middle of a commit, so that commit is asked for again.
		var last uint64
		var seen int
		for connected := false; ; connected = true {
			body, err := stream(ctx, c, op.FollowEvents, op.Path{}, query)
			if err != nil && (!connected || !errors.Is(err, ErrUnreachable) && !wire.Is(err, wire.Unavailable)) {
				yield(events.Entry{}, err)
				return
			}
			if err == nil {
				skip := seen
				for entry, failed := range lines[events.Entry](body) {
					err = failed
					if err != nil {
						break
					}
					if entry.Commit != last {
						last, seen, skip, query.After = entry.Commit, 0, 0, entry.Commit-1
					}
					skip--
					if skip < 0 {
						seen++
						if !yield(entry, nil) {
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
