package decide

import (
	"cmp"
	"math"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// createRun completes the event for a run of a schedule, and records it.
func (e *Engine) createRun(s *projections.Schedule, created *events.RunCreated, carried ...events.Carried) {
	created.Project, created.Schedule, created.Target = s.Project, s.Name, cmp.Or(created.Target, s.Target)
	ahead, _ := blocker(s, created.Cause)
	if ahead != "" {
		created.Queued = events.WaitOverlap
	}
	e.launchRun(created, &s.Policy.Execution, s.Inputs, carried)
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
	e.launchRun(created, how, "", nil)
	return about.Run
}

// launchRun uses the standing inputs if the event has none.
func (e *Engine) launchRun(created *events.RunCreated, how *events.Execution, standing events.JSON, carried []events.Carried) {
	p := e.state.Projects[created.Project]
	plan, missing := p.PlanFor(created)
	var badInputs error
	if missing == nil {
		if len(plan.Inputs) > 0 {
			created.Inputs, badInputs = plan.Inputs.Fill(cmp.Or(created.Inputs, standing))
		}
		created.Version = plan.Version
		if locks := projections.RunLocks(plan, how); len(locks) > 0 && created.Queued == "" {
			youngest := projections.Claimant{Run: &projections.Run{Order: math.MaxUint64, Locks: locks}}
			if _, taken := p.LockInTheWay(youngest); taken {
				created.Queued = events.WaitLock
			}
		}
	}
	e.emit(created)
	for _, result := range carried {
		e.emit(&events.StepCarried{About: events.About{Project: p.Name, Schedule: created.Schedule, Run: created.Run}, Carried: result})
	}
	switch run := e.state.Runs[created.Run]; {
	case e.broken != nil:
	case missing != nil:
		e.finishRun(run, failure(events.TargetMissing, "%s", missing))
	case badInputs != nil:
		e.finishRun(run, failure(events.BadInputs, "%s", badInputs))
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
		if step.Phase == events.PhasePending && step.Ready() {
			e.consider(step)
		}
	}
}
