package node

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections/history"
)

var errLeaving = errors.New("the node is leaving")

// run follows and leads by turns.
func (n *Node) run(ctx context.Context) error {
	for {
		t, err := n.follow(ctx)
		if err == nil {
			err = t.lead(ctx)
		}
		if errors.Is(err, errLeaving) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

type storedMessage struct {
	seq uint64
	raw []byte
}

// follow applies what others commit, and returns once this node has won a claim.
func (n *Node) follow(ctx context.Context) (*term, error) {
	stored := make(chan storedMessage, 256)
	stop, err := n.journal.Watch(func(seq uint64, raw []byte) {
		select {
		case stored <- storedMessage{seq, raw}:
		default:
			n.learn(seq)
		}
	})
	if err != nil {
		return nil, err
	}
	defer stop()
	n.peers.hearLeader(time.Time{})
	timer := time.NewTimer(0)
	defer timer.Stop()
	for err == nil {
		select {
		case m := <-stored:
			err = n.takeStored(ctx, m)
		case r := <-n.requests:
			turnAway(r)
		case <-n.reconsider:
		case <-timer.C:
		case <-n.leaving:
			return nil, errLeaving
		case <-ctx.Done():
			return nil, context.Cause(ctx)
		}
		if err != nil || len(stored) > 0 {
			continue
		}
		if n.known.get() > n.chain.Head().Seq {
			if err = n.catchUp(ctx); err != nil {
				continue
			}
		}
		wait := n.untilClaim()
		if wait <= 0 {
			var won *term
			if won, err = n.claim(ctx); won != nil {
				return won, nil
			}
		}
		timer.Reset(wait)
	}
	return nil, err
}

func (n *Node) takeStored(ctx context.Context, m storedMessage) error {
	n.known.raise(m.seq)
	n.peers.hearLeader(time.Time{})
	if m.seq != n.chain.Head().Seq+1 {
		return nil
	}
	commit, whole, err := n.chain.Add(m.raw)
	if err == nil && whole {
		err = n.take(ctx, commit)
	}
	if err == nil {
		n.applied.raise(m.seq)
	}
	return err
}

// take applies one commit that has been added to the chain.
func (n *Node) take(ctx context.Context, commit journal.Commit) error {
	decoded := history.Commit{Commit: commit, Events: make([]events.Event, len(commit.Lines))}
	for i, line := range commit.Lines {
		var err error
		if decoded.Events[i], err = events.Decode(line); err != nil {
			return err
		}
	}
	return n.takeDecoded(ctx, decoded)
}

// untilClaim is how long to wait before asking again whether to claim. Zero or less means now.
func (n *Node) untilClaim() time.Duration {
	if n.isLeaving() || !n.fitToLead() {
		return beatEvery
	}
	if n.config.Sole {
		return 0
	}
	heard, _ := n.peers.leader()
	// A follower that was itself stopped has heard nothing through no fault of the leader's.
	if woke := n.pulse.awakeSince(stallLimit); woke.After(heard) {
		heard = woke
	}
	leader, patience := n.leader.Load().node, silenceLimit
	if leader == "" {
		patience = 0
	}
	if ahead := slices.DeleteFunc(n.peers.live(), func(p Peer) bool { return p.Name == leader || p.Name > n.config.Name }); len(ahead) > 0 {
		patience += claimStagger
	}
	// Until it has had time to hear the others, a node cannot know whether it is fit to lead.
	return max(time.Until(heard.Add(patience)), time.Until(n.peers.since.Add(beatEvery*3/2)))
}

// claim bids for leadership. It returns nil if another node wrote first.
func (n *Node) claim(ctx context.Context) (*term, error) {
	t, err := n.newTerm(ctx)
	if err != nil {
		return nil, err
	}
	_, alive := n.peers.leader()
	now := n.Now()
	bid := decide.Claim(n.state, decide.Term{
		Node: n.config.Name, Version: n.config.Version, LastAlive: alive, Restored: n.journal.EndsRestore(n.head.Seq),
	}, now)
	commit, err := n.commit(ctx, now, bid)
	if err == nil {
		if err = n.takeDecoded(ctx, history.Commit{Commit: commit, Events: bid}); err == nil {
			return t, nil
		}
		t.close()
		return nil, err
	}
	t.close()
	return nil, n.afterFailedCommit(ctx, err)
}

// afterFailedCommit returns the error if the node cannot go on.
func (n *Node) afterFailedCommit(ctx context.Context, err error) error {
	n.peers.hearLeader(time.Time{})
	if _, damaged := errors.AsType[*journal.DamageError](err); damaged || ctx.Err() != nil {
		return err
	}
	if errors.Is(err, journal.ErrFenced) {
		n.known.raise(n.chain.Head().Seq + 1)
		return nil
	}
	n.log.Error("cannot write to the journal", "error", err)
	timing.Sleep(ctx, time.Second)
	return nil
}

// commitPatience outlasts an election. Past it, the node reads the journal to learn what became
// of the commit and claims anew, so that the journal shows the outage and nothing stale is sent.
const commitPatience = 30 * time.Second

// commit appends events after the chain's head.
func (n *Node) commit(ctx context.Context, at time.Time, decided []events.Event) (journal.Commit, error) {
	const usualLine = 320
	text, ends := make([]byte, 0, usualLine*len(decided)), make([]int, len(decided))
	for i, event := range decided {
		var err error
		if text, err = events.AppendLine(text, event); err != nil {
			return journal.Commit{}, err
		}
		ends[i] = len(text)
	}
	lines, start := make([][]byte, len(ends)), 0
	for i, end := range ends {
		lines[i], start = text[start:end], end
	}

	ctx, cancel := context.WithTimeout(ctx, commitPatience)
	defer cancel()
	ctx, abandon := context.WithCancelCause(ctx)
	defer abandon(nil)
	n.writing.Store(&write{since: time.Now(), abandon: abandon})
	defer n.writing.Store(nil)
	commit, err := n.journal.Append(ctx, n.chain.Head(), at, string(n.config.Name), lines)
	if err == nil {
		n.chain = journal.NewChain(commit.Head)
	}
	return commit, err
}

// write is the commit in flight.
type write struct {
	since   time.Time
	abandon context.CancelCauseFunc
}

func (w *write) stalled() bool { return w != nil && time.Since(w.since) > stallLimit }
