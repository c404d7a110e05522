package node

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"sync"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/notify"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/projections"
)

const (
	// A round takes commands until it has maxRoundInputs or has spent inputBudget on them, and hosts' reports
	// likewise. It always takes one of each, and then acts on timers. The rest wait for the next round.
	maxRoundInputs = 2048
	inputBudget    = 10 * time.Millisecond
	// maxQueuedCommands is for each project, and maxQueuedMessages for each host.
	maxQueuedCommands = 4096
	maxQueuedMessages = 256
	// roundSpacing is the least time between rounds while timers come thicker than that. Each round costs an fsync here and one
	// on a host, so a steady stream of fires is more punctual in fewer of them. Commands and backlogs do not wait for it.
	roundSpacing = 5 * time.Millisecond
)

// errDeposed ends a term after which the node follows.
var errDeposed = errors.New("this server no longer leads")

// term is one stretch of this node's leadership.
type term struct {
	*loop
	engine *decide.Engine
	hosts  *hostLink
	alerts notify.Sender
	leaps  leapWatch

	// life ends with the term, and workers run until then.
	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup

	commands *fairQueue[events.ProjectName, *request]
	messages *fairQueue[events.HostID, hostMessage]
	// taken are the inputs of the round in progress.
	taken            []input
	opening, closing bool
	// firedAt is the time of the last round, if it acted on timers.
	firedAt time.Time
}

// input is a command or a host's message.
type input struct {
	request *request
	message hostMessage
}

// newTerm starts listening to hosts, so that none is missed between a claim and the first round.
func newTerm(ctx context.Context, l *loop) (*term, error) {
	c := &l.node.config
	t := &term{
		loop: l, hosts: newHostLink(l.node), leaps: leapWatch{clock: c.Clock}, opening: true,
		alerts:   l.node.Sender(),
		commands: newFairQueue[events.ProjectName, *request](maxQueuedCommands),
		messages: newFairQueue[events.HostID, hostMessage](maxQueuedMessages),
	}
	t.life, t.end = context.WithCancel(ctx)
	if err := t.hosts.listen(t.life); err != nil {
		t.close()
		return nil, err
	}
	t.workers.Go(t.hosts.sendOrders)
	return t, nil
}

func (t *term) close() {
	for !t.commands.empty() {
		t.commands.pop().refuse(errNotLeading)
	}
	close(t.hosts.orders)
	t.end()
	t.workers.Wait()
}

// lead decides round after round. It returns errDeposed if the node can go on as a follower.
func (t *term) lead(ctx context.Context) error {
	defer t.close()
	defer t.setMine(false)
	t.engine = decide.New(t.replica.state, t.node.config.Engine)
	t.workers.Go(func() { t.feed.run(t.life) })
	t.workers.Go(func() { t.alerts.PingMonitor(t.life, t.canFire) })
	if !t.node.config.Sole {
		t.node.log.Info("this server leads", "name", t.node.config.Name)
	}
	timer := time.NewTimer(longestSleep)
	defer timer.Stop()
	for {
		if err := t.round(ctx); err != nil {
			return err
		}
		if t.closing {
			return errDeposed
		}
		if err := t.await(ctx, timer); err != nil {
			return err
		}
	}
}

// await returns when there is something to decide, having queued what has arrived.
func (t *term) await(ctx context.Context, timer *time.Timer) error {
	wake, received, wait := t.engine.Wake(), t.hosts.received, longestSleep
	if spaced := t.firedAt.Add(roundSpacing); wake.After(t.firedAt) && wake.Before(spaced) {
		wake, received = spaced, nil
	}
	if !t.commands.empty() || !t.messages.empty() {
		wait = 0
	} else if !wake.IsZero() {
		wait = min(wait, wake.Sub(t.node.Now()))
	}
	// A loop that has time to spare wakes early and sleeps the rest precisely. A busy one gains more by batching.
	precise := wait > 4*timerSlack && wait < longestSleep
	if precise {
		wait -= timerSlack
	}
	timer.Reset(wait)
	select {
	case r := <-t.requests:
		t.enqueue(r)
	case m := <-received:
		t.messages.push(m.sender, m)
	case <-timer.C:
		if precise {
			sleepBriefly(min(wake.Sub(t.node.Now()), timerSlack))
		}
	case <-t.replica.recheck:
		// Hearing of a later commit spares this node the lost write, and so the reload.
		if t.replica.known.Get() > t.replica.head.Seq || t.node.storage.Disk().Full() {
			return errDeposed
		}
		t.closing = !t.peers.fitToLead()
	case <-t.node.leaving.Done():
		t.closing = true
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	for range len(t.requests) {
		t.enqueue(<-t.requests)
	}
	for range len(t.hosts.received) {
		m := <-t.hosts.received
		t.messages.push(m.sender, m) // A host sends a dropped batch again.
	}
	return nil
}

func (t *term) enqueue(r *request) {
	if !t.commands.push(r.project, r) {
		r.refuse(errBusy)
	}
}

// round decides, records, and only then acts.
func (t *term) round(ctx context.Context) error {
	var batch decide.Batch
	if err := t.replica.lock.write(ctx, func() (err error) {
		batch, err = t.decideAndCommit(ctx)
		if err != nil {
			return t.discardRound(ctx, err)
		}
		return nil
	}); err != nil {
		return err
	}
	t.lastRound.Store(new(time.Now()))
	if t.opening {
		t.opening = false
		t.faults.termOpened()
		t.setMine(true)
	}
	if len(batch.Orders) > 0 {
		t.hosts.orders <- batch.Orders
	}
	t.answer(len(batch.Events) > 0, func(*request) error { return nil })
	for _, post := range batch.Posts {
		t.workers.Go(func() { t.alerts.Post(t.life, post, t.recordDelivery) })
	}
	return nil
}

func (t *term) decideAndCommit(ctx context.Context) (decide.Batch, error) {
	batch, err := t.decide()
	t.firedAt = time.Time{}
	if batch.Timed {
		t.firedAt = batch.At
	}
	if err != nil || len(batch.Events) == 0 {
		return batch, err
	}
	r, began := t.replica, time.Now()
	commit, err := r.commit(ctx, t.node.config.Name, batch.At, batch.Events)
	if err != nil {
		return batch, err
	}
	t.feed.offer(commit.Commit)
	r.state.Committed(commit.Seq, commit.Hash.String(), commit.At)
	r.announce(Committed{Commit: commit, Finished: r.state.TakeFinished(), Took: time.Since(began)})
	return batch, nil
}

// decide runs the engine for one round. Its error is a *fault.
func (t *term) decide() (_ decide.Batch, err error) {
	var current input
	defer func() {
		if panicked := recover(); panicked != nil {
			err = fmt.Errorf("%v\n%s", panicked, debug.Stack())
		}
		if err != nil {
			err = &fault{current, err}
		}
	}()
	e := t.engine
	now, leap := t.leaps.read()
	e.Begin(now)
	if detail := t.clockTrouble(leap); detail != "" {
		t.node.log.Error("firing is held: " + detail)
		if _, err := decide.Do(e, "", decide.HoldFiring{Detail: detail}); err != nil {
			return decide.Batch{}, err
		}
	}
	if t.opening {
		e.Lead()
		t.faults.setAsideTimers(e)
	}
	for current = range t.inputs {
		t.taken = append(t.taken, current)
		if r := current.request; r != nil {
			r.refusal = r.decide(e)
		} else {
			e.Hear(current.message.sender, current.message.HostMessage)
		}
		if e.Err() != nil {
			return decide.Batch{}, e.Err()
		}
	}
	current = input{}
	if t.closing {
		e.Resign()
	}
	return e.End()
}

// inputs yields as many of the queued messages and commands as one round may take.
func (t *term) inputs(yield func(input) bool) {
	most, alone := maxRoundInputs, t.faults.isolating()
	if alone {
		most = 1
	}
	// Inputs that go one to a round take turns, by a coin, so that neither kind starves the other.
	skipMessages := alone && !t.commands.empty() && rand.N(2) == 0
	for count, began := 0, time.Now(); !skipMessages && !t.messages.empty() && hasRoom(count, most, began); {
		m := t.messages.pop()
		if t.faults.ignores(m) {
			continue
		}
		count += 1 + len(m.Reports)
		if !yield(input{message: m}) || alone {
			return
		}
	}
	for count, began := 0, time.Now(); !t.commands.empty() && hasRoom(count, most, began); count++ {
		if r := t.commands.pop(); r.taken.CompareAndSwap(false, true) && !yield(input{request: r}) {
			return
		}
	}
}

func hasRoom(count, most int, began time.Time) bool {
	return count == 0 || count < most && time.Since(began) < inputBudget
}

// answer replies to the round's commands.
func (t *term) answer(fenced bool, outcome func(*request) error) {
	for _, in := range t.taken {
		if r := in.request; r != nil {
			r.fenced, r.term = fenced, t.replica.leader.Load().term
			r.done <- outcome(r)
		}
	}
	clear(t.taken)
	t.taken = t.taken[:0]
}

// discardRound reloads the state, which holds events that the journal may not, and ends the term. It needs the lock.
func (t *term) discardRound(ctx context.Context, cause error) error {
	t.replica.broken, t.engine = true, nil
	t.setMine(false)
	f, faulted := errors.AsType[*fault](cause)
	if faulted {
		t.reclaim = t.faults.note(f, t.taken)
	}
	t.answer(false, func(r *request) error {
		switch {
		case faulted && r == f.request:
			return f.refusal()
		case faulted || errors.Is(cause, journal.ErrFenced):
			return errNotLeading
		}
		return ErrOutcomeUnknown
	})
	if err := t.afterFailedCommit(ctx, cause); err != nil {
		return err
	}
	return cmp.Or(t.replica.load(ctx, nil), errDeposed)
}

func (t *term) clockTrouble(leap time.Duration) string {
	if leap != 0 {
		return fmt.Sprintf("the clock of server %s leapt by %s", t.node.config.Name, leap.Round(time.Second))
	}
	if t.opening {
		if skew := t.peers.skew(); skew != 0 {
			return fmt.Sprintf("the clock of server %s is %s off those of the others", t.node.config.Name, skew.Round(time.Second))
		}
	}
	return ""
}

func (t *term) recordDelivery(ctx context.Context, answer decide.AnswerNotice) error {
	_, err := Submit(ctx, t.node, "", answer)
	return err
}

func (t *term) canFire(ctx context.Context) (can bool) {
	return t.node.Ready(ctx) == nil && t.node.ReadLocal(ctx, func(s *projections.State) { can = s.Hold == nil }) == nil && can
}
