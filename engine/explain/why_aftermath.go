package explain

import (
	"cmp"
	"fmt"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

func (t *inquiry) tellUnmadeRetry(run *projections.Run, booked uint64, retry *events.RetryBooked) {
	subject := history.OfSchedule(run.Project, run.Schedule)
	ending, _ := first(t.following(subject, booked-1, 100, "retry.cleared"), func(e *events.RetryCleared) bool { return e.Request == retry.Request })
	ending = cmp.Or(ending, t.next(subject, booked-1, "schedule.deleted"))
	if ending == nil {
		t.conclude("Attempt %d is booked for %s", retry.Attempt, words.Clock(retry.RetryAt))
		return
	}
	t.quote(ending)
	t.conclude("Attempt %d was booked and then dropped", retry.Attempt)
}

// tellAftermath says what a finished run led to, or what a live one waits for now.
func (t *inquiry) tellAftermath(run *projections.Run, retried bool) {
	if run.Status == events.Running {
		t.tellLiveWaits(run.ID)
		return
	}
	for _, id := range t.reruns(run) {
		t.mention(t.run(id))
	}
	t.tellFollowers(run)
	if run.Status != events.Failed || !run.Cause.Automatic() {
		return
	}
	last := run.Commits[len(run.Commits)-1]
	if def := t.definitionAt(run.Schedule, last-1); def != nil && !retried && def.spec.MaxAttempts > 1 {
		t.line(run.FinishedAt, last, say("It was not tried again: %s", whyNoRetry(run, def)))
	}
	if paused := t.last(history.OfSchedule(run.Project, run.Schedule), last, "schedule.paused"); paused != nil && paused.Commit == last {
		t.quote(paused)
	}
}

func whyNoRetry(run *projections.Run, def *definition) string {
	for _, step := range run.Steps {
		if why := finalFailure(step, def.spec.NoRetryExitCodes, def.spec.RetryLost); why != "" {
			return why
		}
	}
	switch {
	case run.Attempt >= def.spec.MaxAttempts:
		return attemptsUsed(run.Attempt, def.spec.MaxAttempts)
	case def.deleted != nil || def.id != run.ScheduleID:
		return "its schedule had been deleted"
	case def.paused != nil:
		return "its schedule was paused"
	}
	return fmt.Sprintf("a run that ends as %s never is", run.Reason)
}
