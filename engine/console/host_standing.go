package console

import (
	"cmp"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

var (
	hostStates = map[wire.HostState]standing{
		wire.HostOnline: {good, "Online"}, wire.HostDraining: {waiting, "Draining"}, wire.HostOffline: {bad, "Offline"}, wire.HostJoined: {idle, "Not connected"},
	}
	sandboxStates = map[events.SandboxState]standing{
		projections.SandboxLaunching: {busy, "Launching"}, projections.SandboxFailed: {bad, "Failed"}, projections.SandboxStopped: {off, "Stopped"},
	}
	eligibilities = map[events.Eligibility]standing{
		events.Ready: {good, "Ready"}, events.CanClone: {good, "Can clone"}, events.Full: {waiting, "Full"},
		events.Offline: {bad, "Offline"}, events.NoRepo: {idle, "No repo"}, events.NoProfile: {idle, "No profile"},
	}
	// passedOver are the reasons for which an eligibility's own word would mislead.
	passedOver = map[events.Reason]standing{
		events.Draining: {waiting, "In maintenance"}, events.Launching: {busy, "Launching"}, events.FailedRelaunching: {bad, "Failed"},
		events.StoppedByUser: {off, "Stopped"}, events.ProfileUnassigned: {waiting, "Not assigned"}, events.RepoNotCloned: {waiting, "Not checked out"},
	}
	drained = standing{waiting, "Drained"}
)

func hostStanding(h wire.Host) standing {
	box := wire.OrZero(h.Sandbox)
	switch {
	case sandboxStates[box.State] != standing{}:
		return sandboxStates[box.State]
	case h.Online && h.Drained != nil && h.Used == 0:
		return drained
	case h.Online && h.Drained == nil && box.InMaintenance:
		return passedOver[events.Draining]
	}
	return lookUp(hostStates, h.State)
}

func verdictStanding(v events.HostVerdict) standing {
	switch {
	case v.Excluded:
		return standing{idle, "Ruled out"}
	case v.Drained && v.Reason == events.Draining:
		return drained
	}
	return cmp.Or(passedOver[v.Reason], lookUp(eligibilities, v.State))
}

var outcomeWords = map[events.Outcome]string{
	events.OutcomeStarted: "Running", events.OutcomeWorked: "Worked", events.OutcomeDrained: "No card to take", events.OutcomeSkippedBusy: "Still busy",
	events.OutcomeRefusedCap: "Host was full", events.OutcomeRefusedCron: "Bad cron", events.OutcomeRefusedDir: "Directory not offered",
	events.OutcomeRefusedProfile: "Profile not offered", events.OutcomeRefusedDisabled: "Was paused", events.OutcomeWorkerFailed: "Failed", events.OutcomeError: "Could not start",
}

func outcomeStanding(o events.Outcome) standing {
	return standing{statuses[o.Status()].Tone, cmp.Or(outcomeWords[o], string(o))}
}
