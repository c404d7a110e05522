package console

import (
	"cmp"
	"html/template"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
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
		"verdictStanding":  verdictStanding,
		"outcomeStanding":  outcomeStanding,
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
	case s.Obstacle != "" && !s.Ended():
		return standing{bad, "Cannot run"}
	case len(s.Alerts) > 0:
		return standing{bad, cmp.Or(alertWords[s.Alerts[0].Kind], "In trouble")}
	case s.ActiveRuns > 0:
		return standing{busy, "In progress"}
	case s.RetryAttempt > 0:
		return standing{waiting, "Retrying"}
	case !s.Enabled:
		return standing{idle, "Spent"}
	case s.Ended() && !s.EndAt.IsZero():
		return standing{idle, "Ended"}
	case s.Ended():
		return standing{idle, "Never due"}
	case s.Halted != "":
		return standing{off, "Held"}
	}
	return standing{good, "Enabled"}
}

var alertWords = map[events.AlertKind]string{
	events.AlertFailure: "Failing", events.AlertUnplaced: "No host", events.AlertOverdue: "Overdue", events.AlertSlow: "Slow", events.AlertBlocked: "Blocked",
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
