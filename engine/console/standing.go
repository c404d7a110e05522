package console

import (
	"cmp"
	"html/template"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// tone is a class of the style sheet: a colour and a shape that go together.
type tone string

const (
	good    tone = "ok"
	bad     tone = "bad"
	busy    tone = "busy"
	waiting tone = "wait"
	lost    tone = "lost"
	idle    tone = "idle"
	off     tone = "off"
)

// standing is how something is doing, in a word.
type standing struct {
	Tone tone
	Word string
}

func standingFuncs() template.FuncMap {
	return template.FuncMap{
		"standing":         func(state events.Eligibility) standing { return lookUp(eligibilities, state) },
		"outcomeStanding":  func(o events.Outcome) standing { return standing{statuses[o.Status()].Tone, string(o)} },
		"runStanding":      runStanding,
		"endingStanding":   endingStanding,
		"stepStanding":     stepStanding,
		"scheduleStanding": scheduleStanding,
		"hostStanding":     hostStanding,
		"endpointStanding": endpointStanding,
		"bars":             bars,
		"tally":            tally,
	}
}

var (
	statuses = map[events.Status]standing{
		events.Running: {busy, "Running"}, events.Succeeded: {good, "Succeeded"}, events.Failed: {bad, "Failed"}, events.Skipped: {idle, "Skipped"},
	}
	phases = map[events.Phase]standing{
		events.PhasePending: {idle, "Pending"}, events.PhaseQueued: {waiting, "Queued"}, events.PhaseWaiting: {waiting, "Waiting"},
		events.PhaseDispatched: {busy, "Dispatched"}, events.PhaseRunning: {busy, "Running"}, events.PhaseUnknown: {lost, "Unknown"},
	}
	eligibilities = map[events.Eligibility]standing{
		events.Ready: {good, "Ready"}, events.CanClone: {good, "Can clone"}, events.Full: {waiting, "Full"},
		events.Offline: {bad, "Offline"}, events.NoRepo: {idle, "No repo"}, events.NoProfile: {idle, "No profile"},
	}
	hostStates = map[wire.HostState]standing{
		wire.HostOnline: {good, "Online"}, wire.HostDraining: {waiting, "Draining"}, wire.HostOffline: {bad, "Offline"}, wire.HostJoined: {idle, "Not connected"},
	}
	sandboxStates = map[events.SandboxState]standing{
		projections.SandboxLaunching: {busy, "Launching"}, projections.SandboxFailed: {bad, "Failed"}, projections.SandboxStopped: {off, "Stopped"},
	}
)

func lookUp[K ~string](table map[K]standing, key K) standing {
	return cmp.Or(table[key], standing{idle, string(key)})
}

func scheduleStanding(s wire.Schedule) standing {
	switch {
	case s.Paused != nil && s.Paused.Reason != "":
		return standing{bad, "Paused itself"}
	case s.Paused != nil:
		return standing{off, "Paused"}
	case len(s.Alerts) > 0:
		return standing{bad, cmp.Or(alertWords[s.Alerts[0].Kind], "In trouble")}
	case s.ActiveRuns > 0:
		return standing{busy, "In progress"}
	case s.RetryAttempt > 0:
		return standing{waiting, "Retrying"}
	case !s.Enabled:
		return standing{idle, "Spent"}
	}
	return standing{good, "Enabled"}
}

var alertWords = map[events.AlertKind]string{
	events.AlertFailure: "Failing", events.AlertUnplaced: "No host", events.AlertOverdue: "Overdue", events.AlertBlocked: "Blocked",
}

func hostStanding(h wire.Host) standing {
	return cmp.Or(sandboxStates[wire.OrZero(h.Sandbox).State], lookUp(hostStates, h.State))
}

func endpointStanding(e wire.Endpoint) standing {
	switch {
	case e.Published == nil:
		return standing{idle, "Not published"}
	case e.Published.Version != e.DraftVersion || e.Published.Target != e.Target:
		return standing{waiting, "Draft differs"}
	}
	return standing{good, "Published"}
}
