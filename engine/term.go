package engine

import (
	"time"

	"github.com/belfry/belfry/events"
)

// Term is a node's claim to lead.
type Term struct {
	Node    events.NodeName
	Version string
	// LastAlive is the latest time at which an earlier leader is known to have run.
	LastAlive time.Time
	// Restored opens a new epoch and holds firing.
	Restored bool
}

const (
	// longOutage is more than a failover takes.
	longOutage = 15 * time.Second
	// hostsAwaited is how long a leader waits, after a long outage, to hear which
	// runs have ended, so that it does not skip a catch-up for a run that is over.
	hostsAwaited = events.HeartbeatEvery + time.Second
)

// Lead records the claim. It comes first in a new engine's first round.
func (e *Engine) Lead(term Term) {
	previous := e.state.Position.At
	e.emit(&events.LeaderElected{Node: term.Node, Version: term.Version, LastAlive: term.LastAlive.UTC()})
	if e.state.Projects[events.DefaultProject] == nil {
		e.emit(&events.ProjectCreated{About: events.About{Project: events.DefaultProject}, ID: freshID[events.ProjectID](e)})
	}
	if term.Restored {
		e.emit(&events.EpochOpened{Epoch: freshID[events.EpochID](e), BackupAt: previous})
		e.emit(&events.FiringHeld{Reason: events.HoldRestore, Detail: "the journal was restored to " + clock(previous)})
	}
	outage := e.now.Sub(later(previous, term.LastAlive))
	for _, h := range e.state.Fleet {
		if !h.Online {
			continue
		}
		e.resend(h, true)
		if outage > longOutage && len(h.Work) > 0 {
			e.links.awaited[h.ID], e.links.awaitUntil = true, e.now.Add(hostsAwaited)
		}
	}
}

// Resign records a clean stop. The round that holds it is the engine's last.
func (e *Engine) Resign() { e.emit(&events.LeaderResigned{Node: e.state.Leader.Node}) }
