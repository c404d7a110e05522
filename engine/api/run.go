package api

import (
	"cmp"
	"context"
	"io"
	"reflect"
	"time"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

func init() {
	handle(op.ListRuns, listRuns)
	handle(op.StartRun, startRun)
	handle(op.GetRun, getRun)
	handle(op.ListRunEvents, listRunEvents)
	handleStream(op.GetRunLogs, logReaders, getRunLogs)
	handle(op.CancelRun, cancelRun)
	handle(op.Rerun, rerun)
	handle(op.ListScheduleRuns, func(c *call, query wire.RunQuery) (wire.Page[wire.Run], error) {
		query.Schedule = c.Schedule
		return listRuns(c, query)
	})
	handle(op.GetScheduleRun, getScheduleRun)
	handle(op.RerunScheduleRun, func(c *call, options wire.RerunOptions) (wire.Started, error) {
		if _, err := getScheduleRun(c, none{}); err != nil {
			return wire.Started{}, err
		}
		return rerun(c, options)
	})
}

func started(id events.RunID, err error) (wire.Started, error) { return wire.Started{Request: id}, err }

func listRuns(c *call, query wire.RunQuery) (wire.Page[wire.Run], error) {
	if err := c.narrowRuns(&query); err != nil {
		return wire.Page[wire.Run]{}, err
	}
	selection, err := selectRuns(c, query)
	if err != nil {
		return wire.Page[wire.Run]{}, err
	}
	runs, more, err := c.node.View().Runs(c.ctx, selection)
	page := mapPage(wire.Page[*projections.Run]{Items: runs}, view.RunRow)
	if more {
		page.Next = history.FormatCursor(runs[len(runs)-1].Cursor())
	}
	return page, err
}

func selectRuns(c *call, query wire.RunQuery) (history.RunQuery, error) {
	err := cmp.Or(
		checkFilter("status", query.Status, events.Running, events.Succeeded, events.Failed, events.Skipped),
		checkFilter("phase", query.Phase, events.PhaseQueued, events.PhaseWaiting, events.PhaseDispatched, events.PhaseRunning, events.PhaseUnknown, events.PhaseDone),
	)
	if query.HostSchedule != "" && (query.Host == "" || query.Schedule != "") {
		err = events.Problemf(events.Invalid, "host", "host_schedule_id goes with host, and not with schedule").Try("name the host that keeps it")
	}
	if err != nil {
		return history.RunQuery{}, err
	}
	selection, err := c.scopeRuns(wire.RunScope{Schedule: query.Schedule, Host: query.Host, RunFilter: query.RunFilter})
	if err != nil {
		return selection, err
	}
	selection.Status, selection.Phase, selection.Limit = query.Status, query.Phase, clamp(query.Limit, wire.DefaultRunsPage, wire.MaxRunsPage)
	if query.HostSchedule != "" {
		selection.Host, selection.HostSchedule, selection.RanOn = query.Host, query.HostSchedule, ""
	}
	at, notInstant := time.Parse(time.RFC3339, normalizeInstant(query.Before))
	if notInstant == nil {
		selection.StartedBefore = at.UTC()
		if at.Unix() < 1 {
			selection.StartedBefore = time.Unix(1, 0) // The zero time would mean no bound.
		}
	}
	switch {
	case query.Cursor != "" || query.Before == "":
		// A cursor comes from a page that already began before query.Before.
		selection.Before, err = history.ParseCursor(query.Cursor)
	case notInstant == nil:
		selection.Before.CreatedAt = selection.StartedBefore
	default:
		selection.Before, err = viewed((*projections.Run).Cursor)(c.node.View().Run(c.ctx, c.Project, events.RunID(query.Before)))
		if wire.Is(err, events.NotFound) {
			err = events.Problemf(events.Invalid, "before", "%.60q is neither an instant nor the id of a run", query.Before).
				Try("give the started_at or the id of the last run you have")
		}
	}
	return selection, err
}

// mostSmallSteps is the most steps that a run may have for a request about it not to count as large.
const mostSmallSteps = 20

// findRun reads the path's run, by its id or a start of it that no other has.
func (c *call) findRun() (*projections.Run, error) {
	run, err := c.node.View().Run(c.ctx, c.Project, c.Run)
	if err != nil || len(run.Steps) <= mostSmallSteps {
		return run, err
	}
	if reserved := c.tryReserve(c.Project, largeRequests); reserved {
		return run, nil
	}
	// It is read again so that a request in the queue holds no copy.
	if err := c.reserveMemory(1); err != nil {
		return nil, err
	}
	return c.findRun()
}

// getRun reads a run once it has finished, or as it stands when the wait is over.
func getRun(c *call, wait wire.RunWait) (wire.Run, error) {
	run, err := c.findRun()
	if err != nil {
		return wire.Run{}, err
	}
	if run.Status == events.Running && wait.Secs > 0 {
		c.Run = run.ID
		run, err = c.awaitRun(wait)
		if err != nil {
			return wire.Run{}, err
		}
	}
	shown := view.Run(run)
	shown.Reruns, err = c.node.View().Reruns(c.ctx, run)
	return shown, err
}

// awaitRun returns the path's run once it has finished, or as it stands when the wait is over.
func (c *call) awaitRun(wait wire.RunWait) (*projections.Run, error) {
	if err := c.ReserveWait(c.ctx, c.Project); err != nil {
		return nil, err
	}
	end, err := c.node.WatchRun(c.ctx, c.Run)
	if err != nil {
		return nil, err
	}
	ctx, stop := c.whileValid(c.ctx)
	defer stop()
	select {
	case <-end.Done:
		if end.Run != nil && len(end.Run.Steps) <= mostSmallSteps {
			return end.Run, nil
		}
	case <-time.After(events.Seconds(min(wait.Secs, wire.MaxWaitSecs))):
	case <-ctx.Done():
		return nil, context.Cause(ctx)
	}
	return c.findRun()
}

func getScheduleRun(c *call, _ none) (wire.Run, error) {
	scope, err := c.scopeRuns(wire.RunScope{Schedule: c.Schedule})
	if err != nil {
		return wire.Run{}, err
	}
	run, err := getRun(c, wire.RunWait{})
	if id := run.ScheduleID; err == nil && (id == nil || *id != scope.Schedule && !scope.Schedules[*id]) {
		return wire.Run{}, events.Problemf(events.NotFound, "", "schedule %s has no run %s", c.Schedule, run.ID).Try("list its runs to find the id")
	}
	return run, err
}

func listRunEvents(c *call, paging wire.Paging) (wire.Page[wire.RunEvent], error) {
	run, err := c.findRun()
	if err != nil {
		return wire.Page[wire.RunEvent]{}, err
	}
	entries, err := c.node.View().RunEvents(c.ctx, run)
	if err != nil {
		return wire.Page[wire.RunEvent]{}, err
	}
	return pageByPosition(entries, paging)
}

func startRun(c *call, run wire.NewRun) (wire.Started, error) {
	command := decide.RunTarget{Project: c.Project, Target: run.Target, Inputs: run.Inputs, Caller: c.RoleIn(c.Project)}
	if !reflect.ValueOf(run.Execution).IsZero() {
		command.Execution = &run.Execution
	}
	return started(submitRun(c, command))
}

func cancelRun(c *call, options wire.CancelOptions) (wire.Run, error) {
	run, err := c.findRun()
	if err != nil {
		return wire.Run{}, err
	}
	cancelled, err := submit(c, decide.CancelRun{Project: c.Project, Run: run.ID, KeepCleanup: options.KeepCleanup})
	if wire.Is(err, events.NotFound) {
		err = events.Problemf(events.Conflict, "", "run %s has already finished", run.ID).Try("read it to see how it ended")
	}
	return viewed(view.Run)(cancelled, err)
}

func rerun(c *call, options wire.RerunOptions) (wire.Started, error) {
	run, err := c.findRun()
	if err != nil {
		return wire.Started{}, err
	}
	cannot := func(why, remedy string) (wire.Started, error) {
		return wire.Started{}, events.Problemf(events.Conflict, "", "run %s cannot be run again: %s", run.ID, why).Try("%s", remedy)
	}
	original, err := decide.OriginalOf(run, options.FailedOnly)
	switch {
	case run.Cause == events.CauseHostSchedule:
		return cannot("its host fired it", "run its host schedule now")
	case run.CardID != "":
		return cannot("a card started it", "use `belfry card retry "+string(run.CardID)+"`")
	case run.Cause == events.CauseLaunch:
		return cannot("it launched a sandbox", "start the sandbox")
	case err != nil:
		return wire.Started{}, err
	case run.ScheduleID == "":
		return started(submitRun(c, decide.RunTarget{
			Project: c.Project, Target: run.Target, Inputs: run.Inputs, Execution: run.Execution, Caller: c.RoleIn(c.Project), Of: original,
		}))
	}
	c.Schedule = run.Schedule
	schedule, err := getSchedule(c, none{})
	if err != nil && !wire.Is(err, events.NotFound) {
		return wire.Started{}, err
	}
	if schedule.ID != run.ScheduleID {
		return cannot("its schedule was deleted", "run its target by hand")
	}
	return started(submitRun(c, decide.TriggerSchedule{ScheduleRef: c.scheduleRef(), Inputs: run.Inputs, Of: original}))
}

func getRunLogs(c *call, query wire.LogQuery, out *stream) error {
	if query.Offset < 0 {
		return events.Problemf(events.Invalid, "offset", "%d is negative", query.Offset).Try("give the number of bytes that you already have")
	}
	run, err := c.node.View().Run(c.ctx, c.Project, c.Run)
	if err != nil {
		return err
	}
	if err := checkAttempt(run, query); err != nil {
		return err
	}
	if query.Follow && (query.Step == "" || run.Step(query.Step) != nil) {
		if err := out.begin(); err != nil {
			return err
		}
	}
	return c.node.View().WriteLog(c.ctx, &skipping{out, query.Offset}, c.Project, run.ID, history.LogOptions{Step: query.Step, Attempt: query.Attempt, Follow: query.Follow, Origin: out.origin()})
}

// checkAttempt refuses an attempt that no step has had, unless one may yet be followed.
func checkAttempt(run *projections.Run, query wire.LogQuery) error {
	latest := 0
	for _, step := range run.Steps {
		if isOrIsIn(step, query.Step) {
			latest = max(latest, step.Attempt)
		}
	}
	switch {
	case query.Attempt < 0:
		return events.Problemf(events.Invalid, "attempt", "%d is negative", query.Attempt).Try("count from 1")
	case latest > 0 && query.Attempt > latest && (!query.Follow || run.Status != events.Running):
		return events.Problemf(events.NotFound, "attempt", "there was no attempt %d; the latest is %d", query.Attempt, latest).Try("leave it out to see them all")
	}
	return nil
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
