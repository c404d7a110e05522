package projections

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// Demand is what some work asks of a host. An empty Project or Kind asks nothing.
type Demand struct {
	Project  events.ProjectName
	Kind     events.WorkKind
	Name     events.ProfileName
	Repo     events.RepoName
	RunOn    events.RunOn
	Fallback events.Fallback
	// Card says that a card started the work.
	Card bool
}

// Work names what is asked for, in a sentence.
func (d Demand) Work() string {
	switch d.Kind {
	case events.WorkScript:
		return "scripts"
	case "":
		return "work"
	}
	return string(d.Kind) + " " + string(d.Name)
}

// Standing is how close one host is to taking a demand, apart from its load.
type Standing struct {
	Host   *Host
	Reason events.Reason
	// Offer is the host's word on the work, if Offered.
	Offer   events.ProfileOffer
	Offered bool
	Clones  bool
	// Outdated hosts have the profile, and a release that would run it without its card.
	Outdated bool
	// Excluded hosts are ruled out by runOn.
	Excluded bool
	distance int
}

// Workers is how many slots the work takes on this host.
func (st *Standing) Workers() int { return max(1, st.Offer.Workers) }

// HasRoom reports whether the host, which is online, can start this work now.
func (st *Standing) HasRoom(now time.Time) bool {
	return st.Host.HasRoom(st.Workers(), now) && (len(st.Host.FullFor) == 0 || !now.Before(st.Host.FullFor[st.Offer.Name]))
}

func (h *Host) matches(runOn events.RunOn) bool {
	if id, pinned := runOn.Host(); pinned {
		return id == h.ID
	}
	if key, value, asked := runOn.Label(); asked {
		if h.Offer == nil {
			return false
		}
		has, labelled := h.Offer.Labels[key]
		return labelled && has == value
	}
	return runOn != events.RunOnSandbox && runOn != events.RunOnOwn || (h.Sandbox != nil) == (runOn == events.RunOnSandbox)
}

func (h *Host) stand(d Demand) Standing {
	st := Standing{Host: h, Excluded: !h.matches(d.RunOn)}
	st.Offer, st.Offered = h.Offered(d.Kind, d.Name)
	if box := h.Sandbox; box != nil && h.Offer == nil {
		// Until a sandbox has spoken, a launch is the way to find out.
		st.Offered = len(box.Spec.Profiles) == 0 || d.Kind == events.WorkScript || slices.Contains(box.Spec.Profiles, d.Name)
	}
	st.Outdated = d.Card && st.Offered && h.Offer != nil && !st.Offer.Board && h.Offer.Level < events.CardLevel
	st.Offered = st.Offered && !st.Outdated && (d.Project == "" || st.Offer.Allows(d.Project)) || d.Kind == ""
	repo, attached := h.repos[d.Repo]
	st.Clones = attached && !repo.CheckedOut && repo.OnDemand
	box := cmp.Or(h.Sandbox, &noSandbox)
	switch lacksRepo, lacksAll := d.Repo != "" && !attached, d.Repo == "" && !st.Offered; {
	case st.Excluded, (lacksRepo || lacksAll) && !h.Online:
		st.Reason = events.NoMachine
	case lacksRepo:
		st.Reason = events.RepoNotAttached
	case h.Online && !st.Offered:
		st.Reason = events.ProfileNotOffered
	case box.State == SandboxStopped:
		st.Reason = events.StoppedByUser
	case box.InMaintenance, h.Drained != nil && h.Online:
		st.Reason = events.Draining
	case box.State == SandboxLaunching:
		st.Reason = events.Launching
	case box.State == SandboxFailed:
		st.Reason = events.FailedRelaunching
	case !h.Online:
		st.Reason = events.HostIsOffline
	case h.Unassigned(st.Offer):
		st.Reason = events.ProfileUnassigned
	case attached && !repo.CheckedOut && !st.Clones:
		st.Reason = events.RepoNotCloned
	default:
		st.Reason = events.OnlineNoWorkers
	}
	st.distance = 4 * ruleIndex(st.Reason)
	switch {
	case st.Reason == events.OnlineNoWorkers && st.Clones:
		st.distance++
	case st.Offered && st.Reason == events.StoppedByUser:
		// A machine that is down and had the profile beats one that is up without it, so a reboot skips nothing.
		st.distance = 4*ruleIndex(events.ProfileNotOffered) - 2
	case st.Offered && st.Reason == events.HostIsOffline:
		st.distance = 4*ruleIndex(events.ProfileNotOffered) - 1
	}
	return st
}

var noSandbox Sandbox
