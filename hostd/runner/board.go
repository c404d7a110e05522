package runner

import (
	"cmp"
	"context"
	"errors"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/control"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/uplink"
	"github.com/belfry/belfry/internal/fsutil"
)

const (
	// claimTimeout is how long a claim waits for a server. Closing a card waits for as long as it takes.
	claimTimeout = time.Minute
	// flushTimeout is how long a request waits for a keeper that may never answer a flush.
	flushTimeout = 2 * time.Second
)

// board is one worker's socket.
type board struct {
	listener net.Listener
	cancel   context.CancelFunc
	// serving makes the worker's requests take turns.
	serving sync.Mutex
	flushes chan struct{}

	// The rest belongs to the loop. lastCard is the latest that this daemon has seen the worker claim.
	lastCard events.CardID
	// noWorktree is why the worker could not be given the card that it holds.
	noWorktree error
}

func (r *Runner) openBoard(m *member) error {
	files := scratchOf(m)
	listener, err := fsutil.ListenSocket(files.socket())
	if err != nil {
		return err
	}
	open, cancel := context.WithCancel(context.Background())
	b := &board{listener: listener, cancel: cancel, flushes: make(chan struct{}, 1)}
	m.board = b
	go control.Serve(listener, func(connected context.Context, request control.Request) (control.Reply, error) {
		if request.Card == nil {
			return control.Reply{}, events.Problemf(events.Forbidden, "", "a worker's socket is for cards only")
		}
		ctx, cancel := context.WithCancel(open)
		defer cancel()
		defer context.AfterFunc(connected, cancel)()
		b.serving.Lock()
		defer b.serving.Unlock()
		card, err := r.serveWorker(ctx, m, *request.Card)
		return control.Reply{Card: card}, err
	})
	return chown(files.socket(), files.user())
}

func (b *board) close() {
	if b != nil {
		b.listener.Close()
		b.cancel()
	}
}

// wait returns when a closed board has no request in progress.
func (b *board) wait() {
	if b != nil {
		b.serving.Lock()
		defer b.serving.Unlock()
	}
}

func (b *board) flushed() {
	if b != nil && len(b.flushes) == 0 {
		b.flushes <- struct{}{}
	}
}

// serveWorker takes from the worker only what is the worker's to say.
func (r *Runner) serveWorker(ctx context.Context, m *member, asked hostproto.CardRequest) (*hostproto.ClaimedCard, error) {
	request := hostproto.CardRequest{Action: asked.Action, Member: m.index, Profile: m.Profile, Card: asked.Card, Message: asked.Message, Output: asked.Output}
	err := r.flush(ctx, m)
	if err == nil && (request.Action == hostproto.ActionDone || request.Action == hostproto.ActionFail) {
		request.Worktree, err = r.judgeCardTree(ctx, m, request)
	}
	if err != nil {
		return nil, err
	}
	card, err := r.relay(ctx, m, request)
	if card == nil {
		return nil, err
	}
	card.Worktree, err = r.cardTree(ctx, m, card)
	if err != nil {
		return nil, err
	}
	return card, nil
}

// flush waits until all that the worker has printed is in the log, so that each card gets its own part.
func (r *Runner) flush(ctx context.Context, m *member) error {
	select {
	case <-m.board.flushes: // It came too late for an earlier request.
	default:
	}
	r.daemon.Post(func() { r.supervisor.Flush(r.mark(m)) })
	select {
	case <-m.board.flushes:
	case <-time.After(flushTimeout):
	case <-ctx.Done():
	}
	return ctx.Err()
}

// relay passes a request to the engine, and waits for the answer.
func (r *Runner) relay(ctx context.Context, m *member, request hostproto.CardRequest) (*hostproto.ClaimedCard, error) {
	w := m.run
	answers := make(chan hostproto.CardAnswer, 1)
	ask := &uplink.Ask{Dispatch: w.id, Request: request, Answered: func(answer hostproto.CardAnswer) {
		if answer.Problem == nil {
			m.board.noWorktree = nil
		}
		if answer.Card != nil {
			answer = r.permitCard(m, answer)
		}
		if answer.Card != nil {
			m.board.lastCard = answer.Card.ID
			r.ledger.Note(ledger.Progress{ID: w.id, Claimed: true})
		}
		r.daemon.AfterCommit(func() { answers <- answer })
	}}
	r.daemon.Post(func() {
		if problem, refused := errors.AsType[*events.Problem](w.maskRequest(&ask.Request)); refused {
			answers <- hostproto.CardAnswer{Problem: problem}
		} else if ctx.Err() == nil {
			ask.Request.LogOffset = r.ledger.Entry(w.id).Logged
			r.link.Ask(ask)
		}
	})

	var err error
	var tooLong <-chan time.Time
	if request.Action == hostproto.ActionClaim {
		tooLong = time.After(claimTimeout)
	}
	select {
	case answer := <-answers:
		if answer.Problem != nil {
			return nil, answer.Problem
		}
		return answer.Card, nil
	case <-ctx.Done():
		err = ctx.Err()
	case <-tooLong:
		err = events.Problemf(events.Conflict, "", "the board is on the server, which has not answered for %s", claimTimeout).Try("exit; the next worker will try again")
	}
	r.daemon.Post(func() { r.link.Withdraw(ask) })
	return nil, err
}

func (w *run) maskRequest(request *hostproto.CardRequest) (err error) {
	if w.secretsLost && request.Message != "" {
		request.Message = "the message " + errSecretsLost.Error()
	}
	request.Card, request.Message = events.CardID(events.Clip(w.masker.String(string(request.Card)))), events.Clip(w.masker.String(request.Message))
	request.Output, err = w.outputOf([]byte(request.Output), events.SmallOutputBytes)
	return events.Within("output", err)
}

// StopWorker ends one worker of a run, and leaves the rest of its crew at work. The order may be a repeat.
func (r *Runner) StopWorker(stop hostproto.WorkerStop) {
	w := r.runs[stop.Dispatch]
	if w == nil || stop.Member < 0 || stop.Member >= len(w.members) {
		return
	}
	switch m := &w.members[stop.Member]; {
	case m.ended != nil:
		r.reportExit(m)
	case m.launched && m.board != nil && cmp.Or(m.board.lastCard, stop.Card) == stop.Card:
		r.supervisor.Stop(r.mark(m))
	}
}

// reportExit frees the card of a worker whose crew goes on. The end of the run does so for the rest.
func (r *Runner) reportExit(m *member) {
	if m.Board {
		r.leave(m, new(m.exit()))
	}
}

func (r *Runner) leave(m *member, ended *hostproto.WorkerEnded) {
	r.link.Ask(&uplink.Ask{Dispatch: m.run.id, Request: hostproto.CardRequest{Action: hostproto.ActionLeave, Member: m.index, Profile: m.Profile, Ended: ended}})
}

func (m *member) exit() hostproto.WorkerEnded {
	exit := hostproto.WorkerEnded{Member: m.index, Ending: m.ended.Ending, ExitCode: m.ended.ExitCode, FetchFailed: m.ended.FetchFailed, Worktree: m.cardTree}
	exit.Message = events.Clip(m.run.masker.String(exit.Message))
	return exit
}

// workers lists every member, if any is a board worker.
func (w *run) workers() (exits []hostproto.WorkerEnded) {
	if !slices.ContainsFunc(w.members, func(m member) bool { return m.Board }) {
		return nil
	}
	for i := range w.members {
		exits = append(exits, w.members[i].exit())
	}
	return exits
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
	r.daemon.Post(func() { r.leave(m, nil) })
	return hostproto.CardAnswer{Problem: events.Problemf(events.Forbidden, "", "the card was left on the board: %v", err)}
}
