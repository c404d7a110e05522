package node

import (
	"context"
	"errors"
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
	command decide.Command[any]
	project events.ProjectName
	decide  func(*decide.Engine) error
	// taken is set by whichever comes first: the loop, or the sender giving up.
	taken   atomic.Bool
	refusal error // the engine's
	// fenced says that the round wrote a commit, which proves that this node still led.
	fenced bool
	term   uint64
	done   chan error
}

// refuse answers a request that the loop has not taken.
func (r *request) refuse(err error) {
	if r.taken.CompareAndSwap(false, true) {
		r.done <- err
	}
}

// digest is the same for equal commands.
func (r *request) digest() events.Digest {
	forwarded, _ := decide.Forward(r.command) // Every command has an encoding.
	return events.DeriveID[events.Digest](forwarded.Name + string(forwarded.Body))
}

// Submit has the leader decide a command, and returns once what it decided is durable. A refusal
// is an *events.Problem. After ErrUnavailable nothing has changed; after ErrOutcomeUnknown it may have.
func Submit[R any](ctx context.Context, n *Node, by events.Actor, command decide.Command[R]) (R, error) {
	ctx, done := n.withTimeout(ctx)
	defer done()
	for {
		var answer R
		err := errNotLeading
		switch leader := n.replica.leader.Load(); {
		case leader.mine:
			var decided any
			decided, err = n.loop.submit(ctx, by, decide.Untyped(decide.Prepare(command, n.config.Engine.DefaultZone, n.Now())))
			answer, _ = decided.(R)
		case n.peers.leads(leader.node):
			answer, err = forward(ctx, n, leader, by, command)
		case n.storage.Disk().Full() && !slices.ContainsFunc(n.peers.live(), func(p Peer) bool { return !p.Disk.Full() }):
			err = ErrDiskFull
		}
		if !errors.Is(err, errNotLeading) {
			return answer, err
		}
		if !timing.Sleep(ctx, 10*time.Millisecond) {
			return answer, context.Cause(ctx)
		}
	}
}

// submit has this node's loop decide a command.
func (l *loop) submit(ctx context.Context, by events.Actor, command decide.Command[any]) (any, error) {
	var answer any
	if err := l.send(ctx, &request{command: command, project: decide.ProjectOf(command), decide: func(e *decide.Engine) (err error) {
		answer, err = decide.Do(e, by, command)
		return err
	}}); err != nil {
		return nil, err // The loop may still write the answer of a sender that gave up.
	}
	return answer, nil
}

func (l *loop) send(ctx context.Context, r *request) (err error) {
	if err := l.faults.refusal(r); err != nil {
		return err
	}
	r.done = make(chan error, 1)
	select {
	case l.requests <- r:
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	select {
	case err = <-r.done:
	case <-ctx.Done():
		if r.taken.CompareAndSwap(false, true) {
			return context.Cause(ctx)
		}
		return ErrOutcomeUnknown
	case <-l.exited:
		r.refuse(errStopping)
		err = <-r.done
	}
	if err != nil {
		return err
	}
	// "No change" and "no such thing" write nothing, so the fence has not shown that they came from the present state.
	if !r.fenced {
		if err := l.node.Sync(ctx); err != nil {
			return err
		}
		if l.replica.leader.Load().term != r.term {
			return errNotLeading
		}
	}
	return r.refusal
}
