package decide

import (
	"fmt"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// stopRun ends a run early. It finishes when no host is known to be working on it, and its failure and always steps
// have ended. A person's second cancel stops those too.
func (e *Engine) stopRun(run *projections.Run, ending events.Ending) {
	cancel, cancelled := ending.Reason == events.Cancelled, run.Stopping != nil && run.Stopping.Reason == events.Cancelled
	forced := cancel && cancelled && e.by != "" && run.OpenFinals() > 0
	if run.Stopping != nil && !forced && (!cancel || cancelled) {
		e.concludeIfOver(run)
		return
	}
	if cancel && e.by != "" {
		e.cancelWithRun(run, e.by)
	}
	if e.by == "" && run.OpenFinals() == 0 && !slices.ContainsFunc(run.Steps, func(s *projections.Step) bool { return s.OnHost() || s.Wait != nil }) {
		e.finishRun(run, ending)
		return
	}
	about := run.About()
	about.By = e.by
	e.emit(&events.RunStopping{About: about, Ending: ending, Forced: forced})
	for _, step := range run.Steps {
		switch {
		case !step.Stopped():
		case step.OnHost():
			if !e.stopWork(step) || step.Phase == events.PhaseUnknown && cancel {
				e.recordEnd(step, &events.StepFinished{OfDispatch: e.abandon(step), Ending: overtaken(run)})
			}
		case step.Wait != nil:
			e.recordEnd(step, &events.StepFinished{OfDispatch: step.Of(), Ending: overtaken(run)})
		}
	}
	if run.OpenFinals() > 0 {
		for _, step := range run.Steps {
			if step.Expanded && step.Phase != events.PhaseDone && step.OpenChildren() == 0 {
				e.endChildren(step)
			}
		}
		e.begin(run)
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
	allEnded := len(run.Steps) > 0 && run.OpenSteps() == 0
	switch {
	case run.Status != events.Running:
	case allEnded && (run.Stopping == nil || !slices.ContainsFunc(run.Steps, cutShort)):
		// A stop that came too late leaves the true result.
		e.finishRun(run, runEnding(run))
	case run.Stopping != nil && run.StepsOnHosts() == 0 && run.OpenFinals() == 0:
		for _, step := range run.Steps {
			if step.Phase != events.PhaseDone && slices.ContainsFunc(step.Children(), func(child *projections.Step) bool { return child.Dispatch != "" }) {
				// Work was done for it, so it must not end as skipped.
				e.recordEnd(step, &events.StepFinished{OfDispatch: step.Of(), Ending: overtaken(run)})
			}
		}
		e.finishRun(run, *run.Stopping)
	}
}

func hasFailed(step *projections.Step) bool { return step.Status == events.Failed }

func cutShort(step *projections.Step) bool {
	return step.Parent == "" && (hasFailed(step) && !step.Excused() || step.Reason == events.RunEnded)
}

func runEnding(run *projections.Run) events.Ending {
	steps := run.Steps
	if children := slices.IndexFunc(steps, func(step *projections.Step) bool { return step.Parent != "" }); children >= 0 {
		steps = steps[:children]
	}
	ending := sumUp(steps, func(step *projections.Step) string { return "step " + string(step.ID) }, (*projections.Step).Excused)
	if at := slices.IndexFunc(steps, cutShort); at >= 0 {
		ending.Reason = runFailure(steps[at]).Reason
	}
	return ending
}

// sumUp gives one ending for steps that are all done, and names the first of the worst.
// They succeed together if some work was done, and all that did not succeed are excused.
func sumUp(steps []*projections.Step, name func(*projections.Step) string, excused func(*projections.Step) bool) events.Ending {
	const fine, ruledOut, tolerable, skipped, stopped, failed = 0, 1, 2, 3, 4, 5
	count, worstRank := map[string]int{}, fine
	var worst *projections.Step
	for _, step := range steps {
		count[step.Word()]++
		rank := skipped
		switch {
		case step.Status == events.Succeeded:
			rank = fine
		case step.Reason == events.Condition:
			rank = ruledOut
		case excused(step):
			rank = tolerable
		case step.WasStopped():
			rank = stopped
		case hasFailed(step):
			rank = failed
		}
		// The step that was skipped first says more than those that needed it.
		if rank > worstRank || rank == skipped && worstRank == skipped && worst.Reason == events.NeedsSkipped {
			worst, worstRank = step, rank
		}
	}
	worked := count[string(events.Skipped)] < len(steps)
	if worstRank == fine || worstRank == ruledOut && worked {
		return events.Ending{Status: events.Succeeded}
	}
	ending := worst.Ending
	if len(steps) > 1 {
		ending.Message = fmt.Sprintf("%d of %d %s; %s: %s", count[worst.Word()], len(steps), worst.Word(), name(worst), worst.Message)
	}
	if worstRank == tolerable && worked {
		ending.Status = events.Succeeded
	}
	return ending
}

func (e *Engine) finishRun(run *projections.Run, ending events.Ending) {
	p, s := e.state.Projects[run.Project], run.Owner()
	retried := s != nil && e.bookRetry(s, run, ending)
	e.endStart(run, ending)
	e.emit(&events.RunFinished{About: run.About(), Ending: ending})
	if run.Keyed {
		e.rememberKey(run.ID)
	}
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
			e.fireFollowers(p, run)
		}
		e.promote(s)
	case p.Schedule(run.Schedule) != nil:
		e.promote(p.Schedule(run.Schedule))
	case run.Schedule == "" && run.Target.Kind == events.TargetEndpoint:
		e.alertOnCall(p, run)
	case run.Cause == events.CauseAlert:
		e.noticeRan(p, run)
	case run.Cause == events.CauseLaunch:
		e.launcherRan(run)
	}
}
