// Package hostlink is the leader's end of its conversations with hosts. It stores their output, passes on the rest of
// what they say, and paces large orders to each host's link.
package hostlink

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing"
)

const (
	// Past these bounds on what waits to be stored, in all and of one host, segments are dropped and come again.
	maxWaitingBytes, maxHostWaitingBytes = 64 << 20, 3 * hostproto.MaxWindowBytes
	// arrivalBytes is what an arrival counts for beside its message.
	arrivalBytes = 256
	// maxStreams allows for several daemons that claim one id, so that those which are rejected do not disturb the other.
	maxStreams = 4
	// smallOrderBytes is the most that is sent at once, ahead of the stream.
	smallOrderBytes = 4 << 10
	// giveUpAfter is how long orders are kept for a host that sends no receipt. The engine repeats those that still matter.
	giveUpAfter = 3 * hostproto.SilenceLimit
)

// Config describes a Link.
type Config struct {
	Conn *nats.Conn
	// Store keeps output. It is called again until it succeeds.
	Store func(context.Context, events.HostID, []hostproto.LogChunk) error
	// Deliver takes a message whose output, and all that came before it, is stored. It must not block.
	Deliver func(events.HostID, *hostproto.HostMessage)
	// Now is the engine's clock.
	Now func() time.Time
	Log *slog.Logger
}

// Link serves one term. It is safe for concurrent use.
type Link struct {
	config Config
	life   context.Context

	mu           sync.Mutex
	hosts        map[events.HostID]*host
	waitingBytes int
}

type host struct {
	id       events.HostID
	incoming map[uint32]*hostproto.Incoming
	// waiting are the arrivals from the one whose output is being stored.
	waiting      []arrival
	waitingBytes int

	// orders is nil until the host is known to read streams.
	orders    *hostproto.Outgoing
	timer     *time.Timer
	receiptAt time.Time
}

// arrival has a message, the receipt for a segment, or both.
type arrival struct {
	message *hostproto.HostMessage
	receipt *hostproto.Receipt
	bytes   int
}

// Listen serves hosts until ctx ends. It never answers a message's reply subject, which a host could aim at any stream.
func Listen(ctx context.Context, config Config) (*Link, error) {
	l := &Link{config: config, life: ctx, hosts: map[events.HostID]*host{}}
	subscription, err := config.Conn.Subscribe(hostproto.AllMessages, func(raw *nats.Msg) {
		sender := hostproto.Sender(raw.Subject)
		if err := l.receive(sender, raw.Data); err != nil {
			config.Log.Debug("dropped a message from a host", "host", sender, "error", err)
		}
	})
	if err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { _ = subscription.Unsubscribe() })
	return l, nil
}

var errNoRoom = errors.New("too much output waits to be stored")

func (l *Link) receive(sender events.HostID, data []byte) error {
	segment, receipt, err := hostproto.DecodeFrame(data)
	if err != nil {
		return err
	}
	if receipt != nil {
		l.takeReceipt(sender, receipt)
		return nil
	}
	var a arrival
	if segment != nil {
		a.receipt, data, err = l.takeSegment(sender, segment)
		if err != nil {
			return err
		}
	}
	if data != nil {
		a.message, err = hostproto.DecodeMessage(data)
	}
	a.bytes = arrivalBytes + len(data)
	return errors.Join(err, l.admit(sender, a))
}

func (l *Link) host(id events.HostID) *host {
	if l.hosts[id] == nil {
		l.hosts[id] = &host{id: id, incoming: map[uint32]*hostproto.Incoming{}}
	}
	return l.hosts[id]
}

func (l *Link) takeSegment(sender events.HostID, segment *hostproto.Segment) (*hostproto.Receipt, []byte, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.host(sender)
	// A host that has nothing waiting is always heard, so that the output of others cannot hold up its results.
	if len(h.waiting) > 0 && (l.waitingBytes > maxWaitingBytes || h.waitingBytes > maxHostWaitingBytes) {
		return nil, nil, errNoRoom
	}
	if h.incoming[segment.Stream] == nil {
		if len(h.incoming) == maxStreams {
			clear(h.incoming)
		}
		h.incoming[segment.Stream] = new(hostproto.Incoming)
	}
	return h.incoming[segment.Stream].Take(segment)
}

// admit acts on an arrival, or queues it if that must follow the storing of output.
func (l *Link) admit(sender events.HostID, a arrival) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	h, streamed := l.host(sender), a.receipt != nil
	hasLogs, storing := a.message != nil && len(a.message.Logs) > 0, len(h.waiting) > 0
	switch {
	case !hasLogs && (!streamed || !storing):
		l.act(h, a)
		return nil
	case !streamed && (storing || l.waitingBytes > maxWaitingBytes):
		return errNoRoom // A host of version 1 repeats its batch.
	case !storing:
		go l.storeWaiting(h, a)
	}
	h.waiting = append(h.waiting, a)
	h.waitingBytes += a.bytes
	l.waitingBytes += a.bytes
	return nil
}

// storeWaiting comes before the reports are decided, so that a run never ends ahead of its log.
func (l *Link) storeWaiting(h *host, a arrival) {
	for more := true; more; {
		if a.message != nil && len(a.message.Logs) > 0 && !l.store(h.id, a.message.Logs) {
			return
		}
		l.mu.Lock()
		l.act(h, a)
		h.waitingBytes -= a.bytes
		l.waitingBytes -= a.bytes
		h.waiting[0], h.waiting = arrival{}, h.waiting[1:]
		more = len(h.waiting) > 0
		if more {
			a = h.waiting[0]
		}
		l.mu.Unlock()
	}
}

// store reports false if the term has ended.
func (l *Link) store(sender events.HostID, logs []hostproto.LogChunk) bool {
	for {
		err := l.config.Store(l.life, sender, logs)
		if err == nil {
			return true
		}
		if l.life.Err() == nil && !errors.Is(err, storage.ErrNoRoom) {
			l.config.Log.Warn("cannot store a host's output; trying again", "host", sender, "error", err)
		}
		if !timing.Sleep(l.life, time.Second) {
			return false
		}
	}
}

func (l *Link) act(h *host, a arrival) {
	m := a.message
	// The order that acknowledges a batch stands for its receipt.
	if a.receipt != nil && (m == nil || m.Batch == 0) {
		l.publish(h.id, a.receipt.Encode())
	}
	if m == nil || a.receipt != nil && m.Batch == 0 {
		return
	}
	if m.Protocol < hostproto.Version {
		h.orders = nil
	} else if h.orders == nil {
		h.orders = hostproto.NewOutgoing()
	} else if m.Reconnected {
		h.orders.Reconnected()
	}
	m.Logs, m.OrdersInFlight = nil, h.orders != nil && !h.orders.Idle()
	l.config.Deliver(h.id, m)
}

// Send sends an order, which is given with its JSON. It keeps neither.
func (l *Link) Send(to events.HostID, order *hostproto.HostOrder, encoded []byte) {
	// The parts of a dispatch must not overtake each other.
	small := len(encoded) <= smallOrderBytes && (len(order.Parts) == 0 || order.Parts[0].Whole())
	if small || len(encoded) > hostproto.MaxStreamedBytes || !l.stream(to, encoded) {
		l.publish(to, encoded)
	}
}

// stream reports false if the host may not read streams.
func (l *Link) stream(to events.HostID, encoded []byte) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.hosts[to]
	if h == nil || h.orders == nil {
		return false
	}
	if h.orders.Idle() {
		h.receiptAt = time.Now()
	}
	h.orders.Push(bytes.Clone(encoded))
	l.sendSegments(h)
	return true
}

func (l *Link) takeReceipt(sender events.HostID, receipt *hostproto.Receipt) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if h := l.hosts[sender]; h != nil && h.orders != nil {
		h.receiptAt = time.Now()
		h.orders.Heard(receipt, h.receiptAt)
		l.sendSegments(h)
	}
}

func (l *Link) sendSegments(h *host) {
	if h.timer != nil {
		h.timer.Stop()
	}
	now := time.Now()
	if l.life.Err() != nil || h.orders == nil || h.orders.Idle() {
		return
	}
	if now.Sub(h.receiptAt) > giveUpAfter {
		h.orders = hostproto.NewOutgoing()
		return
	}
	for segment := h.orders.Next(now); segment != nil; segment = h.orders.Next(now) {
		segment.Now = l.config.Now()
		l.publish(h.id, segment.Encode())
	}
	h.timer = time.AfterFunc(h.orders.Wake().Sub(now), func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.sendSegments(h)
	})
}

func (l *Link) publish(to events.HostID, data []byte) {
	if err := l.config.Conn.Publish(hostproto.OrderSubject(to), data); err != nil && !errors.Is(err, nats.ErrReconnectBufExceeded) {
		l.config.Log.Warn("cannot send to a host; what it leaves unanswered is sent again", "host", to, "error", err)
	}
}
