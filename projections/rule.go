package projections

import (
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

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

const assignProfile = "in the host's file, add `projects: [NAME]` to the profile, naming the projects that may run it"

// Rules are closest to working first.
var Rules = []Rule{
	{Reason: events.OnlineNoWorkers},
	{Reason: events.DeferredCapacity, Recheck: 10 * time.Minute, Remedy: "wait, raise max_workers, or add a host"},
	{Reason: events.Draining, Recheck: 2 * time.Minute, Remedy: "wait for the maintenance window to end, or undrain the host"},
	{Reason: events.Launching, Recheck: 3 * time.Minute, Remedy: "wait for the launch"},
	{Reason: events.RepoNotCloned, Recheck: 5 * time.Minute, SkipAfter: 30 * time.Minute, Remedy: "check the repository out on the host, or set clone: on_demand"},
	{Reason: events.ProfileUnassigned, Recheck: 10 * time.Minute, Remedy: assignProfile},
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

// Remedy says how to end a wait for a reason, given the closest hosts. It is empty for a reason that is not about hosts.
func Remedy(reason events.Reason, hosts []events.HostVerdict) string {
	rule := RuleFor(reason)
	switch {
	case rule == nil:
		return ""
	case len(hosts) == 0 || !hosts[0].Drained || rule.Recheck == 0:
		return rule.Remedy
	case hosts[0].Reason == events.Draining:
		return "undrain " + string(hosts[0].Host) + ", since a drain does not end by itself: `belfry hosts undrain " + string(hosts[0].Host) + "`"
	}
	return rule.Remedy + ", and undrain it with `belfry hosts undrain " + string(hosts[0].Host) + "`"
}

// endsUnaided reports whether a wait for a machine will end with nobody's help.
func endsUnaided(wait *events.Wait) bool {
	passing := func(reason events.Reason) bool {
		return reason == events.DeferredCapacity || reason == events.Draining || reason == events.Launching
	}
	return passing(wait.Reason) && (len(wait.Hosts) == 0 ||
		slices.ContainsFunc(wait.Hosts, func(h events.HostVerdict) bool {
			return !h.Drained && (passing(h.Reason) || h.Reason == events.OnlineNoWorkers)
		}))
}

func ruleIndex(reason events.Reason) int {
	for i := range Rules {
		if Rules[i].Reason == reason {
			return i
		}
	}
	return -1
}
