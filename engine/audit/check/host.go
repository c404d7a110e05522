package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

type host struct {
	granted []events.ProjectName
	offer   events.Offer
	// offers has the workers that each profile and crew takes.
	offers                       map[work]int
	online, drained              bool
	sandbox, down, inMaintenance bool
	stopped                      bool

	ledger events.LedgerID
	slots  map[events.DispatchID]slots
	// used counts the slots of each ledger, as only the present one's work takes up room.
	used  map[events.LedgerID]int
	ticks map[events.HostScheduleID][]time.Time
}

type work struct {
	kind events.WorkKind
	name events.ProfileName
}

type slots struct {
	ledger  events.LedgerID
	workers int
}

func (c *Checker) join(id events.HostID, projects []events.ProjectName) *host {
	if c.hosts[id] == nil {
		c.hosts[id] = &host{slots: map[events.DispatchID]slots{}, used: map[events.LedgerID]int{}, ticks: map[events.HostScheduleID][]time.Time{}}
	}
	c.hosts[id].granted = projects
	return c.hosts[id]
}

func (c *Checker) onHost(use func(*host)) { on(c, "host", c.hosts, c.about.Host, use) }

func (c *Checker) takeForHost(event events.Event) {
	switch e := event.(type) {
	case *events.HostJoined:
		c.join(e.Host, e.Projects)
	case *events.HostRemoved:
		delete(c.hosts, e.Host)
	case *events.HostOnline:
		c.onHost(func(h *host) { h.online, h.ledger, h.down = true, e.Ledger, h.stopped })
	case *events.HostOffline:
		c.onHost(func(h *host) { h.online = false })
	case *events.HostOffered:
		c.onHost(func(h *host) { h.setOffer(e.Offer) })
	case *events.HostDrained:
		c.onHost(func(h *host) { h.drained = e.Drained })
	case *events.SandboxSaved:
		c.join(e.Spec.ID, e.Spec.Projects).sandbox = true
	case *events.SandboxLaunching, *events.SandboxFailed:
		c.onHost(func(h *host) { h.down, h.stopped = true, false })
	case *events.SandboxStopped:
		c.onHost(func(h *host) { h.down, h.stopped = true, true })
	case *events.SandboxMaintenance:
		c.onHost(func(h *host) { h.inMaintenance = e.Open })
	}
}

func (h *host) setOffer(offer events.Offer) {
	h.offer, h.offers = offer, map[work]int{}
	if offer.AllowScripts {
		h.offers[work{kind: events.WorkScript}] = 1
	}
	for kind, list := range map[events.WorkKind][]events.ProfileOffer{events.WorkProfile: offer.Profiles, events.WorkCrew: offer.Crews} {
		for _, offered := range list {
			h.offers[work{kind, offered.Name}] = max(1, offered.Workers)
		}
	}
}

func (h *host) takeSlots(id events.DispatchID, taken slots) {
	h.slots[id] = taken
	h.used[taken.ledger] += taken.workers
}

func (c *Checker) freeSlots(of *events.OfDispatch) {
	if h := c.hosts[of.Host]; h != nil {
		taken := h.slots[of.Dispatch]
		h.used[taken.ledger] -= taken.workers
		delete(h.slots, of.Dispatch)
	}
}

func (c *Checker) place(s *step, e *events.StepDispatched) {
	h := c.hosts[e.Host]
	if h == nil {
		c.breaks(Eligible, "%s goes to %s, which is not in the fleet", e.Dispatch, e.Host)
		return
	}
	if objection := h.objection(e.Host, s); objection != "" {
		c.breaks(Eligible, "%s goes to %s, which %s", e.Dispatch, e.Host, objection)
	}
	h.takeSlots(e.Dispatch, slots{h.ledger, max(1, e.Workers)})
}

// objection says why the host cannot take the step, and is empty if it can.
func (h *host) objection(id events.HostID, s *step) string {
	kind, name := s.Work()
	workers, project := h.offers[work{kind, name}], s.run.project.name
	hasRepo := func(r events.RepoOffer) bool { return r.Name == s.Repo && (r.CheckedOut || r.OnDemand) }
	switch {
	case !h.online:
		return "is offline"
	case h.down:
		return "is a sandbox that is not running"
	case h.drained || h.inMaintenance:
		return "is draining"
	case !slices.Contains(h.granted, project) || len(h.offer.Projects) > 0 && !slices.Contains(h.offer.Projects, project):
		return "does not serve project " + string(project)
	case workers == 0 && kind == events.WorkScript:
		return "does not allow scripts"
	case workers == 0:
		return fmt.Sprintf("does not offer %s %s", kind, name)
	case s.Repo != "" && !slices.ContainsFunc(h.offer.Repos, hasRepo):
		return "neither has nor can clone " + string(s.Repo)
	case s.RunOnFallback != events.FallbackAny && !h.suits(id, s.RunOn):
		return "is ruled out by runOn " + string(s.RunOn)
	case h.used[h.ledger]+workers > h.offer.MaxWorkers:
		return fmt.Sprintf("has %d of its %d workers busy", h.used[h.ledger], h.offer.MaxWorkers)
	}
	return ""
}

func (h *host) suits(id events.HostID, runOn events.RunOn) bool {
	switch runOn {
	case "", events.RunOnAny, events.RunOnHost(id):
		return true
	case events.RunOnSandbox:
		return h.sandbox
	case events.RunOnOwn:
		return !h.sandbox
	}
	key, value, asked := runOn.Label()
	has, labelled := h.offer.Labels[key]
	return asked && labelled && has == value
}

// ticksKept bounds what is remembered of a host schedule. Its ticks need not rise, as a host's clock is its own.
const ticksKept = 16

func (c *Checker) hostFire(e *events.HostScheduleFired) {
	if r := c.newRun(events.CauseHostSchedule, 1); r != nil {
		r.add(events.Step{ID: events.MainStep}).on = events.HostFireDispatch(e.Run)
	}
	c.onHost(func(h *host) {
		if e.Outcome == events.OutcomeStarted {
			h.takeSlots(events.HostFireDispatch(e.Run), slots{h.ledger, 1})
		}
		if e.Request != "" {
			return
		}
		c.findings.Occurrences++
		ticks := h.ticks[e.ID]
		if slices.ContainsFunc(ticks, e.DueAt.Equal) {
			c.breaks(NeverTwice, "host %s fired the tick at %s of its schedule %s twice", e.Host, clock(e.DueAt), e.ID)
		}
		h.ticks[e.ID] = append(ticks[max(0, len(ticks)-ticksKept+1):], e.DueAt)
	})
}
