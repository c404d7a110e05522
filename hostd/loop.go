package hostd

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing"
)

const (
	// choreEvery also bounds how long a change of the wall clock, or the end of a suspend, goes unnoticed.
	choreEvery = time.Second
	// While more than floodCalls are in progress, or a burst began less than floodGap ago,
	// results wait up to floodHold: getting the calls out comes first.
	floodCalls, floodGap, floodHold = 256, 20 * time.Millisecond, 500 * time.Millisecond
	// A daemon that is stopping gives calls callGrace to finish, and the engine farewellGrace to take the last reports.
	callGrace, farewellGrace = 5 * time.Second, 2 * time.Second
)

var errSilence = errors.New("no engine answers")

// loop is the daemon as its runner sees it.
type loop Daemon

func (l *loop) Post(f func())        { l.inbox.Put(f) }
func (l *loop) AfterCommit(f func()) { l.effects = append(l.effects, f) }

func (l *loop) Spool(chunk hostproto.LogChunk) {
	if l.spool.Add(chunk, min(4<<20, int64(l.catalogue.MaxOutbox)/16)) != nil {
		l.store.ShedOutput(int64(len(chunk.Data)))
	}
}

func (d *Daemon) afterCommit(f func()) { (*loop)(d).AfterCommit(f) }

func (d *Daemon) runRounds() {
	d.awake = d.wallClock()
	d.store.ClockWentBack(d.awake)
	timer := time.NewTimer(0)
	defer timer.Stop()
	var choresAt, wakeAt time.Time
	for lastWall, hold := d.awake, false; ; {
		answered := d.runner.Answered()
		if hold {
			answered = nil
		}
		select {
		case <-answered:
		case <-d.inbox.Ready():
		case <-timer.C:
			wakeAt = time.Time{}
		}
		wall := d.wallClock()
		if wall.Before(lastWall.Add(-time.Second)) {
			d.store.ClockWentBack(wall)
		}
		if wall.Before(d.awake) {
			d.awake = wall
		}
		lastWall = wall
		// A tick must know what is still running.
		if tick := d.store.NextTick(); !tick.IsZero() && !tick.After(wall) {
			d.runner.TakeAnswers()
		}
		// Ticks come before edits, so that an edit never swallows a tick that was already due.
		d.fireDue(wall)
		for _, happened := range d.inbox.Take() {
			happened()
		}
		now := time.Now()
		if hold = d.holdsResults(now); !hold {
			d.runner.TakeAnswers()
		}
		chores := !now.Before(choresAt)
		if chores {
			choresAt = now.Add(choreEvery)
		}
		next := timing.Earliest(choresAt, d.finishRound(now, chores, hold))
		if d.leaving != nil && d.mayLeave(now) {
			return
		} else if d.leaving != nil {
			next = timing.Earliest(next, now.Add(20*time.Millisecond))
		} else if tick := d.store.NextTick(); !tick.IsZero() && d.diskFault == nil {
			next = timing.Earliest(next, time.Now().Add(min(choreEvery, tick.Sub(d.wallClock()))))
		}
		if wakeAt.IsZero() || next.Before(wakeAt) {
			wakeAt = next
			timer.Reset(time.Until(next))
		}
	}
}

func (d *Daemon) wallClock() time.Time { return d.options.Now().UTC() }

// finishRound commits, acts and sends. It returns when it next has something to do.
func (d *Daemon) finishRound(now time.Time, chores, hold bool) time.Time {
	d.boundOutbox(now)
	if !hold || chores || len(d.effects) > 0 || d.store.Urgent() {
		// Results are synced lazily while the engine is there to take them.
		d.commit(chores || !d.inTouch(now))
	}
	if chores {
		d.doChores(now)
	}
	if d.diskFault != nil {
		return now.Add(choreEvery) // Silence takes the host offline, which tells someone and sends work elsewhere.
	}
	if message := d.link.Next(now, hold); message != nil {
		d.outgoing.Put(message)
	}
	if hold {
		return now.Add(floodGap)
	}
	return d.link.Wake()
}

func (d *Daemon) commit(sync bool) {
	for again := true; again; again = len(d.effects) > 0 || d.store.Unsaved() {
		err := d.store.Commit(sync)
		if err != nil && d.diskFault == nil {
			d.log.Error("nothing will start until the ledger can be written", "error", err)
		} else if err == nil && d.diskFault != nil {
			d.log.Info("the ledger can be written again")
		}
		if d.diskFault = err; err != nil {
			return
		}
		effects := d.effects
		d.effects = nil
		for _, act := range effects {
			act()
		}
	}
}

func (d *Daemon) holdsResults(now time.Time) bool {
	if since := now.Sub(d.floodedAt); d.runner.Calls() <= floodCalls && (since < 0 || since > floodGap) {
		d.holdingFrom = time.Time{}
		return false
	}
	if d.holdingFrom.IsZero() {
		d.holdingFrom = now
	}
	return now.Sub(d.holdingFrom) < floodHold
}

func (d *Daemon) doChores(now time.Time) {
	if err := d.store.Tidy(); err != nil && d.diskFault == nil {
		d.log.Warn("the ledger stays large", "error", err)
	}
	if err := d.store.Err(); err != nil {
		d.log.Error("the ledger's archive is damaged", "error", err)
	}
	if d.link.Idle() {
		d.spool.Sent(true)
	}
	if !d.heardAt.IsZero() && !d.inTouch(now) && d.trouble == "" {
		d.loseTouch(cmp.Or(d.diskFault, errSilence).Error())
	}
}

// boundOutbox sheds output first, and results only when they alone are too much.
func (d *Daemon) boundOutbox(now time.Time) {
	limit, results := int64(d.catalogue.MaxOutbox), d.store.OutboxBytes()
	if lost := d.spool.Shed(limit - results); lost > 0 {
		d.store.ShedOutput(lost)
		d.log.Warn("the outbox is full (max_outbox), so the oldest output is dropped", "bytes", lost)
	}
	if results > max(limit, d.unsheddable+limit/8) {
		d.store.ShedResults(d.id, d.link.Sent(), limit*7/8)
		if d.store.OutboxBytes() < results {
			d.log.Warn("the outbox is full (max_outbox), so the oldest results of host schedules are dropped")
		}
		d.unsheddable = d.store.OutboxBytes()
	}
	d.unsheddable = min(d.unsheddable, results)
	if d.inTouch(now) {
		d.store.ReportShed()
	}
}

func (d *Daemon) inTouch(now time.Time) bool {
	return d.trouble == "" && !d.heardAt.IsZero() && now.Sub(d.heardAt) < hostproto.SilenceLimit
}

func (d *Daemon) loseTouch(why string) {
	if why != d.trouble && d.leaving == nil {
		d.log.Warn(fmt.Sprintf("host %s is not connected, and keeps trying", d.id), "reason", why)
	}
	d.trouble = why
}

// departure is a shutdown in progress.
type departure struct {
	endWork  bool
	began    time.Time
	workOver time.Time
}

func (d *Daemon) leave(endWork bool) {
	if d.leaving == nil {
		d.leaving = &departure{began: time.Now()}
		d.link.Goodbye()
	}
	d.leaving.endWork = d.leaving.endWork || endWork
}

func (d *Daemon) mayLeave(now time.Time) bool {
	left, overdue := d.runner.Unadoptable(), now.Sub(d.leaving.began)-callGrace
	if d.leaving.endWork {
		running := d.runner.Running()
		for _, id := range running {
			d.runner.Cancel(id)
		}
		left, overdue = len(running), overdue-time.Duration(d.catalogue.StopGraceSecs*float64(time.Second))
	} else if overdue > 0 {
		d.runner.Interrupt()
	}
	if left > 0 && overdue < farewellGrace {
		return false
	}
	if d.leaving.workOver.IsZero() {
		d.leaving.workOver = now
	}
	if !d.link.Idle() && d.inTouch(now) && now.Sub(d.leaving.workOver) < farewellGrace {
		return false
	}
	if running := len(d.runner.Running()); running > 0 {
		d.log.Info("work goes on without the daemon, which adopts it when it starts again", "runs", running)
	}
	d.spool.Sent(d.link.Idle())
	return true
}
