package node

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
)

const (
	beatSubject = "belfry.node.beat"
	beatEvery   = 200 * time.Millisecond
	// stallLimit is how long a commit may take before the leader stops saying that it leads.
	stallLimit = 800 * time.Millisecond
	// silenceLimit is how long a follower waits to hear the leader before it claims.
	silenceLimit = 1200 * time.Millisecond
	// claimStagger sets followers' claims apart, so that mostly there is just one.
	claimStagger = 100 * time.Millisecond
)

// Generation rises with each release that writes something which the one before cannot read.
// In a mixed cluster the oldest generation leads, so every node can read all that is written.
const Generation = 3

// Peer is what a node says of itself in each heartbeat.
type Peer struct {
	Name          events.NodeName `json:"name"`
	Started       time.Time       `json:"started"`
	Version       string          `json:"version"`
	Generation    int             `json:"generation"`
	Leading       bool            `json:"leading,omitempty"`
	Seq           uint64          `json:"seq"`
	Now           time.Time       `json:"now"`
	Disk          doctor.Disk     `json:"disk"`
	HostAddresses []string        `json:"host_addresses,omitempty"`
	// DefaultZone should be the same on all nodes.
	DefaultZone string `json:"default_zone"`

	// Skew is how far its clock was ahead of the listener's when it was last heard.
	Skew time.Duration `json:"skew_ns,omitempty"`
	// Silent means that it has stopped beating.
	Silent bool `json:"silent,omitempty"`
	heard  time.Time
}

type peers struct {
	mu       sync.Mutex
	byName   map[events.NodeName]Peer
	since    time.Time // when listening began
	anyHeard time.Time
	pulses   map[events.NodeName]*pulse // of every node, this one too
	// leaderHeard is by this machine's steady clock, and leaderAlive by the leader's wall clock.
	leaderHeard, leaderAlive time.Time
}

// forgetAfter keeps a node that was removed for good from being reported for ever.
const forgetAfter = time.Hour

func (p *peers) list() []Peer {
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.byName, func(_ events.NodeName, peer Peer) bool { return time.Since(peer.heard) > forgetAfter })
	list := slices.SortedFunc(maps.Values(p.byName), func(a, b Peer) int { return strings.Compare(string(a.Name), string(b.Name)) })
	for i := range list {
		list[i].Silent = time.Since(list[i].heard) > silenceLimit
	}
	return list
}

func (p *peers) live() []Peer {
	return slices.DeleteFunc(p.list(), func(peer Peer) bool { return peer.Silent })
}

// replaceableAfter is a pause just short of the least in which NATS replaces a stream's leader.
const replaceableAfter = 3 * time.Second

func (p *peers) feel(name events.NodeName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pulses[name] == nil {
		p.pulses[name] = new(pulse)
	}
	p.pulses[name].awakeSince(replaceableAfter)
}

// credible reports whether a member's embedded NATS can be believed when it says that it
// leads the journal. After a pause it cannot, until it would have noticed being replaced.
func (p *peers) credible(name events.NodeName) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	signs := p.pulses[name]
	return signs == nil || time.Since(signs.awakeSince(replaceableAfter)) > journal.QuorumWindow+beatEvery
}

// hearLeader notes a sign of life. A zero alive only gives the leader more time.
func (p *peers) hearLeader(alive time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leaderHeard = time.Now(); alive.After(p.leaderAlive) {
		p.leaderAlive = alive
	}
}

func (p *peers) leader() (heard, alive time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leaderHeard, p.leaderAlive
}

func (n *Node) self() Peer {
	return Peer{
		Name: n.config.Name, Version: n.config.Version, Generation: n.config.Generation, Leading: n.leading(),
		Seq: n.applied.get(), Now: n.Now(), Disk: *n.disk.Load(), DefaultZone: n.config.Engine.DefaultZone,
		HostAddresses: n.config.HostAddresses, Started: n.started,
	}
}

// leading reports whether this node decides, and its commits go through.
func (n *Node) leading() bool {
	return n.leader.Load().mine && !n.writing.Load().stalled()
}

func (n *Node) meetPeers() error {
	n.peers.byName, n.peers.since, n.peers.anyHeard = map[events.NodeName]Peer{}, time.Now(), time.Now()
	n.peers.pulses = map[events.NodeName]*pulse{}
	if err := n.subscribe(n.life, beatSubject, n.hearBeat); err != nil {
		return err
	}
	n.spawn("send heartbeats", func(ctx context.Context) error {
		ticker := time.NewTicker(beatEvery)
		defer ticker.Stop()
		for {
			n.pulse.awakeSince(stallLimit)
			beat, err := events.Marshal(n.self())
			if err != nil {
				return err
			}
			_ = n.config.Conn.Publish(beatSubject, beat) // To the others, a failure is silence.
			select {
			case <-ticker.C:
			case <-n.beat:
			case <-ctx.Done():
				return nil
			}
		}
	})
	return nil
}

// subscribe lasts as long as ctx.
func (n *Node) subscribe(ctx context.Context, subject string, handle nats.MsgHandler) error {
	subscription, err := n.config.Conn.Subscribe(subject, handle)
	if err == nil {
		context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() })
	}
	return err
}

func (n *Node) hearBeat(m *nats.Msg) {
	var peer Peer
	if events.Unmarshal(m.Data, &peer) != nil {
		return
	}
	n.peers.feel(peer.Name)
	if peer.Name == n.config.Name {
		// Neither would hear the other lead, so they would depose each other for ever. A beat
		// of this node's own last run can arrive late, but was not sent after this one began.
		if peer.Started.Before(n.started) && peer.Now.After(n.started.Add(doctor.SkewLimit)) {
			n.end(fmt.Errorf("another server is called %s; give this one its own --name", peer.Name))
		}
		return
	}
	peer.heard, peer.Skew = time.Now(), peer.Now.Sub(n.Now())
	n.peers.mu.Lock()
	n.peers.byName[peer.Name], n.peers.anyHeard = peer, peer.heard
	n.peers.mu.Unlock()
	if peer.Leading && peer.Name == n.leader.Load().node {
		n.peers.hearLeader(peer.Now)
	}
	if n.learn(peer.Seq); peer.Generation < n.config.Generation {
		n.reconsider.send()
	}
}

// fitToLead is false with a full disk, or while a node of an older generation could lead.
func (n *Node) fitToLead() bool {
	return !n.disk.Load().Full() && !slices.ContainsFunc(n.peers.live(), func(peer Peer) bool {
		return peer.Generation < n.config.Generation && !peer.Disk.Full()
	})
}

// skewFromPeers is how far this node's clock is from all the others', if that is past the limit.
func (n *Node) skewFromPeers() (skew time.Duration) {
	for _, peer := range n.peers.live() {
		if skew = -peer.Skew; skew.Abs() <= leapLimit {
			return 0
		}
	}
	return skew
}

func (p *peers) leads(name events.NodeName) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	peer := p.byName[name]
	return peer.Leading && time.Since(peer.heard) < stallLimit
}

// CutOff reports that this node has heard from no other for a while, though it was awake to listen.
func (n *Node) CutOff() bool {
	const patience = 2 * silenceLimit
	woke := n.pulse.awakeSince(stallLimit)
	n.peers.mu.Lock()
	defer n.peers.mu.Unlock()
	return !n.config.Sole && time.Since(woke) > patience && time.Since(n.peers.anyHeard) > patience
}
