package projections

import (
	"cmp"
	"fmt"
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

// Rule is what a step does when a reason is the closest to working.
type Rule struct {
	Reason events.Reason
	// Recheck is how long the step waits at a time. With none, it does not wait.
	Recheck time.Duration
	// SkipAfter ends a wait for this reason with a skip.
	SkipAfter time.Duration
	// FailsPinned fails the step, where it would be skipped, if its fallback is none.
	FailsPinned bool
	Remedy      string
}

// Rules are closest to working first.
var Rules = []Rule{
	{Reason: events.OnlineNoWorkers},
	{Reason: events.DeferredCapacity, Recheck: 10 * time.Minute, Remedy: "wait, raise max_workers, or add a host"},
	{Reason: events.Draining, Recheck: 2 * time.Minute, Remedy: "wait for the maintenance or the drain to end"},
	{Reason: events.Launching, Recheck: 3 * time.Minute, Remedy: "wait for the launch"},
	{Reason: events.RepoNotCloned, Recheck: 5 * time.Minute, SkipAfter: 30 * time.Minute, Remedy: "check the repository out on the host, or set clone: on_demand"},
	{Reason: events.FailedRelaunching, Recheck: 3 * time.Minute, Remedy: "check the sandbox and its launcher's runs"},
	{Reason: events.ProfileNotOffered, Remedy: "add it to a host's file; for scripts, set allow_scripts"},
	{Reason: events.StoppedByUser, Recheck: 10 * time.Minute, Remedy: "start the sandbox"},
	{Reason: events.HostIsOffline, Recheck: 10 * time.Minute, Remedy: "start `belfry host` on it"},
	{Reason: events.RepoNotAttached, FailsPinned: true, Remedy: "add the repository to a sandbox or to a host's file"},
	{Reason: events.NoMachine, FailsPinned: true, Remedy: "connect a host, or change runOn"},
}

// RuleFor returns nil for a reason that is not about hosts.
func RuleFor(reason events.Reason) *Rule {
	if at := ruleIndex(reason); at >= 0 {
		return &Rules[at]
	}
	return nil
}

func ruleIndex(reason events.Reason) int {
	for i := range Rules {
		if Rules[i].Reason == reason {
			return i
		}
	}
	return -1
}

// Standing is how close one host is to taking a demand, apart from its load.
type Standing struct {
	Host   *Host
	Reason events.Reason
	// Offer is the host's word on the work, if Offered.
	Offer   events.ProfileOffer
	Offered bool
	Clones  bool
	// Excluded hosts are ruled out by runOn.
	Excluded bool
	distance int
}

// Workers is how many slots the work takes on this host.
func (st *Standing) Workers() int { return max(1, st.Offer.Workers) }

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
	st.Offered = st.Offered || d.Kind == ""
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

// Survey is every host's standing for a demand. It holds until State.FleetVersion changes.
type Survey struct {
	Demand Demand
	// Standings are closest to working first, then by id.
	Standings []Standing
	// The first Able standings can take the work when they have room; the first ready of those need no clone.
	Able, ready int
}

// Survey is the one judgement behind placing a step and explaining why not.
func (s *State) Survey(d Demand) *Survey {
	survey := &Survey{Demand: d}
	hosts := s.Fleet
	if id, pinned := d.RunOn.Host(); pinned {
		at, found := s.fleetIndex(id)
		if hosts = nil; found {
			hosts = s.Fleet[at : at+1]
		}
	}
	byDistance := make([][]Standing, 4*len(Rules))
	for _, h := range hosts {
		if d.Project == "" || h.Serves(d.Project) {
			st := h.stand(d)
			byDistance[st.distance] = append(byDistance[st.distance], st)
		}
	}
	survey.Standings = slices.Concat(byDistance...)
	survey.ready = len(byDistance[0])
	survey.Able = survey.ready + len(byDistance[1])
	if survey.Able == 0 && d.Fallback == events.FallbackAny && cmp.Or(d.RunOn, events.RunOnAny) != events.RunOnAny {
		d.RunOn = events.RunOnAny
		return s.Survey(d)
	}
	return survey
}

// Choose returns the least loaded host with room, or else the reason to wait.
// turn spreads work over hosts that are equally loaded.
func (sv *Survey) Choose(now time.Time, turn uint64) (*Standing, events.Reason) {
	return sv.ChooseExcept(now, turn, nil)
}

// ChooseExcept counts as full the hosts that barred picks out, unless it is nil.
func (sv *Survey) ChooseExcept(now time.Time, turn uint64, barred func(*Host) bool) (*Standing, events.Reason) {
	for _, able := range [][]Standing{sv.Standings[:sv.ready], sv.Standings[sv.ready:sv.Able]} {
		if best := leastLoaded(able, now, turn, barred); best != nil {
			return best, events.OnlineNoWorkers
		}
	}
	switch {
	case sv.Able > 0:
		return nil, events.DeferredCapacity
	case len(sv.Standings) > 0:
		return nil, sv.Standings[0].Reason
	}
	return nil, events.NoMachine
}

// hostsCompared keeps the choice cheap in a large fleet, and spreads load nearly as well as comparing all.
const hostsCompared = 16

func leastLoaded(able []Standing, now time.Time, turn uint64, barred func(*Host) bool) (best *Standing) {
	if len(able) == 0 {
		return nil
	}
	compared := 0
	start := int(turn * 0x9E3779B97F4A7C15 >> 32 % uint64(len(able)))
	for _, part := range [][]Standing{able[start:], able[:start]} {
		for i := range part {
			st := &part[i]
			if !st.Host.HasRoom(st.Workers(), now) || barred != nil && barred(st.Host) {
				continue
			}
			if best == nil || st.Host.Used*best.Host.Offer.MaxWorkers < best.Host.Used*st.Host.Offer.MaxWorkers {
				best = st
			}
			if compared++; best.Host.Used == 0 || compared == hostsCompared {
				return best
			}
		}
	}
	return best
}

// Explain gives a verdict on each of the closest hosts.
func (sv *Survey) Explain(now time.Time, most int) events.PassedOver {
	explained := events.PassedOver{HostsTotal: len(sv.Standings)}
	for i := range min(most, len(sv.Standings)) {
		explained.Hosts = append(explained.Hosts, sv.Standings[i].verdict(sv.Demand, now))
	}
	slices.SortStableFunc(explained.Hosts[:min(sv.Able, len(explained.Hosts))], func(a, b events.HostVerdict) int {
		return cmp.Compare(ruleIndex(a.Reason), ruleIndex(b.Reason))
	})
	return explained
}

// Summary says in a sentence why no host takes the work.
func (sv *Survey) Summary(now time.Time) string {
	d := sv.Demand
	if len(sv.Standings) == 0 || sv.Standings[0].Reason == events.NoMachine {
		return fmt.Sprintf("no machine that serves project %s can run %s (runOn %s)", d.Project, d.Work(), cmp.Or(d.RunOn, events.RunOnAny))
	}
	if sv.Able > 1 {
		return fmt.Sprintf("all %d hosts that can run %s are full", sv.Able, d.Work())
	}
	return sv.Standings[0].verdict(d, now).Sentence
}
