package api

import (
	"context"
	"io"
	"reflect"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit"
	"github.com/belfry/belfry/events"
)

func init() { addRoutes("Audit", auditRoutes) }

const jsonLinesContentType = "application/jsonl"

func auditRoutes() []route {
	const project = "/projects/{project}"
	type replayQuery struct {
		wire.ReplayQuery
		progressQuery
	}
	type diffQuery struct {
		wire.DiffQuery
		progressQuery
	}
	type verifyQuery struct {
		wire.VerifyQuery
		progressQuery
	}
	return []route{
		read(on("why", "GET "+project+"/why", viewer, "Say why a schedule, a host schedule or a run did what it did"),
			func(c *call, query wire.WhyQuery) (wire.Story, error) { return c.Why(c.ctx, c.project(), query) }),
		list(on("listScheduleEdits", "GET "+project+"/schedules/{name}/history", viewer, "List a schedule's edits, newest first"),
			func(c *call, paging wire.Paging) (wire.Page[wire.Edit], error) {
				return c.ScheduleHistory(c.ctx, c.project(), c.schedule(), paging)
			}),
		read(on("forecast", "GET "+project+"/forecast", viewer, "Say what will fire, where it could run, and which caps it will exceed"),
			func(c *call, query wire.ForecastQuery) (wire.Forecast, error) {
				return c.Forecast(c.ctx, c.project(), query)
			}),
		slow(on("replay", "GET "+project+"/replay", viewer, "Show the project as it stood at a time or a commit"),
			func(c *call, query replayQuery, progress func(wire.Progress)) (wire.Replay, error) {
				return c.Replay(c.ctx, c.project(), query.ReplayQuery, progress)
			}),
		slow(on("diff", "GET "+project+"/replay/diff", viewer, "List how the project differs between two moments"),
			func(c *call, query diffQuery, progress func(wire.Progress)) (wire.Diff, error) {
				return c.Diff(c.ctx, c.project(), query.DiffQuery, progress)
			}),
		list(on("listEvents", "GET /v1/events", anyToken, "List the events that the token may see, newest first"),
			func(c *call, query wire.EventQuery) (wire.Page[events.Entry], error) { return c.Events(c.ctx, query) }),
		stream(on("followEvents", "GET /v1/events/follow", anyToken, "Send events as they are committed, one a line"), jsonLinesContentType, followEvents),
		stream(on("exportEvents", "GET /v1/audit/export", anyToken, "Export events; with no filter, the whole journal, for a server admin"), jsonLinesContentType, exportEvents),
		slow(on("verify", "GET /v1/audit/verify", serverAdmin, "Check the hash chain and the engine's promises"),
			func(c *call, query verifyQuery, progress func(wire.Progress)) (wire.Verification, error) {
				return c.Verify(c.ctx, query.VerifyQuery, progress)
			}),
		slow(on("rebuild", "POST /v1/rebuild", serverAdmin, "Make this server's history anew from the journal"),
			func(c *call, _ progressQuery, progress func(wire.Progress)) (wire.Rebuilt, error) {
				return c.Rebuild(c.ctx, progress)
			}),
	}
}

type progressQuery struct {
	Progress bool `query:"progress,omitempty" doc:"Answer in JSON Lines: some with progress, then one with the result or a problem"`
}

func (q progressQuery) wantsProgress() bool { return q.Progress }

// slow serves a route that may read the whole journal. An answer that comes before the first report keeps its own status.
func slow[Query interface{ wantsProgress() bool }, Answer any](r route, serve func(*call, Query, func(wire.Progress)) (Answer, error)) route {
	r.answer = reflect.TypeFor[Answer]()
	return handle(r, func(c *call, query Query, _ none) error {
		if !query.wantsProgress() {
			answer, err := serve(c, query, nil)
			return respond(c, r.status, answer, err)
		}
		var done, total atomic.Uint64
		var answer Answer
		finished, out := make(chan error), &flusher{w: c.w}
		go func() {
			var err error
			answer, err = serve(c, query, func(p wire.Progress) { done.Store(p.Done); total.Store(p.Total) })
			finished <- err
		}()
		send := func(line wire.Progressing[Answer]) {
			c.w.Header().Set("Content-Type", jsonLinesContentType)
			_ = audit.WriteLine(out, &line) // A client that has gone ends the request's context.
		}
		for ticks := time.Tick(200 * time.Millisecond); ; {
			select {
			case <-ticks:
				send(wire.Progressing[Answer]{Progress: &wire.Progress{Done: done.Load(), Total: total.Load()}})
			case err := <-finished:
				switch {
				case err == nil:
					send(wire.Progressing[Answer]{Result: &answer})
				case out.begun:
					send(wire.Progressing[Answer]{Problem: c.service.Explain(err)})
				default:
					return err
				}
				return nil
			}
		}
	})
}

func followEvents(c *call, query wire.FollowQuery, out io.Writer) error {
	follow, err := c.auditor(nil).Follow(c.ctx, c.auditAccess(), query)
	if err == nil {
		_, err = out.Write(nil)
	}
	if err != nil {
		return err
	}
	return follow(out)
}

func exportEvents(c *call, query wire.ExportQuery, out io.Writer) error {
	write, err := c.ExportEvents(c.ctx, query)
	if err != nil {
		return err
	}
	if query.Format == wire.CSV {
		c.w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	}
	// A narrow filter can take long to find its first event.
	if _, err := out.Write(nil); err != nil {
		return err
	}
	return write(out)
}

func (s *Session) auditor(progress func(wire.Progress)) *audit.Auditor {
	return audit.Live(s.node.View(), s.node.Journal(), s.node.Shelf(), s.node.Now).Reporting(progress)
}

func (s *Session) auditAccess() audit.Access {
	return audit.Access{Everything: s.IsServerAdmin(), Project: s.token.Project, Role: s.token.Role}
}

// audited asks the auditor, if the token may read the project. With no project, it takes a server admin.
func audited[Answer any](s *Session, project events.ProjectName, progress func(wire.Progress), ask func(*audit.Auditor) (Answer, error)) (nothing Answer, err error) {
	if err := s.May(project, events.RoleViewer); err != nil {
		return nothing, err
	}
	return ask(s.auditor(progress))
}

// Why tells the story of a schedule's occurrence, a host schedule's tick or a run.
func (s *Session) Why(ctx context.Context, project events.ProjectName, query wire.WhyQuery) (wire.Story, error) {
	return audited(s, project, nil, func(a *audit.Auditor) (wire.Story, error) { return a.Why(ctx, project, query) })
}

// ScheduleHistory lists a schedule's edits, newest first.
func (s *Session) ScheduleHistory(ctx context.Context, project events.ProjectName, name events.ScheduleName, paging wire.Paging) (wire.Page[wire.Edit], error) {
	return audited(s, project, nil, func(a *audit.Auditor) (wire.Page[wire.Edit], error) {
		return a.ScheduleHistory(ctx, project, name, paging)
	})
}

// Forecast says what will fire, where it could run, and which caps it will exceed.
func (s *Session) Forecast(ctx context.Context, project events.ProjectName, query wire.ForecastQuery) (wire.Forecast, error) {
	return audited(s, project, nil, func(a *audit.Auditor) (wire.Forecast, error) { return a.Forecast(ctx, project, query) })
}

// Replay shows a project as it stood. It tells progress, unless that is nil, how far it has come.
func (s *Session) Replay(ctx context.Context, project events.ProjectName, query wire.ReplayQuery, progress func(wire.Progress)) (wire.Replay, error) {
	return audited(s, project, progress, func(a *audit.Auditor) (wire.Replay, error) { return a.Replay(ctx, project, query) })
}

// Diff lists how a project differs between two moments.
func (s *Session) Diff(ctx context.Context, project events.ProjectName, query wire.DiffQuery, progress func(wire.Progress)) (wire.Diff, error) {
	return audited(s, project, progress, func(a *audit.Auditor) (wire.Diff, error) { return a.Diff(ctx, project, query) })
}

// Verify checks the whole journal.
func (s *Session) Verify(ctx context.Context, query wire.VerifyQuery, progress func(wire.Progress)) (wire.Verification, error) {
	return audited(s, "", progress, func(a *audit.Auditor) (wire.Verification, error) { return a.Verify(ctx, query) })
}

// Rebuild makes this server's history anew.
func (s *Session) Rebuild(ctx context.Context, progress func(wire.Progress)) (wire.Rebuilt, error) {
	return audited(s, "", progress, func(a *audit.Auditor) (wire.Rebuilt, error) { return a.Rebuild(ctx) })
}

// Events lists the events that the token may see, newest first.
func (s *Session) Events(ctx context.Context, query wire.EventQuery) (wire.Page[events.Entry], error) {
	return s.auditor(nil).Events(ctx, s.auditAccess(), query)
}

// ExportEvents checks the query, and returns what writes the export.
func (s *Session) ExportEvents(ctx context.Context, query wire.ExportQuery) (func(io.Writer) error, error) {
	return s.auditor(nil).Export(ctx, s.auditAccess(), query)
}
