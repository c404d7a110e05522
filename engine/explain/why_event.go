package explain

import (
	"cmp"
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
	"github.com/belfry/belfry/projections/history"
)

// theEvent names a webhook, a message or the end of a followed run.
func theEvent(d *events.Delivery) string {
	switch {
	case d == nil:
		return "an event"
	case d.Kind == trigger.After:
		return fmt.Sprintf("the end of run %s of %s, which %s", d.Run, d.Schedule, ended(events.Ending{Status: d.Status, Reason: d.Reason}))
	case d.Kind == trigger.NATS:
		return fmt.Sprintf("message %d on %s", d.Sequence, d.Subject)
	case d.ID != "":
		return fmt.Sprintf("webhook %.100q", d.ID)
	}
	return "a webhook"
}

// awaited says what an event trigger waits for.
func awaited(project events.ProjectName, name events.ScheduleName, t trigger.Trigger) string {
	var event string
	switch t.Kind {
	case trigger.Webhook:
		event = fmt.Sprintf("each POST to /hooks/%s/%s that passes the %s check", project, name, t.Verify)
	case trigger.NATS:
		event = "each message in stream " + t.Stream + after(" on ", t.Subject)
	default:
		event = fmt.Sprintf("each run of %s that %s", t.Schedule, map[trigger.On]string{trigger.OnSuccess: "succeeds", trigger.OnFailure: "fails its last attempt", trigger.OnAny: "ends its last attempt"}[t.On])
	}
	return event + after(", if ", t.If)
}

// runAt returns the latest run, or with a time, the latest of that minute. Failing that, it returns the one before as earlier.
func (t *inquiry) runAt(q history.RunQuery, asked time.Time) (run, earlier *projections.Run) {
	if asked.IsZero() {
		return t.latestRun(q, t.now), nil
	}
	run = t.latestRun(q, asked.Add(precisionOf(asked)-1))
	if run != nil && asked.Sub(run.CreatedAt) >= time.Minute {
		return nil, run
	}
	return run, nil
}

// tellTriggered is for a schedule that events start.
func (t *inquiry) tellTriggered(name events.ScheduleName, def *definition, asked time.Time, seq uint64) {
	on := def.spec.Trigger
	run, earlier := t.runAt(history.RunQuery{Schedule: def.id, Name: name}, asked)
	var followed *projections.Run
	if other := t.definitionAt(events.ScheduleName(on.Schedule), seq); other != nil {
		followed = t.latestRun(history.RunQuery{Schedule: other.id, Name: events.ScheduleName(on.Schedule)}, cmp.Or(asked, t.now).Add(precisionOf(asked)-1))
	}
	// A follower has the due time of the run that it follows, however long that took.
	if followed != nil && run == nil && followed.DueAt.Sub(asked).Abs() < time.Minute {
		run = t.run(events.FollowerRunID(def.id, followed.Request))
	}
	if run != nil {
		t.tellAttempts(cmp.Or(t.run(run.Request), run))
		if followed != nil && followed.CreatedAt.After(run.CreatedAt) {
			t.mention(followed)
		}
		return
	}
	if asked.IsZero() {
		t.conclude("Schedule %s has not run: no event has been accepted for it", name)
	} else {
		t.conclude("No event was accepted for %s at %s", name, words.Clock(asked))
	}
	switch {
	case def.deleted != nil:
		t.quote(def.deleted)
	case on.Kind == trigger.Webhook:
		t.conclude("A request that fails its check, or meets a full queue, is refused and leaves no record; its sender has the answer")
	case on.Kind == trigger.NATS:
		t.conclude("Messages stay in their stream while it is paused, its queue is full or the stream is out of reach, which `belfry status` reports")
	case followed != nil:
		t.conclude("The latest run of %s %s", on.Schedule, t.outcome(followed))
	}
	t.quote(def.defined)
	if def.paused != def.defined {
		t.quote(def.paused)
	}
	t.mention(earlier)
	t.mention(followed)
}

// tellFollowers mentions the runs that a run's end started.
func (t *inquiry) tellFollowers(run *projections.Run) {
	var followers []events.ScheduleID
	t.look(func(_ *projections.State, p *projections.Project) {
		for _, s := range p.Followers(run.Schedule) {
			followers = append(followers, s.ID)
		}
	})
	for _, id := range followers {
		if next := t.run(events.FollowerRunID(id, run.Request)); next != nil && next.Event.Run == run.ID {
			t.mention(next)
		}
	}
}

// earlyPing is how long before an occurrence a ping counts for it.
const earlyPing = 5 * time.Second

// pingedRun returns the latest run that a job's pings made for one of its monitor's occurrences, or nil.
func (t *inquiry) pingedRun(name events.ScheduleName, def *definition, calendar *trigger.Calendar, due time.Time) *projections.Run {
	until := due.Add(def.delay())
	if next := calendar.Next(due, due); !next.IsZero() {
		until = timing.Earliest(until, next.Add(-earlyPing-1))
	}
	run := t.latestRun(history.RunQuery{Schedule: def.id, Name: name}, until)
	if run == nil || run.Cause != events.CausePing || run.CreatedAt.Before(due.Add(-earlyPing)) {
		return nil
	}
	return run
}

// tellMonitor is for a monitor's latest run, and for any of an interval monitor, whose due times follow its pings.
func (t *inquiry) tellMonitor(name events.ScheduleName, def *definition, asked time.Time) {
	runs := history.RunQuery{Schedule: def.id, Name: name}
	run, earlier := t.runAt(runs, asked)
	if run == nil && !asked.IsZero() {
		// An occurrence that had no ping is recorded when its grace ends.
		if missed, _ := t.runAt(runs, asked.Add(def.delay())); missed != nil && missed.Cause == events.CauseSchedule {
			run = missed
		}
	}
	switch {
	case run != nil:
		t.tellAttempts(run)
	case asked.IsZero():
		t.conclude("Monitor %s has had no ping yet, and none is overdue", name)
		t.quote(def.armed)
	default:
		t.conclude("Monitor %s had no ping at %s, and recorded none as missing", name, words.Clock(asked))
		t.mention(earlier)
	}
	t.quote(cmp.Or(def.deleted, def.paused))
}

func pinged(e *events.PingReceived) string {
	text := map[events.PingKind]string{events.PingSuccess: "succeeded", events.PingStart: "started", events.PingFail: "failed", events.PingLog: "has output"}[e.Kind]
	if e.ExitCode != nil {
		text += fmt.Sprintf(" with exit code %d", *e.ExitCode)
	}
	if e.Bytes > 0 {
		text += ", and sent " + words.Count(e.Bytes, "byte")
	}
	if e.Kind == events.PingStart {
		text += at("; it must end by ", e.EndBy)
	}
	return text + at("; the next ping is due at ", e.NextDue)
}
