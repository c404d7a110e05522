// Package projections folds events into the state of everything that is live.
// It takes time as an argument, does no I/O and never reconsiders a decision.
//
// A State is not safe for concurrent change. Readers may share it, must treat
// all they reach as read-only, and must copy what they keep: see Run.Copy.
package projections

import (
	"time"

	"github.com/tidwall/btree"

	"github.com/belfry/belfry/events"
)

// Order numbers everything in the order of its creation, so that all queues agree on what is oldest.
type Order uint64

// Epoch is the latest restore.
type Epoch struct {
	ID       events.EpochID `json:"id"`
	BackupAt time.Time      `json:"backup_at"`
	OpenedAt time.Time      `json:"opened_at"`
	// Recalled is the work that hosts started and the restored journal lacks.
	Recalled map[events.RunID]map[events.StepID]events.HostID `json:"recalled,omitempty"`
}

// Finished is what has left memory. Nothing changes it afterwards.
type Finished struct {
	Runs  []*Run
	Cards []*Card
	// Retried are closed cards that are live again.
	Retried []events.CardID
}

// State is everything that is live. Exported fields with JSON names are the
// snapshot format; the rest are indexes, rebuilt on loading.
type State struct {
	Position events.Position `json:"position"`
	// HighWater is the latest time that any commit has had.
	HighWater time.Time     `json:"high_water"`
	LastOrder Order         `json:"last_order"`
	Leader    events.Leader `json:"leader"`
	// OutageEnded is when a server last came back after a time in which none could be reached.
	OutageEnded time.Time                          `json:"outage_ended_at,omitzero"`
	Epoch       Epoch                              `json:"epoch"`
	Hold        *events.Hold                       `json:"hold,omitempty"`
	Tokens      map[events.TokenHash]*events.Token `json:"tokens"`
	Projects    map[events.ProjectName]*Project    `json:"projects"`
	Hosts       map[events.HostID]*Host            `json:"hosts"`
	// RemovedLedgers are those of removed hosts, which may not have heard of it yet.
	RemovedLedgers map[events.LedgerID]bool `json:"removed_ledgers,omitempty"`
	// SignedOut are the console sessions that were ended early, and when each would have expired.
	SignedOut map[events.Digest]time.Time `json:"signed_out,omitempty"`
	// Sessions are those of people who signed in through the identity provider.
	Sessions map[events.TokenHash]*Session `json:"sessions,omitempty"`

	Runs map[events.RunID]*Run `json:"-"`
	// Fleet is the hosts, by id.
	Fleet []*Host `json:"-"`
	// Starting are the projects with cards that wait to start.
	Starting Queue[*Project] `json:"-"`
	// FleetVersion changes whenever a Survey might.
	FleetVersion uint64 `json:"-"`

	// monitors are by id, which a ping's key starts with. It is nil until there is one.
	monitors *btree.BTreeG[*Schedule]
	timers   timers
	waiting  waiting
	shared   sharing
	touched  []*Run
	finished Finished
	capture  *Snapshot
	// generation tells the schedules and runs that a snapshot still lacks from those it has.
	generation uint32
}

// New returns the state before the first event.
func New() *State {
	return &State{
		Tokens:   map[events.TokenHash]*events.Token{},
		Projects: map[events.ProjectName]*Project{},
		Hosts:    map[events.HostID]*Host{},
		Runs:     map[events.RunID]*Run{},
		timers:   newTimers(),
		waiting:  newWaiting(),
	}
}

// recallKept outlasts any catch-up, retry or wait that a restored journal could still hold.
const recallKept = 400 * 24 * time.Hour

// Committed closes a commit whose events have all been applied.
func (s *State) Committed(seq uint64, hash string, at time.Time) {
	s.Position = events.Position{Seq: seq, Hash: hash, At: at}
	if at.After(s.HighWater) {
		s.HighWater = at
	}
	for _, run := range s.touched {
		run.Commits, run.touched = append(run.Commits, seq), false
	}
	clear(s.touched)
	s.touched = s.touched[:0]
	if s.Epoch.Recalled != nil && s.Hold == nil && at.Sub(s.Epoch.OpenedAt) > recallKept {
		s.Epoch.Recalled = nil
	}
}

// TakeFinished hands over what has finished since the last call. Call it after
// Committed, even with no use for the result, or memory grows.
func (s *State) TakeFinished() Finished {
	finished := s.finished
	s.finished = Finished{}
	return finished
}

func (s *State) nextOrder() Order {
	s.LastOrder++
	return s.LastOrder
}
