package projections

import (
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
)

func (st *Standing) verdict(d Demand, now time.Time) events.HostVerdict {
	h := st.Host
	v := events.HostVerdict{Host: h.ID, Reason: st.Reason, State: events.Offline, Drained: h.Drained != nil, Excluded: st.Excluded}
	say := func(state events.Eligibility, format string, args ...any) {
		v.State, v.Sentence = state, string(h.ID)+" "+fmt.Sprintf(format, args...)
	}
	switch st.Reason {
	case events.OnlineNoWorkers:
		switch {
		case !st.HasRoom(now):
			v.Reason = events.DeferredCapacity
			switch free := h.Offer.MaxWorkers - h.Used; {
			case free >= st.Workers():
				say(events.Full, "refused its last dispatch of %s, and is asked again by %s", d.Work(), words.Clock(timing.Later(h.FullUntil, h.FullFor[st.Offer.Name])))
			case free > 0:
				say(events.Full, "has no room for a crew of %d: %d of %d workers are busy", st.Workers(), h.Used, h.Offer.MaxWorkers)
			default:
				say(events.Full, "is full: %d of %d workers are busy", h.Used, h.Offer.MaxWorkers)
			}
		case st.Clones:
			say(events.CanClone, "will clone %s first", d.Repo)
		default:
			say(events.Ready, "is ready, with %d of %d workers busy", h.Used, h.Offer.MaxWorkers)
		}
	case events.RepoNotCloned:
		say(events.NoRepo, "has %s attached but not checked out", d.Repo)
	case events.RepoNotAttached:
		say(events.NoRepo, "does not have the repository %s", d.Repo)
	case events.ProfileNotOffered:
		switch {
		case st.Outdated:
			say(events.NoProfile, "runs a release that cannot give a card to %s; upgrade it", d.Work())
		case d.Kind == events.WorkScript:
			say(events.NoProfile, "does not allow scripts")
		case st.Offer.Name != "":
			say(events.NoProfile, "does not offer %s to project %s", d.Work(), d.Project)
		default:
			say(events.NoProfile, "does not offer %s", d.Work())
		}
	case events.ProfileUnassigned:
		say(events.NoProfile, "serves several projects, and %s has secrets or a user but names no projects", d.Work())
	case events.NoMachine:
		switch {
		case st.Excluded && h.Online:
			say(events.NoProfile, "is ruled out by runOn %s", d.RunOn)
		case st.Excluded:
			say(events.Offline, "is ruled out by runOn %s", d.RunOn)
		case h.Offer == nil && h.Sandbox == nil:
			say(events.Offline, "has never connected")
		case d.Repo != "":
			say(events.Offline, "is offline and does not have the repository %s", d.Repo)
		default:
			say(events.Offline, "is offline and did not offer %s", d.Work())
		}
	default:
		say(events.Offline, "%s", h.Absence())
	}
	return v
}

// Absence says why a host takes no work at all, after its id in a sentence. It is empty if the host does.
func (h *Host) Absence() string {
	outage := h.outage()
	switch {
	case h.Drained == nil:
		return outage
	case outage == "":
		return "was drained by " + string(h.Drained.By)
	}
	return "was drained by " + string(h.Drained.By) + ", and " + outage
}

func (h *Host) outage() string {
	switch box := h.Sandbox; {
	case box != nil && box.State == SandboxStopped:
		return "was stopped by " + string(box.By)
	case box != nil && box.InMaintenance:
		return "is in its maintenance window until " + words.Clock(box.MaintenanceUntil)
	case box != nil && box.State == SandboxLaunching:
		return "is launching"
	case box != nil && box.State == SandboxFailed:
		return "is down: " + box.Message
	case h.Offer == nil:
		return "has never connected"
	case h.Fault != "":
		return "has been offline since " + words.Clock(h.Since) + ": " + h.Fault
	case !h.Online:
		return "has been offline since " + words.Clock(h.Since)
	}
	return ""
}
