package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
)

// limit names a cap, and the host, lock, work or schedule that has it.
type limit struct{ kind, of string }

func (f *forecaster) capacity(l limit, size int) *capacity {
	if f.capacities[l] == nil {
		f.capacities[l] = newCapacity(l, size)
	}
	return f.capacities[l]
}

// soonest returns the host that first has room. The hosts take turns.
func (p *pool) soonest(now time.Time) (best poolHost, roomAt time.Time) {
	for range p.hosts {
		p.turn = (p.turn + 1) % len(p.hosts)
		host := p.hosts[p.turn]
		if at := host.roomAt(now, host.workers); best.capacity == nil || at.Before(roomAt) {
			best, roomAt = host, at
		}
		if !roomAt.After(now) {
			break
		}
	}
	return best, roomAt
}

// excess gathers the fires that one cap touches.
type excess struct {
	wire.ForecastWarning
	longest time.Duration
}

func (f *forecaster) exceeds(l limit, at time.Time, wait time.Duration, describe func() string) {
	e := f.excesses[l]
	if e == nil {
		e = &excess{ForecastWarning: wire.ForecastWarning{Cap: l.kind, First: at, Sentence: describe()}}
		f.excesses[l] = e
	}
	e.Fires, e.longest = e.Fires+1, max(e.longest, wait)
}

func (f *forecaster) warnings() []wire.ForecastWarning {
	all := []wire.ForecastWarning{}
	for e := range maps.Values(f.excesses) {
		e.Sentence = say("%s: %s, the first at %s", e.Sentence, words.Count(e.Fires, "fire"), words.Clock(e.First))
		if e.longest > 0 {
			e.Sentence += " " + say("The longest wait is %s", span(e.longest))
		}
		all = append(all, e.ForecastWarning)
	}
	slices.SortFunc(all, func(a, b wire.ForecastWarning) int {
		return cmp.Or(a.First.Compare(b.First), cmp.Compare(a.Sentence, b.Sentence))
	})
	return all[:min(len(all), wire.MaxPage)]
}

// unknownLength is what is assumed of work that has never succeeded.
const unknownLength = time.Second

// fire plays one occurrence out, and says why it will not run, if it will not.
func (f *forecaster) fire(s *source, at time.Time) events.Reason {
	if reason := f.refusal(s, at); reason != "" {
		return reason
	}
	takes := cmp.Or(s.takes, unknownLength)
	start := at
	if s.policy.OnOverlap == events.OverlapQueue && len(s.ends) > 0 {
		start = s.ends[len(s.ends)-1]
		f.exceeds(limit{"overlap", s.Name}, at, start.Sub(at), func() string {
			return fmt.Sprintf("Runs of %s take %s, and queue behind one another", s.Name, span(takes))
		})
	}
	for _, p := range s.pools {
		if len(p.hosts) == 0 {
			return f.strand(s, p, at)
		}
	}
	host, hostAt := s.pools[0].soonest(at)
	if s.policy == hostPolicy && hostAt.After(at) {
		f.exceeds(limit{"max_workers", s.Name}, at, 0, func() string {
			return fmt.Sprintf("Host %s is at its max_workers of %d, and refuses %s", host.of, host.size, s.Name)
		})
		return events.Reason(events.OutcomeRefusedCap)
	}
	ready := start
	if hostAt.After(ready) {
		start = hostAt
		f.exceeds(limit{"max_workers", s.pools[0].Work}, at, hostAt.Sub(at), func() string {
			return fmt.Sprintf("Every host that can run %s (%s) is at its max_workers, so work waits for room", s.pools[0].Work, words.Count(len(s.pools[0].hosts), "host"))
		})
	}
	var shared []*capacity
	if size := f.settings.Autonomy.Concurrency; size > 0 && s.policy != hostPolicy {
		shared = append(shared, f.capacity(limit{"concurrency", ""}, size))
	}
	for _, name := range s.locks {
		shared = append(shared, f.capacity(limit{"lock", string(name)}, max(1, f.settings.Locks[name])))
	}
	for _, c := range shared {
		if roomAt := c.roomAt(at, 1); roomAt.After(ready) {
			start = timing.Later(start, roomAt)
			f.exceeds(c.limit, at, roomAt.Sub(at), func() string {
				return fmt.Sprintf("The project's %s%s allows %d at a time, so work waits", c.kind, after(" ", c.of), c.size)
			})
		}
	}
	// A run that is queued behind its own schedule takes over that run's slots.
	end := start.Add(takes)
	for _, c := range append(shared, host.capacity) {
		slots := 1
		if c == host.capacity {
			slots = host.workers
		}
		if ready.After(at) {
			c.release(slots, ready)
		}
		c.take(slots, end)
	}
	s.occupy(end)
	return ""
}

func (s *source) occupy(until time.Time) {
	if s.runsToday++; s.policy.OnOverlap == events.OverlapSkip || s.policy.OnOverlap == events.OverlapQueue {
		s.ends = append(s.ends, until)
	}
}

// strand is for a fire with work that no host can take.
func (f *forecaster) strand(s *source, p *pool, at time.Time) events.Reason {
	f.exceeds(limit{"no_host", p.Work}, at, 0, func() string {
		return fmt.Sprintf("As things stand no host can run %s, which %s needs (%s)", p.Work, s.Name, p.why)
	})
	limits := f.settings.Autonomy
	if !p.parks {
		return "no_host"
	}
	parked := f.capacity(limit{"parked_concurrency", ""}, limits.ParkedConcurrency)
	if parked.size == 0 || parked.roomAt(at, 1).After(at) {
		f.exceeds(parked.limit, at, 0, func() string {
			return fmt.Sprintf("The project's parked_concurrency lets %s wait for a machine, so more fail at once", words.Count(parked.size, "run"))
		})
		return events.NoHostTimeout
	}
	until := at.Add(min(limits.NoHostTTL(), cmp.Or(events.Seconds(s.policy.MaxWaitSecs), limits.NoHostTTL())))
	parked.take(1, until)
	s.occupy(until)
	return "no_host"
}

// refusal is why the occurrence will be skipped before it looks for a host.
func (f *forecaster) refusal(s *source, at time.Time) events.Reason {
	policy := s.policy
	if policy.MaxRunsPerDay > 0 && !at.Before(s.dayEnds) {
		midnights, _ := trigger.Trigger{Kind: trigger.Cron, Cron: "@daily", Timezone: cmp.Or(s.zone, "UTC")}.Compile() // Its cron compiled in that zone.
		s.runsToday, s.dayEnds = 0, midnights.Next(at, time.Time{})
	}
	if f.hold != nil && policy != hostPolicy {
		f.exceeds(limit{"firing_held", ""}, at, 0, func() string { return "Firing is held, and none of this happens until an admin releases it" })
	}
	for len(s.ends) > 0 && !s.ends[0].After(at) {
		s.ends = s.ends[1:]
	}
	switch {
	case f.paused && policy != hostPolicy:
		return events.SkipProjectPaused
	case policy.MaxRunsPerDay > 0 && s.runsToday >= policy.MaxRunsPerDay:
		f.exceeds(limit{"max_runs_per_day", s.Name}, at, 0, func() string {
			return fmt.Sprintf("Schedule %s passes its max_runs_per_day of %d, and is skipped", s.Name, policy.MaxRunsPerDay)
		})
		return events.SkipDailyLimit
	case policy.BlackedOut(s.due, at):
		return events.SkipBlackout
	case policy.OnOverlap == events.OverlapSkip && len(s.ends) > 0:
		f.exceeds(limit{"overlap", s.Name}, at, 0, func() string {
			return fmt.Sprintf("Schedule %s comes due while its last run is still going, and is skipped", s.Name)
		})
		return events.SkipOverlap
	case policy.QueueCap > 0 && len(s.ends) > policy.QueueCap:
		f.exceeds(limit{"queue_cap", s.Name}, at, 0, func() string {
			return fmt.Sprintf("Schedule %s fills its queue_cap of %d, and is skipped", s.Name, policy.QueueCap)
		})
		return events.SkipQueueFull
	}
	return ""
}
