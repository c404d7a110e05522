package api

import (
	"context"
	"io"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections/history"
)

// CopyLogs writes what a run printed. Before it follows, it makes an empty write, to say that the run exists.
func (s *Session) CopyLogs(ctx context.Context, w io.Writer, project events.ProjectName, id events.RunID, query wire.LogQuery) error {
	run, err := s.findRun(ctx, project, events.RoleViewer, id)
	if err != nil {
		return err
	}
	if query.Offset < 0 {
		return events.Problemf(events.Invalid, "offset", "%d is negative", query.Offset).Try("give the number of bytes that you already have")
	}
	if query.Follow && (query.Step == "" || run.Step(query.Step) != nil) {
		if _, err := w.Write(nil); err != nil {
			return err
		}
	}
	return s.node.View().WriteLog(ctx, &skipping{w, query.Offset}, project, run.ID, history.LogOptions{Step: query.Step, Follow: query.Follow})
}

// skipping drops the first bytes that are written to it.
type skipping struct {
	w    io.Writer
	left int64
}

func (s *skipping) Write(p []byte) (int, error) {
	skipped := min(s.left, int64(len(p)))
	s.left -= skipped
	n, err := s.w.Write(p[skipped:])
	return int(skipped) + n, err
}
