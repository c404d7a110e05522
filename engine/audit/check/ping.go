package check

import (
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

const (
	// earlyPing is how far ahead a monitored job's clock may be.
	earlyPing = 5 * time.Second
	// noticeableOutage is longer than a job's request would wait.
	noticeableOutage = 10 * time.Second
)

func (s *schedule) isMonitor() bool { return s.grace > 0 }

// delay is how long after its due time an occurrence is decided.
func (s *schedule) delay() time.Duration { return s.grace + s.policy.Jitter(s.id) }

func (c *Checker) ping(r *run, e *events.PingReceived) {
	r.pingedSuccess = e.Kind == events.PingSuccess
	s := r.schedule
	if s == nil || !s.isMonitor() || r.cause != events.CausePing {
		c.breaks(Coherent, "run %s gets a ping, and is no monitored job's", e.Run)
		return
	}
	if e.Settled.IsZero() {
		return
	}
	c.findings.Occurrences++
	switch interval := s.trigger.Kind == trigger.Interval; {
	case e.Settled.After(c.at.Add(earlyPing)):
		c.breaks(OnlyWhenDue, "a ping at %s settles the occurrence due at %s", clock(c.at), clock(e.Settled))
	case interval && !e.Settled.Equal(c.at):
		c.breaks(Accounted, "a ping at %s starts its next period from %s", clock(c.at), clock(e.Settled))
	case s.NextDue.IsZero() || !interval && e.Settled.Before(s.NextDue):
		c.breaks(NeverTwice, "the occurrence due at %s is settled again", clock(e.Settled))
	default:
		c.follows(s, e.Settled, e.NextDue)
	}
	s.settled, s.spent, s.NextDue, s.since = e.Settled, s.trigger.Kind == trigger.Once, e.NextDue, c.seq
}

// finishMonitored is for a run whose job ran elsewhere, if at all.
func (c *Checker) finishMonitored(r *run, ending events.Ending) {
	switch {
	case ending.Status == events.Succeeded && !r.pingedSuccess:
		c.breaks(Coherent, "run %s succeeds, and no ping said so", c.about.Run)
	case ending.Reason == events.NoPing && r.cause == events.CauseSchedule && c.outageEnded.After(r.due):
		c.breaks(Coherent, "run %s fails for want of a ping, and the server was down until %s", c.about.Run, clock(c.outageEnded))
	}
}
