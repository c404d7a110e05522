package check

import (
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// hostSchedule is judged by its host's clock and calendar alone, since the host fires it.
type hostSchedule struct {
	enabled bool
	// next is the tick that the host last promised, and zero if an edit or a loss has made that unknown.
	next  time.Time
	fired []time.Time
}

// gap is a tick with no record. The report that explains it, of an edit or a full outbox, can come a little later.
type gap struct {
	wire.Violation
	id events.HostScheduleID
}

const (
	// ticksKept bounds what is remembered of a host schedule. Its ticks need not rise, as a host's clock is its own.
	ticksKept = 16
	// backlogTime is how long a host may take to send all that it kept while it was away.
	backlogTime = 10 * time.Minute
)

func (c *Checker) takeForHostSchedule(event events.Event) {
	switch e := event.(type) {
	case *events.HostScheduleSaved:
		c.onHost(func(h *host) {
			h.schedule(e.Spec.ID).enabled = e.Spec.Enabled && !e.Spec.Deleted
			c.forgetTicks(h, e.Spec.ID)
		})
	case *events.HostScheduleHeard:
		c.onHost(func(h *host) {
			c.forgetTicks(h, e.ID)
			h.schedule(e.ID).next = e.NextRunAt
		})
	case *events.HostShed:
		if e.Results > 0 {
			c.onHost(func(h *host) { c.forgetTicks(h, "") })
		}
	case *events.HostScheduleMissed:
		c.findings.Occurrences += e.Count
		c.onHost(func(h *host) { c.tick(h, e.ID, e.From, e.NextRunAt) })
	case *events.HostScheduleFired:
		if r := c.newRun(events.CauseHostSchedule, 1); r != nil {
			r.due = e.DueAt
			r.add(events.Step{ID: events.MainStep}).on = events.HostFireDispatch(e.Run)
		}
		c.hostTime(e.FiredAt)
		c.onHost(func(h *host) { c.hostFire(h, e) })
	}
}

func (h *host) schedule(id events.HostScheduleID) *hostSchedule {
	if h.schedules[id] == nil {
		h.schedules[own(id)] = new(hostSchedule)
	}
	return h.schedules[id]
}

func (c *Checker) hostTime(reported time.Time) {
	if h := c.hosts[c.about.Host]; h != nil && !reported.IsZero() {
		h.clock, h.clockAt = reported, c.at
	}
}

func (c *Checker) hostFire(h *host, e *events.HostScheduleFired) {
	if e.Outcome == events.OutcomeStarted {
		h.takeSlots(events.HostFireDispatch(e.Run), slots{h.ledger, 1})
	}
	if e.Request != "" {
		return
	}
	c.findings.Occurrences++
	s := h.schedule(e.ID)
	if slices.ContainsFunc(s.fired, e.DueAt.Equal) {
		c.breaks(NeverTwice, "host %s fired the tick at %s of its schedule %s twice", e.Host, clock(e.DueAt), e.ID)
	}
	// Both times are the host's. The start of dispatched work is not judged so: a host's clock that is behind would explain any.
	if c.rules >= 1 && !e.FiredAt.IsZero() && e.FiredAt.Before(e.DueAt) {
		c.breaks(OnlyWhenDue, "host %s fired the tick at %s early by its own clock, at %s", e.Host, clock(e.DueAt), clock(e.FiredAt))
	}
	s.fired = append(s.fired[max(0, len(s.fired)-ticksKept+1):], e.DueAt)
	c.tick(h, e.ID, e.DueAt, e.NextRunAt)
}

const lostTick = "host %s made no record of the tick at %s of its schedule %s"

// tick checks that a fire, or the first of some missed ticks, is no later than the tick that was promised.
func (c *Checker) tick(h *host, id events.HostScheduleID, due, next time.Time) {
	s := h.schedule(id)
	if s.enabled && !s.next.IsZero() && due.After(s.next) && len(h.gaps) < mostViolations {
		h.gaps = append(h.gaps, gap{c.violation(Accounted, lostTick, c.about.Host, clock(s.next), id), id})
	}
	s.next = next
}

// forgetTicks follows something that can move or lose the ticks of one schedule, or with no id, of all on the host.
func (c *Checker) forgetTicks(h *host, id events.HostScheduleID) {
	h.gaps = slices.DeleteFunc(h.gaps, func(g gap) bool { return (id == "" || g.id == id) && c.at.Sub(g.At) < backlogTime })
	if id != "" {
		h.schedule(id).next = time.Time{}
		return
	}
	for _, s := range h.schedules {
		s.next = time.Time{}
	}
}

// lostTicks are the gaps, and the promised ticks that a connected host's own clock has long passed.
func (c *Checker) lostTicks() (found []wire.Violation) {
	for _, name := range slices.Sorted(maps.Keys(c.hosts)) {
		h := c.hosts[name]
		for _, g := range h.gaps {
			found = append(found, g.Violation)
		}
		for _, id := range slices.Sorted(maps.Keys(h.schedules)) {
			if s := h.schedules[id]; s.enabled && h.online && !s.next.IsZero() && h.clock.Sub(s.next) > grace && c.caughtUp.at.Sub(h.clockAt) > grace {
				found = append(found, wire.Violation{Commit: c.caughtUp.seq, At: c.caughtUp.at, Rule: Accounted, About: events.About{Host: name}, Message: fmt.Sprintf(lostTick, name, clock(s.next), id)})
			}
		}
	}
	return found
}
