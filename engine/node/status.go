package node

import (
	"context"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// Status is how a node is doing, and what it has heard of the others.
type Status struct {
	Peer
	// Leader is empty while no node leads.
	Leader events.NodeName `json:"leader,omitempty"`
	// The lags count commits. FeedLag is known only on the leader.
	Lag        uint64 `json:"lag"`
	FeedLag    uint64 `json:"feed_lag"`
	HistoryLag uint64 `json:"history_lag"`
	Peers      []Peer `json:"peers,omitempty"`
}

// Status never waits for a commit or for another node.
func (n *Node) Status() Status {
	s := Status{Peer: n.peers.self(), Leader: n.replica.leader.Load().node, Peers: n.peers.list()}
	behind := func(ahead, at uint64) uint64 { return max(ahead, at) - at }
	s.Lag, s.HistoryLag = behind(n.replica.known.Get(), s.Seq), behind(s.Seq, n.history.Head().Seq)
	if s.Leading {
		s.FeedLag = behind(s.Seq, n.loop.feed.fed.Load())
	}
	return s
}

// readyTimeout keeps a probe from waiting out an election.
const readyTimeout = time.Second

// Ready returns nil if a write would succeed, and otherwise an ErrUnavailable that says why not.
func (n *Node) Ready(ctx context.Context) error {
	if n.leaving.Err() != nil || n.life.Err() != nil {
		return errStopping
	}
	ctx, cancel := context.WithTimeout(ctx, readyTimeout)
	defer cancel()
	if n.Sync(ctx) == nil && (n.loop.leading() || n.peers.leads(n.replica.leader.Load().node)) {
		return nil
	}
	return n.whyUnavailable()
}

func (n *Node) whyUnavailable() error {
	switch {
	case n.storage.Disk().Full():
		return ErrDiskFull
	case !n.replica.leader.Load().mine || n.replica.writing.Load().stalled():
		return errNoQuorum
	case !n.loop.leading():
		return errStalled
	case n.config.Sole:
		return errBusy
	}
	return errNoQuorum // An idle leader does not notice that it is cut off.
}

// AwaitReady returns once Ready does so without an error.
func (n *Node) AwaitReady(ctx context.Context) error {
	for n.Ready(ctx) != nil {
		if n.life.Err() != nil {
			return context.Cause(n.life)
		}
		if !timing.Sleep(ctx, 2*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// What the servers themselves can need of a person.
const (
	NeedDiskLow        events.NeedKind = "disk_low"
	NeedDiskFull       events.NeedKind = "disk_full"
	NeedServerDown     events.NeedKind = "server_down"
	NeedServerClock    events.NeedKind = "server_clock"
	NeedJournalDamaged events.NeedKind = "journal_damaged"
	NeedEngineFault    events.NeedKind = "engine_fault"
)

const replaceServer = "start it, or replace it with an empty server of the same name"

// Needs lists the servers' own troubles, which go ahead of the state's in Needs you. One that names a project is only for those who see it.
func (n *Node) Needs() (needs []events.Need) {
	add := func(kind events.NeedKind, subject string, check doctor.Check) {
		if check.Verdict != doctor.OK {
			needs = append(needs, events.Need{Kind: kind, Message: subject + " " + check.Detail, Remedy: check.Remedy})
		}
	}
	for _, peer := range append([]Peer{n.peers.self()}, n.peers.list()...) {
		server, space := "server "+string(peer.Name), NeedDiskLow
		if peer.Silent {
			add(NeedServerDown, server, doctor.Warn(doctor.Replicas, "has not been heard from since %s", peer.Now.Format(time.RFC3339)).Try(replaceServer))
			continue
		}
		if peer.Disk.Full() {
			space = NeedDiskFull
		}
		needs = append(needs, peer.Needs...)
		add(space, "the disk of "+server, peer.Disk.Check())
		add(NeedServerClock, server+" is", doctor.Skew(peer.Skew, string(n.config.Name)))
	}
	return needs
}

// HostAddresses are those that a new host should be given: this node's, and those of the others.
func (n *Node) HostAddresses() []string {
	addresses := slices.Clone(n.config.HostAddresses)
	for _, peer := range n.peers.list() {
		addresses = append(addresses, peer.HostAddresses...)
	}
	slices.Sort(addresses)
	return slices.Compact(addresses)
}
