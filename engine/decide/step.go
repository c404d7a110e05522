package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// unclaimedAttempts bounds the attempts of a step whose workers never claim its card.
const unclaimedAttempts = 3

func (e *Engine) wakeStep(step *projections.Step) {
	switch {
	case step.Wait != nil:
		e.place(step, true)
	case step.Phase == projections.Unknown:
		e.lose(step, "was silent for too long")
	default:
		e.stopWork(step)
		waited := step.ClaimBy.Sub(step.DispatchedAt).Round(time.Second)
		ending := failure(events.CardUnclaimed, "no worker on %s claimed the card within %s", step.Host, waited)
		if step.Attempt >= unclaimedAttempts || step.Run().Stopping != nil {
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
	e.endStep(step, &events.StepFinished{OfDispatch: e.abandon(step), Ending: failure(events.HostLost, "host %s %s", step.Host, how)})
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
		e.returnCards(d, allMembers, "its worker's host was replaced")
		return step.OfDispatch()
	}
	return step.Of()
}

func (e *Engine) recordEnd(step *projections.Step, finished *events.StepFinished) {
	p, line := e.state.Projects[step.Run().Project], e.state.WaitLine(step)
	e.emit(finished)
	// The step may have been on the agenda for its whole line.
	e.consider(line.First())
	e.offerLocks(p, step.Locks)
	e.offerSlot(p)
}

// endStep records a step's end and what follows from it.
func (e *Engine) endStep(step *projections.Step, finished *events.StepFinished) {
	run := step.Run()
	if size := len(finished.Output); size > 0 && run.OutputBytes()+size > events.MaxRunOutputBytes {
		finished.Output = ""
		finished.Ending = failure(events.BadOutput, "the outputs of the run's steps pass %d bytes in all; pass a path or a key instead", events.MaxRunOutputBytes)
	}
	e.recordEnd(step, finished)
	switch {
	case run.Stopping != nil:
		if parent := run.Step(step.Parent); parent != nil && parent.OpenChildren() == 0 {
			e.childEnded(parent)
		}
	case step.Parent != "":
		e.childEnded(run.Step(step.Parent))
	case step.Status == events.Failed:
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

// childEnded gives every host its turn, whatever happened on the others.
func (e *Engine) childEnded(parent *projections.Step) {
	children := parent.Children()
	if parent.OpenChildren() == 0 {
		ending := sumUp(children, func(child *projections.Step) string { return string(child.RunOn) }, func(*projections.Step) bool { return false })
		e.endStep(parent, &events.StepFinished{OfDispatch: parent.Of(), Ending: ending})
	} else if next := atATime(parent) + len(children) - parent.OpenChildren() - 1; next < len(children) {
		e.consider(children[next])
	}
}

// earlierOutputs is an object with the output of each step that this one needs, directly or not.
func earlierOutputs(step *projections.Step) events.JSON {
	if step.Run().OutputBytes() == 0 {
		return ""
	}
	upstream := step.Upstream()
	slices.SortFunc(upstream, func(a, b *projections.Step) int { return cmp.Compare(a.ID, b.ID) })
	// Each output was checked when it came. An encoder would check them all again for every step.
	size := len("{}")
	for _, earlier := range upstream {
		size += len(`"":,`) + len(earlier.ID) + len(earlier.Output)
	}
	object := append(make([]byte, 0, size), '{')
	for i, earlier := range upstream {
		if i > 0 {
			object = append(object, ',')
		}
		object, _ = jsontext.AppendQuote(object, earlier.ID) // An id is valid text.
		object = append(append(object, ':'), earlier.Output...)
	}
	return events.JSON(append(object, '}'))
}
