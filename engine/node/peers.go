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
	"github.com/belfry/belfry/internal/async"
	"github.com/belfry/belfry/internal/timing"
)

const (
	heartbeatSubject = "belfry.node.beat"
	heartbeatEvery   = 200 * time.Millisecond
	// stallLimit is how long a commit may take before the leader stops saying that it leads.
	stallLimit = 800 * time.Millisecond
	// silenceLimit is how long a follower waits to hear the leader before it claims.
	silenceLimit = 1200 * time.Millisecond
	// claimStagger sets followers' claims apart, so that mostly there is just one.
	claimStagger = 100 * time.Millisecond
)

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
	// Needs are the troubles that only it can see.
	Needs []events.Need `json:"needs,omitempty"`

	// Skew is how far its clock was ahead of the listener's when it was last heard.
	Skew time.Duration `json:"skew_ns,omitempty"`
	// Silent means that its heartbeats have stopped.
	Silent bool `json:"silent,omitempty"`
	heard  time.Time
}

// peers sends this node's heartbeats, and tracks those of the others.
type peers struct {
	node    *Node
	started time.Time
	beatNow async.Signal
	paused  pauseWatch // of this process

	mu       sync.Mutex
	byName   map[events.NodeName]Peer
	since    time.Time // when listening began
	anyHeard time.Time
	pauses   map[events.NodeName]*pauseWatch // of every node, this one too
	// leaderHeard is by this machine's steady clock, and leaderAlive by the leader's wall clock.
	leaderHeard, leaderAlive time.Time
}

func newPeers(n *Node) *peers {
	return &peers{
		node: n, started: n.Now(), beatNow: async.NewSignal(),
		byName: map[events.NodeName]Peer{}, pauses: map[events.NodeName]*pauseWatch{},
	}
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

func (p *peers) noteAwake(name events.NodeName) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.pauses[name] == nil {
		p.pauses[name] = new(pauseWatch)
	}
	p.pauses[name].awakeSince(replaceableAfter)
}

// credible reports whether a member's embedded NATS can be believed when it says that it
// leads the journal. After a pause it cannot, until it would have noticed being replaced.
func (p *peers) credible(name events.NodeName) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	watch := p.pauses[name]
	return watch == nil || time.Since(watch.awakeSince(replaceableAfter)) > journal.QuorumWindow+heartbeatEvery
}

// hearLeader notes a sign of life. A zero alive only gives the leader more time.
func (p *peers) hearLeader(alive time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.leaderHeard, p.leaderAlive = time.Now(), timing.Later(p.leaderAlive, alive)
}

func (p *peers) lastAlive() time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.leaderAlive
}

// untilSilent is how long the leader has left to be heard, before this node claims.
func (p *peers) untilSilent(leader events.NodeName) time.Duration {
	timeout := silenceLimit
	if leader == "" {
		timeout = 0
	}
	if slices.ContainsFunc(p.live(), func(peer Peer) bool { return peer.Name != leader && peer.Name < p.node.config.Name }) {
		timeout += claimStagger
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	// A follower that was itself paused could not have heard the leader meanwhile.
	heard := timing.Later(p.leaderHeard, p.paused.awakeSince(stallLimit))
	// Until it has had time to hear the others, a node cannot know whether it is fit to lead.
	return max(time.Until(heard.Add(timeout)), time.Until(p.since.Add(heartbeatEvery*3/2)))
}

func (p *peers) self() Peer {
	n := p.node
	return Peer{
		Name: n.config.Name, Version: n.config.Version, Generation: n.config.Generation, Leading: n.loop.leading(),
		Seq: n.replica.applied.Get(), Now: n.Now(), Disk: n.storage.Disk(), DefaultZone: n.config.Engine.DefaultZone,
		HostAddresses: n.config.HostAddresses, Started: p.started, Needs: diagnosis{n}.ownNeeds(),
	}
}

// listen starts the time in which this node learns of the others.
func (p *peers) listen(ctx context.Context) error {
	p.since, p.anyHeard = time.Now(), time.Now()
	return subscribe(ctx, p.node.config.Conn, heartbeatSubject, p.hear)
}

func (p *peers) sendHeartbeats(ctx context.Context) error {
	ticker := time.NewTicker(heartbeatEvery)
	defer ticker.Stop()
	for {
		p.paused.awakeSince(stallLimit)
		heartbeat, err := events.Marshal(p.self())
		if err != nil {
			return err
		}
		_ = p.node.config.Conn.Publish(heartbeatSubject, heartbeat) // To the others, a failure is silence.
		select {
		case <-ticker.C:
		case <-p.beatNow:
		case <-ctx.Done():
			return nil
		}
	}
}

func (p *peers) hear(m *nats.Msg) {
	var peer Peer
	if events.Unmarshal(m.Data, &peer) != nil {
		return
	}
	n := p.node
	p.noteAwake(peer.Name)
	if peer.Name == n.config.Name {
		// Neither would hear the other lead, so they would depose each other for ever. A heartbeat
		// of this node's own last run can arrive late, but was not sent after this one began.
		if peer.Started.Before(p.started) && peer.Now.After(p.started.Add(doctor.SkewLimit)) {
			n.end(fmt.Errorf("another server is called %s; give this one its own --name", peer.Name))
		}
		return
	}
	peer.heard, peer.Skew = time.Now(), peer.Now.Sub(n.Now())
	p.mu.Lock()
	p.byName[peer.Name], p.anyHeard = peer, peer.heard
	p.mu.Unlock()
	if peer.Leading && peer.Name == n.replica.leader.Load().node {
		p.hearLeader(peer.Now)
	}
	n.replica.learn(peer.Seq)
	if peer.Generation < n.config.Generation {
		n.replica.recheck.Notify()
	}
}

// fitToLead is false with a full disk, or while a node of an older generation could lead.
func (p *peers) fitToLead() bool {
	return !p.node.storage.Disk().Full() && !slices.ContainsFunc(p.live(), func(peer Peer) bool {
		return peer.Generation < p.node.config.Generation && !peer.Disk.Full()
	})
}

// skew is how far this node's clock is from all the others', if that is past the limit.
func (p *peers) skew() (skew time.Duration) {
	for _, peer := range p.live() {
		skew = -peer.Skew
		if skew.Abs() <= leapLimit {
			return 0
		}
	}
	return skew
}

// leads reports whether another node of this name has lately said that it leads.
func (p *peers) leads(name events.NodeName) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	peer := p.byName[name]
	return peer.Leading && time.Since(peer.heard) < stallLimit
}

// CutOff reports that this node has heard from no other for a while, though it was awake to listen.
func (n *Node) CutOff() bool {
	p := n.peers
	p.mu.Lock()
	defer p.mu.Unlock()
	return !n.config.Sole && time.Since(timing.Later(p.anyHeard, p.paused.awakeSince(stallLimit))) > 2*silenceLimit
}
