package api

import (
	"io"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/audit"
	"github.com/belfry/belfry/engine/explain"
	"github.com/belfry/belfry/events"
)

func init() {
	handle(op.Why, func(c *call, query wire.WhyQuery) (wire.Story, error) {
		return c.explainer().Why(c.ctx, c.Project, query)
	})
	handle(op.ListScheduleEdits, func(c *call, paging wire.Paging) (wire.Page[wire.Edit], error) {
		return c.explainer().ScheduleHistory(c.ctx, c.Project, c.Schedule, paging)
	})
	handle(op.Forecast, func(c *call, query wire.ForecastQuery) (wire.Forecast, error) {
		return c.explainer().Forecast(c.ctx, c.Project, query)
	})
	handle(op.Replay, func(c *call, query wire.ReplayQuery) (wire.Replay, error) {
		a, err := c.auditor().ReachingBack(c.ctx, wire.Moment{Seq: query.Seq, At: query.At})
		if err != nil {
			return wire.Replay{}, err
		}
		return a.Replay(c.ctx, c.Project, query)
	})
	handle(op.Diff, func(c *call, query wire.DiffQuery) (wire.Diff, error) {
		a, err := c.auditor().ReachingBack(c.ctx, wire.Moment{Seq: query.Seq, At: query.At}, wire.Moment{Seq: query.ToSeq, At: query.ToAt})
		if err != nil {
			return wire.Diff{}, err
		}
		return a.Diff(c.ctx, c.Project, query)
	})
	handle(op.PastDefinition, func(c *call, query wire.DefinitionQuery) (wire.PastDefinition, error) {
		a, err := c.auditor().ReachingBack(c.ctx, wire.Moment{Seq: query.Seq})
		if err != nil {
			return wire.PastDefinition{}, err
		}
		return a.Definition(c.ctx, c.Project, query)
	})
	handle(op.Verify, func(c *call, query wire.VerifyQuery) (wire.Verification, error) {
		a, err := c.auditor().FromStart(c.ctx)
		if err != nil {
			return wire.Verification{}, err
		}
		return a.Verify(c.ctx, query)
	})
	handle(op.Rebuild, func(c *call, _ none) (wire.Rebuilt, error) { return c.auditor().Rebuild(c.ctx) })
	handle(op.ListEvents, func(c *call, query wire.EventQuery) (wire.Page[events.Entry], error) {
		a, err := c.auditor().ReachingBack(c.ctx, wire.Moment{At: query.Since}, wire.Moment{At: query.Until})
		if err != nil {
			return wire.Page[events.Entry]{}, err
		}
		return a.Events(c.ctx, c.auditAccess(), query)
	})
	handleStream(op.FollowEvents, journalReaders, func(c *call, query wire.FollowQuery, out *stream) error {
		return out.from(c.auditor().Follow(c.ctx, c.auditAccess(), query))
	})
	handleStream(op.ExportEvents, journalReaders, func(c *call, query wire.ExportQuery, out *stream) error {
		if query.Format == wire.CSV {
			out.contentType = "text/csv; charset=utf-8"
		}
		since := wire.Moment{At: query.Since}
		if since.At.IsZero() {
			since.Seq = 1
		}
		a, err := c.auditor().ReachingBack(c.ctx, since)
		if err != nil {
			return err
		}
		return out.from(a.Export(c.ctx, c.auditAccess(), query))
	})
}

// from begins the answer at once, since a narrow filter can take long to find its first event.
func (s *stream) from(write func(io.Writer) error, err error) error {
	if err == nil {
		err = s.begin()
	}
	if err != nil {
		return err
	}
	return write(s)
}

func (c *call) explainer() explain.Explainer { return explain.New(c.node.View(), c.node.Now) }

func (c *call) auditor() *audit.Auditor {
	return audit.Live(c.node.View(), c.node.Journal(), c.node.Snapshots(), c.node.Now).Reporting(c.progress)
}

func (s *Session) auditAccess() audit.Access {
	return audit.Access{Everything: s.IsServerAdmin(), Roles: s.roles}
}
