package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// tellAttempts tells of a run and of the retries that followed it.
func (t *inquiry) tellAttempts(run *projections.Run) {
	t.conclude("%s", t.verdict(run))
	asked := run
	for {
		t.story.Run = run.ID
		booked := t.tellRun(run)
		if booked == nil {
			break
		}
		retry := booked.Event.(*events.RetryBooked)
		next := t.run(events.RetryID(retry.Request, retry.Attempt))
		if next == nil {
			t.tellUnmadeRetry(run, booked.Commit, retry)
			return
		}
		t.tellDelay(retry.RetryAt, next)
		run = next
	}
	if run != asked {
		t.conclude("Attempt %d %s", run.Attempt, t.outcome(run))
	}
}

// verdict says in a sentence how a run went.
func (t *inquiry) verdict(run *projections.Run) string {
	var subject string
	switch run.Cause {
	case events.CauseHostSchedule:
		subject = fmt.Sprintf("The run of %s that %s fired at %s", run.Target.Name, run.Host, words.Clock(run.CreatedAt))
	case events.CauseWebhook, events.CauseNATS:
		subject = fmt.Sprintf("The run of %s for %s at %s", run.Schedule, theEvent(run.Event), words.Clock(run.CreatedAt))
	case events.CauseAfter:
		subject = fmt.Sprintf("The run of %s that follows the run of %s due at %s", run.Schedule, run.Event.Schedule, words.Clock(run.DueAt))
	case events.CauseCard:
		subject = fmt.Sprintf("The run of %s that card %s started at %s", run.Target, run.CardID, words.Clock(run.CreatedAt))
	case events.CausePing:
		subject = fmt.Sprintf("The job that pinged %s at %s", run.Schedule, words.Clock(run.CreatedAt))
	case events.CauseRetry:
		subject = fmt.Sprintf("Attempt %d of the run of %s due at %s", run.Attempt, run.Schedule, words.Clock(run.DueAt))
	case events.CauseSchedule:
		subject = fmt.Sprintf("The run of %s due at %s", run.Schedule, words.Clock(run.DueAt))
	case events.CauseRerun:
		subject = fmt.Sprintf("The rerun%s of the run of %s due at %s", by(run.By), workOfRun(run), words.Clock(run.DueAt))
	case events.CauseBackfill:
		subject = fmt.Sprintf("The backfilled run of %s due at %s", run.Schedule, words.Clock(run.DueAt))
	default:
		subject = fmt.Sprintf("The %s run of %s%s at %s", run.Cause, workOfRun(run), by(run.By), words.Clock(run.CreatedAt))
	}
	return say("%s %s", subject, t.outcome(run))
}

func workOfRun(run *projections.Run) string { return cmp.Or(string(run.Schedule), run.Target.String()) }

func (t *inquiry) outcome(run *projections.Run) string {
	var hosts []events.HostID
	for _, step := range run.Steps {
		if !step.DispatchedAt.IsZero() && !slices.Contains(hosts, step.Host) {
			hosts = append(hosts, step.Host)
		}
	}
	where, began, waited := after(" on ", list(hosts)), run.StartedAt(), ""
	if wait := began.Sub(run.CreatedAt); wait > noticeable {
		waited = fmt.Sprintf("waited %s, then ", span(wait))
	}
	switch phase, reason, message := run.Standing(); {
	case run.Status == events.Skipped || phase == events.PhaseDone && len(run.Steps) == 0 && run.FinishedAt.Equal(run.CreatedAt):
		return ended(run.Ending)
	case phase == events.PhaseDone:
		return fmt.Sprintf("%s%s%s after %s%s", waited, verb(run.Ending), where, span(run.EndedAt().Sub(began)), because(reason, message))
	case phase == events.PhaseDispatched && run.WorkStartedAt().IsZero():
		return fmt.Sprintf("was given to %s, and after %s no start has been reported%s", list(hosts), span(t.now.Sub(began)), because(reason, message))
	case phase == events.PhaseRunning || phase == events.PhaseDispatched:
		return fmt.Sprintf("%sbegan%s, and has been going for %s%s", waited, where, span(max(0, t.now.Sub(began))), because(reason, message))
	case phase == events.PhaseUnknown:
		return "is in an unknown state" + because(reason, message)
	case run.Queued != "":
		return fmt.Sprintf("has waited %s %s", span(t.now.Sub(run.CreatedAt)), queuedFor[run.Queued])
	case reason == events.WaitApproval:
		return fmt.Sprintf("%sbegan%s %s ago, and now %s", waited, where, span(max(0, t.now.Sub(began))), message)
	case !run.WorkStartedAt().IsZero():
		return fmt.Sprintf("%sbegan%s %s ago, and now waits%s", waited, where, span(max(0, t.now.Sub(began))), because(reason, message))
	default:
		return fmt.Sprintf("has waited %s%s", span(t.now.Sub(run.CreatedAt)), because(reason, message))
	}
}

// maxStoryEvents bounds a story's memory, and maxItemEvents the time that it spends passing over those of items.
const (
	maxStoryEvents = 5000
	maxItemEvents  = 200_000
)

// eventsOf returns a run's events, but for those of items and carried results, which its steps sum up.
// Once the story has its fill, it reads only a run's first and last commits.
func (t *inquiry) eventsOf(run *projections.Run, steps stepIndex) (entries []events.Entry) {
	one := *run
	for i := 0; i < len(run.Commits) && t.err == nil; i++ {
		if last := len(run.Commits) - 1; (t.eventsRead > maxStoryEvents || t.itemEventsRead > maxItemEvents) && i > 0 && i < last {
			t.conclude("The story is too long to tell whole: `belfry events --run %s` lists the rest", run.ID)
			i = last
		}
		one.Commits = run.Commits[i : i+1]
		found, err := t.view.RunEvents(t.ctx, &one)
		t.fail(err)
		all := len(found)
		found = slices.DeleteFunc(found, func(entry events.Entry) bool {
			_, carried := entry.Event.(*events.StepCarried)
			return carried || steps.aboutItem(entry.Event)
		})
		entries, t.eventsRead, t.itemEventsRead = append(entries, found...), t.eventsRead+len(found), t.itemEventsRead+all-len(found)
	}
	entries = append(entries, t.lateEvents(run)...)
	// Each read also gives the events that came after the run's end.
	slices.SortFunc(entries, events.Entry.Compare)
	entries = slices.CompactFunc(entries, func(a, b events.Entry) bool { return a.Compare(b) == 0 })
	if len(entries) == 0 || entries[0].Commit != run.Commits[0] {
		t.line(run.CreatedAt, 0, "The journal has been trimmed, and no longer has all of this run's events.")
	}
	return entries
}

func passedOver(p events.PassedOver) (details []string) {
	for _, host := range p.Hosts {
		details = append(details, fmt.Sprintf("%s (%s).", host.Sentence, host.Reason))
	}
	if more := p.HostsTotal - len(p.Hosts); more > 0 {
		details = append(details, say("And %s, none closer to taking it", words.Count(more, "more host")))
	}
	return details
}

func (t *inquiry) tellCreation(run *projections.Run, entry events.Entry, e *events.RunCreated) {
	var details []string
	if e.Cause == events.CausePing {
		return // Its first ping says it all.
	}
	if e.Cause == events.CauseSchedule && e.Target.Kind != events.TargetPing {
		def, jitter := wire.OrZero(t.definitionAt(run.Schedule, entry.Commit)), time.Duration(e.JitterMs)*time.Millisecond
		fireAt := e.DueAt.Add(jitter)
		if jitter > 0 {
			details = append(details, say("Its jitter delayed this fire by %s", span(jitter)))
		}
		if def.armedAfter(fireAt) {
			fireAt = def.armed.At
			details = append(details, say("Its instant had passed when it was saved or resumed at %s, so it was due at once", words.Clock(fireAt)))
		}
		t.tellDelay(fireAt, run)
		if late := entry.At.Sub(fireAt); late > noticeable {
			details = append(details, say("It was fired %s late, and catch_up lets the latest occurrence run", span(late)))
			if began := run.WorkStartedAt(); !began.IsZero() {
				t.conclude("Its work began %s late", span(max(0, began.Sub(fireAt))))
			}
		}
		if def.defined != nil {
			details = append(details, say("Its definition is the one saved%s at %s", by(def.defined.Event.Concerns().By), words.Clock(def.defined.At)))
		}
	}
	if e.FailedOnly {
		details = append(details, "It keeps that run's version and inputs, whatever was saved since.")
	} else if saved := t.last(history.OfTarget(run.Project, run.Target), entry.Commit); saved != nil {
		details = append(details, say("At %s: %s", words.Clock(saved.At), Sentence(saved.Event)))
	}
	if e.Event != nil && !e.Cause.IsEvent() {
		details = append(details, say("It keeps its event: %s", theEvent(e.Event)))
	}
	if e.Keyed && !e.Cause.IsEvent() {
		details = append(details, "A request that repeats its Idempotency-Key gets this run.")
	}
	if len(run.Locks) > 0 {
		details = append(details, say("It needs lock %s from start to end", list(run.Locks)))
	}
	line := t.line(entry.At, entry.Commit, Sentence(e))
	line.Run, line.Details = cmp.Or(e.RerunOf, wire.OrZero(e.Event).Run), details
}

func (t *inquiry) tellSkip(run *projections.Run, entry events.Entry, e *events.RunSkipped) {
	switch e.Reason {
	case events.SkipLate:
		if def := t.definitionAt(run.Schedule, entry.Commit); def.armedAfter(e.DueAt) {
			t.quote(def.armed)
		} else {
			t.tellDelay(e.DueAt, run)
		}
	case events.SkipServerDown:
		t.tellSilence(e.DueAt.Add(-earlyPing), entry.Commit)
	case events.WasPaused:
		t.quote(wire.OrZero(t.definitionAt(run.Schedule, entry.Commit)).paused)
	case events.SkipProjectPaused:
		t.quote(t.last(history.OfProject(run.Project), entry.Commit, "project.paused"))
	case events.SkipAlreadyStarted:
		t.quote(t.last(history.OfFleet, entry.Commit, "epoch.opened"))
	}
	var details []string
	if blocker := t.run(e.Blocker); blocker != nil {
		t.mention(blocker)
		if blocker.ScheduleID != run.ScheduleID {
			details = []string{"That run is of a deleted schedule with the same name, and counts for overlap."}
		}
	}
	line := t.line(entry.At, entry.Commit, Sentence(e))
	line.Run, line.Details = e.Blocker, details
	if e.Reason == events.SkipProjectPaused {
		t.quote(t.next(history.OfProject(run.Project), entry.Commit, "project.resumed"))
	}
}
