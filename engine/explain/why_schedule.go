package explain

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// around returns a calendar's occurrences on either side of an instant, counting from the first to an end that may be zero.
func around(calendar *trigger.Calendar, first, end, when time.Time) (previous, next time.Time) {
	_, _, previous = calendar.Span(first, timing.Earliest(when, end))
	next = first
	if !previous.IsZero() {
		next = calendar.Next(previous, previous)
	}
	if !end.IsZero() && next.After(end) {
		next = time.Time{}
	}
	return previous, next
}

func precisionOf(typed time.Time) time.Duration {
	if typed.Truncate(time.Minute).Equal(typed) {
		return time.Minute
	}
	return time.Second
}

// meant returns the occurrence that someone means by a time, which they give to the minute or second, or zero if none is near.
func meant(previous, next, typed time.Time, jitter time.Duration) time.Time {
	switch precision := precisionOf(typed); {
	case previous.Equal(typed):
		return previous
	case !next.IsZero() && next.Before(typed.Truncate(precision).Add(precision)):
		return next
	case !previous.IsZero() && typed.Sub(previous) < time.Minute+jitter:
		return previous
	}
	return time.Time{}
}

const trimmedAway = "How %s stood at %s is no longer known: the journal has been trimmed. An older export or backup can say, with --file"

// tellSchedule reports whether any schedule has had the name.
func (t *inquiry) tellSchedule(name events.ScheduleName, asked time.Time) bool {
	when, seq := t.now, uint64(endOfJournal)
	if !asked.IsZero() {
		when, seq = asked, t.seqAt(asked)
	}
	def := t.definitionAt(name, seq)
	if def == nil && name.Check() != nil {
		return false
	}
	if def == nil {
		created := t.next(history.OfSchedule(t.project, name), seq, "schedule.created")
		switch {
		case created == nil:
			return false
		case created.At.After(when):
			t.conclude("There was no schedule %s at %s: it was created at %s", name, words.Clock(when), words.Clock(created.At))
		default:
			t.conclude(trimmedAway, name, words.Clock(when))
		}
		t.quote(created)
		t.tellStanding(name)
		return true
	}
	defer t.tellStanding(name)
	runs := history.RunQuery{Schedule: def.id, Name: name}
	if def.defined == nil && def.trueFrom.After(when) {
		if run := t.latestRun(runs, when.Add(time.Minute)); run != nil && run.DueAt.Sub(when).Abs() < time.Minute {
			t.tellAttempts(run)
		} else {
			t.conclude(trimmedAway, name, words.Clock(when))
		}
		return true
	}
	switch {
	case def.spec.Trigger.IsEvent():
		t.tellTriggered(name, def, asked, seq)
		return true
	case def.isMonitor() && (asked.IsZero() || def.spec.Trigger.Kind == trigger.Interval):
		t.tellMonitor(name, def, asked)
		return true
	}
	calendar, err := def.spec.Trigger.Compile()
	t.fail(events.Within("trigger", err))
	if err != nil {
		return true
	}
	previous, next := around(calendar, def.NextDue, def.spec.EndAt, when)
	due := previous
	if !asked.IsZero() {
		due = meant(previous, next, asked, def.delay())
	}
	// What was due before a pause does not answer for a time in it.
	if stopped := cmp.Or(def.deleted, def.paused); stopped != nil && due.Before(asked) && due.Before(stopped.At) && def.spec.Trigger.Kind != trigger.Once {
		due = time.Time{}
	}
	var run *projections.Run
	if !due.IsZero() {
		run = t.run(events.OccurrenceID(def.id, def.Armed, due))
	}
	if run == nil && !due.IsZero() && def.isMonitor() {
		run = t.pingedRun(name, def, calendar, due)
	}
	switch stopped := cmp.Or(def.deleted, def.paused); {
	case stopped != nil && (run == nil || asked.IsZero()) && (due.IsZero() || asked.IsZero() || due.After(stopped.At) || def.spec.Trigger.Kind == trigger.Once):
		t.tellStopped(name, def, stopped, due, asked)
	case run != nil:
		t.tellAttempts(run)
		if latest := t.latestRun(runs, when); asked.IsZero() && latest != nil && latest.Request != run.Request {
			t.mention(latest)
		}
	case !due.IsZero():
		t.tellUnfired(name, def, due)
	case asked.IsZero():
		t.tellLatest(name, def, t.latestRun(runs, when))
	default:
		t.conclude("Nothing was due at %s: the trigger of %s was %s", words.Clock(asked), name, def.spec.Trigger)
		t.tellNeighbours(calendar, previous, next, asked)
		t.tellBounds(&def.spec, asked)
		t.quote(def.armed)
		t.mention(t.latestRun(runs, when))
	}
	if !asked.IsZero() && def.paused == nil && (run != nil || due.IsZero()) && precisionOf(asked) == time.Minute {
		t.tellPauseInMinute(name, asked, seq)
	}
	return true
}

func (t *inquiry) tellStopped(name events.ScheduleName, def *definition, stopped *events.Entry, due, asked time.Time) {
	how := "paused by " + string(cmp.Or(stopped.Event.Concerns().By, "Belfry"))
	if e, is := stopped.Event.(*events.SchedulePaused); is {
		how += because(e.Reason, e.Message)
	}
	if stopped == def.deleted {
		how = "deleted" + by(stopped.Event.Concerns().By)
	}
	if e, renamed := stopped.Event.(*events.ScheduleRenamed); renamed {
		how = "renamed to " + string(e.Schedule) + by(e.By)
	}
	switch {
	case asked.IsZero():
		t.conclude("Schedule %s does not fire: at %s it was %s", name, words.Clock(stopped.At), how)
	case due.IsZero() && def.spec.Trigger.Kind == trigger.Interval:
		t.conclude("Schedule %s did not run at %s: at %s it had been %s", name, words.Clock(asked), words.Clock(stopped.At), how)
	case due.IsZero():
		t.conclude("Nothing was due at %s. Besides, at %s %s had been %s", words.Clock(asked), words.Clock(stopped.At), name, how)
	default:
		t.conclude("Schedule %s did not run at %s: at %s it had been %s", name, words.Clock(due), words.Clock(stopped.At), how)
	}
	t.mention(t.latestRun(history.RunQuery{Schedule: def.id, Name: name}, stopped.At))
	t.quote(stopped)
	if stopped == def.paused && def.defined != nil && def.defined.Compare(*stopped) > 0 {
		t.line(def.defined.At, def.defined.Commit, Sentence(def.defined.Event)).Details = []string{"That did not lift the pause."}
	}
	t.quote(t.endOfPause(name, stopped))
}

// tellLatest is for a schedule that has not come due since it was last armed.
func (t *inquiry) tellLatest(name events.ScheduleName, def *definition, latest *projections.Run) {
	if latest == nil && t.tellPausedThrough(name, def) {
		return
	}
	if latest == nil {
		t.conclude("Schedule %s has not run: nothing has been due yet", name)
		t.tellBounds(&def.spec, t.now)
		t.quote(def.armed)
		return
	}
	t.tellAttempts(cmp.Or(t.run(latest.Request), latest))
	if def.armed != nil && def.armed.At.After(latest.CreatedAt) {
		t.quote(def.armed)
	}
}

func (t *inquiry) tellNeighbours(calendar *trigger.Calendar, previous, next, asked time.Time) {
	switch {
	case !previous.IsZero() && !next.IsZero():
		t.conclude("The occurrences on either side are at %s and %s", words.Clock(previous), words.Clock(next))
	case !next.IsZero():
		t.conclude("The first occurrence after that is at %s", words.Clock(next))
	case !previous.IsZero():
		t.conclude("The last occurrence was at %s", words.Clock(previous))
	}
	for _, change := range calendar.ClockChanges(asked.Add(-3*time.Hour), asked.Add(3*time.Hour)) {
		t.conclude("%s", change.Sentence)
	}
}

func (t *inquiry) tellBounds(spec *events.ScheduleSpec, when time.Time) {
	if when.Before(spec.StartAt) {
		t.conclude("Its start_at is %s", words.Clock(spec.StartAt))
	}
	if !spec.EndAt.IsZero() && when.After(spec.EndAt) {
		t.conclude("Its end_at was %s", words.Clock(spec.EndAt))
	}
}

// tellUnfired is for an occurrence that has no run.
func (t *inquiry) tellUnfired(name events.ScheduleName, def *definition, due time.Time) {
	subject, fireAt := history.OfSchedule(t.project, name), due.Add(def.delay())
	before := t.seqAt(due.Add(-1))
	missed, _ := first(t.following(subject, before, 10, "schedule.missed"), func(e *events.ScheduleMissed) bool { return !due.Before(e.From) && !due.After(e.To) })
	if missed != nil {
		t.tellMissed(name, def, due, missed)
		return
	}
	// A schedule that is set aside is paused in place of the occurrence that was due.
	if pause := t.next(subject, before, editTypes...); pause != nil && !due.After(pause.At) {
		if e, is := pause.Event.(*events.SchedulePaused); is && e.Reason == events.EngineFault {
			t.conclude("Schedule %s did not run at %s: it was set aside%s", name, words.Clock(due), because(e.Reason, e.Message))
			t.quote(pause)
			return
		}
	}
	var waiting bool
	var hold *events.Hold
	var paused *events.Pause
	t.look(func(s *projections.State, p *projections.Project) {
		live := p.Schedule(name)
		waiting, hold, paused = live != nil && live.ID == def.id && !live.NextDue.IsZero() && !live.NextDue.After(due), s.Hold, p.Paused
		if waiting {
			fireAt = due.Add(live.Delay())
		}
	})
	occurrence := "The run of " + string(name) + " due at " + words.Clock(due)
	switch changed := t.next(subject, commitOf(def.armed), editTypes...); {
	case !waiting && changed != nil && changed.At.Before(fireAt):
		t.conclude("%s was overtaken by a change at %s", occurrence, words.Clock(changed.At))
		t.quote(changed)
	case due.After(t.now):
		t.conclude("%s is still %s away", occurrence, span(due.Sub(t.now)))
		if def.spec.BlackedOut(due) {
			t.conclude("It falls in a blackout, and will be skipped")
		}
	case !waiting:
		t.conclude("%s is not in the history, which has been trimmed, or was made with other rules for the time zone", occurrence)
		t.mention(t.latestRun(history.RunQuery{Schedule: def.id, Name: name}, fireAt.Add(2*time.Hour)))
	case hold != nil:
		t.conclude("%s has not fired: firing is held%s", occurrence, because(hold.Reason, hold.Detail))
		t.quote(t.last(history.OfFleet, endOfJournal, "firing.held"))
	case paused != nil && def.spec.Trigger.Kind == trigger.Once:
		t.conclude("%s waits for its project, which was paused%s at %s", occurrence, by(paused.By), words.Clock(paused.At))
	case fireAt.After(t.now) && def.isMonitor():
		t.conclude("%s has sent no ping yet, and has until %s", occurrence, words.Clock(fireAt))
	case fireAt.After(t.now):
		t.conclude("%s fires at %s, because of its jitter", occurrence, words.Clock(fireAt))
	default:
		t.conclude("%s has not fired yet: no server has decided anything about it", occurrence)
	}
}

func commitOf(entry *events.Entry) uint64 {
	if entry == nil {
		return 0
	}
	return entry.Commit
}

func (t *inquiry) tellMissed(name events.ScheduleName, def *definition, due time.Time, missed *events.Entry) {
	cause := t.tellSilence(due, missed.Commit)
	t.quote(missed)
	e := missed.Event.(*events.ScheduleMissed)
	change := t.next(history.OfSchedule(t.project, name), missed.Commit-1, editTypes...)
	if change != nil && change.Commit == missed.Commit {
		t.quote(change)
		cause = cmp.Or(cause, "the schedule was changed while its jitter or grace kept the decision back")
	}
	t.conclude("The run of %s due at %s was missed%s", name, words.Clock(due), after(": ", cause))
	if latest := t.run(events.OccurrenceID(def.id, def.Armed, e.NextDue)); latest != nil && slices.Contains(latest.Commits, missed.Commit) {
		t.conclude("Only the latest occurrence can catch up, and that one %s", t.outcome(latest))
		t.mention(latest)
	}
}

// tellStanding says what decides the schedule's next fire.
func (t *inquiry) tellStanding(name events.ScheduleName) {
	var s *projections.Schedule
	var hold *events.Hold
	var paused *events.Pause
	var behind time.Duration
	var unplaced []string
	t.look(func(state *projections.State, p *projections.Project) {
		live := p.Schedule(name)
		if live == nil {
			return
		}
		s, hold, paused, behind = live.Copy(), state.Hold, p.Paused, state.HighWater.Sub(t.now)
		if p.Exhausted != nil {
			unplaced = append(unplaced, say("Board workers, and work that has reported a cost today, may be skipped: %s", p.Exhausted.Message))
		}
		demands, missing := Demands(p, s.Target, &s.Policy.Execution)
		if missing != nil {
			unplaced = append(unplaced, say("Its next run would fail: %v", missing))
		} else if err := p.Obstacle(s); err != nil {
			unplaced = append(unplaced, say("As things stand it cannot run: %v", err))
		}
		for _, demand := range demands[:min(len(demands), events.MaxListedHosts)] {
			if survey := state.Survey(demand); survey.Able == 0 {
				unplaced = append(unplaced, say("No host could take %s: %s", describeWork(demand), survey.Summary(t.now)))
			}
		}
	})
	if s == nil {
		t.atPresent("There is no schedule %s", name)
		return
	}
	watch := s.Watched()
	switch {
	case s.Paused != nil:
		t.atPresent("It is paused; `belfry schedule resume %s` starts it again", name)
	case s.Trigger.IsEvent():
		t.atPresent("It runs for %s", awaited(t.project, name, s.Trigger))
	case s.NextDue.IsZero():
		t.atPresent("It is never due again")
	case s.IsMonitor():
		t.atPresent("Its next ping is due at %s, and counts as missing at %s", words.Clock(s.NextDue), words.Clock(s.FireAt()))
	case t.now.Sub(s.FireAt()) > noticeable:
		t.atPresent("It has been due since %s", words.Clock(s.NextDue))
	case s.Policy.BlackedOut(s.NextDue, s.FireAt()):
		t.atPresent("It is next due at %s, which falls in a blackout and will be skipped", words.Clock(s.NextDue))
	case paused != nil || hold != nil:
		t.atPresent("It is next due at %s, but will not fire as things stand", words.Clock(s.NextDue))
	case !comesNext(s):
		t.atPresent("It is next due at %s, when a retry or its daily limit will be in the way", words.Clock(s.NextDue))
	case s.Policy.JitterSecs > 0:
		t.atPresent("It is next due at %s, and with its jitter fires at %s", words.Clock(s.NextDue), words.Clock(s.FireAt()))
	default:
		t.atPresent("It is next due at %s", words.Clock(s.NextDue))
	}
	if retry, booked := s.NextRetry(); booked && retry.Request != t.story.Run {
		t.atPresent("Attempt %d of the run due at %s is booked for %s", retry.Attempt, words.Clock(retry.DueAt), words.Clock(retry.RetryAt))
	}
	if hold != nil {
		t.atPresent("Firing has been held since %s; see `belfry firing`", words.Clock(hold.Since))
	}
	if behind > time.Minute {
		t.atPresent("The clock is %s behind the latest time in the journal, and no occurrence is repeated; see `belfry firing`", span(behind))
	}
	if paused != nil {
		t.atPresent("Its project has been paused%s since %s", by(paused.By), words.Clock(paused.At))
	}
	if limit := s.Policy.PauseAfterFailures; limit > 0 && watch.Failures > 0 && s.Paused == nil {
		t.atPresent("It has had %s in a row, and pauses at %d", words.Count(watch.Failures, "failure"), limit)
	}
	if limit := s.Policy.MaxRunsPerDay; limit > 0 && t.now.Before(watch.DayEnds) {
		t.atPresent("It has had %d of its %s for the day that ends at %s", watch.RunsToday, words.Count(limit, "run"), words.Clock(watch.DayEnds))
	}
	for _, alert := range s.CurrentAlerts() {
		t.atPresent("An alert has stood since %s (%s): %s", words.Clock(alert.Since), alert.Kind, alert.Message)
	}
	t.story.Now = append(t.story.Now, unplaced...)
}
