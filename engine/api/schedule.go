package api

import (
	"cmp"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/projections"
)

func init() {
	handle(op.ListSchedules, listSchedules)
	handle(op.CreateSchedule, func(c *call, draft events.ScheduleDraft) (wire.Schedule, error) {
		return changeSchedule(c, decide.CreateSchedule{Project: c.Project, Draft: draft})
	})
	handle(op.GetSchedule, getSchedule)
	handle(op.ReplaceSchedule, func(c *call, in op.With[wire.Precondition, events.ScheduleDraft]) (wire.Schedule, error) {
		return changeSchedule(c, decide.ReplaceSchedule{ScheduleRef: c.scheduleRef(), Draft: in.Body, Precondition: decide.Precondition{IfUpdatedAt: in.Query.UpdatedAt}})
	})
	handle(op.DeleteSchedule, func(c *call, _ none) (none, error) {
		return submitOnly(c, decide.DeleteSchedule{ScheduleRef: c.scheduleRef()})
	})
	handle(op.PauseSchedule, func(c *call, _ none) (wire.Schedule, error) {
		return changeSchedule(c, decide.PauseSchedule{ScheduleRef: c.scheduleRef()})
	})
	handle(op.ResumeSchedule, func(c *call, _ none) (wire.Schedule, error) {
		resumed, err := submit(c, decide.ResumeSchedule{ScheduleRef: c.scheduleRef()})
		if err != nil {
			return wire.Schedule{}, err
		}
		// A once that fires at once is answered as it was when resumed.
		return afterChange(showSchedule(c, func(*projections.Project) *projections.Schedule { return resumed }))
	})
	handle(op.TriggerSchedule, func(c *call, options wire.RunOptions) (wire.Started, error) {
		return started(submitRun(c, decide.TriggerSchedule{ScheduleRef: c.scheduleRef(), Inputs: options.Inputs}))
	})
	handle(op.BackfillSchedule, backfill)
	handle(op.PreviewCron, previewCron)
}

func (c *call) scheduleRef() decide.ScheduleRef {
	return decide.ScheduleRef{Project: c.Project, Name: c.Schedule}
}

func changeSchedule(c *call, command decide.Command[*projections.Schedule]) (wire.Schedule, error) {
	return viewed(func(s *projections.Schedule) wire.Schedule { return view.Schedule(c.projectID, s) })(submit(c, command))
}

const (
	// mostSearched bounds the schedules that one filtered page looks at, and so how long it holds up firing.
	mostSearched = 20000
	// mostPageBytes ends a page early if its schedules have large inputs, or many blackouts or steps, of about windowBytes each.
	mostPageBytes, windowBytes = 4 << 20, 100
)

func listSchedules(c *call, query wire.ScheduleQuery) (wire.Page[wire.Schedule], error) {
	if err := query.Labels.Check(); err != nil {
		return wire.Page[wire.Schedule]{}, events.Within("label", err)
	}
	size, search := pageSize(query.Paging), strings.ToLower(query.Search)
	after := events.ScheduleName(max(query.Cursor, justBefore(query.Prefix)))
	var listed outlooks
	page, err := readIn(c, func(state *projections.State, p *projections.Project) (page wire.Page[wire.Schedule], _ error) {
		candidates, searched, bytes := p.Schedules, 0, 0
		if query.Troubled {
			candidates = p.Troubled
		}
		if !query.Filtered() {
			page.Items = make([]wire.Schedule, 0, min(size, p.ScheduleCount()))
		}
		for schedule := range candidates(after) {
			if !strings.HasPrefix(string(schedule.Name), query.Prefix) {
				break
			}
			if len(page.Items) == size || searched == mostSearched || bytes >= mostPageBytes {
				page.Next = string(after)
				break
			}
			if (query.Enabled == nil || *query.Enabled == schedule.Enabled()) && query.Labels.Matches(schedule.Policy.Labels) && mentions(schedule, search) {
				page.Items = append(page.Items, listed.show(state, p, schedule))
				bytes += len(schedule.Inputs) + windowBytes*(len(schedule.Policy.Blackouts)+stepsOf(p, schedule.Target))
			}
			after, searched = schedule.Name, searched+1
		}
		return page, nil
	})
	listed.addFires(page.Items, 1)
	return page, err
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

func getSchedule(c *call, _ none) (wire.Schedule, error) {
	return showSchedule(c, func(p *projections.Project) *projections.Schedule { return p.Schedule(c.Schedule) })
}

func backfill(c *call, asked wire.Backfill) (wire.Backfilled, error) {
	runs, err := submit(c, decide.Backfill{
		ScheduleRef: c.scheduleRef(), From: asked.From, To: asked.To, MaxRuns: asked.MaxRuns, Preview: asked.Preview,
	})
	answer := wire.Backfilled{Due: []time.Time{}, Runs: []events.RunID{}}
	for _, run := range runs {
		answer.Due = append(answer.Due, run.DueAt)
		if run.Run != "" {
			answer.Runs = append(answer.Runs, run.Run)
		}
	}
	return answer, err
}

func previewCron(c *call, preview wire.CronPreview) (wire.Upcoming, error) {
	after, count := cmp.Or(preview.After, c.Now()), wire.DefaultPreviewCount
	if preview.Count != nil {
		count = clamp(*preview.Count, 1, wire.MaxPreviewCount)
	}
	cron, err := trigger.Trigger{Kind: trigger.Cron, Cron: preview.Cron, Timezone: preview.Timezone, RepeatHour: preview.RepeatHour}.
		Normalize(c.node.Status().DefaultZone, c.Now())
	if err := cmp.Or(err, trigger.CheckDialect(cron.Cron)); err != nil {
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
