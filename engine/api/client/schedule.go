package client

import (
	"context"
	"net/http"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Schedules lists a project's schedules by name.
func (c *Client) Schedules(ctx context.Context, project events.ProjectName, query wire.ScheduleQuery) (wire.Page[wire.Schedule], error) {
	return list[wire.Schedule](ctx, c, projectPath(project)+"/schedules", query)
}

// Schedule reads one schedule.
func (c *Client) Schedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) (wire.Schedule, error) {
	return get[wire.Schedule](ctx, c, schedulePath(project, name), none{})
}

// CreateSchedule is refused as a conflict if the name is taken.
func (c *Client) CreateSchedule(ctx context.Context, project events.ProjectName, draft events.ScheduleDraft) (wire.Schedule, error) {
	return post[wire.Schedule](ctx, c, projectPath(project)+"/schedules", draft)
}

// ReplaceSchedule resets what the draft leaves out. To keep it, start from wire.Schedule.Draft.
func (c *Client) ReplaceSchedule(ctx context.Context, project events.ProjectName, draft events.ScheduleDraft) (wire.Schedule, error) {
	return write[wire.Schedule](ctx, c, http.MethodPut, schedulePath(project, draft.Name), draft)
}

// EditSchedule changes what edit changes and keeps the rest. If someone else
// saves the schedule meanwhile, it calls edit again on their version.
func (c *Client) EditSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName, edit func(*events.ScheduleDraft) error) (wire.Schedule, error) {
	return untilUnrivalled(func() (wire.Schedule, error) {
		current, err := c.Schedule(ctx, project, name)
		if err != nil {
			return wire.Schedule{}, err
		}
		draft := current.Draft()
		if err := edit(&draft); err != nil {
			return wire.Schedule{}, err
		}
		return writeWith[wire.Schedule](ctx, c, http.MethodPut, schedulePath(project, name), wire.Precondition{UpdatedAt: current.UpdatedAt}, draft)
	})
}

// DeleteSchedule leaves runs that have started to finish.
func (c *Client) DeleteSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) error {
	return remove(ctx, c, schedulePath(project, name), none{})
}

// PauseSchedule stops new automatic runs.
func (c *Client) PauseSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) (wire.Schedule, error) {
	return post[wire.Schedule](ctx, c, schedulePath(project, name)+"/pause", none{})
}

// ResumeSchedule arms the schedule from now.
func (c *Client) ResumeSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) (wire.Schedule, error) {
	return post[wire.Schedule](ctx, c, schedulePath(project, name)+"/resume", none{})
}

// TriggerSchedule runs the schedule now.
func (c *Client) TriggerSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName, options wire.RunOptions) (wire.Started, error) {
	return post[wire.Started](ctx, c, schedulePath(project, name)+"/trigger", options)
}

// Backfill runs, or previews, a schedule's occurrences in a past range.
func (c *Client) Backfill(ctx context.Context, project events.ProjectName, name events.ScheduleName, backfill wire.Backfill) (wire.Backfilled, error) {
	return post[wire.Backfilled](ctx, c, schedulePath(project, name)+"/backfill", backfill)
}

// PreviewCron says when a cron would fire.
func (c *Client) PreviewCron(ctx context.Context, project events.ProjectName, preview wire.CronPreview) (wire.Upcoming, error) {
	return post[wire.Upcoming](ctx, c, projectPath(project)+"/cron/preview", preview)
}

func schedulePath(project events.ProjectName, name events.ScheduleName) string {
	return projectPath(project) + "/schedules/" + segment(name)
}
