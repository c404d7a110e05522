// Package uplink is the host's end of its conversation with the engine: one numbered batch in flight, sent again until
// it is acknowledged, and heartbeats in between.
package uplink

import (
	"cmp"
	"iter"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/ledger"
)

const (
	heartbeatAfter = hostproto.HeartbeatEvery * 3 / 4
	// An unanswered message is repeated after firstResend, and ever less often up to lastResend.
	firstResend, lastResend = 250 * time.Millisecond, time.Second
	// batchBytes leaves room to add an offer to a batch that is in flight.
	batchBytes = hostproto.MaxMessageBytes - config.MaxOfferBytes
	logBytes   = batchBytes / 2
)

// Link decides what to send. It reads no clock and is not safe for concurrent use.
type Link struct {
	header hostproto.HostMessage
	ledger *ledger.State
	spool  *Spool

	offer    events.Offer
	offerDue bool
	starts   map[time.Duration][]start // a queue for each delay
	asks     []*Ask
	tickets  uint64
	recall   *recall

	batches     uint64
	flight      *flight
	sentAt      time.Time
	resendAt    time.Time
	backoff     time.Duration
	reconnected bool // and no order has come since
	goodbyeDue  bool
}

type flight struct {
	message hostproto.HostMessage
	through events.ReportNumber
	asks    []*Ask
}

type start struct {
	id       events.DispatchID
	at, from time.Time
}

// Ask is a board worker's request.
type Ask struct {
	Dispatch events.DispatchID
	Request  hostproto.CardRequest
	// Answered, if set, is called at most once.
	Answered func(hostproto.CardAnswer)
	over     bool
}

type recall struct {
	// drawn is a report for which the last batch had no room.
	drawn *hostproto.Report
	epoch events.EpochID
	next  func() (*hostproto.Report, bool)
	stop  func()
}

// New returns the link of one boot of a ledger.
func New(id events.LedgerID, boot uint64, state *ledger.State, output *Spool) *Link {
	return &Link{
		header: hostproto.HostMessage{Protocol: hostproto.Version, Ledger: id, Boot: boot},
		ledger: state, spool: output, starts: map[time.Duration][]start{},
	}
}

// Offer sets what the host can do.
func (l *Link) Offer(offer events.Offer) { l.offer, l.offerDue = offer, true }

// Started reports a start after a delay, unless the result has made that needless. A zero at says only that the work is accepted.
func (l *Link) Started(id events.DispatchID, at, now time.Time, delay time.Duration) {
	l.starts[delay] = append(l.starts[delay], start{id, at, now.Add(delay)})
}

// Ask queues a request.
func (l *Link) Ask(ask *Ask) {
	l.tickets++
	ask.Request.Ticket = l.tickets
	l.asks = append(l.asks, ask)
}

// Withdraw drops a request. One that is in flight may still take effect.
func (l *Link) Withdraw(ask *Ask) {
	ask.over = true
	l.asks = slices.DeleteFunc(l.asks, func(queued *Ask) bool { return queued == ask })
}

// Recalling reports whether that recall is being answered.
func (l *Link) Recalling(epoch events.EpochID) bool {
	return l.recall != nil && l.recall.epoch == epoch ||
		l.flight != nil && slices.ContainsFunc(l.flight.message.Reports, func(r hostproto.Report) bool { return r.Reconciled == epoch })
}

// Recall sends the reports, and then says that the host is reconciled.
func (l *Link) Recall(epoch events.EpochID, reports iter.Seq[*hostproto.Report]) {
	l.Close()
	l.recall = &recall{epoch: epoch}
	l.recall.next, l.recall.stop = iter.Pull(reports)
}

// Close gives up a recall in progress.
func (l *Link) Close() {
	if l.recall != nil {
		l.recall.stop()
		l.recall = nil
	}
}

// Goodbye tells the engine, from the next message on, that this boot takes no more work, and why if that is a fault.
func (l *Link) Goodbye(fault string) {
	l.header.Goodbye, l.header.Fault, l.goodbyeDue = true, fault, true
}

// FaultMessage is a heartbeat for a host whose ledger cannot be committed, and which may therefore report nothing else.
func (l *Link) FaultMessage(fault error) *hostproto.HostMessage {
	message := l.header
	message.Fault = fault.Error()
	return &message
}

// Reconnected sends again at once, and asks the engine to do the same.
func (l *Link) Reconnected() {
	l.reconnected, l.resendAt, l.backoff = true, time.Time{}, 0
}

// Sent is the last report that may have reached the engine.
func (l *Link) Sent() events.ReportNumber {
	if l.flight == nil {
		return 0
	}
	return l.flight.through
}

// Idle reports whether the engine has everything.
func (l *Link) Idle() bool {
	return l.flight == nil && !l.goodbyeDue && len(l.ledger.Outbox()) == 0 && !l.spool.Waiting()
}

// Heard takes the parts of an order that answer this boot's messages.
func (l *Link) Heard(order *hostproto.HostOrder) {
	f := l.flight
	if order.Introduce {
		if f == nil {
			l.offerDue = true
		} else if f.message.Offer == nil {
			f.message.Offer, l.resendAt = new(l.offer), time.Time{}
		}
		return
	}
	l.reconnected = false
	if f == nil {
		return
	}
	for _, answer := range order.CardAnswers {
		for _, ask := range f.asks {
			if ask.Request.Ticket == answer.Ticket && !ask.over {
				ask.over = true
				if ask.Answered != nil {
					ask.Answered(answer)
				}
			}
		}
	}
	if order.Ack == f.message.Batch {
		l.flight = nil
		l.ledger.Acknowledge(f.through)
		l.spool.Sent(false)
		// An answer can be in another order, which was lost.
		l.asks = append(slices.DeleteFunc(f.asks, func(ask *Ask) bool { return ask.over }), l.asks...)
	}
}

// Next returns a message that is due, or nil. The ledger must have been committed. With hold set it begins no batch.
func (l *Link) Next(now time.Time, hold bool) *hostproto.HostMessage {
	if l.flight == nil && !hold {
		l.flight = l.nextBatch(now)
		if l.flight != nil {
			l.resendAt, l.backoff = time.Time{}, 0
		}
	}
	message := l.header
	switch unanswered := l.flight != nil || l.reconnected; {
	case unanswered && !now.Before(l.resendAt):
		if l.flight != nil {
			message = l.flight.message
		}
		l.backoff = min(max(firstResend, l.backoff*5/4), lastResend)
		// A slow line needs time to carry a large batch.
		l.resendAt = now.Add(l.backoff + time.Duration(len(message.Logs))*time.Millisecond)
	case now.Sub(l.sentAt) < heartbeatAfter:
		return nil
	}
	l.sentAt = now
	message.SentAt, message.Reconnected, message.Goodbye, message.Fault = now.UTC(), l.reconnected, l.header.Goodbye, l.header.Fault
	return &message
}

// Wake is when Next may have something though nothing else has happened.
func (l *Link) Wake() time.Time {
	wake := l.sentAt.Add(heartbeatAfter)
	sooner := func(at time.Time) {
		if at.Before(wake) {
			wake = at
		}
	}
	if l.flight != nil || l.reconnected {
		sooner(l.resendAt)
	}
	for _, queue := range l.starts {
		if len(queue) > 0 && l.flight == nil {
			sooner(queue[0].from)
		}
	}
	return wake
}

// batch is a flight being filled.
type batch struct {
	flight
	room int
}

// add takes any one report into an empty batch, since each is smaller than a message.
func (b *batch) add(report *hostproto.Report) bool {
	b.room -= ledger.Size(report)
	if b.room < 0 && len(b.message.Reports)+len(b.message.Logs) > 0 {
		return false
	}
	b.message.Reports = append(b.message.Reports, *report)
	return true
}

func (l *Link) nextBatch(now time.Time) *flight {
	b := batch{flight: flight{message: l.header}, room: batchBytes}
	if l.spool.Waiting() && !l.largeResultIsNext() {
		logs, size := l.spool.Take(logBytes)
		b.message.Logs, b.room = logs, b.room-int(size)
	}
	// What follows the outbox may depend on it, as a worker's claim does on the report of its fire.
	if l.addOutbox(&b) {
		l.addAsks(&b)
		l.addRecalled(&b)
		l.addStarts(&b, now)
	}
	if len(b.message.Logs)+len(b.message.Reports) == 0 && !l.offerDue && !l.goodbyeDue {
		return nil
	}
	if l.offerDue {
		b.message.Offer = new(l.offer)
	}
	l.batches++
	l.offerDue, l.goodbyeDue, b.message.Batch = false, false, l.batches
	return new(b.flight)
}

// largeResultIsNext keeps other work's output from leaving it no room, batch after batch.
func (l *Link) largeResultIsNext() bool {
	outbox := l.ledger.Outbox()
	return len(outbox) > 0 && ledger.Size(outbox[0]) > batchBytes-logBytes && !l.spool.Holds(outbox[0].Dispatch)
}

func (l *Link) addOutbox(b *batch) (all bool) {
	outbox := l.ledger.Outbox()
	b.message.Reports = make([]hostproto.Report, 0, min(len(outbox), batchBytes/ledger.Size(&hostproto.Report{})))
	for _, report := range outbox {
		if report.Ended != nil && l.spool.Holds(report.Dispatch) || !b.add(report) {
			return false
		}
		b.through = report.Number
	}
	return true
}

func (l *Link) addAsks(b *batch) {
	for len(l.asks) > 0 && b.add(&hostproto.Report{Dispatch: l.asks[0].Dispatch, Card: &l.asks[0].Request}) {
		b.asks, l.asks = append(b.asks, l.asks[0]), l.asks[1:]
	}
}

func (l *Link) addRecalled(b *batch) {
	for r := l.recall; r != nil; r = l.recall {
		if r.drawn == nil {
			next, _ := r.next()
			r.drawn = cmp.Or(next, &hostproto.Report{Reconciled: r.epoch})
		}
		if !b.add(r.drawn) {
			return
		}
		if r.drawn.Reconciled != "" {
			l.Close()
		}
		r.drawn = nil
	}
}

func (l *Link) addStarts(b *batch, now time.Time) {
	for delay, queue := range l.starts {
		for ; len(queue) > 0; queue = queue[1:] {
			next := queue[0]
			if entry := l.ledger.Entry(next.id); entry == nil || entry.Final != nil {
				continue
			}
			if next.from.After(now) || !b.add(&hostproto.Report{Dispatch: next.id, Started: next.at.UTC(), Accepted: next.at.IsZero()}) {
				break
			}
		}
		l.starts[delay] = queue
		if len(queue) == 0 {
			delete(l.starts, delay)
		}
	}
}
