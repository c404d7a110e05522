package hostd

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/store"
	"github.com/belfry/belfry/internal/timing"
)

const (
	// upkeepEvery also bounds how long a change of the wall clock, or the end of a suspend, goes unnoticed.
	upkeepEvery = time.Second
	// While more than burstCalls are in progress, or a burst began less than burstGap ago,
	// results wait up to burstHold: getting the calls out comes first.
	burstCalls, burstGap, burstHold = 256, 20 * time.Millisecond, 500 * time.Millisecond
)

var errSilence = errors.New("no engine answers")

// loop is the daemon as its runner sees it.
type loop Daemon

func (l *loop) Post(f func())        { l.inbox.Put(f) }
func (l *loop) AfterCommit(f func()) { l.effects = append(l.effects, f) }

func (l *loop) Catalogue() *catalogue.Catalogue { return l.catalogue }

func (l *loop) Spool(chunk hostproto.LogChunk) {
	if l.spool.Add(chunk, min(4<<20, (*Daemon)(l).maxOutbox()/16)) != nil && l.store.Gone() == nil {
		l.store.ShedOutput(int64(len(chunk.Data)))
	}
}

func (d *Daemon) afterCommit(f func()) { (*loop)(d).AfterCommit(f) }

func (d *Daemon) runRounds() {
	d.firingSince = d.wallClock()
	d.store.ClockWentBack(d.firingSince)
	timer := time.NewTimer(0)
	defer timer.Stop()
	var upkeepAt, wakeAt time.Time
	for lastWall, hold := d.firingSince, false; ; {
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
		d.checkDataDir()
		wall := d.wallClock()
		if wall.Before(lastWall.Add(-time.Second)) {
			d.store.ClockWentBack(wall)
		}
		if wall.Before(d.firingSince) {
			d.firingSince = wall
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
		hold = d.holdsResults(now)
		if !hold {
			d.runner.TakeAnswers()
		}
		upkeep := !now.Before(upkeepAt)
		if upkeep {
			upkeepAt = now.Add(upkeepEvery)
		}
		next := timing.Earliest(upkeepAt, d.finishRound(now, upkeep, hold))
		if d.stopping != nil && d.mayExit(now) {
			return
		} else if d.stopping != nil {
			next = timing.Earliest(next, now.Add(20*time.Millisecond))
		} else if tick := d.store.NextTick(); !tick.IsZero() && d.diskFault == nil {
			next = timing.Earliest(next, time.Now().Add(min(upkeepEvery, tick.Sub(d.wallClock()))))
		}
		if wakeAt.IsZero() || next.Before(wakeAt) {
			wakeAt = next
			timer.Reset(time.Until(next))
		}
	}
}

func (d *Daemon) wallClock() time.Time { return d.options.Now().UTC() }

// finishRound commits, acts and sends. It returns when it next has something to do.
func (d *Daemon) finishRound(now time.Time, upkeep, hold bool) time.Time {
	d.boundOutbox(now)
	if !hold || upkeep || len(d.effects) > 0 {
		d.commit(upkeep)
	}
	if upkeep {
		d.doUpkeep(now)
	}
	if d.diskFault != nil {
		// This takes the host offline, which tells someone and sends work elsewhere.
		if upkeep || d.stopping != nil {
			heartbeat, _ := d.link.FaultMessage(d.diskFault).Encode() // Text and numbers always encode.
			d.outgoing.Put(heartbeat)
		}
		return now.Add(upkeepEvery)
	}
	frames, err := d.link.Frames(time.Now(), hold)
	if err != nil {
		d.noteTrouble(err.Error())
	}
	if len(frames) > 0 {
		d.outgoing.Put(frames...)
	}
	if hold {
		return now.Add(burstGap)
	}
	if err := d.store.Compact(); err != nil {
		d.log.Warn("the ledger stays large", "error", err)
	}
	return d.link.Wake()
}

func (d *Daemon) commit(all bool) {
	for again := true; again; again = len(d.effects) > 0 || d.store.Unsaved() {
		err := d.store.Commit(all)
		if err != nil && d.diskFault == nil {
			d.log.Error("nothing will start until the ledger can be written", "error", err)
		} else if err == nil && d.diskFault != nil {
			d.log.Info("the ledger can be written again")
		}
		d.diskFault = err
		if errors.Is(err, store.ErrFailed) {
			d.beginShutdown(false) // The next daemon adopts the work.
		}
		if err != nil {
			return
		}
		d.checkDataDir()
		effects := d.effects
		d.effects = nil
		for _, act := range effects {
			act()
		}
	}
}

func (d *Daemon) holdsResults(now time.Time) bool {
	if since := now.Sub(d.burstAt); d.runner.Calls() <= burstCalls && (since < 0 || since > burstGap) {
		d.holdingFrom = time.Time{}
		return false
	}
	if d.holdingFrom.IsZero() {
		d.holdingFrom = now
	}
	return now.Sub(d.holdingFrom) < burstHold
}

func (d *Daemon) doUpkeep(now time.Time) {
	d.link.Tidy()
	if !d.heardAt.IsZero() && !d.connected(now) && d.trouble == "" {
		d.noteTrouble(cmp.Or(d.diskFault, errSilence).Error())
	}
}

func (d *Daemon) maxOutbox() int64 {
	return int64(min(d.catalogue.MaxOutbox, cmp.Or(d.options.MaxOutbox, d.catalogue.MaxOutbox)))
}

// boundOutbox sheds output first, and results only when they alone are too much.
func (d *Daemon) boundOutbox(now time.Time) {
	limit, results := d.maxOutbox(), d.store.OutboxBytes()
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
	if d.connected(now) {
		d.store.ReportShed()
	}
}

func (d *Daemon) connected(now time.Time) bool {
	return d.trouble == "" && !d.heardAt.IsZero() && now.Sub(d.heardAt) < hostproto.SilenceLimit
}

func (d *Daemon) noteTrouble(why string) {
	if why != d.trouble && d.stopping == nil {
		d.log.Warn(fmt.Sprintf("host %s is not connected, and keeps trying", d.id), "reason", why)
	}
	d.trouble = why
}
