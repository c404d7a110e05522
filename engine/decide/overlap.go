package decide

import (
	"fmt"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// backfillSteps is how many steps the runs of a parallel schedule may have between them before a backfill's next run queues.
const backfillSteps = 5000

// weightOf allows for the hosts and items that a run's steps will become.
func weightOf(run *projections.Run) int {
	if run.FansOut() {
		return max(run.StepCount(), backfillSteps/10)
	}
	return run.StepCount()
}

// blocker returns the run that a run with this cause must not overlap, and what it is doing.
func blocker(s *projections.Schedule, cause events.Cause) (events.RunID, string) {
	if s.IsMonitor() {
		return "", ""
	}
	going := s.Active()
	if s.Policy.OnOverlap == events.OverlapParallel {
		if cause == events.CauseBackfill && going != nil && s.Going().Len()*weightOf(going) >= backfillSteps {
			return going.ID, "is still going"
		}
		return "", ""
	}
	if going != nil {
		return going.ID, "is still going"
	}
	retry, booked := s.NextRetry()
	if booked && (cause == events.CauseSchedule || cause == events.CauseBackfill || cause.IsEvent()) {
		return retry.Request, "awaits its retry at " + words.Clock(retry.RetryAt)
	}
	return "", ""
}

// overlapRefusal says why a new run may not even queue.
func overlapRefusal(s *projections.Schedule, cause events.Cause) *events.RunSkipped {
	run, doing := blocker(s, cause)
	switch queued, policy := s.Queued().Len(), s.Policy; {
	case run == "":
	case policy.OnOverlap == events.OverlapSkip:
		return &events.RunSkipped{Reason: events.SkipOverlap, Blocker: run, Message: fmt.Sprintf("run %s %s", run, doing)}
	case policy.QueueCap > 0 && queued >= policy.QueueCap:
		return &events.RunSkipped{Reason: events.SkipQueueFull, Blocker: run, Message: fmt.Sprintf("the queue is at its cap of %d, and run %s %s", policy.QueueCap, run, doing)}
	}
	return nil
}

// noticeBlocker tells people once that a run outlasts its schedule's period.
func (e *Engine) noticeBlocker(s *projections.Schedule, id events.RunID) {
	if run := e.state.Runs[id]; run != nil && run.Cause != events.CauseBackfill && !s.Alerted(events.AlertBlocked) {
		e.raise(run.About(), alertOf(events.AlertBlocked, e.scheduleDetails(s, run), "%s", projections.HeldUpBy(run)))
	}
}

// replaceRuns ends the queued runs first, so that none starts in place of the one going.
func (e *Engine) replaceRuns(s *projections.Schedule, by events.RunID) {
	for _, run := range slices.Concat(s.Queued().Members(), s.Going().Members(), s.Inherited().Members()) {
		e.stopRun(run, failure(events.Replaced, "replaced by run %s", by))
	}
	e.clearRetries(s, events.Replaced)
}

// promote lets queued runs go once nothing is in their way.
func (e *Engine) promote(s *projections.Schedule) {
	for run := s.Queued().First(); run != nil && e.broken == nil; run = s.Queued().First() {
		if id, _ := blocker(s, run.Cause); id != "" {
			return
		}
		if _, taken := e.state.Projects[s.Project].LockInTheWay(projections.Claimant{Run: run}); taken {
			e.emit(&events.RunQueued{About: run.About(), Reason: events.WaitLock})
			continue
		}
		e.emit(&events.RunStarted{About: run.About()})
		e.begin(run)
	}
}
