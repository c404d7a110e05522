package runner

import (
	"context"
	"errors"
	"net"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/control"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/uplink"
	"github.com/belfry/belfry/internal/fsutil"
)

// claimTimeout is how long a claim waits for a server. Closing a card waits for as long as it takes.
const claimTimeout = time.Minute

// board is one worker's socket.
type board struct {
	listener net.Listener
	cancel   context.CancelFunc
}

func (r *Runner) openBoard(m *member) error {
	files := scratchOf(m)
	listener, err := fsutil.ListenSocket(files.socket())
	if err != nil {
		return err
	}
	open, cancel := context.WithCancel(context.Background())
	m.board = &board{listener, cancel}
	go control.Serve(listener, func(ctx context.Context, request control.Request) (control.Reply, error) {
		if request.Card == nil {
			return control.Reply{}, events.Problemf(events.Forbidden, "", "a worker's socket is for cards only")
		}
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(open, cancel)()
		return r.relay(ctx, m, *request.Card)
	})
	return chown(files.socket(), files.user())
}

func (b *board) close() {
	if b != nil {
		b.listener.Close()
		b.cancel()
	}
}

// relay passes a request to the engine with the worker's own identity, and waits for the answer.
func (r *Runner) relay(ctx context.Context, m *member, request hostproto.CardRequest) (control.Reply, error) {
	w := m.run
	request.Member, request.Profile = m.index, m.Profile
	answers := make(chan hostproto.CardAnswer, 1)
	ask := &uplink.Ask{Dispatch: w.id, Request: request, Answered: func(answer hostproto.CardAnswer) {
		if answer.Card != nil {
			answer = r.permitCard(m, answer)
		}
		if answer.Card != nil {
			r.ledger.Note(ledger.Progress{ID: w.id, Claimed: true})
		}
		r.daemon.AfterCommit(func() { answers <- answer })
	}}
	r.daemon.Post(func() {
		if problem, refused := errors.AsType[*events.Problem](w.maskRequest(&ask.Request)); refused {
			answers <- hostproto.CardAnswer{Problem: problem}
			return
		}
		r.link.Ask(ask)
	})

	var err error
	var tooLong <-chan time.Time
	if request.Action == hostproto.ActionClaim {
		tooLong = time.After(claimTimeout)
	}
	select {
	case answer := <-answers:
		if answer.Problem != nil {
			return control.Reply{}, answer.Problem
		}
		return control.Reply{Card: answer.Card}, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-tooLong:
		err = events.Problemf(events.Conflict, "", "the board is on the server, which has not answered for %s", claimTimeout).Try("exit; the next worker will try again")
	}
	r.daemon.Post(func() { r.link.Withdraw(ask) })
	return control.Reply{}, err
}

func (w *run) maskRequest(request *hostproto.CardRequest) (err error) {
	request.Card, request.Message = events.CardID(events.Clip(w.masker.String(string(request.Card)))), events.Clip(w.masker.String(request.Message))
	request.Output, err = w.outputOf([]byte(request.Output), events.SmallOutputBytes)
	return events.Within("output", err)
}

// leaveBoard returns the card of a worker whose crew goes on. The end of the run returns the rest.
func (r *Runner) leaveBoard(m *member) {
	m.board.close()
	if m.board != nil && m.run.left > 1 {
		r.returnCard(m)
	}
}

func (r *Runner) returnCard(m *member) {
	r.link.Ask(&uplink.Ask{Dispatch: m.run.id, Request: hostproto.CardRequest{Action: hostproto.ActionLeave, Member: m.index, Profile: m.Profile}})
}

// permitCard returns a card of a project that may not run the worker's profile. An older server offers those too.
func (r *Runner) permitCard(m *member, answer hostproto.CardAnswer) hostproto.CardAnswer {
	work, err := r.daemon.Catalogue().Profile(m.Profile)
	if err == nil {
		err = work.Permit(answer.Card.Project, false)
	}
	if err == nil {
		return answer
	}
	r.daemon.Post(func() { r.returnCard(m) })
	return hostproto.CardAnswer{Problem: events.Problemf(events.Forbidden, "", "the card was left on the board: %v", err)}
}
