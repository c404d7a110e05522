package projections

import (
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// WakeAt is when a run has taken too long, or a monitored job that has started is given up on.
func (r *Run) WakeAt() time.Time { return timing.Earliest(r.EndBy, r.SlowAt) }

// IsMonitor reports whether the schedule watches a job that runs elsewhere.
func (s *Schedule) IsMonitor() bool { return s.Target.Kind == events.TargetPing }

// Delay is how long after its due time an occurrence is decided: a monitor's grace, or else the jitter.
func (s *Schedule) Delay() time.Duration {
	if s.IsMonitor() {
		return events.Seconds(s.Target.GraceSecs)
	}
	return s.Policy.Jitter(s.ID)
}

func (s *State) receivePing(run *Run, e *events.PingReceived) {
	was := run.WakeAt()
	run.Pings, run.EndBy = append(slices.Clip(run.Pings), e.Ping), e.EndBy
	s.timers.move(run.Order, run, was)
	if run.schedule != nil && !e.Settled.IsZero() {
		s.changeSchedule(run.schedule, func(schedule *Schedule) { schedule.settle(e.Settled, e.NextDue) })
	}
}

// longestUnnoticed is an outage that a pinging job's request outlasts, as when a follower takes over.
const longestUnnoticed = 2 * time.Second

func (s *State) elect(at time.Time, e *events.LeaderElected) {
	s.Leader = events.Leader{Node: e.Node, Rules: e.Rules, Since: at, LastAlive: e.LastAlive}
	if at.Sub(e.LastAlive) > longestUnnoticed {
		s.OutageEnded = at
	}
}
