package node

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// errNotLeading means that nothing was done, and the command can go to whichever node leads next.
var errNotLeading = errors.New("this server does not lead")

// request is a command waiting for the loop.
type request struct {
	decide func(*decide.Engine) error
	// taken is set by whichever comes first: the loop, or the sender giving up.
	taken   atomic.Bool
	refusal error // the engine's
	// fenced says that the round wrote a commit, which proves that this node still led.
	fenced bool
	term   uint64
	done   chan error
}

// Submit has the leader decide a command, and returns once what it decided is durable. A refusal
// is an *events.Problem. After ErrUnavailable nothing has changed; after ErrOutcomeUnknown it may have.
func Submit[R any](ctx context.Context, n *Node, by events.Actor, command decide.Command[R]) (R, error) {
	ctx, done := n.patient(ctx)
	defer done()
	for {
		var answer R
		var err error
		switch leader := n.leader.Load(); {
		case leader.mine:
			// The loop may still write to this after a sender that gave up has gone.
			var decided R
			err = n.decide(ctx, func(e *decide.Engine) (err error) {
				decided, err = decide.Do(e, by, command)
				return err
			})
			if err == nil {
				answer = decided
			}
		case leader.node != "" && leader.node != n.config.Name && n.peers.leads(leader.node):
			err = forwardCommand(ctx, n, leader, by, command, &answer)
		case n.disk.Load().Full() && !slices.ContainsFunc(n.peers.live(), func(p Peer) bool { return !p.Disk.Full() }):
			err = ErrDiskFull
		default:
			err = errNotLeading
		}
		if !errors.Is(err, errNotLeading) {
			return answer, err
		}
		if !timing.Sleep(ctx, 10*time.Millisecond) {
			return answer, context.Cause(ctx)
		}
	}
}

// decide has this node's loop run a command.
func (n *Node) decide(ctx context.Context, command func(*decide.Engine) error) error {
	r := &request{decide: command, done: make(chan error, 1)}
	select {
	case n.requests <- r:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	var err error
	select {
	case err = <-r.done:
	case <-ctx.Done():
		if r.taken.CompareAndSwap(false, true) {
			return context.Cause(ctx)
		}
		return ErrOutcomeUnknown
	case <-n.left:
		if r.taken.CompareAndSwap(false, true) {
			return errStopping
		}
		err = <-r.done
	}
	if err != nil {
		return err
	}
	// "No change" and "no such thing" write nothing, so the fence has not shown that they came from the present state.
	if !r.fenced {
		if err := n.Sync(ctx); err != nil {
			return err
		}
		if n.leader.Load().term != r.term {
			return errNotLeading
		}
	}
	return r.refusal
}

// turnAway answers a request that reached a node which does not lead.
func turnAway(r *request) {
	if r.taken.CompareAndSwap(false, true) {
		r.done <- errNotLeading
	}
}

type forwarded struct {
	By events.Actor `json:"by"`
	decide.Forwarded
}

func forwardCommand[R any](ctx context.Context, n *Node, leader *leadership, by events.Actor, command decide.Command[R], answer *R) error {
	body, err := decide.Forward(command)
	if err != nil {
		return err
	}
	encoded, err := events.Marshal(forwarded{by, body})
	if err == nil {
		encoded, err = n.forward(ctx, leader, encoded)
	}
	if err != nil {
		return err
	}
	return events.Unmarshal(encoded, answer)
}

func (n *Node) runForwarded(ctx context.Context, encoded []byte) ([]byte, error) {
	var command forwarded
	if err := events.Unmarshal(encoded, &command); err != nil {
		return nil, fmt.Errorf("read a command from another server: %w", err)
	}
	if !n.leader.Load().mine {
		return nil, errNotLeading
	}
	var answer []byte
	if err := n.decide(ctx, func(e *decide.Engine) (err error) {
		answer, err = e.DoForwarded(command.By, command.Forwarded)
		return err
	}); err != nil {
		return nil, err
	}
	return answer, nil
}
