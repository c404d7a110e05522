package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

// A burst is decided, committed and sent just before it is due, so that at its instant hosts have only to start the work.
// For that moment the engine's time stands at the instant, and commands wait: whatever a user changes, and is
// told is changed, before a fire is due still counts. Hosts are heard as ever.
const (
	// leastBurst is where the wait for a decision starts to show in a fire's lateness.
	leastBurst = 500
	// A burst's lead covers a commit, a trip and a host's fsync, and then so much for each fire and each host.
	baseLead, leadPerFire, leadPerHost = 20 * time.Millisecond, 20 * time.Microsecond, 300 * time.Microsecond
)

// burst is the latest instant that the engine has thought of deciding ahead.
type burst struct {
	due time.Time
	// begun says that the engine's time stands at due, and undecided that more of it can be decided now.
	begun, undecided bool
}

// LookAhead is Wake for a caller that lets bursts be decided ahead. While ahead is true, it must hold back commands.
func (e *Engine) LookAhead(now time.Time) (wake time.Time, ahead bool) {
	wake = e.Wake()
	if due := e.nextTimer(); due.After(now) && !due.Equal(e.burst.due) && !e.burst.holds(now) {
		if from := e.burstFrom(due); from.IsZero() || from.After(now) {
			return timing.Earliest(wake, from), false
		}
		least := e.leastBurst()
		begun := len(e.readyAhead(due, least)) == least && !slices.ContainsFunc(e.state.Fleet, e.mayStartEarly)
		e.burst = burst{due: due, begun: begun, undecided: begun}
	}
	switch {
	case !e.burst.holds(now):
		return wake, false
	case e.burst.undecided:
		return now, true
	}
	return timing.Earliest(wake, e.burst.due), true
}

// holds is false too once the clock has been set back, so that nothing waits long.
func (b burst) holds(now time.Time) bool {
	return b.begun && now.Before(b.due) && b.due.Sub(now) <= hostproto.MaxLead
}

func (e *Engine) leastBurst() int { return cmp.Or(e.config.LeastBurst, leastBurst) }

// burstFrom is when to begin on the first timers, and zero if they are too few.
func (e *Engine) burstFrom(due time.Time) time.Time {
	fires := e.state.TimedTogether()
	if fires < e.leastBurst() {
		return time.Time{}
	}
	lead := baseLead + time.Duration(fires)*leadPerFire + time.Duration(min(fires, len(e.state.Fleet)))*leadPerHost
	if e.config.Replicated {
		lead *= 2
	}
	return due.Add(-min(lead, hostproto.MaxLead))
}

func (e *Engine) mayStartEarly(h *projections.Host) bool { return h.Online && !e.contactWith(h).waits }

// readyAhead leaves out each schedule for which the end of a run might yet change the decision.
func (e *Engine) readyAhead(due time.Time, most int) (ready []*projections.Schedule) {
	for s := range e.state.Coming() {
		if len(ready) == most || s.WakeAt().After(due) {
			break
		}
		if isReadyAhead(s, due) {
			ready = append(ready, s)
		}
	}
	return ready
}

func isReadyAhead(s *projections.Schedule, due time.Time) bool {
	_, retrying := s.NextRetry()
	// A host knows a fire's due time, and not its jitter.
	return !retrying && s.Going().Len()+s.Queued().Len() == 0 && s.NextDue.Equal(due) && s.FireAt().Equal(due) && s.WakeAt().Equal(due)
}

// fireAhead decides a round's worth of the burst.
func (e *Engine) fireAhead() {
	if e.burst.undecided = e.burst.undecided && e.state.Hold == nil; !e.burst.undecided {
		return
	}
	ready := e.readyAhead(e.burst.due, e.timersPerRound())
	e.burst.undecided = len(ready) == e.timersPerRound()
	for _, s := range ready {
		if e.broken == nil && isReadyAhead(s, e.burst.due) {
			e.fire(s)
			e.settle()
		}
	}
}
