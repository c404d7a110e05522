// Package uplink is the host's end of its conversation with the engine: one numbered batch in flight, sent again until
// it is acknowledged, and output, both in a stream that is paced to the link. Heartbeats go ahead of the stream.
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
	"github.com/belfry/belfry/internal/timing"
)

const (
	heartbeatAfter = hostproto.HeartbeatEvery * 3 / 4
	// batchBytes leaves room to add an offer to a batch that is in flight.
	batchBytes = hostproto.MaxMessageBytes - config.MaxOfferBytes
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

	// scanned is the last report of the outbox that was put in a batch or in held.
	scanned events.ReportNumber
	held    []*hostproto.Report // results that wait for their output

	stream *hostproto.Outgoing
	output []takenOutput // that has yet to arrive
	pieces uint64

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
	// firstCopy and lastCopy are its numbers in the stream, where it takes so many bytes.
	firstCopy, lastCopy uint64
	bytes               int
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
		ledger: state, spool: output, stream: hostproto.NewOutgoing(), starts: map[time.Duration][]start{},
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
	l.scanned, l.held = 0, nil // A restored engine may lack reports that passed a held one.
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
	l.stream.Reconnected()
}

func (l *Link) Sent() events.ReportNumber { return l.scanned }

// Idle reports whether the engine has everything.
func (l *Link) Idle() bool {
	return l.flight == nil && !l.goodbyeDue && len(l.ledger.Outbox()) == 0 && l.spool.Waiting() == 0 && len(l.output) == 0
}

// Heard takes the parts of an order that answer this boot's messages.
func (l *Link) Heard(order *hostproto.HostOrder, now time.Time) {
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
		if f.firstCopy > 0 {
			l.stream.Arrived(hostproto.Position{Message: f.firstCopy + 1}, now)
			l.releaseOutput()
		}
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
	switch {
	case l.awaitsAnswer() && !now.Before(l.resendAt):
		if l.flight != nil && !l.carrying() {
			message = l.flight.message
		}
		l.backoff = hostproto.Backoff(l.backoff)
		l.resendAt = now.Add(l.backoff)
	case now.Sub(l.sentAt) < heartbeatAfter:
		return nil
	}
	l.sentAt = now
	message.SentAt, message.Reconnected, message.Goodbye, message.Fault = now.UTC(), l.reconnected, l.header.Goodbye, l.header.Fault
	return &message
}

// awaitsAnswer reports whether a message is due again at resendAt. The stream sees to a batch until that has arrived.
func (l *Link) awaitsAnswer() bool { return l.reconnected || l.flight != nil && !l.carrying() }

// Wake is when Frames may have something though nothing else has happened.
func (l *Link) Wake() time.Time {
	wake := timing.Earliest(l.sentAt.Add(heartbeatAfter), l.stream.Wake())
	sooner := func(at time.Time) {
		if at.Before(wake) {
			wake = at
		}
	}
	if l.awaitsAnswer() {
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
	size, capacity int
	full           bool
}

// fits takes any one report for an empty batch, since each is smaller than a message. Nothing fits once something has not.
func (b *batch) fits(size int) bool {
	b.full = b.full || b.size > 0 && b.size+size > b.capacity
	return !b.full
}

func (b *batch) put(report *hostproto.Report) {
	b.message.Reports, b.size = append(b.message.Reports, *report), b.size+ledger.Size(report)
}

func (b *batch) add(report *hostproto.Report) bool {
	if !b.fits(ledger.Size(report)) {
		return false
	}
	b.put(report)
	return true
}

func (l *Link) nextBatch(now time.Time) *flight {
	b := batch{flight: flight{message: l.header}, capacity: min(batchBytes, 4*l.stream.Window.Size())}
	// What follows the outbox may depend on it, as a worker's claim does on the report of its fire.
	if l.addOutbox(&b) {
		l.addAsks(&b)
		if len(l.held) == 0 {
			l.addRecalled(&b)
		}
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
