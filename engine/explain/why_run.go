package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// tellAttempts tells of a run and of the retries that followed it.
func (t *teller) tellAttempts(run *projections.Run) {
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
func (t *teller) verdict(run *projections.Run) string {
	var subject string
	switch run.Cause {
	case events.CauseHostSchedule:
		subject = fmt.Sprintf("The run of %s that %s fired at %s", run.Target.Name, run.Host, words.Clock(run.CreatedAt))
	case events.CauseRetry:
		subject = fmt.Sprintf("Attempt %d of the run of %s due at %s", run.Attempt, run.Schedule, words.Clock(run.DueAt))
	case events.CauseSchedule:
		subject = fmt.Sprintf("The run of %s due at %s", run.Schedule, words.Clock(run.DueAt))
	default:
		subject = fmt.Sprintf("The %s run of %s%s at %s", run.Cause, cmp.Or(string(run.Schedule), run.Target.String()), by(run.By), words.Clock(run.CreatedAt))
	}
	return say("%s %s", subject, t.outcome(run))
}

func (t *teller) outcome(run *projections.Run) string {
	var hosts []events.HostID
	var began time.Time
	for _, step := range run.Steps {
		if began = timing.Earliest(began, step.DispatchedAt); !step.DispatchedAt.IsZero() && !slices.Contains(hosts, step.Host) {
			hosts = append(hosts, step.Host)
		}
	}
	where, waited := after(" on ", list(hosts)), ""
	if began = cmp.Or(began, run.CreatedAt); began.Sub(run.CreatedAt) > noticeable {
		waited = fmt.Sprintf("waited %s, then ", span(began.Sub(run.CreatedAt)))
	}
	switch phase, reason, message := run.Standing(); {
	case run.Status == events.Skipped:
		return ended(run.Ending)
	case phase == projections.Done:
		// A host's own run is reported later, by another clock.
		finished := run.FinishedAt
		if run.Host != "" {
			finished = run.Steps[0].FinishedAt
		}
		return fmt.Sprintf("%s%s%s after %s%s", waited, run.Status, where, span(finished.Sub(began)), because(reason, message))
	case phase == projections.Running || phase == projections.Dispatched:
		return fmt.Sprintf("%sbegan%s, and has been going for %s%s", waited, where, span(t.now.Sub(began)), because(reason, message))
	case phase == projections.Unknown:
		return "is in an unknown state" + because(reason, message)
	case run.Queued != "":
		return fmt.Sprintf("has waited %s %s", span(t.now.Sub(run.CreatedAt)), queuedFor[run.Queued])
	default:
		return fmt.Sprintf("has waited %s%s", span(t.now.Sub(run.CreatedAt)), because(reason, message))
	}
}

// tellRun tells one attempt from its events, and returns the booking of the next, if there is one.
func (t *teller) tellRun(run *projections.Run) (booked *events.Entry) {
	entries, err := t.view.RunEvents(t.ctx, run)
	if t.fail(err); len(entries) == 0 || entries[0].Commit != run.Commits[0] {
		t.line(run.CreatedAt, 0, "The journal has been trimmed, and no longer has all of this run's events.")
	}
	// A step's wait is recorded at each check, and told once.
	type wait struct {
		events.Wait
		line, checks int
	}
	waits := map[events.StepID]*wait{}
	for i, entry := range entries {
		line := wire.StoryLine{At: entry.At, Commit: entry.Commit, Text: Sentence(entry.Event)}
		switch e := entry.Event.(type) {
		case *events.RunCreated:
			t.tellCreation(run, entry, e)
			continue
		case *events.RunSkipped:
			t.tellSkip(run, entry, e)
			continue
		case *events.HostScheduleFired:
			if line.At = e.FiredAt; entry.At.Sub(e.FiredAt) > noticeable {
				line.Details = []string{say("The server heard of it at %s", words.Clock(entry.At))}
			}
		case *events.CrewWaiting:
			if w := waits[e.Step]; w != nil && w.Reason == e.Reason && w.Message == e.Message {
				w.checks++
				t.story.Lines[w.line].Details = append(passedOver(w.PassedOver), say("Nothing had changed at %s, the last at %s", words.Count(w.checks, "later check"), words.Clock(entry.At)))
				continue
			}
			waits[e.Step], line.Details = &wait{e.Wait, len(t.story.Lines), 0}, passedOver(e.PassedOver)
		case *events.StepDispatched:
			delete(waits, e.Step)
		case *events.StepFinished:
			if run.Host != "" && e.Dispatch == "" {
				continue // The fire's own line has the outcome.
			}
			if line.Details = passedOver(e.PassedOver); run.Host != "" {
				line.At = cmp.Or(e.FinishedAt, line.At)
			}
		case *events.RunStarted:
			t.nameReleaser(&line, entry, run, run.Locks)
		case *events.StepLocked:
			if waits[e.Step] != nil {
				t.nameReleaser(&line, entry, run, e.Locks)
			}
		case *events.RunFinished:
			// The line of a lone step has said it all.
			if said, _ := first(entries, func(*events.StepFinished) bool { return true }); said != nil && len(run.Steps) == 1 {
				continue
			}
		case *events.RetryBooked:
			booked = &entries[i]
			continue
		case *events.AlertRaised:
			line.Details = t.deliveries(entry, e)
		}
		t.story.Lines = append(t.story.Lines, line)
	}
	t.quote(booked)
	t.tellAftermath(run, booked != nil)
	return booked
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

func (t *teller) tellCreation(run *projections.Run, entry events.Entry, e *events.RunCreated) {
	var details []string
	if def := t.definitionAt(run.Schedule, entry.Commit); def != nil && e.Cause == events.CauseSchedule {
		jitter := def.spec.Jitter(def.id)
		// A once can be set for an instant that has passed.
		fireAt := timing.Later(e.DueAt.Add(jitter), wire.OrZero(def.armed).At)
		t.tellDelay(fireAt, run)
		if jitter > 0 {
			details = append(details, say("Its jitter delays every fire by %s", span(jitter)))
		}
		if late := entry.At.Sub(fireAt); late > noticeable {
			t.conclude("It was fired %s late", span(late))
			details = append(details, say("It was %s late, and catch_up lets the latest occurrence run", span(late)))
		}
		if def.defined != nil {
			details = append(details, say("Its definition is the one saved%s at %s", by(def.defined.Event.Concerns().By), words.Clock(def.defined.At)))
		}
	}
	if saved := t.last(history.OfTarget(run.Project, run.Target), entry.Commit); saved != nil {
		details = append(details, say("At %s: %s", words.Clock(saved.At), Sentence(saved.Event)))
	}
	if len(run.Locks) > 0 {
		details = append(details, say("It needs lock %s from start to end", list(run.Locks)))
	}
	t.line(entry.At, entry.Commit, Sentence(e)).Details = details
}

func (t *teller) tellSkip(run *projections.Run, entry events.Entry, e *events.RunSkipped) {
	switch e.Reason {
	case events.SkipLate:
		t.tellDelay(e.DueAt, run)
	case events.SkipProjectPaused:
		t.quote(t.last(history.OfProject(run.Project), entry.Commit, "project.paused"))
	case events.SkipAlreadyStarted:
		t.quote(t.last(history.OfFleet, entry.Commit, "epoch.opened"))
	}
	if e.Blocker != "" {
		t.mention(t.run(e.Blocker))
	}
	t.line(entry.At, entry.Commit, Sentence(e)).Run = e.Blocker
	if e.Reason == events.SkipProjectPaused {
		t.quote(t.next(history.OfProject(run.Project), entry.Commit, "project.resumed"))
	}
}
