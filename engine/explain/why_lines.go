package explain

import (
	"cmp"
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// runLines turns one run's events into lines of the story.
type runLines struct {
	*inquiry
	of      *projections.Run
	steps   stepIndex
	entries []events.Entry
	waits   map[events.StepID]*toldWait
	// begun are the steps whose reasons to run have been given, and summed those whose items have been counted.
	begun, summed map[events.StepID]bool
}

// toldWait is a step's wait, which is recorded at each check and told once.
type toldWait struct {
	events.Wait
	line, checks int
}

// tellRun tells one attempt from its events, and returns the booking of the next, if there is one.
func (t *inquiry) tellRun(run *projections.Run) (booked *events.Entry) {
	r := runLines{inquiry: t, of: run, steps: indexSteps(run), waits: map[events.StepID]*toldWait{}, begun: map[events.StepID]bool{}, summed: map[events.StepID]bool{}}
	r.entries = t.withSandboxStops(run, t.eventsOf(run, r.steps))
	for i, entry := range r.entries {
		line := wire.StoryLine{At: entry.At, Commit: entry.Commit, Text: Sentence(entry.Event)}
		if r.complete(&line, i) {
			t.story.Lines = append(t.story.Lines, line)
		}
	}
	if run.Status == events.Running {
		t.story.Now = append(t.story.Now, r.sumUpRest()...)
	}
	booked, _ = first(r.entries, func(*events.RetryBooked) bool { return true })
	t.quote(booked)
	t.tellAftermath(run, booked != nil)
	return booked
}

// complete adds to the line of entry i. It returns false if the event is told in another way, or not at all.
func (r *runLines) complete(line *wire.StoryLine, i int) bool {
	switch entry := r.entries[i]; e := entry.Event.(type) {
	case *events.RunCreated:
		r.tellCreation(r.of, entry, e)
		return false
	case *events.RunSkipped:
		r.tellSkip(r.of, entry, e)
		return false
	case *events.HostScheduleFired:
		line.At = e.FiredAt
		if entry.At.Sub(e.FiredAt) > noticeable {
			line.Details = []string{say("The server heard of it at %s", words.Clock(entry.At))}
		}
	case *events.RunStarted:
		r.nameReleaser(line, entry, r.of, r.of.Locks)
	case *events.CrewWaiting:
		return r.completeWait(line, e)
	case *events.StepLocked:
		if r.waits[e.Step] != nil {
			r.nameReleaser(line, entry, r.of, e.Locks)
		}
	case *events.StepExpanded:
		line.Details = r.begin(e.Step)
	case *events.StepDispatched:
		delete(r.waits, e.Step)
		line.Details = r.begin(e.Step)
	case *events.StepStarted:
		line.At = e.StartedAt
	case *events.DispatchEnded:
		_, retried := wire.OrZero(only(r.entries[i+1:])).Event.(*events.StepRetried)
		return !retried
	case *events.StepFinished:
		return r.completeEnd(line, e)
	case *events.RunStopping:
		cleansUp := func(s *projections.Step) bool {
			return s.Final() && (s.Phase != events.PhaseDone || !s.FinishedAt.Before(entry.At))
		}
		if !e.Forced && slices.ContainsFunc(r.of.Steps, cleansUp) {
			line.Details = []string{"Its failure and always steps still run."}
		}
	case *events.RunFinished:
		line.Details = r.sumUpRest()
		if e.Reason == events.BadInputs {
			line.Details = []string{"No step ran. Change its inputs, or what the workflow declares."}
		}
		// The line of a lone step has said it all.
		said, _ := first(r.entries, func(*events.StepFinished) bool { return true })
		return said == nil || len(r.of.Steps) != 1
	case *events.RetryBooked:
		return false
	case *events.AlertRaised:
		line.Details = r.deliveries(entry, e)
	}
	return true
}

func (r *runLines) completeWait(line *wire.StoryLine, e *events.CrewWaiting) bool {
	switch w := r.waits[e.Step]; {
	case e.Reason == events.WaitRetry:
		r.addToLast(say("It waits until %s, and holds no worker meanwhile", words.Clock(e.RetryAt)))
	case e.Reason == events.WaitApproval:
		line.Details = r.begin(e.Step)
		return true
	case endsAtOnce(e.Wait):
	case w != nil && w.Reason == e.Reason && w.Message == e.Message:
		w.checks++
		r.story.Lines[w.line].Details = append(passedOver(w.PassedOver), say("Nothing had changed at %s, the last at %s", words.Count(w.checks, "later check"), words.Clock(line.At)))
	default:
		r.waits[e.Step], line.Details = &toldWait{e.Wait, len(r.story.Lines), 0}, passedOver(e.PassedOver)
		return true
	}
	return false
}

func (r *runLines) completeEnd(line *wire.StoryLine, e *events.StepFinished) bool {
	step := r.steps[e.Step]
	switch {
	case r.of.Host != "" && e.Dispatch == "" || step == nil:
		return false // The fire's own line has the outcome.
	case step.Review != nil && !e.Carried:
		r.addToLast(afterStep(r.of, step)...)
		return false
	}
	line.At, line.Run, line.Details = cmp.Or(e.FinishedAt, line.At), step.CarriedFrom, passedOver(e.PassedOver)
	if step.ForEach != "" {
		line.Details, r.summed[step.ID] = sumUpItems(r.of, step.ID), true
	}
	line.Details = slices.Concat(line.Details, worktreeOf(e.Worktree), afterStep(r.of, step))
	return true
}

func (r *runLines) addToLast(details ...string) {
	if last := lastOf(r.story.Lines); last != nil {
		last.Details = append(last.Details, details...)
	}
}

// begin gives a step's reasons to run, the first time that it is asked.
func (r *runLines) begin(id events.StepID) (details []string) {
	if step := r.steps[id]; step != nil && !r.begun[id] {
		details = whyItRuns(step)
	}
	r.begun[id] = true
	return details
}

// sumUpRest is for the steps with items whose end has no event.
func (r *runLines) sumUpRest() (sentences []string) {
	for _, step := range r.of.Steps {
		if step.ForEach != "" && !r.summed[step.ID] {
			sentences = append(sentences, sumUpItems(r.of, step.ID)...)
		}
	}
	return sentences
}
