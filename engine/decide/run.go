package decide

import (
	"fmt"
	"math"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// createRun completes the event for a run of a schedule, and records it.
func (e *Engine) createRun(s *projections.Schedule, created *events.RunCreated) {
	created.Project, created.Schedule, created.Target = s.Project, s.Name, s.Target
	ahead, _ := blocker(s, created.Cause)
	if ahead != "" {
		created.Queued = events.WaitOverlap
	}
	e.launchRun(created, &s.Policy.Execution)
	if created.Cause == events.CauseSchedule && s.Policy.OnOverlap == events.OverlapQueue {
		e.noticeBlocker(s, ahead)
	}
}

// createLooseRun records a run that belongs to no schedule.
func (e *Engine) createLooseRun(about events.About, cause events.Cause, target events.Target, inputs events.JSON, how *events.Execution) events.RunID {
	if about.Run == "" {
		about.Run = freshID[events.RunID](e)
	}
	created := &events.RunCreated{About: about, Cause: cause, Target: target, Attempt: 1, Inputs: inputs, DueAt: e.now, Execution: how}
	if how == nil {
		how = new(events.Execution)
	}
	e.launchRun(created, how)
	return about.Run
}

func (e *Engine) launchRun(created *events.RunCreated, how *events.Execution) {
	p := e.state.Projects[created.Project]
	plan, missing := p.Plan(created.Target)
	if missing == nil {
		created.Version = plan.Version
		if locks := projections.RunLocks(plan, how); len(locks) > 0 && created.Queued == "" {
			youngest := projections.Claimant{Run: &projections.Run{Order: math.MaxUint64, Locks: locks}}
			if _, taken := p.LockInTheWay(youngest); taken {
				created.Queued = events.WaitLock
			}
		}
	}
	e.emit(created)
	switch run := e.state.Runs[created.Run]; {
	case e.broken != nil:
	case missing != nil:
		e.finishRun(run, failure(events.TargetMissing, "%s", missing))
	case created.Schedule != "" && schedulerRefusal(p, created.Target) != nil:
		e.finishRun(run, failure(events.NotAuthorized, "%s", schedulerRefusal(p, created.Target)))
	case created.Queued == "":
		e.begin(run)
	}
}

// schedulerRefusal is for an endpoint that schedules may not call, whoever triggers them.
func schedulerRefusal(p *projections.Project, target events.Target) error {
	if target.Kind != events.TargetEndpoint {
		return nil
	}
	if endpoint := p.Endpoint(target.Route()); endpoint == nil || endpoint.Spec.Admits(events.RoleScheduler) {
		return nil
	}
	return events.Problemf(events.Forbidden, "target", "%s does not admit the scheduler", target).Try("add scheduler to the endpoint's roles")
}

// admit starts a run that waits for its locks, if it can have them.
func (e *Engine) admit(run *projections.Run) {
	p := e.state.Projects[run.Project]
	if _, taken := p.LockInTheWay(projections.Claimant{Run: run}); taken || run.Queued != events.WaitLock {
		return
	}
	e.emit(&events.RunStarted{About: run.About()})
	e.offerLocks(p, run.Locks)
	e.begin(run)
}

func (e *Engine) begin(run *projections.Run) {
	for _, step := range run.Steps {
		if step.Phase == projections.Pending && step.Ready() {
			e.consider(step)
		}
	}
}

// stopRun ends a run early. It finishes when no host is known to be working on it.
func (e *Engine) stopRun(run *projections.Run, ending events.Ending) {
	if run.Stopping != nil && (ending.Reason != events.Cancelled || run.Stopping.Reason == events.Cancelled) {
		e.concludeIfOver(run)
		return
	}
	if e.by == "" && !slices.ContainsFunc(run.Steps, func(s *projections.Step) bool { return s.OnHost() || s.Wait != nil }) {
		e.finishRun(run, ending)
		return
	}
	about := run.About()
	about.By = e.by
	e.emit(&events.RunStopping{About: about, Ending: ending})
	for _, step := range run.Steps {
		switch {
		case step.OnHost():
			if !e.stopWork(step) || step.Phase == projections.Unknown && ending.Reason == events.Cancelled {
				e.recordEnd(step, &events.StepFinished{OfDispatch: e.abandon(step), Ending: overtaken(run)})
			}
		case step.Wait != nil:
			e.recordEnd(step, &events.StepFinished{OfDispatch: step.Of(), Ending: overtaken(run)})
		}
	}
	e.concludeIfOver(run)
}

// overtaken is the ending of a step whose run is stopping.
func overtaken(run *projections.Run) events.Ending {
	if reason := run.Stopping.Reason; reason == events.Cancelled || reason == events.Replaced {
		return *run.Stopping
	}
	return failure(events.RunEnded, "stopped because another step failed")
}

func (e *Engine) concludeIfOver(run *projections.Run) {
	switch {
	case run.Status != events.Running:
	case run.Queued == "" && run.OpenSteps() == 0 && !slices.ContainsFunc(run.Steps, hasFailed):
		// A stop that came too late leaves the true result.
		e.finishRun(run, sumUp(run.Steps, func(step *projections.Step) string { return "step " + string(step.ID) }, (*projections.Step).Excused))
	case run.Stopping != nil && run.StepsOnHosts() == 0:
		e.finishRun(run, *run.Stopping)
	}
}

func hasFailed(step *projections.Step) bool { return step.Status == events.Failed }

// sumUp gives one ending for steps that are all done, and names the first that did not succeed.
// They succeed together if one did, and all that were skipped are excused.
func sumUp(steps []*projections.Step, name func(*projections.Step) string, excused func(*projections.Step) bool) events.Ending {
	const fine, tolerable, skipped, failed = 0, 1, 2, 3
	count, worstRank := map[events.Status]int{}, fine
	var worst *projections.Step
	for _, step := range steps {
		count[step.Status]++
		rank := failed
		switch {
		case step.Status == events.Succeeded:
			rank = fine
		case step.Status == events.Skipped && (excused(step) || step.Reason == events.NeedsSkipped):
			rank = tolerable // The cause of a needs_skipped ranks higher.
		case step.Status == events.Skipped:
			rank = skipped
		}
		if rank > worstRank {
			worst, worstRank = step, rank
		}
	}
	if worst == nil {
		return events.Ending{Status: events.Succeeded}
	}
	ending := worst.Ending
	if len(steps) > 1 {
		ending.Message = fmt.Sprintf("%d of %d %s; %s: %s", count[worst.Status], len(steps), worst.Status, name(worst), worst.Message)
	}
	if worstRank == tolerable && count[events.Succeeded] > 0 {
		ending.Status = events.Succeeded
	}
	return ending
}

func (e *Engine) finishRun(run *projections.Run, ending events.Ending) {
	p, s := e.state.Projects[run.Project], run.Owner()
	retried := s != nil && e.bookRetry(s, run, ending)
	e.emit(&events.RunFinished{About: run.About(), Ending: ending})
	e.offerLocks(p, run.Locks)
	for _, step := range run.Steps {
		if step.Reason == events.RunEnded {
			e.offerLocks(p, step.Locks)
		}
	}
	e.offerSlot(p)
	switch {
	case s != nil:
		if !retried {
			e.judgeHealth(s, run)
		}
		e.promote(s)
	case p.Schedule(run.Schedule) != nil:
		e.promote(p.Schedule(run.Schedule))
	case run.Cause == events.CauseAlert:
		e.noticeRan(p, run)
	case run.Cause == events.CauseLaunch:
		e.launcherRan(run)
	}
}
