package projections

import (
	"cmp"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
)

func (s *State) indexStep(step *Step, present bool) {
	run, p, by := step.run, step.run.project, delta(present)
	if step.Phase == events.PhaseDone {
		run.countDone(step, by)
		return
	}
	if step.Final() {
		run.finals += by
	}
	run.open += by
	if step.OnHost() {
		run.onHosts += by
	}
	if step.Parent != "" {
		run.Step(step.Parent).openChildren += by
		p.OpenItems += by
	}
	s.timers.set(step.Order, step, present)
	reason := step.WaitsFor()
	if step.Locked || reason == events.WaitLock {
		p.indexLocks(Claimant{run, step}, step.Locked, present)
	}
	run.countInProject(-1)
	if step.HoldsSlot() {
		run.working += by
	}
	switch {
	case reason == events.WaitConcurrency || reason == events.WaitHold:
		p.Deferred.set(step.Order, step, present)
	case reason == events.WaitApproval:
		p.Approvals.set(step.Order, step, present)
	case reason == events.DeferredCapacity:
		s.waiting.set(step, present)
	case RuleFor(reason) != nil:
		run.parked += by
		s.waiting.set(step, present)
	}
	run.countInProject(1)
}

func (r *Run) countDone(step *Step, by int) {
	if step.Status != events.Succeeded {
		r.unsuccessful += by
	}
	if step.Output != "" {
		r.outputs += by
	}
	if !step.Expanded {
		r.outputBytes += by * len(step.Output)
	}
	if step.Files != nil {
		r.files += by
		r.filesBytes += int64(by) * step.Files.Bytes
	}
}

func (r *Run) countInProject(by int) {
	switch {
	case !r.Limited():
	case r.HoldsSlot():
		r.project.Working += by
	case r.IsParked():
		r.project.Parked += by
	}
}

// changeStep is the only way in which a step changes.
func (s *State) changeStep(step *Step, change func(*Step)) {
	s.touch(step.run)
	s.indexStep(step, false)
	change(step)
	s.indexStep(step, true)
}

func (s *Step) wait(at time.Time, wait *events.Wait) {
	if wait.Reason != s.WaitsFor() {
		s.ReasonSince = at
	}
	s.Wait, s.Phase, s.KeepsSlot = wait, events.PhaseWaiting, false
	if RuleFor(wait.Reason) == nil {
		s.Phase, s.WaitingSince = events.PhaseQueued, time.Time{}
	} else if s.WaitingSince.IsZero() {
		s.WaitingSince = at
	}
}

func (s *Step) dispatch(at time.Time, e *events.StepDispatched) {
	s.Phase, s.Wait, s.ReasonSince, s.ClaimBy = events.PhaseDispatched, nil, time.Time{}, e.ClaimBy
	s.Try = events.Try{Host: e.Host, Dispatch: e.Dispatch, DispatchedAt: at}
	s.Placements, s.KeepsSlot = s.Placements+1, false
}

// leaveHost makes the step ready to be placed again.
func (s *Step) leaveHost() {
	s.Phase, s.Try, s.Claim, s.ClaimBy, s.LostAt = events.PhasePending, events.Try{}, nil, time.Time{}, time.Time{}
	s.KeepsSlot, s.Closed = true, nil
}

// end keeps the start that was reported earlier, if the result has none.
func (s *Step) end(at time.Time, ending events.Ending, result events.Result) {
	result.StartedAt, result.FinishedAt = cmp.Or(result.StartedAt, s.StartedAt), cmp.Or(result.FinishedAt, at)
	s.Ending, s.Result = ending, result
}

func (s *Step) retry(at time.Time, e *events.StepRetried) {
	s.end(at, e.Ending, e.Result)
	s.Earlier = append(s.Earlier[:len(s.Earlier):len(s.Earlier)], s.Try)
	s.Attempt, s.Placements, s.WaitingSince = s.Attempt+1, 0, time.Time{}
	s.leaveHost()
}

// start leaves a step unknown, as a host that has said goodbye may still report.
func (s *Step) start(at time.Time) {
	s.StartedAt = at
	if s.Phase == events.PhaseDispatched {
		s.Phase = events.PhaseRunning
	}
}

func (s *Step) found() {
	s.Phase, s.LostAt = events.PhaseRunning, time.Time{}
	if s.StartedAt.IsZero() {
		s.Phase = events.PhaseDispatched
	}
}

func (s *State) expand(step *Step, e *events.StepExpanded) {
	s.changeStep(step, func(step *Step) { step.Expanded, step.Phase, step.Wait = true, events.PhaseRunning, nil })
	definition := step.Step
	definition.Needs, definition.Locks, definition.EachHost, definition.ForEach, definition.MaxParallel = nil, nil, nil, "", 0
	definition.Inline, definition.Inputs, definition.If = "", "", ""
	var children []*Step
	add := func(id events.StepID) *Step {
		child := &Step{Step: definition, ScriptVersion: step.ScriptVersion, Order: s.nextOrder(), Phase: events.PhasePending, Attempt: 1, Parent: step.ID}
		child.ID, child.script = id, step.script
		children = append(children, child)
		return child
	}
	for _, host := range e.Hosts {
		child := add(step.ID + "@" + events.StepID(host))
		child.RunOn, child.RunOnFallback = events.RunOnHost(host), ""
	}
	items, _ := e.Items.Items() // There are none for hosts.
	for i, item := range items {
		if child := add(events.ItemID(step.ID, i)); item != "null" {
			child.Item = item
		}
	}
	step.run.Steps = append(step.run.Steps, children...)
	s.adoptSteps(step.run, children)
}

// listOutputs has null for each item that gave none.
func (s *Step) listOutputs() events.JSON {
	outputs := make([]string, len(s.children))
	for i, child := range s.children {
		outputs[i] = string(cmp.Or(child.Output, "null"))
	}
	return events.JSON("[" + strings.Join(outputs, ",") + "]")
}

// applyFinish follows the end of the step's dispatch.
func (s *State) applyFinish(step *Step, at time.Time, e *events.StepFinished) {
	result := e.Result
	if carried := step.run.Carried[step.ID]; e.Carried && carried != nil {
		s.touch(step.run)
		step.Host, step.CarriedFrom, step.Review = carried.RanOn, carried.From, carried.Review
		result.Output, result.Files = carried.Output, carried.Files
		delete(step.run.Carried, step.ID)
	}
	s.finishStep(step, at, e.Ending, result)
	step.PassedOver = e.PassedOver
}

func (r *Run) carry(carried *events.Carried) {
	if r.Carried == nil {
		r.Carried = map[events.StepID]*events.Carried{}
	}
	r.Carried[carried.Step] = carried
}

func (s *State) finishStep(step *Step, at time.Time, ending events.Ending, result events.Result) {
	heldSlot := step.HoldsSlot()
	s.changeStep(step, func(step *Step) {
		if step.Expanded && step.ForEach != "" {
			result.Output = step.listOutputs()
		}
		step.end(at, ending, result)
		step.Phase = events.PhaseDone
		step.Wait, step.Locked, step.LostAt, step.ReasonSince = nil, false, time.Time{}, time.Time{}
	})
	for _, next := range step.next {
		next.unmet--
		if next.unmet == 0 && heldSlot && next.Phase == events.PhasePending {
			s.changeStep(next, func(next *Step) { next.KeepsSlot = true })
		}
	}
}
