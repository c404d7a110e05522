package decide

import (
	"fmt"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// mayRun decides what comes before a search for a host: whether the step is to run at all, and whether it is to run yet.
func (e *Engine) mayRun(step *projections.Step) bool {
	switch step.WaitsFor() {
	case events.WaitApproval:
		e.expireApproval(step)
		return false
	case events.WaitRetry, events.WaitItems:
		return e.reached(step.Wait.RetryAt)
	}
	if step.Wait != nil || step.Placements > 0 || step.Attempt > 1 || step.Locked {
		return true
	}
	if carried := step.Run().Carried[step.ID]; carried != nil && carried.Item == step.ItemDigest() {
		ending := events.Ending{Status: events.Succeeded, Message: "carried over from run " + string(carried.From)}
		e.endStep(step, &events.StepFinished{OfDispatch: step.Of(), Ending: ending, Carried: true})
		return false
	}
	if step.Parent != "" {
		return true
	}
	if ending, ruledOut := e.ruleOut(step); ruledOut {
		e.giveUp(step, ending, events.PassedOver{})
		return false
	}
	if step.Approval != nil {
		e.askApproval(step)
		return false
	}
	return true
}

func skipped(reason events.Reason, format string, args ...any) events.Ending {
	return events.Ending{Status: events.Skipped, Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// ruleOut returns the ending of a step that is not to run, given how those before it ended.
func (e *Engine) ruleOut(step *projections.Step) (events.Ending, bool) {
	switch step.When {
	case events.WhenAlways:
	case events.WhenFailure:
		if step.FirstUpstream(func(s *projections.Step) bool { return hasFailed(s) || s.Reason == events.RunEnded }) == nil {
			return skipped(events.Condition, "it runs on failure, and no step before it failed"), true
		}
	default:
		switch unmet := step.FirstUpstream(func(s *projections.Step) bool { return !s.Excused() }); {
		case unmet == nil:
		case hasFailed(unmet):
			return skipped(events.NeedsFailed, "it needs step %s, which failed", unmet.ID), true
		default:
			return skipped(events.NeedsSkipped, "it needs step %s, which was skipped", unmet.ID), true
		}
	}
	switch holds, err := e.holds(step); {
	case err != nil:
		return failure(events.BadExpression, "if: %s", events.Clip(err.Error())), true
	case !holds:
		return skipped(events.Condition, "its condition is false: %s", step.If), true
	case step.SameHostAs == "" || step.Run().Step(step.SameHostAs).LastHost() != "":
		return events.Ending{}, false
	case step.Final():
		return skipped(events.Condition, "step %s, whose host it shares, ran on none", step.SameHostAs), true
	}
	return skipped(events.NeedsSkipped, "step %s, whose host it shares, did not run on one", step.SameHostAs), true
}
