package decide

import (
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// unclaimedAttempts bounds the attempts of a step whose workers never claim its card.
const unclaimedAttempts = 3

func (e *Engine) wakeStep(step *projections.Step) {
	switch {
	case step.Wait != nil:
		e.place(step, true)
	case step.Phase == events.PhaseUnknown:
		e.lose(step, "was silent for too long")
	default:
		e.stopWork(step)
		waited := step.ClaimBy.Sub(step.DispatchedAt).Round(time.Second)
		ending := failure(events.CardUnclaimed, "no worker on %s claimed the card within %s", step.Host, waited)
		if step.Attempt >= max(unclaimedAttempts, step.MaxAttempts) || step.Stopped() {
			e.endStep(step, &events.StepFinished{OfDispatch: e.abandon(step), Ending: ending})
			return
		}
		e.emit(&events.StepRetried{OfDispatch: step.OfDispatch(), Ending: ending})
		e.placeAgain(step)
	}
}

// placeAgain follows a step's leaving its host with nothing done.
func (e *Engine) placeAgain(step *projections.Step) {
	e.consider(step)
	e.offerSlot(e.state.Projects[step.Run().Project])
}

func (e *Engine) lose(step *projections.Step, how string) {
	e.stopWork(step)
	e.endAttempt(step, &events.StepFinished{OfDispatch: e.abandon(step), Ending: failure(events.HostLost, "host %s %s", step.Host, how)})
}

// stopWork tells the step's host to end its work, and reports whether there is any.
func (e *Engine) stopWork(step *projections.Step) bool {
	h := e.state.Hosts[step.Host]
	d := h.Work[step.Dispatch]
	if d != nil && !d.Stopping && d.Ledger == h.Ledger {
		e.emit(&events.DispatchStopping{OfDispatch: step.OfDispatch()})
		e.sendStop(h, d.ID)
	}
	return d != nil
}

// abandon heads the end of a step whose host has not reported. The dispatch
// stays, to be stopped when the host is back, unless its ledger is gone for good.
func (e *Engine) abandon(step *projections.Step) events.OfDispatch {
	h := e.state.Hosts[step.Host]
	if d := h.Work[step.Dispatch]; d != nil && d.Ledger != h.Ledger {
		e.releaseCards(d, failure(events.HostLost, "its worker's host was replaced"))
		return step.OfDispatch()
	}
	return step.Of()
}

func (e *Engine) recordEnd(step *projections.Step, finished *events.StepFinished) {
	p, queue := e.state.Projects[step.Run().Project], e.state.WaitQueue(step)
	e.emit(finished)
	// The step may have been on the agenda for its whole queue.
	e.consider(queue.First())
	e.offerLocks(p, step.Locks)
	e.offerSlot(p)
}

// endAttempt is endStep for work that was on a host, and so can be tried again.
func (e *Engine) endAttempt(step *projections.Step, finished *events.StepFinished) {
	if finished.Status != events.Failed || step.Attempt >= step.MaxAttempts || step.Stopped() ||
		!worthRetrying(finished.Reason, finished.ExitCode, step.RetryLost, step.NoRetryExitCodes) {
		e.endStep(step, finished)
		return
	}
	if finished.Dispatch != "" {
		e.emit(&events.DispatchEnded{OfDispatch: finished.OfDispatch, Ending: finished.Ending})
	}
	retried := &events.StepRetried{OfDispatch: step.OfDispatch(), Ending: finished.Ending, Result: finished.Result}
	retried.Output, retried.Files = "", nil
	wait := events.Wait{
		Reason: events.WaitRetry, RetryAt: e.now.Add(step.RetryDelay(step.Attempt)),
		Message: fmt.Sprintf("attempt %d of %d failed: %s", step.Attempt, step.MaxAttempts, finished.Message),
	}
	e.emit(retried)
	e.emit(&events.CrewWaiting{About: step.Run().About(), Step: step.ID, Wait: wait})
	e.offerSlot(e.state.Projects[step.Run().Project])
}

// worthRetrying is for steps and for whole runs.
func worthRetrying(reason events.Reason, exitCode *int, retryLost bool, finalCodes []int) bool {
	switch reason {
	case events.SkipAlreadyStarted, events.Rejected:
		return false
	case events.HostLost:
		return retryLost
	case events.ExitCode:
		return exitCode == nil || !slices.Contains(finalCodes, *exitCode)
	}
	return true
}

// endStep records a step's end and what follows from it.
func (e *Engine) endStep(step *projections.Step, finished *events.StepFinished) {
	run := step.Run()
	if size := len(finished.Output); size > 0 && run.OutputBytes()+size > events.MaxRunOutputBytes {
		finished.Output = ""
		finished.Ending = failure(events.BadOutput, "the outputs of the run's steps pass %d bytes in all; pass files instead", events.MaxRunOutputBytes)
	}
	if files := finished.Files; files != nil && run.FilesBytes()+files.Bytes > events.MaxRunFilesBytes {
		finished.Files = nil
		finished.Ending = failure(events.BadOutput, "the files of the run's steps pass 1 GiB in all; keep them on one host with same_host_as")
	}
	e.recordEnd(step, finished)
	switch {
	case step.Parent != "":
		e.childEnded(step)
	case hasFailed(step) && !step.Excused() && !run.KeepsGoing() && run.Stopping == nil:
		e.stopRun(run, runFailure(step))
	default:
		for _, next := range step.Next() {
			if next.Ready() {
				e.consider(next)
			}
		}
	}
	e.concludeIfOver(run)
}

func runFailure(step *projections.Step) events.Ending {
	ending := step.Ending
	if rule := projections.RuleFor(step.Reason); rule != nil && rule.FailsPinned {
		ending.Reason = events.NoHost(step.ID)
	}
	if step.ID != events.MainStep {
		ending.Message = "step " + string(step.ID) + ": " + ending.Message
	}
	return ending
}
