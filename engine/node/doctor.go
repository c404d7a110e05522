package node

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/natscheck"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// checkupTimeout keeps a diagnosis prompt when the cluster is not.
const checkupTimeout = 3 * time.Second

const historyTopic doctor.Topic = "history"

func checkupSubject(node events.NodeName) string { return "belfry.node.checkup." + string(node) }

// checkup is what a node finds on its own machine.
type checkup struct {
	Checks []doctor.Check `json:"checks"`
	Zones  string         `json:"zones"`
}

// hostSkews are the hosts whose clocks are off, as the leader last heard them.
type hostSkews struct {
	mu     sync.Mutex
	byHost map[events.HostID]time.Duration
}

func (s *hostSkews) note(host events.HostID, skew time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if skew.Abs() <= doctor.SkewLimit {
		delete(s.byHost, host)
		return
	}
	s.byHost[host] = skew
}

func (s *hostSkews) check() doctor.Check {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.byHost) == 0 {
		return doctor.Pass(doctor.Clock, "no host's clock is more than %s off", doctor.SkewLimit)
	}
	var off []string
	for _, host := range slices.Sorted(maps.Keys(s.byHost)) {
		off = append(off, fmt.Sprintf("%s by %s", host, s.byHost[host].Abs().Round(time.Second)))
	}
	return doctor.Warn(doctor.Clock, "the clocks of some hosts are off: %s", firstFew(off)).Try("run NTP there; host schedules fire by the host's own clock")
}

func firstFew(items []string) string {
	const few = 5
	if len(items) > few {
		items = append(items[:few:few], fmt.Sprintf("and %d more", len(items)-few))
	}
	return strings.Join(items, ", ")
}

// diagnosis checks a node and its peers.
type diagnosis struct{ *Node }

// ownNeeds never waits, as each heartbeat carries them.
func (n diagnosis) ownNeeds() (needs []events.Need) {
	for _, check := range n.storage.Checks() {
		if check.Topic == doctor.Journal && check.Verdict == doctor.Failed {
			needs = append(needs, events.Need{Kind: NeedJournalDamaged, Message: fmt.Sprintf("on server %s, %s", n.config.Name, check.Detail), Remedy: check.Remedy})
		}
	}
	needs = append(needs, n.storage.Needs(n.config.Name)...)
	if n.replica.leader.Load().mine {
		needs = append(needs, n.loop.faults.needs()...)
	}
	if sources := n.sourceNeeds.Load(); sources != nil {
		needs = append(needs, *sources...)
	}
	return needs
}

func (n diagnosis) checkup() checkup {
	c := checkup{Checks: slices.Concat(doctor.Machine(n.config.Dir, n.storage.Disk()), n.storage.Checks()), Zones: doctor.ZoneFingerprint()}
	if n.config.ExternalNATS {
		ctx, cancel := context.WithTimeout(n.life, checkupTimeout/2)
		defer cancel()
		c.Checks = append(c.Checks, natscheck.Diagnose(ctx, n.config.Conn, n.config.Replicas)...)
	}
	if n.replica.leader.Load().mine {
		c.Checks = append(c.Checks, n.loop.skews.check())
	}
	if n.readers.history.isLagging() {
		c.Checks = append(c.Checks, doctor.Note(historyTopic, "is %d commits behind, and is reading them from the journal; firing goes on, and reads of finished runs wait", n.Status().HistoryLag))
	}
	for i := range c.Checks {
		c.Checks[i].Server = n.config.Name
	}
	return c
}

func (n diagnosis) serve() error {
	return subscribe(n.life, n.config.Conn, checkupSubject(n.config.Name), func(m *nats.Msg) {
		if encoded, err := events.Marshal(n.checkup()); err == nil {
			_ = m.Respond(encoded) // The asker reports the silence.
		}
	})
}

// Diagnose checks every server that it can reach. It works without a quorum.
func (n *Node) Diagnose(ctx context.Context) []doctor.Check { return diagnosis{n}.run(ctx) }

func (n diagnosis) run(ctx context.Context) []doctor.Check {
	own := n.checkup()
	checks := slices.Concat(n.checkJournal(ctx), own.Checks)
	for _, peer := range n.peers.list() {
		for _, check := range n.checkPeer(ctx, peer, own.Zones) {
			check.Server = peer.Name
			checks = append(checks, check)
		}
	}
	return append(checks, n.checkVersions(ctx))
}

func (n diagnosis) checkJournal(ctx context.Context) []doctor.Check {
	ctx, cancel := context.WithTimeout(ctx, checkupTimeout)
	defer cancel()
	leader := doctor.Pass(doctor.Leader, "%s leads, at commit %d", n.replica.leader.Load().node, n.replica.applied.Get())
	if err := n.Ready(ctx); err != nil {
		leader = doctor.Fail(doctor.Leader, "a write would not succeed: %v", err)
	}
	info, err := n.journal.Info(ctx)
	behind := info.Behind
	if info.Replicas > 1 && len(behind) == 0 {
		behind = n.journal.Lagging(ctx)
	}
	replicas := doctor.Pass(doctor.Replicas, "all %d replicas of the journal, output and files are current", info.Replicas)
	switch {
	case err != nil:
		replicas = doctor.Fail(doctor.Replicas, "most of the journal's replicas are out of reach").
			Try("start the missing servers; if they are gone for good, stop this one and recover with `belfry backup FILE --data DIR`")
	case len(behind) > 0:
		replicas = doctor.Warn(doctor.Replicas, "of %d replicas, these are behind or out of reach: %s", info.Replicas, firstFew(behind)).
			Try("start or replace them before another is lost")
	case info.Replicas == 1 && !n.config.Sole:
		replicas = doctor.Warn(doctor.Replicas, "the journal has one replica").Try("back it up, and restore it with --replicas 3")
	case info.Replicas == 1:
		replicas = doctor.Pass(doctor.Replicas, "one, as this server stands alone; keep backups")
	}
	checks := []doctor.Check{leader, replicas}
	if n.config.ExternalNATS {
		checks = append(checks, doctor.Note(doctor.Fsync, "the journal is in an external NATS, whose settings its clients cannot see").
			Try("make sure that it has `sync_interval: always`; without that, a power cut loses acknowledged writes"))
	}
	return checks
}

func (n diagnosis) checkPeer(ctx context.Context, peer Peer, zones string) []doctor.Check {
	ctx, cancel := context.WithTimeout(ctx, checkupTimeout)
	defer cancel()
	var theirs checkup
	if !peer.Silent {
		if reply, err := n.config.Conn.RequestWithContext(ctx, checkupSubject(peer.Name), nil); err == nil {
			_ = events.Unmarshal(reply.Data, &theirs) // An answer that cannot be read is no answer.
		}
	}
	if len(theirs.Checks) == 0 {
		return []doctor.Check{doctor.Warn(doctor.Replicas, "does not answer; last heard at %s", peer.Now.Format(time.RFC3339)).Try(replaceServer)}
	}
	checks := append(theirs.Checks, doctor.Skew(peer.Skew, "server "+string(n.config.Name)))
	if theirs.Zones != zones {
		checks = append(checks, doctor.Warn(doctor.Zones, "its zone data differs from that of %s, so a failover may move due times", n.config.Name).Try("update tzdata on both"))
	}
	if own := n.config.Engine.DefaultZone; peer.DefaultZone != own {
		checks = append(checks, doctor.Warn(doctor.Zones, "its default zone is %s, and that of %s is %s", peer.DefaultZone, n.config.Name, own).
			Try("give all the servers the same BELFRY_DEFAULT_SCHEDULE_TZ"))
	}
	return checks
}

func (n diagnosis) checkVersions(ctx context.Context) doctor.Check {
	ctx, cancel := context.WithTimeout(ctx, checkupTimeout)
	defer cancel()
	var others []string
	for _, peer := range n.peers.live() {
		if peer.Version != n.config.Version {
			others = append(others, fmt.Sprintf("server %s runs %s", peer.Name, peer.Version))
		}
	}
	err := n.ReadLocal(ctx, func(state *projections.State) {
		for _, host := range state.Fleet {
			if host.Online && host.Offer != nil && host.Offer.Version != n.config.Version {
				others = append(others, fmt.Sprintf("host %s runs %s", host.ID, cmp.Or(host.Offer.Version, "an unnamed version")))
			}
		}
	})
	switch {
	case len(others) > 0:
		return doctor.Warn(doctor.Versions, "%s runs %s, but %s", n.config.Name, n.config.Version, firstFew(others)).Try("finish the upgrade: servers first, then hosts")
	case err != nil:
		return doctor.Note(doctor.Versions, "the servers in reach run %s; the hosts cannot be listed now", n.config.Version)
	}
	return doctor.Pass(doctor.Versions, "all servers and online hosts run %s", n.config.Version)
}
