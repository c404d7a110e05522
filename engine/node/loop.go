package node

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
)

// loop follows and leads by turns, on one goroutine.
type loop struct {
	node     *Node
	replica  *replica
	peers    *peers
	requests chan *request
	exited   chan struct{}

	feed   feedWriter
	faults faults
	skews  hostSkews
	// lastRound is when a round was last completed, by the monotonic clock.
	lastRound atomic.Pointer[time.Time]
	// reclaim is set after a term that ended for a fault which will not recur.
	reclaim bool
}

func newLoop(n *Node) *loop {
	return &loop{
		node: n, replica: n.replica, peers: n.peers, requests: make(chan *request, maxRoundInputs), exited: make(chan struct{}),
		feed:   feedWriter{node: n, backlog: newBacklog()},
		faults: faults{hosts: map[events.HostID]hostStart{}, commands: map[events.Digest]refusedCommand{}},
		skews:  hostSkews{byHost: map[events.HostID]time.Duration{}},
	}
}

// roundLimit is how long a leader may go without completing a round, which an idle one does each longestSleep.
// It is well over what the largest command takes, or each leader in turn would be deposed over that command.
const roundLimit = 4 * time.Second

// leading reports whether this node decides, its rounds complete, and its commits go through.
func (l *loop) leading() bool {
	return l.replica.leader.Load().mine && !l.replica.writing.Load().stalled() && time.Since(*l.lastRound.Load()) < roundLimit
}

func (l *loop) setMine(mine bool) {
	next := *l.replica.leader.Load()
	next.mine = mine
	l.replica.leader.Store(&next)
	l.peers.beatNow.Notify()
}

func (l *loop) onDisk(disk doctor.Disk) {
	if !disk.Full() {
		return
	}
	// A write that met the full disk gets no answer, and readers would wait behind it.
	if w := l.replica.writing.Load(); w.stalled() {
		w.abandon()
	}
	l.replica.recheck.Notify()
}

func (l *loop) run(ctx context.Context) error {
	defer close(l.exited)
	for {
		t, err := l.follow(ctx)
		if t == nil {
			return err
		}
		if err := t.lead(ctx); !errors.Is(err, errDeposed) {
			return err
		}
	}
}

type storedMessage struct {
	seq uint64
	raw []byte
}

// follow applies what others commit, and returns once this node has won a claim. The term is nil if the node is leaving.
func (l *loop) follow(ctx context.Context) (*term, error) {
	r, stored := l.replica, make(chan storedMessage, 256)
	stop, err := r.journal.Watch(func(seq uint64, raw []byte) {
		select {
		case stored <- storedMessage{seq, raw}:
		default:
			r.learn(seq)
		}
	})
	if err != nil {
		return nil, err
	}
	defer stop()
	l.peers.hearLeader(time.Time{})
	timer := time.NewTimer(0)
	defer timer.Stop()
	for err == nil {
		select {
		case m := <-stored:
			r.known.Raise(m.seq)
			l.peers.hearLeader(time.Time{})
			if m.seq == r.chain.Head().Seq+1 {
				err = r.applyMessage(ctx, m.raw)
			}
		case request := <-l.requests:
			request.refuse(errNotLeading)
		case <-r.recheck:
		case <-timer.C:
		case <-l.node.leaving.Done():
			return nil, nil
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if err != nil || len(stored) > 0 {
			continue
		}
		if r.known.Get() > r.chain.Head().Seq {
			if err := r.catchUp(ctx); err != nil {
				return nil, err
			}
			l.peers.hearLeader(time.Time{})
		}
		wait := l.untilClaim()
		l.reclaim = false
		if wait <= 0 {
			var won *term
			won, err = l.claim(ctx)
			if won != nil {
				return won, nil
			}
		}
		timer.Reset(wait)
	}
	return nil, err
}

// untilClaim is how long to wait before asking again whether to claim. Zero or less means now.
func (l *loop) untilClaim() time.Duration {
	leader := l.replica.leader.Load().node
	switch {
	case l.node.leaving.Err() != nil || !l.peers.fitToLead():
		return heartbeatEvery
	case l.node.config.Sole || l.reclaim && leader == l.node.config.Name:
		return 0
	}
	return l.peers.untilSilent(leader)
}

// claim bids for leadership. It returns nil if another node wrote first.
func (l *loop) claim(ctx context.Context) (*term, error) {
	t, err := newTerm(ctx, l)
	if err != nil {
		return nil, err
	}
	r, config, now := l.replica, &l.node.config, l.node.Now()
	bid := decide.Claim(r.state, decide.Term{
		Node: config.Name, Version: config.Version, LastAlive: l.peers.lastAlive(), Restored: r.journal.EndsRestore(r.head.Seq),
	}, now)
	commit, err := r.commit(ctx, config.Name, now, bid)
	if err != nil {
		t.close()
		return nil, l.afterFailedCommit(ctx, err)
	}
	if err := r.apply(ctx, commit); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

// afterFailedCommit returns the error if the node cannot go on.
func (l *loop) afterFailedCommit(ctx context.Context, err error) error {
	l.peers.hearLeader(time.Time{})
	if _, damaged := errors.AsType[*journal.DamageError](err); damaged || ctx.Err() != nil {
		return err
	}
	if errors.Is(err, journal.ErrFenced) {
		l.replica.known.Raise(l.replica.chain.Head().Seq + 1)
		return nil
	}
	l.node.log.Error("a round was not recorded", "error", err)
	if !l.reclaim {
		timing.Sleep(ctx, time.Second)
	}
	return nil
}
