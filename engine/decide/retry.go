package decide

import (
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// bookRetry reports whether the run that is about to finish gets another attempt.
func (e *Engine) bookRetry(s *projections.Schedule, run *projections.Run, ending events.Ending) bool {
	policy := s.Policy
	if ending.Status != events.Failed || !run.Cause.Automatic() || run.Attempt >= policy.MaxAttempts || s.Paused != nil ||
		run.Target.Kind == events.TargetPing || ending.Reason == events.BadExpression && run.Event != nil && run.WorkStartedAt().IsZero() ||
		ending.Reason == events.Cancelled || ending.Reason == events.Replaced {
		return false
	}
	for _, step := range run.Steps {
		if !step.Excused() && !worthRetrying(step.Reason, step.ExitCode, policy.RetryLost, policy.NoRetryExitCodes) {
			return false
		}
	}
	e.emit(&events.RetryBooked{About: run.About(), Retry: events.Retry{
		Request: run.Request, Attempt: run.Attempt + 1, DueAt: run.DueAt, Event: run.Event, RetryAt: e.now.Add(policy.RetryDelay(run.Attempt)), FailedAs: ending.Reason,
	}})
	return true
}

// clearRetries drops the booked retries, for a reason that makes their failures moot.
func (e *Engine) clearRetries(s *projections.Schedule, reason events.Reason) {
	for _, retry := range slices.Clone(s.Watched().Retries) {
		e.emit(&events.RetryCleared{About: aboutSchedule(s), Request: retry.Request, Reason: reason})
	}
}

// giveUpRetries drops the booked retries whose attempt is past the given one. Their failures then stand, so followers are told.
func (e *Engine) giveUpRetries(s *projections.Schedule, reason events.Reason, pastAttempt int) {
	for _, retry := range slices.Clone(s.Watched().Retries) {
		if retry.Attempt > pastAttempt {
			e.emit(&events.RetryCleared{About: aboutSchedule(s), Request: retry.Request, Reason: reason, Final: true})
			failed := &events.Delivery{Kind: trigger.After, Schedule: s.Name, Run: retry.Failed(), Status: events.Failed, Reason: retry.FailedAs, OutputOmitted: true}
			e.follow(e.state.Projects[s.Project], failed, retry.Request, retry.DueAt)
		}
	}
}

// judgeHealth follows the last attempt of a schedule's run.
func (e *Engine) judgeHealth(s *projections.Schedule, run *projections.Run) {
	e.alertOnRun(s, run)
	if run.Status == events.Succeeded && (run.Cause == events.CauseManual || run.Cause == events.CauseRerun) {
		e.clearRetries(s, events.ManualSuccess)
	}
	if limit := s.Policy.PauseAfterFailures; limit > 0 && run.CountsAsFailure() && s.Watched().Failures >= limit && s.Paused == nil {
		e.pause(s, events.TooManyFailures, words.Count(s.Watched().Failures, "run")+" in a row failed")
	}
}

// pause has a reason when the engine does it by itself.
func (e *Engine) pause(s *projections.Schedule, reason events.Reason, message string) {
	if s.Trigger.Kind != trigger.Once {
		e.forgo(s)
	}
	about := aboutSchedule(s)
	if reason == "" {
		about.By = e.by
	}
	e.emit(&events.SchedulePaused{About: about, Reason: reason, Message: message})
	e.giveUpRetries(s, events.WasPaused, 0)
	if reason != "" {
		e.raise(about, alertOf(events.AlertPaused, s.Details(), "%s was paused: %s", s.Name, message))
	}
	e.promote(s)
}
