package node

import (
	"context"
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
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
	s := Status{Peer: n.self(), Leader: n.leader.Load().node, Peers: n.peers.list()}
	behind := func(ahead, at uint64) uint64 { return max(ahead, at) - at }
	s.Lag, s.HistoryLag = behind(n.known.get(), s.Seq), behind(s.Seq, n.history.Head().Seq)
	if s.Leading {
		s.FeedLag = behind(s.Seq, n.fed.Load())
	}
	return s
}

// readyPatience keeps a probe from waiting out an election.
const readyPatience = time.Second

// Ready returns nil if a write would succeed, and otherwise an ErrUnavailable that says why not.
func (n *Node) Ready(ctx context.Context) error {
	if n.isLeaving() || n.life.Err() != nil {
		return errStopping
	}
	ctx, cancel := context.WithTimeout(ctx, readyPatience)
	defer cancel()
	if n.Sync(ctx) == nil {
		leader := n.leader.Load()
		switch {
		case leader.mine && n.leading():
			return nil
		case leader.node != "" && leader.node != n.config.Name && n.peers.leads(leader.node):
			return nil
		}
	}
	return n.whyUnavailable()
}

// AwaitReady returns once Ready does so without an error.
func (n *Node) AwaitReady(ctx context.Context) error {
	for n.Ready(ctx) != nil {
		if n.life.Err() != nil {
			return context.Cause(n.life)
		}
		if !pause(ctx, 2*time.Millisecond) {
			return context.Cause(ctx)
		}
	}
	return nil
}

// What the servers themselves can need of a person.
const (
	NeedDiskLow     projections.NeedKind = "disk_low"
	NeedDiskFull    projections.NeedKind = "disk_full"
	NeedServerDown  projections.NeedKind = "server_down"
	NeedServerClock projections.NeedKind = "server_clock"
)

// SkewLimit is a difference between clocks that is worth a person's attention.
const SkewLimit = 2 * time.Second

// Needs lists the servers' own troubles, which go ahead of the state's in Needs you.
func (n *Node) Needs() (needs []projections.Need) {
	const makeRoom = "free some space there, or restart the server with --retain (such as --retain 90d) to trim old records"
	for _, peer := range append([]Peer{n.self()}, n.peers.list()...) {
		add := func(kind projections.NeedKind, remedy, message string, args ...any) {
			needs = append(needs, projections.Need{Kind: kind, Message: fmt.Sprintf("server %s ", peer.Name) + fmt.Sprintf(message, args...), Remedy: remedy})
		}
		switch {
		case peer.Silent:
			add(NeedServerDown, "start it, or replace it with an empty server of the same name", "has not been heard from since %s", peer.Now.Format(time.RFC3339))
		case peer.Disk.Full():
			add(NeedDiskFull, makeRoom, "has a full disk (%s free), so it records and fires nothing", peer.Disk.Free)
		case peer.Disk.Low():
			add(NeedDiskLow, makeRoom, "has %s free of %s, and stops recording when its disk is full", peer.Disk.Free, peer.Disk.Total)
		}
		if !peer.Silent && peer.Skew.Abs() > SkewLimit {
			add(NeedServerClock, "run NTP on the servers", "has a clock that is %s off that of %s", peer.Skew.Abs().Round(time.Second), n.config.Name)
		}
	}
	return needs
}
