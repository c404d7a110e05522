package client

import (
	"context"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Schedules lists a project's schedules by name.
func (c Operations) Schedules(ctx context.Context, project events.ProjectName, query wire.ScheduleQuery) (wire.Page[wire.Schedule], error) {
	return Do(ctx, c, op.ListSchedules, op.Path{Project: project}, query)
}

// Schedule reads one schedule.
func (c Operations) Schedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) (wire.Schedule, error) {
	return Do(ctx, c, op.GetSchedule, op.Path{Project: project, Schedule: name}, none{})
}

// CreateSchedule is refused as a conflict if the name is taken.
func (c Operations) CreateSchedule(ctx context.Context, project events.ProjectName, draft events.ScheduleDraft) (wire.Schedule, error) {
	return Do(ctx, c, op.CreateSchedule, op.Path{Project: project}, draft)
}

// ReplaceSchedule resets what the draft leaves out. To keep it, start from wire.Schedule.Draft.
func (c Operations) ReplaceSchedule(ctx context.Context, project events.ProjectName, draft events.ScheduleDraft) (wire.Schedule, error) {
	return Do(ctx, c, op.ReplaceSchedule, op.Path{Project: project, Schedule: draft.Name}, op.Both(wire.Precondition{}, draft))
}

// EditSchedule changes what edit changes and keeps the rest. If someone else
// saves the schedule meanwhile, it calls edit again on their version.
func (c Operations) EditSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName, edit func(*events.ScheduleDraft) error) (wire.Schedule, error) {
	return retryOnConflict(func() (wire.Schedule, error) {
		current, err := c.Schedule(ctx, project, name)
		if err != nil {
			return wire.Schedule{}, err
		}
		draft := current.Draft()
		if err := edit(&draft); err != nil {
			return wire.Schedule{}, err
		}
		return Do(ctx, c, op.ReplaceSchedule, op.Path{Project: project, Schedule: name}, op.Both(wire.Precondition{UpdatedAt: current.UpdatedAt}, draft))
	})
}

// DeleteSchedule leaves runs that have started to finish.
func (c Operations) DeleteSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) error {
	return errorOf(Do(ctx, c, op.DeleteSchedule, op.Path{Project: project, Schedule: name}, none{}))
}

// PauseSchedule stops new automatic runs.
func (c Operations) PauseSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) (wire.Schedule, error) {
	return Do(ctx, c, op.PauseSchedule, op.Path{Project: project, Schedule: name}, none{})
}

// ResumeSchedule arms the schedule from now.
func (c Operations) ResumeSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) (wire.Schedule, error) {
	return Do(ctx, c, op.ResumeSchedule, op.Path{Project: project, Schedule: name}, none{})
}

// TriggerSchedule runs the schedule now.
func (c Operations) TriggerSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName, options wire.RunOptions) (wire.Started, error) {
	return Do(ctx, c, op.TriggerSchedule, op.Path{Project: project, Schedule: name}, options)
}

// Backfill runs, or previews, a schedule's occurrences in a past range.
func (c Operations) Backfill(ctx context.Context, project events.ProjectName, name events.ScheduleName, backfill wire.Backfill) (wire.Backfilled, error) {
	return Do(ctx, c, op.BackfillSchedule, op.Path{Project: project, Schedule: name}, backfill)
}

// PreviewCron says when a cron would fire.
func (c Operations) PreviewCron(ctx context.Context, project events.ProjectName, preview wire.CronPreview) (wire.Upcoming, error) {
	return Do(ctx, c, op.PreviewCron, op.Path{Project: project}, preview)
}
