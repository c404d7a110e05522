package decide

import (
	"cmp"
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// place moves a ready step as far as it can go. Unless its re-check is due, a
// step that would only go on waiting for the same reason records nothing.
func (e *Engine) place(step *projections.Step, recheck bool) {
	run := step.Run()
	switch {
	case step.Phase != events.PhasePending && step.Wait == nil || !step.Ready():
		return
	case step.Stopped():
		// The failure and always steps wait for all before them, so these end in turn.
		if run.OpenFinals() > 0 {
			e.giveUp(step, skipped(events.RunEnded, "the run ended first"), events.PassedOver{})
		}
		return
	case !hasTurn(step):
		return
	}
	p, queue, waited := e.state.Projects[run.Project], e.state.WaitQueue(step), step.WaitsFor()
	if e.mayRun(step) {
		e.seekHost(p, step, recheck)
	}
	if step.WaitsFor() != waited {
		e.consider(queue.First())
	}
	e.offerSlot(p)
}

func (e *Engine) seekHost(p *projections.Project, step *projections.Step, recheck bool) {
	run := step.Run()
	if host, started := e.state.Epoch.Recalled[run.ID][step.ID]; started {
		e.giveUp(step, failure(events.SkipAlreadyStarted, "host %s had already started it before the journal was restored", host), events.PassedOver{})
		return
	}
	if !e.takeLocks(p, step) {
		return
	}
	if hold := e.state.Hold; hold != nil {
		e.queue(step, events.WaitHold, "firing is held: "+hold.Detail)
		return
	}
	if step.ForEach != "" {
		e.expandOnItems(p, step)
		return
	}
	survey := e.surveys.of(e.state, step.Demand())
	if step.EachHost != nil && e.expandOnHosts(step, survey) {
		return
	}
	chosen, reason := survey.ChooseExcept(e.now, uint64(step.Order), e.surveys.reserved.against(step))
	switch {
	case survey.Able > 0 && overBudget(p, step, cmp.Or(chosen, &survey.Standings[0]).Offer):
		e.giveUp(step, skipped(events.OverBudget, "%s", p.Exhausted.Message), events.PassedOver{})
	case (chosen != nil || reason == events.DeferredCapacity) && run.Limited() && !run.HoldsSlot() && !p.HasSlot():
		e.queue(step, events.WaitConcurrency, fmt.Sprintf("the project is at its concurrency of %d", p.Settings.Autonomy.Concurrency))
	case chosen != nil:
		e.dispatch(p, step, chosen)
	case !recheck && step.WaitsFor() == events.DeferredCapacity:
		// A wait for room keeps its reason until its re-check, so that a host's
		// restart does not push its whole backlog past parked_concurrency.
		e.restate(step, survey, reason)
		e.reserve(step, survey)
	case recheck || reason != step.WaitsFor():
		e.await(p, step, survey, projections.RuleFor(reason))
		e.reserve(step, survey)
	}
}

func (e *Engine) takeLocks(p *projections.Project, step *projections.Step) bool {
	if len(step.Locks) == 0 || step.Locked {
		return true
	}
	if lock, taken := p.LockInTheWay(projections.Claimant{Run: step.Run(), Step: step}); taken {
		e.queue(step, events.WaitLock, fmt.Sprintf("lock %s is held, or older work waits for it", lock))
		return false
	}
	e.emit(&events.StepLocked{About: step.Run().About(), Step: step.ID, Locks: step.Locks})
	e.offerLocks(p, step.Locks)
	return true
}

// queue is for waits that have nothing to do with hosts, and no time limit.
func (e *Engine) queue(step *projections.Step, reason events.Reason, message string) {
	if step.WaitsFor() != reason {
		e.emit(&events.CrewWaiting{About: step.Run().About(), Step: step.ID, Wait: events.Wait{Reason: reason, Message: message}})
	}
}

// await does what the rule says for a step that no host takes now.
func (e *Engine) await(p *projections.Project, step *projections.Step, survey *projections.Survey, rule *projections.Rule) {
	run, limits, why := step.Run(), p.Settings.Autonomy, e.surveys.explain(survey, e.now)
	longest := limits.NoHostTTL()
	if step.MaxWaitSecs > 0 {
		longest = min(longest, events.Seconds(step.MaxWaitSecs))
	}
	failAt, skipAt := cmp.Or(step.WaitingSince, e.now).Add(longest), time.Time{}
	if rule.SkipAfter > 0 {
		skipAt = e.now.Add(rule.SkipAfter)
		if step.WaitsFor() == rule.Reason {
			skipAt = step.ReasonSince.Add(rule.SkipAfter)
		}
	}
	if followsUnplaced(step) && step.WaitingSince.IsZero() {
		failAt = e.now
		if rule.SkipAfter > 0 {
			skipAt = e.now
		}
	}
	forRoom := rule.Reason == events.DeferredCapacity
	var ending events.Ending
	switch {
	case rule.FailsPinned && step.RunOnFallback == events.FallbackNone:
		ending = failure(rule.Reason, "%s", why.summary)
	case rule.Recheck == 0 || e.reached(skipAt):
		ending = events.Ending{Status: events.Skipped, Reason: rule.Reason, Message: why.summary}
	case e.reached(failAt) && forRoom:
		ending = failure(events.CapacityTimeout, "no host had room within %s: %s", longest.Round(time.Second), why.summary)
	case e.reached(failAt):
		ending = failure(events.NoHostTimeout, "no host took it within %s (%s): %s", longest.Round(time.Second), rule.Reason, why.summary)
	case !forRoom && wouldPark(step) && p.Parked >= limits.ParkedConcurrency:
		ending = failure(events.NoHostTimeout, "parked_concurrency lets only %s wait for a machine (%s): %s", words.Count(limits.ParkedConcurrency, "run"), rule.Reason, why.summary)
	default:
		e.emit(&events.CrewWaiting{About: run.About(), Step: step.ID, Wait: events.Wait{
			Reason: rule.Reason, Message: why.summary, PassedOver: why.PassedOver,
			RetryAt: e.now.Add(rule.Recheck), GiveUpAt: timing.Earliest(failAt, skipAt),
		}})
		if rule.Reason == events.FailedRelaunching {
			e.relaunchOne(survey)
		}
		return
	}
	if rule.Recheck == 0 {
		e.emit(&events.CrewWaiting{About: run.About(), Step: step.ID, Wait: events.Wait{Reason: rule.Reason, Message: why.summary, PassedOver: why.PassedOver, GiveUpAt: e.now}})
	}
	e.giveUp(step, ending, why.PassedOver)
}

// wouldPark reports whether a wait for a machine would add the step's run to those parked.
func wouldPark(step *projections.Step) bool {
	run := step.Run()
	others := run.WorkingSteps()
	if step.HoldsSlot() {
		others--
	}
	return run.Limited() && !run.IsParked() && others == 0
}

func (e *Engine) giveUp(step *projections.Step, ending events.Ending, hosts events.PassedOver) {
	e.endStep(step, &events.StepFinished{OfDispatch: step.Of(), Ending: ending, PassedOver: hosts})
}

func (e *Engine) dispatch(p *projections.Project, step *projections.Step, to *projections.Standing) {
	if e.failWithoutSecret(p, step) {
		return
	}
	if lacks := lacksLevel(to.Host, step, e.upstreamOf(step)); lacks != "" {
		e.giveUp(step, failure(events.StartFailed, "host %s runs a release that does not know %s; upgrade it", to.Host.ID, lacks), events.PassedOver{})
		return
	}
	placed := &events.StepDispatched{OfDispatch: step.Of()}
	placed.Host, placed.Dispatch = to.Host.ID, events.NewDispatchID(step.Run().ID, step.ID, step.Attempt, step.Placements+1)
	if to.Workers() > 1 {
		placed.Workers = to.Workers()
	}
	if to.Offer.Board {
		placed.ClaimBy = e.now.Add(p.Settings.Autonomy.ClaimTTL())
	}
	e.emit(placed)
	e.claimOnDispatch(step)
	e.sendDispatch(to.Host, step)
	e.considerNextItem(step)
}

// recheckWaits applies a changed limit or clock to the waits that it bounds.
func (e *Engine) recheckWaits(p *projections.Project) {
	for run := range p.Runs(projections.RunCursor{}) {
		for _, step := range run.Steps {
			if step.Phase == events.PhaseWaiting {
				e.agenda.add(task{projections.Claimant{Run: run, Step: step}, true})
			}
		}
	}
}
