package follow

import (
	"context"
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Subject is whose output was asked for: one run, a schedule's runs, or the project's.
type Subject struct {
	// Run is that run, or the latest, if there is one.
	Run      wire.Run
	OneRun   bool
	Schedule events.ScheduleName
}

// Find takes a schedule's name, a run's id, or nothing.
func (l Logs) Find(ctx context.Context, typed string) (Subject, error) {
	subject := Subject{Schedule: events.ScheduleName(typed)}
	if typed == "" || subject.Schedule.Check() == nil {
		page, err := l.API.Runs(ctx, l.Project, wire.RunQuery{Schedule: subject.Schedule})
		if len(page.Items) > 0 {
			// A skipped occurrence has no output, and is often newer than the run that it gave way to.
			subject.Run = page.Items[max(0, slices.IndexFunc(page.Items, func(r wire.Run) bool { return r.Status != events.Skipped }))]
			return subject, nil
		}
		// A narrow token is refused a name that is not its schedule's, which may still be the id of its run.
		if typed == "" || !wire.Is(err, events.NotFound) && !wire.Is(err, events.Forbidden) {
			return subject, err
		}
	}
	run, err := l.API.Run(ctx, l.Project, events.RunID(typed))
	if wire.Is(err, events.NotFound) {
		err = events.Problemf(events.NotFound, "", "project %s has no schedule or run %.80q", l.Project, typed).Try("`belfry runs` lists both")
	}
	return Subject{Run: run, OneRun: true}, err
}
