package explain

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// noticeable is lateness that needs a reason.
const noticeable = 2 * time.Second

// tellDelay says why a run that should have been created at a time was not.
func (t *inquiry) tellDelay(due time.Time, run *projections.Run) {
	if run.CreatedAt.Sub(due) > noticeable && len(run.Commits) > 0 {
		t.tellSilence(due, run.Commits[0])
	}
}

// tellSilence tells what kept the engine from firing between a time and the commit in
// which it caught up, and returns that as a clause. It is empty if nothing did.
func (t *inquiry) tellSilence(due time.Time, caughtUp uint64) (cause string) {
	before, lastAt := t.lastBy(due.Add(-1))
	fleet := t.trail(history.TrailQuery{Subject: history.OfFleet, After: before, Before: caughtUp + 1, Limit: 20, Oldest: true})
	if standing := t.last(history.OfFleet, before, "firing.held", "firing.released"); standing != nil && events.TypeOf(standing.Event) == "firing.held" {
		fleet = slices.Insert(fleet, 0, *standing)
	}
	for _, entry := range fleet {
		switch e := entry.Event.(type) {
		case *events.LeaderElected:
			if e.LastAlive.IsZero() {
				continue
			}
			down := fmt.Sprintf("server was down from %s to %s", words.Clock(e.LastAlive), words.Clock(entry.At))
			how := "It did not stop cleanly, so it may have run a little longer than the journal shows."
			if stop := t.last(history.OfFleet, entry.Commit-1, "leader.elected", "leader.resigned"); stop != nil && events.TypeOf(stop.Event) == "leader.resigned" {
				how = Sentence(stop.Event)
			}
			t.line(entry.At, entry.Commit, say("The %s (%s)", down, span(entry.At.Sub(e.LastAlive)))).Details = []string{how}
			cause = cmp.Or(cause, "the "+down)
		case *events.FiringHeld:
			t.quote(&entry)
			cause = cmp.Or(cause, "firing was held"+because(e.Reason, e.Detail))
		case *events.EpochOpened, *events.FiringReleased:
			t.quote(&entry)
		}
	}
	if cause != "" {
		return cause
	}
	if paused := t.last(history.OfProject(t.project), before, "project.paused", "project.resumed"); paused != nil && events.TypeOf(paused.Event) == "project.paused" {
		t.quote(paused)
		t.quote(t.next(history.OfProject(t.project), before, "project.resumed"))
		return "its project was paused"
	}
	if quietUntil, _ := t.lastBy(due.Add(time.Minute)); quietUntil == before && before > 0 {
		cause = fmt.Sprintf("the server decided nothing from %s until over a minute past the due time, as happens when its machine sleeps or its clock jumps ahead", words.Clock(lastAt))
		t.line(due, 0, say("T%s", cause[1:]))
	}
	return cause
}
