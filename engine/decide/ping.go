package decide

import (
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

const (
	// earlyPing allows for a job whose clock is a little ahead.
	earlyPing = 5 * time.Second
	// mostPings bounds one run, and mostStarted a monitor's runs that await their end.
	mostPings, mostStarted = 100, 100
)

// ReceivePing records what a monitored job says, and answers with the run that it belongs to.
type ReceivePing struct {
	ScheduleRef
	// ID and KeyNumber are those from which the ping's key was derived.
	ID        events.ScheduleID
	KeyNumber int
	Ping      events.Ping
}

func (c ReceivePing) decide(e *Engine) (events.RunID, error) {
	return onSchedule(e, c.ScheduleRef, func(_ *projections.Project, s *projections.Schedule) (events.RunID, error) {
		if !s.IsMonitor() || s.ID != c.ID || s.Watched().PingKey != c.KeyNumber {
			return "", NotFound("monitor", c.Name)
		}
		received := &events.PingReceived{Ping: c.Ping}
		if c.Ping.Kind != events.PingLog {
			received.Settled, received.NextDue = e.settledByPing(s)
		}
		run := startedRun(s, c.Ping)
		switch {
		case run == nil && c.Ping.Kind == events.PingStart && s.Going().Len() >= mostStarted:
			return "", events.Problemf(events.Busy, "", "%d runs of %s have started and not ended", mostStarted, s.Name).Try("end each with the rid that started it")
		case run == nil:
			created := &events.RunCreated{About: aboutSchedule(s), Cause: events.CausePing, Target: s.Target, Attempt: 1, DueAt: timing.Earliest(received.Settled, e.now)}
			e.nameRun(created, nil)
			e.emit(created)
			run = e.state.Runs[created.Run]
		case c.Ping.Kind == events.PingLog && len(run.Pings) >= mostPings:
			return "", events.Problemf(events.Busy, "", "run %s has had %d pings", run.ID, mostPings).Try("send the rest of its output when it ends")
		}
		received.About, received.EndBy = run.About(), run.EndBy
		if c.Ping.Kind == events.PingStart {
			received.EndBy = e.now.Add(s.Delay())
		}
		e.emit(received)
		if ending, ends := endingOf(c.Ping, run); ends {
			e.asSystem(func() { e.finishRun(run, ending) })
		}
		return run.ID, nil
	})
}

// startedRun is the latest run that has started with the ping's rid, which a start never joins.
func startedRun(s *projections.Schedule, ping events.Ping) *projections.Run {
	for run := range s.Going().Before(0) {
		if ping.Kind != events.PingStart && len(run.Pings) > 0 && run.Pings[0].RID == ping.RID {
			return run
		}
	}
	return nil
}

// settledByPing returns the latest occurrence that a ping accounts for, if any, and the next to await.
func (e *Engine) settledByPing(s *projections.Schedule) (settled, next time.Time) {
	switch {
	case s.Paused != nil || s.NextDue.IsZero() || e.now.Add(earlyPing).Before(s.Bounds().StartAt):
	case s.Trigger.Kind == trigger.Interval:
		// The job keeps its own time, so its period counts from its last ping.
		return e.now, s.Bounds().Within(e.now.Add(events.Seconds(s.Trigger.EverySecs)))
	case !s.NextDue.After(e.now.Add(earlyPing)):
		due, _ := e.dueBy(s, timing.Later(e.now, s.NextDue)) // A trigger that cannot be read settles nothing.
		return due.last, due.next
	}
	return settled, next
}

func endingOf(ping events.Ping, run *projections.Run) (_ events.Ending, ends bool) {
	switch {
	case ping.Kind == events.PingSuccess:
		return events.Ending{Status: events.Succeeded}, true
	case ping.Kind == events.PingFail && ping.ExitCode != nil:
		return failure(events.ExitCode, "it exited with status %d", *ping.ExitCode), true
	case ping.Kind == events.PingFail:
		return failure(events.PingFailed, "the job said that it failed"), true
	}
	return skipped(events.SkipLogOnly, "the ping only brought output"), run.EndBy.IsZero()
}

// couldNotHear reports whether a ping between these times may have found no server.
func (e *Engine) couldNotHear(from, deadline time.Time) bool {
	return e.state.OutageEnded.After(from.Add(-earlyPing)) || !e.state.Leader.Since.Before(deadline) || e.now.Sub(deadline) > LateLimit
}

const unheard = "no ping came, but the server was down for some of its grace"

// missPing settles an occurrence of a monitor whose grace has passed.
func (e *Engine) missPing(s *projections.Schedule, about events.About, due span) {
	skip := e.reasonToSkip(s, about.Run, due.last, 0)
	if skip == nil && e.couldNotHear(due.last, due.last.Add(s.Delay())) {
		skip = &events.RunSkipped{Reason: events.SkipServerDown, Message: unheard}
	}
	if skip != nil {
		e.skipOccurrence(s, about, due, skip)
		return
	}
	e.emit(&events.RunCreated{About: about, Cause: events.CauseSchedule, Target: s.Target, Attempt: 1, DueAt: due.last, NextDue: due.next, ZoneRules: events.ZoneRules(s.Trigger.Timezone)})
	e.finishRun(e.state.Runs[about.Run], failure(events.NoPing, "no ping came within %s of %s", words.Duration(s.Delay()), words.Clock(due.last)))
}

// expireStart ends the run of a job that said that it started, and no more.
func (e *Engine) expireStart(run *projections.Run) {
	if e.couldNotHear(run.CreatedAt.Add(earlyPing), run.EndBy) {
		e.finishRun(run, skipped(events.SkipServerDown, unheard))
		return
	}
	e.finishRun(run, failure(events.NoPing, "it started at %s, and did not end within %s", words.Clock(run.CreatedAt), words.Duration(run.EndBy.Sub(run.CreatedAt))))
}

// ReplacePingKey makes a monitor's key stop working, and answers with the schedule from which the new one derives.
type ReplacePingKey struct{ ScheduleRef }

func (c ReplacePingKey) decide(e *Engine) (*projections.Schedule, error) {
	return onSchedule(e, c.ScheduleRef, func(p *projections.Project, s *projections.Schedule) (*projections.Schedule, error) {
		if !s.IsMonitor() {
			return nil, NotFound("monitor", c.Name)
		}
		e.emit(&events.PingKeyReplaced{About: events.About{Project: p.Name, Schedule: s.Name, By: e.by}, Number: s.Watched().PingKey + 1})
		return s.Copy(), nil
	})
}

// runsElsewhere is the refusal to start a monitor's job.
func runsElsewhere(target events.Target) error {
	if target.Kind == events.TargetPing {
		return events.Problemf(events.Conflict, "", "a monitor only watches a job that runs elsewhere").Try("run the job there, and let it ping")
	}
	return nil
}
