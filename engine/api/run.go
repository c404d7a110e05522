package api

import (
	"cmp"
	"context"
	"io"
	"reflect"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

func init() { addRoutes("Runs", runRoutes) }

func runRoutes() []route {
	const one, ofSchedule = "/projects/{project}/runs/{run}", "/projects/{project}/schedules/{name}/runs"
	return []route{
		list(on("listRuns", "GET /projects/{project}/runs", viewer, "List runs, newest first"),
			func(c *call, query wire.RunQuery) (wire.Page[wire.Run], error) {
				return c.Runs(c.ctx, c.project(), query)
			}),
		write(on("startRun", "POST /projects/{project}/runs", member, "Run a script, workflow or profile by hand"),
			func(c *call, run wire.NewRun) (wire.Started, error) { return c.StartRun(c.ctx, c.project(), run) }),
		read(on("getRun", "GET "+one, viewer, "Read a run, by its id or a start of it that no other has"),
			func(c *call, wait wire.RunWait) (wire.Run, error) {
				return c.AwaitRun(c.ctx, c.project(), c.run(), wait)
			}),
		list(on("listRunEvents", "GET "+one+"/events", viewer, "List a run's events, oldest first"),
			func(c *call, paging wire.Paging) (wire.Page[wire.RunEvent], error) {
				return c.RunEvents(c.ctx, c.project(), c.run(), paging)
			}),
		stream(on("getRunLogs", "GET "+one+"/logs", viewer, "Read or follow what a run printed"), textContentType,
			func(c *call, query wire.LogQuery, w io.Writer) error {
				return c.CopyLogs(c.ctx, w, c.project(), c.run(), query)
			}),
		show(on("cancelRun", "POST "+one+"/cancel", member, "End a run"),
			func(c *call) (wire.Run, error) { return c.CancelRun(c.ctx, c.project(), c.run()) }),
		show(on("rerun", "POST "+one+"/rerun", member, "Run the current target with this run's inputs"),
			func(c *call) (wire.Started, error) { return c.Rerun(c.ctx, c.project(), c.run()) }),

		list(on("listScheduleRuns", "GET "+ofSchedule, viewer, "List a schedule's runs, newest first"),
			func(c *call, query wire.RunQuery) (wire.Page[wire.Run], error) {
				query.Schedule = c.schedule()
				return c.Runs(c.ctx, c.project(), query)
			}),
		show(on("getScheduleRun", "GET "+ofSchedule+"/{run}", viewer, "Read one of a schedule's runs"), (*call).scheduleRun),
		show(on("rerunScheduleRun", "POST "+ofSchedule+"/{run}/rerun", member, "Run the schedule's current target with this run's inputs"),
			func(c *call) (wire.Started, error) {
				if err := c.May(c.project(), events.RoleMember); err != nil {
					return wire.Started{}, err
				}
				run, err := c.scheduleRun()
				if err != nil {
					return wire.Started{}, err
				}
				return c.Rerun(c.ctx, c.project(), run.ID)
			}),
	}
}

// scheduleRun reads the run in the path, if it belongs to the schedule in the path.
func (c *call) scheduleRun() (wire.Run, error) {
	schedule, err := c.Schedule(c.ctx, c.project(), c.schedule())
	if err != nil {
		return wire.Run{}, err
	}
	run, err := c.Run(c.ctx, c.project(), c.run())
	if err == nil && wire.OrZero(run.ScheduleID) != schedule.ID {
		return wire.Run{}, events.Problemf(events.NotFound, "", "schedule %s has no run %s", schedule.Name, run.ID).Try("list its runs to find the id")
	}
	return run, err
}

func started(id events.RunID, err error) (wire.Started, error) { return wire.Started{Request: id}, err }

// Runs lists live and finished runs together, newest first.
func (s *Session) Runs(ctx context.Context, project events.ProjectName, query wire.RunQuery) (wire.Page[wire.Run], error) {
	selection, err := s.selectRuns(ctx, project, query)
	if err != nil {
		return wire.Page[wire.Run]{}, err
	}
	runs, more, err := s.node.View().Runs(ctx, selection)
	page := mapPage(wire.Page[*projections.Run]{Items: runs}, view.RunRow)
	if more {
		page.Next = history.FormatCursor(runs[len(runs)-1].Cursor())
	}
	return page, err
}

func (s *Session) selectRuns(ctx context.Context, project events.ProjectName, query wire.RunQuery) (history.RunQuery, error) {
	selection := history.RunQuery{
		Project: project, Name: query.Schedule, Host: query.Host, HostSchedule: query.HostSchedule, Status: query.Status, Phase: query.Phase,
		Limit: clamp(query.Limit, wire.DefaultRunsPage, wire.MaxRunsPage),
	}
	_, err := s.projectID(ctx, project)
	if err = cmp.Or(err,
		checkFilter("status", query.Status, events.Running, events.Succeeded, events.Failed, events.Skipped),
		checkFilter("phase", query.Phase, projections.Queued, projections.Waiting, projections.Dispatched, projections.Running, projections.Unknown, projections.Done),
	); err != nil {
		return selection, err
	}
	if (query.Host == "") != (query.HostSchedule == "") || query.Host != "" && query.Schedule != "" {
		return selection, events.Problemf(events.Invalid, "host", "host and host_schedule_id go together, and not with schedule").Try("give both or neither")
	}
	if query.Schedule != "" {
		schedule, err := s.Schedule(ctx, project, query.Schedule)
		if selection.Schedule = schedule.ID; err != nil {
			return selection, err
		}
	}
	selection.Before, err = s.runCursor(ctx, project, query)
	return selection, err
}

// runCursor is where a list starts. A cursor comes from a page that had already honoured before.
func (s *Session) runCursor(ctx context.Context, project events.ProjectName, query wire.RunQuery) (projections.RunCursor, error) {
	if query.Cursor != "" || query.Before == "" {
		return history.ParseCursor(query.Cursor)
	}
	if at, err := time.Parse(time.RFC3339, restorePlus(strings.ToUpper(query.Before))); err == nil {
		if at.Unix() < 1 {
			at = time.Unix(1, 0) // The zero time would mean no bound.
		}
		return projections.RunCursor{CreatedAt: at.UTC()}, nil
	}
	run, err := s.node.View().Run(ctx, project, events.RunID(query.Before))
	if wire.Is(err, events.NotFound) {
		err = events.Problemf(events.Invalid, "before", "%.60q is neither an instant nor the id of a run", query.Before).
			Try("give the started_at or the id of the last run you have")
	}
	if err != nil {
		return projections.RunCursor{}, err
	}
	return run.Cursor(), nil
}

func (s *Session) findRun(ctx context.Context, project events.ProjectName, role events.Role, id events.RunID) (*projections.Run, error) {
	if _, err := s.projectID(ctx, project); err != nil {
		return nil, err
	}
	if err := s.May(project, role); err != nil {
		return nil, err
	}
	return s.node.View().Run(ctx, project, id)
}

// Run reads one run, by its id or a start of it that no other has.
func (s *Session) Run(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Run, error) {
	return viewed(view.Run)(s.findRun(ctx, project, events.RoleViewer, id))
}

// A waiting request pauses between looks, so as not to take the state's lock at every commit of a busy server.
// The pause is a small part of the wait so far, and so a short run is answered promptly.
func pauseAfterWaiting(waited time.Duration) time.Duration { return min(waited/8, 20*time.Millisecond) }

// AwaitRun reads a run once it has finished, or as it stands when the wait is over.
func (s *Session) AwaitRun(ctx context.Context, project events.ProjectName, id events.RunID, wait wire.RunWait) (wire.Run, error) {
	run, err := s.Run(ctx, project, id)
	if err != nil || run.Status != events.Running || wait.Secs <= 0 {
		return run, err
	}
	ctx, stop := s.WhileValid(ctx)
	defer stop()
	began, over := time.Now(), time.After(events.Seconds(min(wait.Secs, wire.MaxWaitSecs)))
	for live := true; live; {
		changed := s.Changed()
		if err := s.node.ReadLocal(ctx, func(state *projections.State) { live = state.Runs[run.ID] != nil }); err != nil {
			return run, err
		}
		if !live {
			break
		}
		select {
		case <-changed:
			time.Sleep(pauseAfterWaiting(time.Since(began)))
		case <-over:
			live = false
		case <-ctx.Done():
			return run, context.Cause(ctx)
		}
	}
	return s.Run(ctx, project, run.ID)
}

// RunEvents lists what the journal holds of a run, oldest first.
func (s *Session) RunEvents(ctx context.Context, project events.ProjectName, id events.RunID, paging wire.Paging) (wire.Page[wire.RunEvent], error) {
	run, err := s.findRun(ctx, project, events.RoleViewer, id)
	if err != nil {
		return wire.Page[wire.RunEvent]{}, err
	}
	entries, err := s.node.View().RunEvents(ctx, run)
	if err != nil {
		return wire.Page[wire.RunEvent]{}, err
	}
	return pageByPosition(entries, paging)
}

// StartRun runs a script, workflow or profile by hand.
func (s *Session) StartRun(ctx context.Context, project events.ProjectName, run wire.NewRun) (wire.Started, error) {
	command := decide.RunTarget{Project: project, Target: run.Target, Inputs: run.Inputs, Caller: s.token.Role}
	if !reflect.ValueOf(run.Execution).IsZero() {
		command.Execution = &run.Execution
	}
	return started(submit(ctx, s, project, events.RoleMember, command))
}

// CancelRun returns at once; the run ends when its work has.
func (s *Session) CancelRun(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Run, error) {
	run, err := s.findRun(ctx, project, events.RoleMember, id)
	if err != nil {
		return wire.Run{}, err
	}
	cancelled, err := submitAs(ctx, s, decide.CancelRun{Project: project, Run: run.ID})
	if wire.Is(err, events.NotFound) {
		err = events.Problemf(events.Conflict, "", "run %s has already finished", run.ID).Try("read it to see how it ended")
	}
	return viewed(view.Run)(cancelled, err)
}

// Rerun starts a run with this one's inputs and the target as it is now.
func (s *Session) Rerun(ctx context.Context, project events.ProjectName, id events.RunID) (wire.Started, error) {
	run, err := s.findRun(ctx, project, events.RoleMember, id)
	if err != nil {
		return wire.Started{}, err
	}
	cannot := func(why, remedy string) (wire.Started, error) {
		return wire.Started{}, events.Problemf(events.Conflict, "", "run %s cannot be run again: %s", run.ID, why).Try("%s", remedy)
	}
	switch {
	case run.Cause == events.CauseHostSchedule:
		return cannot("its host fired it", "run its host schedule now")
	case run.Cause == events.CauseLaunch:
		return cannot("it launched a sandbox", "start the sandbox")
	case run.ScheduleID == "":
		return started(submitAs(ctx, s, decide.RunTarget{
			Project: project, Target: run.Target, Inputs: run.Inputs, Execution: run.Execution, Caller: s.token.Role, Of: &decide.Original{Run: run.ID, DueAt: run.DueAt},
		}))
	}
	schedule, err := s.Schedule(ctx, project, run.Schedule)
	if err != nil && !wire.Is(err, events.NotFound) {
		return wire.Started{}, err
	}
	if schedule.ID != run.ScheduleID {
		return cannot("its schedule was deleted", "run its target by hand")
	}
	return started(submitAs(ctx, s, decide.TriggerSchedule{ScheduleRef: scheduleRef(project, run.Schedule), Inputs: run.Inputs, Of: &decide.Original{Run: run.ID, DueAt: run.DueAt}}))
}
