package node

import (
	"context"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections/history"
)

// maxBatchInputs bounds the commands, and the hosts' reports, that one round takes.
const maxBatchInputs = 2048

// pace is the least time between rounds while timers come thicker than that. Each round costs an fsync here and one
// on a host, so a steady stream of fires is more punctual in fewer of them. Commands and backlogs do not wait for it.
const pace = 5 * time.Millisecond

// term is one stretch of this node's leadership.
type term struct {
	*Node
	engine *decide.Engine
	leaps  leapWatch
	heard  chan hostMessage
	orders chan []decide.Order
	unfed  chan journal.Commit
	// firedAt is the time of the last round, if it acted on timers.
	firedAt time.Time

	// lasting ends with the term, and helpers are what runs until then.
	lasting context.Context
	finish  context.CancelFunc
	helpers sync.WaitGroup

	// What the next round is to decide.
	commands []*request
	messages []hostMessage
	opening  bool
	closing  bool
}

// newTerm starts listening to hosts, so that none is missed between a claim and the first round.
func (n *Node) newTerm(ctx context.Context) (*term, error) {
	t := &term{Node: n, leaps: leapWatch{clock: n.config.Clock}, opening: true, heard: make(chan hostMessage, maxWaitingMessages), orders: make(chan []decide.Order, 16)}
	t.unfed = make(chan journal.Commit, mostUnfed)
	t.lasting, t.finish = context.WithCancel(ctx)
	if err := t.listenToHosts(); err != nil {
		t.close()
		return nil, err
	}
	t.helpers.Go(t.sendOrders)
	return t, nil
}

func (t *term) close() {
	close(t.orders)
	t.finish()
	t.helpers.Wait()
}

// errDeposed ends a term after which the node follows.
var errDeposed = errors.New("this server no longer leads")

// lead decides round after round, until the node is deposed, unfit or leaving.
func (t *term) lead(ctx context.Context) error {
	defer t.close()
	defer t.setMine(false)
	t.engine = decide.New(t.state, t.config.Engine)
	t.helpers.Go(func() { t.publishFeed(t.lasting, t.unfed) })
	t.helpers.Go(t.reassureMonitor)
	if !t.config.Sole {
		t.log.Info("this server leads", "name", t.config.Name)
	}
	timer := time.NewTimer(longestSleep)
	defer timer.Stop()
	for {
		err := t.round(ctx)
		if err == nil && t.closing {
			err = errDeposed
		}
		if err == nil {
			err = t.await(ctx, timer)
		}
		if errors.Is(err, errDeposed) {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (n *Node) setMine(mine bool) {
	next := *n.leader.Load()
	next.mine = mine
	n.leader.Store(&next)
	n.beat.send()
}

// await returns when there is something to decide, having gathered all that is waiting.
func (t *term) await(ctx context.Context, timer *time.Timer) error {
	if err := t.archive.awaitRoom(ctx); err != nil {
		return err
	}
	wake := t.engine.Wake()
	heard, wait := t.heard, longestSleep
	if paced := t.firedAt.Add(pace); wake.After(t.firedAt) && wake.Before(paced) {
		wake, heard = paced, nil
	}
	if !wake.IsZero() {
		wait = min(wait, wake.Sub(t.Now()))
	}
	// A loop that has time to spare wakes early and sleeps the rest precisely. A busy one gains more by batching.
	precise := wait > 4*timerSlack && wait < longestSleep
	if precise {
		wait -= timerSlack
	}
	timer.Reset(wait)
	select {
	case r := <-t.requests:
		t.commands = append(t.commands, r)
	case m := <-heard:
		t.messages = append(t.messages, m)
	case <-timer.C:
		if precise {
			sleepBriefly(min(wake.Sub(t.Now()), timerSlack))
		}
	case <-t.reconsider:
		// Hearing of a later commit spares this node the lost write, and so the reload.
		if t.known.get() > t.head.Seq || t.disk.Load().Full() {
			return errDeposed
		}
		t.closing = !t.fitToLead()
	case <-t.leaving:
		t.closing = true
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for len(t.requests) > 0 && len(t.commands) < maxBatchInputs {
		t.commands = append(t.commands, <-t.requests)
	}
	for reports := 0; len(t.heard) > 0 && reports < maxBatchInputs; {
		m := <-t.heard
		t.messages, reports = append(t.messages, m), reports+1+len(m.Reports)
	}
	return nil
}

// round decides, records, and only then acts.
func (t *term) round(ctx context.Context) error {
	var batch decide.Batch
	var outcome error
	err := t.exclusively(ctx, func() (err error) {
		if batch, outcome = t.decideAndCommit(ctx); outcome == nil {
			return nil
		}
		// The state holds events that the journal may not, so nobody may read it again.
		t.broken = true
		t.setMine(false)
		t.answer(false, whatToTell(outcome))
		if err := t.afterFailedCommit(ctx, outcome); err != nil {
			return err
		}
		t.engine = nil
		if err := t.load(ctx); err != nil {
			return err
		}
		return errDeposed
	})
	if err != nil {
		t.answer(false, errNotLeading)
		return err
	}
	if t.opening {
		t.opening = false
		t.setMine(true)
	}
	if len(batch.Orders) > 0 {
		t.orders <- batch.Orders
	}
	t.answer(len(batch.Events) > 0, nil)
	for _, post := range batch.Posts {
		t.helpers.Go(func() { t.post(post) })
	}
	return nil
}

func (t *term) answer(fenced bool, outcome error) {
	for _, r := range t.commands {
		r.fenced, r.term = fenced, t.leader.Load().term
		r.done <- outcome
	}
	clear(t.commands)
	clear(t.messages)
	t.commands, t.messages = t.commands[:0], t.messages[:0]
}

// faultError is a mistake of the engine's own. Nothing of its round is recorded.
type faultError struct{ error }

func whatToTell(failure error) error {
	if _, fault := errors.AsType[faultError](failure); fault {
		return errors.New("the engine failed while it decided this, and recorded nothing; the server's log says why")
	}
	if errors.Is(failure, journal.ErrTooLarge) {
		return events.Problemf(events.Invalid, "", "nothing was recorded, because %v", failure).Try("make the change smaller")
	}
	if errors.Is(failure, journal.ErrFenced) {
		return errNotLeading
	}
	return ErrOutcomeUnknown
}

func (t *term) decideAndCommit(ctx context.Context) (decide.Batch, error) {
	now, leap := t.leaps.read()
	batch, err := t.decideRound(now, leap)
	if err != nil {
		return batch, faultError{err}
	}
	if t.firedAt = (time.Time{}); batch.Timed {
		t.firedAt = now
	}
	if len(batch.Events) == 0 {
		return batch, nil
	}
	began := time.Now()
	commit, err := t.commit(ctx, batch.At, batch.Events)
	if err != nil {
		return batch, err
	}
	t.keepForFeed(commit)
	t.state.Committed(commit.Seq, commit.Hash.String(), commit.At)
	t.announce(Committed{Commit: history.Commit{Commit: commit, Events: batch.Events}, Finished: t.state.TakeFinished(), Took: time.Since(began)})
	return batch, nil
}

func (t *term) decideRound(now time.Time, leap time.Duration) (_ decide.Batch, err error) {
	// One bad command must not take down every schedule. The state is rebuilt after any error.
	defer func() {
		if fault := recover(); fault != nil {
			err = fmt.Errorf("%v\n%s", fault, debug.Stack())
		}
	}()
	e := t.engine
	e.Begin(now)
	if detail := t.clockTrouble(leap); detail != "" {
		t.log.Error("firing is held: " + detail)
		if _, err := decide.Do(e, "", decide.HoldFiring{Detail: detail}); err != nil {
			return decide.Batch{}, err
		}
	}
	if t.opening {
		e.Lead()
	}
	for _, m := range t.messages {
		e.Hear(m.sender, m.HostMessage)
	}
	for _, r := range t.commands {
		if r.taken.CompareAndSwap(false, true) {
			r.refusal = r.decide(e)
		}
	}
	if t.closing {
		e.Resign()
	}
	return e.End()
}

func (t *term) clockTrouble(leap time.Duration) string {
	if leap != 0 {
		return fmt.Sprintf("the clock of server %s leapt by %s", t.config.Name, leap.Round(time.Second))
	}
	if t.opening {
		if skew := t.skewFromPeers(); skew != 0 {
			return fmt.Sprintf("the clock of server %s is %s off those of the others", t.config.Name, skew.Round(time.Second))
		}
	}
	return ""
}
