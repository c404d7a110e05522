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
	offers  map[work]events.ProfileOffer
	// served are the granted projects that the offer keeps.
	served []events.ProjectName
	// refusedUntil is when the host may be asked again for each kind of work that it had no room for.
	refusedUntil                 map[work]time.Time
	online, drained              bool
	sandbox, down, inMaintenance bool
	stopped                      bool

	ledger events.LedgerID
	slots  map[events.DispatchID]slots
	// used counts the slots of each ledger, as only the present one's work takes up room.
	used map[events.LedgerID]int

	schedules map[events.HostScheduleID]*hostSchedule
	gaps      []gap
	// clock is the latest time that the host has reported, and clockAt when that was recorded.
	clock, clockAt time.Time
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
		c.hosts[id] = &host{
			slots: map[events.DispatchID]slots{}, used: map[events.LedgerID]int{},
			refusedUntil: map[work]time.Time{}, schedules: map[events.HostScheduleID]*hostSchedule{},
		}
	}
	h := c.hosts[id]
	h.granted = projects
	h.setOffer(h.offer)
	return h
}

func (c *Checker) onHost(use func(*host)) { on(c, "host", c.hosts, c.about.Host, use) }

func (c *Checker) takeForHost(event events.Event) {
	switch e := event.(type) {
	case *events.HostJoined:
		c.join(e.Host, e.Projects)
	case *events.HostRemoved:
		c.onHost(func(h *host) {
			for _, g := range h.gaps {
				c.record(g.Violation)
			}
		})
		delete(c.hosts, e.Host)
	case *events.HostOnline:
		c.onHost(func(h *host) {
			if e.Ledger != h.ledger {
				c.forgetTicks(h, "")
			}
			h.online, h.ledger, h.down = true, e.Ledger, h.stopped
			clear(h.refusedUntil)
		})
	case *events.HostOffline:
		c.onHost(func(h *host) { h.online = false })
	case *events.HostOffered:
		c.onHost(func(h *host) {
			if e.Offer.Timezone != h.offer.Timezone {
				c.forgetTicks(h, "")
			}
			h.setOffer(e.Offer)
		})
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
	h.offer, h.offers = offer, map[work]events.ProfileOffer{}
	h.served = slices.DeleteFunc(slices.Clone(h.granted), func(p events.ProjectName) bool { return len(offer.Projects) > 0 && !slices.Contains(offer.Projects, p) })
	clear(h.refusedUntil)
	if offer.AllowScripts {
		h.offers[work{kind: events.WorkScript}] = events.ProfileOffer{}
	}
	for kind, list := range map[events.WorkKind][]events.ProfileOffer{events.WorkProfile: offer.Profiles, events.WorkCrew: offer.Crews} {
		for _, offered := range list {
			h.offers[work{kind, offered.Name}] = offered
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
		clear(h.refusedUntil)
	}
}

func (c *Checker) refuse(s *step, e *events.StepRefused) {
	c.freeSlots(&e.OfDispatch)
	s.setDispatch("")
	s.host = s.earlierHost
	if h := c.hosts[e.Host]; h != nil && e.WorkOnly {
		kind, name := s.Work()
		h.refusedUntil[work{kind, name}] = e.AskAgainAt
	}
}

func (c *Checker) place(s *step, e *events.StepDispatched) {
	h := c.hosts[e.Host]
	if h == nil {
		c.breaks(Eligible, "%s goes to %s, which is not in the fleet", e.Dispatch, e.Host)
		return
	}
	if objection := h.objection(e.Host, s, c.at); objection != "" {
		c.breaks(Eligible, "%s goes to %s, which %s", e.Dispatch, e.Host, objection)
	}
	h.takeSlots(e.Dispatch, slots{h.ledger, max(1, e.Workers)})
}

// objection says why the host cannot take the step, and is empty if it can.
func (h *host) objection(id events.HostID, s *step, now time.Time) string {
	kind, name := s.Work()
	offer, offered := h.offers[work{kind, name}]
	project := s.run.project.name
	hasRepo := func(r events.RepoOffer) bool { return r.Name == s.Repo && (r.CheckedOut || r.OnDemand) }
	switch {
	case !h.online:
		return "is offline"
	case h.down:
		return "is a sandbox that is not running"
	case h.drained || h.inMaintenance:
		return "is draining"
	case !slices.Contains(h.served, project):
		return "does not serve project " + string(project)
	case !offered && kind == events.WorkScript:
		return "does not allow scripts"
	case !offered:
		return fmt.Sprintf("does not offer %s %s", kind, name)
	case len(offer.Projects) > 0 && !slices.Contains(offer.Projects, project):
		return fmt.Sprintf("keeps %s %s for other projects", kind, name)
	case offer.Private && len(offer.Projects) == 0 && len(h.served) > 1:
		return fmt.Sprintf("serves several projects, and has not said which may use the env_file or user of %s", name)
	case now.Before(h.refusedUntil[work{kind, name}]):
		return "has refused such work until " + clock(h.refusedUntil[work{kind, name}])
	case s.Repo != "" && !slices.ContainsFunc(h.offer.Repos, hasRepo):
		return "neither has nor can clone " + string(s.Repo)
	case s.SameHostAs != "" && id != s.sharedHost():
		return "is not the host of step " + string(s.SameHostAs)
	case s.RunOnFallback != events.FallbackAny && !h.suits(id, s.RunOn):
		return "is ruled out by runOn " + string(s.RunOn)
	case h.used[h.ledger]+max(1, offer.Workers) > h.offer.MaxWorkers:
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
