package projections

import (
	"time"

	"github.com/belfry/belfry/events"
)

func (s *State) indexStep(step *Step, present bool) {
	run, p, by := step.run, step.run.project, delta(present)
	if step.Phase == Done {
		run.outputBytes += by * len(step.Output)
		return
	}
	run.open += by
	if step.OnHost() {
		run.onHosts += by
	}
	if step.Parent != "" {
		run.Step(step.Parent).openChildren += by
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
	case reason == events.DeferredCapacity:
		s.waiting.set(step, present)
	case RuleFor(reason) != nil:
		run.parked += by
		s.waiting.set(step, present)
	}
	run.countInProject(1)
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
	s.Wait, s.Phase, s.KeepsSlot = wait, Waiting, false
	if RuleFor(wait.Reason) == nil {
		s.Phase, s.WaitingSince = Queued, time.Time{}
	} else if s.WaitingSince.IsZero() {
		s.WaitingSince = at
	}
}

func (s *Step) dispatch(at time.Time, e *events.StepDispatched) {
	s.Phase, s.Wait, s.ReasonSince, s.ClaimBy = Dispatched, nil, time.Time{}, e.ClaimBy
	s.Try = Try{Host: e.Host, Dispatch: e.Dispatch, DispatchedAt: at}
	s.Placements, s.KeepsSlot = s.Placements+1, false
}

// leaveHost makes the step ready to be placed again.
func (s *Step) leaveHost() {
	s.Phase, s.Try, s.Claim, s.ClaimBy, s.LostAt = Pending, Try{}, nil, time.Time{}, time.Time{}
	s.KeepsSlot = true
}

func (s *Step) retry(at time.Time, ending events.Ending) {
	s.Ending, s.FinishedAt = ending, at
	s.Earlier = append(s.Earlier[:len(s.Earlier):len(s.Earlier)], s.Try)
	s.Attempt, s.Placements, s.WaitingSince = s.Attempt+1, 0, time.Time{}
	s.leaveHost()
}

// start leaves a step unknown, as a host that has said goodbye may still report.
func (s *Step) start(at time.Time) {
	if s.StartedAt = at; s.Phase == Dispatched {
		s.Phase = Running
	}
}

func (s *Step) found() {
	s.Phase, s.LostAt = Running, time.Time{}
	if s.StartedAt.IsZero() {
		s.Phase = Dispatched
	}
}

func (s *State) expand(step *Step, hosts []events.HostID) {
	s.changeStep(step, func(step *Step) { step.Expanded, step.Phase, step.Wait = true, Running, nil })
	children := make([]*Step, len(hosts))
	for i, host := range hosts {
		child := &Step{Step: step.Step, ScriptVersion: step.ScriptVersion, Order: s.nextOrder(), Phase: Pending, Attempt: 1, Parent: step.ID}
		child.ID, child.RunOn, child.RunOnFallback = step.ID+"@"+events.StepID(host), events.RunOnHost(host), ""
		child.Needs, child.Locks, child.EachHost, child.script = nil, nil, nil, step.script
		children[i] = child
	}
	step.run.Steps = append(step.run.Steps, children...)
	s.adoptSteps(step.run, children)
}

func (s *State) finishStep(step *Step, at time.Time, ending events.Ending, result events.Result) {
	heldSlot := step.HoldsSlot()
	s.changeStep(step, func(step *Step) {
		if result.StartedAt.IsZero() {
			result.StartedAt = step.StartedAt
		}
		if result.FinishedAt.IsZero() {
			result.FinishedAt = at
		}
		step.Phase, step.Ending, step.Result = Done, ending, result
		step.Wait, step.Locked, step.LostAt, step.ReasonSince = nil, false, time.Time{}, time.Time{}
	})
	for _, next := range step.next {
		if next.unmet--; next.unmet == 0 && heldSlot && next.Phase == Pending {
			s.changeStep(next, func(next *Step) { next.KeepsSlot = true })
		}
	}
}
