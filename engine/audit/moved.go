package audit

import (
	"context"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/explain"
	"github.com/belfry/belfry/events"
)

// Sentence is explain.Sentence.
func Sentence(event events.Event) string { return explain.Sentence(event) }

// Why is the Explainer's.
func (a *Auditor) Why(ctx context.Context, project events.ProjectName, q wire.WhyQuery) (none wire.Story, err error) {
	x, err := a.Explainer(ctx)
	if err != nil {
		return none, err
	}
	return x.Why(ctx, project, q)
}

// Forecast is the Explainer's.
func (a *Auditor) Forecast(ctx context.Context, project events.ProjectName, q wire.ForecastQuery) (none wire.Forecast, err error) {
	x, err := a.Explainer(ctx)
	if err != nil {
		return none, err
	}
	return x.Forecast(ctx, project, q)
}

// ScheduleHistory is the Explainer's.
func (a *Auditor) ScheduleHistory(ctx context.Context, project events.ProjectName, name events.ScheduleName, q wire.Paging) (none wire.Page[wire.Edit], err error) {
	x, err := a.Explainer(ctx)
	if err != nil {
		return none, err
	}
	return x.ScheduleHistory(ctx, project, name, q)
}
