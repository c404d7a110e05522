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

// CopyCardLogs is CopyLogs for what was printed during a card's attempts.
func (c *Client) CopyCardLogs(ctx context.Context, w io.Writer, project events.ProjectName, id events.CardID, query wire.LogQuery) error {
	return c.copyLogs(ctx, w, "card "+string(id), query, func(query wire.LogQuery) (io.ReadCloser, error) {
		return stream(ctx, c, op.GetCardLogs, op.Path{Project: project, Card: id}, query)
	})
}

// Download returns one of a step's files, or with no path a zip archive of them all. The caller closes it.
// Reading fails, and does not just end, if the checksum is wrong.
func (c *Client) Download(ctx context.Context, project events.ProjectName, id events.RunID, step events.StepID, path string) (io.ReadCloser, error) {
	return stream(ctx, c, op.DownloadStepFiles, op.Path{Project: project, Run: id, Step: step}, wire.DownloadQuery{Path: path})
}

// Backup streams a backup of the whole system. The caller closes it. It takes a server admin.
func (c *Client) Backup(ctx context.Context) (io.ReadCloser, error) {
	return stream(ctx, c, op.BackUp, op.Path{}, none{})
}

// ExportEvents returns an export as it arrives. One that breaks off ends in a read error. The caller closes it.
func (c *Client) ExportEvents(ctx context.Context, query wire.ExportQuery) (io.ReadCloser, error) {
	return stream(ctx, c, op.ExportEvents, op.Path{}, query)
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
