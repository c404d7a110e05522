package decide

import (
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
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
	hostsAwaited = hostproto.HeartbeatEvery + time.Second
)

// rules rises when the engine makes a promise that the audit can check. Skips propagate from 1 on.
// From 2 on, live tokens have names of their own, and one that has ended changes nothing.
const rules = 2

// Claim returns the events of a bid to lead, and applies nothing: a node that
// loses the bid keeps its state. The winner applies them as it would any commit.
func Claim(state *projections.State, term Term, now time.Time) []events.Event {
	last := state.Position
	claim := []events.Event{&events.LeaderElected{Node: term.Node, Version: term.Version, Rules: rules, LastAlive: timing.Later(last.At, term.LastAlive).UTC()}}
	if term.Restored {
		claim = append(claim,
			&events.EpochOpened{Epoch: events.DeriveID[events.EpochID](last.Hash, now.UnixNano()), BackupAt: last.At},
			&events.FiringHeld{Reason: events.HoldRestore, Detail: "the journal was restored to " + words.Clock(last.At)})
	}
	return claim
}

// Lead comes first in the first round of an engine whose claim has won.
func (e *Engine) Lead() {
	if e.state.Projects[events.DefaultProject] == nil {
		e.emit(&events.ProjectCreated{About: events.About{Project: events.DefaultProject}, ID: freshID[events.ProjectID](e)})
	}
	e.resumeAgenda()
	outage := e.now.Sub(e.state.Leader.LastAlive)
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
