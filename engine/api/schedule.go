package api

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections"
)

func init() { addRoutes("Schedules", scheduleRoutes) }

func scheduleRoutes() []route {
	const one = "/projects/{project}/schedules/{name}"
	return []route{
		list(on("listSchedules", "GET /projects/{project}/schedules", viewer, "List schedules by name"),
			func(c *call, query wire.ScheduleQuery) (wire.Page[wire.Schedule], error) {
				return c.Schedules(c.ctx, c.project(), query)
			}),
		write(on("createSchedule", "POST /projects/{project}/schedules", member, "Create a schedule").created(),
			func(c *call, draft events.ScheduleDraft) (wire.Schedule, error) {
				return c.CreateSchedule(c.ctx, c.project(), draft)
			}),
		show(on("getSchedule", "GET "+one, viewer, "Read a schedule"),
			func(c *call) (wire.Schedule, error) { return c.Schedule(c.ctx, c.project(), c.schedule()) }),
		exchange(on("replaceSchedule", "PUT "+one, member, "Replace a schedule; what is left out returns to its default"),
			func(c *call, condition wire.Precondition, draft events.ScheduleDraft) (wire.Schedule, error) {
				return c.ReplaceSchedule(c.ctx, c.project(), c.schedule(), draft, condition)
			}),
		remove(on("deleteSchedule", "DELETE "+one, member, "Delete a schedule; runs that have begun finish"),
			func(c *call, _ none) error { return c.DeleteSchedule(c.ctx, c.project(), c.schedule()) }),
		show(on("pauseSchedule", "POST "+one+"/pause", member, "Stop new automatic runs"),
			func(c *call) (wire.Schedule, error) { return c.PauseSchedule(c.ctx, c.project(), c.schedule()) }),
		show(on("resumeSchedule", "POST "+one+"/resume", member, "Arm a schedule from now, or a once for its instant again"),
			func(c *call) (wire.Schedule, error) { return c.ResumeSchedule(c.ctx, c.project(), c.schedule()) }),
		write(on("triggerSchedule", "POST "+one+"/trigger", member, "Run a schedule now"),
			func(c *call, options wire.RunOptions) (wire.Started, error) {
				return c.TriggerSchedule(c.ctx, c.project(), c.schedule(), options)
			}),
		write(on("backfillSchedule", "POST "+one+"/backfill", member, "Run, or preview, the occurrences in a past range"),
			func(c *call, backfill wire.Backfill) (wire.Backfilled, error) {
				return c.Backfill(c.ctx, c.project(), c.schedule(), backfill)
			}),
		write(on("previewCron", "POST /projects/{project}/cron/preview", viewer, "Say when a cron would fire"),
			func(c *call, preview wire.CronPreview) (wire.Upcoming, error) {
				return c.PreviewCron(c.ctx, c.project(), preview)
			}),
	}
}

// mostSearched bounds the schedules that one filtered page looks at, and so how long it holds up firing.
const mostSearched = 20000

// Schedules lists a project's schedules by name.
func (s *Session) Schedules(ctx context.Context, project events.ProjectName, query wire.ScheduleQuery) (wire.Page[wire.Schedule], error) {
	size, search := pageSize(query.Paging), strings.ToLower(query.Search)
	after := events.ScheduleName(max(query.Cursor, justBefore(query.Prefix)))
	return lookInto(ctx, s, project, func(p *projections.Project) (page wire.Page[wire.Schedule], _ error) {
		candidates, searched := p.Schedules, 0
		if query.Troubled {
			candidates = p.Troubled
		}
		if query == (wire.ScheduleQuery{Paging: query.Paging}) {
			page.Items = make([]wire.Schedule, 0, min(size, p.ScheduleCount()))
		}
		for schedule := range candidates(after) {
			if !strings.HasPrefix(string(schedule.Name), query.Prefix) {
				break
			}
			if len(page.Items) == size || searched == mostSearched {
				page.Next = string(after)
				break
			}
			if (query.Enabled == nil || *query.Enabled == schedule.Enabled()) && mentions(schedule, search) {
				page.Items = append(page.Items, view.Schedule(p.ID, schedule))
			}
			after, searched = schedule.Name, searched+1
		}
		return page, nil
	})
}

// justBefore sorts after every name that sorts before the prefix.
func justBefore(prefix string) string {
	if prefix == "" {
		return ""
	}
	last := len(prefix) - 1
	return prefix[:last] + string([]byte{prefix[last] - 1, 0xff})
}

func mentions(s *projections.Schedule, lowercase string) bool {
	return strings.Contains(string(s.Name), lowercase) || strings.Contains(strings.ToLower(cmp.Or(s.Target.Name, s.Target.Path)), lowercase)
}

// Schedule reads one schedule.
func (s *Session) Schedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) (wire.Schedule, error) {
	return lookInto(ctx, s, project, func(p *projections.Project) (wire.Schedule, error) {
		if schedule := p.Schedule(name); schedule != nil {
			return view.Schedule(p.ID, schedule), nil
		}
		return wire.Schedule{}, decide.NotFound("schedule", name)
	})
}

func (s *Session) changeSchedule(ctx context.Context, project events.ProjectName, command decide.Command[*projections.Schedule]) (wire.Schedule, error) {
	id, err := s.projectID(ctx, project)
	if err != nil {
		return wire.Schedule{}, err
	}
	schedule, err := submit(ctx, s, project, events.RoleMember, command)
	if err != nil {
		return wire.Schedule{}, err
	}
	return view.Schedule(id, schedule), nil
}

func scheduleRef(project events.ProjectName, name events.ScheduleName) decide.ScheduleRef {
	return decide.ScheduleRef{Project: project, Name: name}
}

// CreateSchedule refuses a name that is taken.
func (s *Session) CreateSchedule(ctx context.Context, project events.ProjectName, draft events.ScheduleDraft) (wire.Schedule, error) {
	return s.changeSchedule(ctx, project, decide.CreateSchedule{Project: project, Draft: draft})
}

// ReplaceSchedule resets what the draft leaves out.
func (s *Session) ReplaceSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName, draft events.ScheduleDraft, condition wire.Precondition) (wire.Schedule, error) {
	return s.changeSchedule(ctx, project, decide.ReplaceSchedule{ScheduleRef: scheduleRef(project, name), Draft: draft, Precondition: decide.Precondition{IfUpdatedAt: condition.UpdatedAt}})
}

// PauseSchedule stops new automatic runs.
func (s *Session) PauseSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) (wire.Schedule, error) {
	return s.changeSchedule(ctx, project, decide.PauseSchedule{ScheduleRef: scheduleRef(project, name)})
}

// ResumeSchedule arms the schedule from now.
func (s *Session) ResumeSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) (wire.Schedule, error) {
	return s.changeSchedule(ctx, project, decide.ResumeSchedule{ScheduleRef: scheduleRef(project, name)})
}

// DeleteSchedule leaves runs that have begun to finish.
func (s *Session) DeleteSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName) error {
	return onlyError(submit(ctx, s, project, events.RoleMember, decide.DeleteSchedule{ScheduleRef: scheduleRef(project, name)}))
}

// TriggerSchedule runs the schedule now.
func (s *Session) TriggerSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName, options wire.RunOptions) (wire.Started, error) {
	return started(submit(ctx, s, project, events.RoleMember, decide.TriggerSchedule{ScheduleRef: scheduleRef(project, name), Inputs: options.Inputs}))
}

// Backfill runs, or previews, a schedule's occurrences in a past range.
func (s *Session) Backfill(ctx context.Context, project events.ProjectName, name events.ScheduleName, asked wire.Backfill) (wire.Backfilled, error) {
	runs, err := submit(ctx, s, project, events.RoleMember, decide.Backfill{
		ScheduleRef: scheduleRef(project, name), From: asked.From, To: asked.To, MaxRuns: asked.MaxRuns, Preview: asked.Preview,
	})
	answer := wire.Backfilled{Due: []time.Time{}, Runs: []events.RunID{}}
	for _, run := range runs {
		if answer.Due = append(answer.Due, run.DueAt); run.Run != "" {
			answer.Runs = append(answer.Runs, run.Run)
		}
	}
	return answer, err
}

// PreviewCron says when a cron would fire.
func (s *Session) PreviewCron(ctx context.Context, project events.ProjectName, preview wire.CronPreview) (wire.Upcoming, error) {
	if _, err := s.projectID(ctx, project); err != nil {
		return wire.Upcoming{}, err
	}
	after, count := cmp.Or(preview.After, s.Now()), wire.DefaultPreviewCount
	if preview.Count != nil {
		count = clamp(*preview.Count, 1, wire.MaxPreviewCount)
	}
	cron, err := trigger.Trigger{Kind: trigger.Cron, Cron: preview.Cron, Timezone: preview.Timezone, RepeatHour: preview.RepeatHour}.
		Normalize(s.node.Status().DefaultZone, s.Now())
	if err != nil {
		return wire.Upcoming{}, events.Within("", err)
	}
	calendar, err := cron.Compile()
	if err != nil {
		return wire.Upcoming{}, events.Within("", err)
	}
	return wire.Upcoming{
		Upcoming: calendar.Upcoming(after, count), Timezone: cron.Timezone, Words: cron.Words(),
		ClockChanges: calendar.ClockChanges(after, after.AddDate(1, 0, 0)),
	}, nil
}
