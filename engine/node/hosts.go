package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
)

// hostMessage is what a host sent, on the subject that only it may use.
type hostMessage struct {
	sender events.HostID
	*hostproto.HostMessage
}

const (
	// Past these bounds, messages are dropped. A host sends a batch again until it is acknowledged.
	maxWaitingMessages = 4096
	maxStoringBytes    = 64 << 20
)

// listenToHosts never answers a message's reply subject, which a host could aim at any stream.
func (t *term) listenToHosts() error {
	room := semaphore.NewWeighted(maxStoringBytes)
	var storing sync.Map // the hosts whose output is being stored
	return t.subscribe(t.lasting, hostproto.AllMessages, func(raw *nats.Msg) {
		m, err := decodeHostMessage(raw)
		if err != nil {
			t.log.Debug("dropped a message from a host", "host", m.sender, "error", err)
			return
		}
		// A batch may have waited in the outbox, but a heartbeat is always fresh.
		if m.Batch == 0 && !m.SentAt.IsZero() {
			t.skews.note(m.sender, m.SentAt.Sub(t.Now()))
		}
		if len(m.Logs) == 0 {
			t.queue(m)
			return
		}
		size := int64(len(raw.Data))
		if !room.TryAcquire(size) {
			return
		}
		if _, busy := storing.LoadOrStore(m.sender, true); busy {
			room.Release(size)
			return
		}
		go func() {
			defer room.Release(size)
			stored := t.storeOutput(m)
			storing.Delete(m.sender)
			if stored {
				t.queue(m)
			}
		}()
	})
}

func decodeHostMessage(raw *nats.Msg) (hostMessage, error) {
	m := hostMessage{hostproto.Sender(raw.Subject), new(hostproto.HostMessage)}
	if len(raw.Data) > 1<<20 {
		return m, errors.New("it is over 1 MiB")
	}
	return m, events.Unmarshal(raw.Data, m.HostMessage)
}

// storeOutput comes before the reports are decided, so that a run never ends ahead of its log.
func (t *term) storeOutput(m hostMessage) bool {
	if t.disk.Load().Full() {
		return false
	}
	ctx, cancel := context.WithTimeout(t.lasting, requestPatience)
	defer cancel()
	_, err := t.output.Append(ctx, journal.Record{Host: m.sender, Chunks: m.Logs})
	if err != nil && t.lasting.Err() == nil {
		t.log.Warn("cannot store a host's output; it will send it again", "host", m.sender, "error", err)
		timing.Sleep(ctx, time.Second)
	}
	m.Logs = nil
	return err == nil
}

func (t *term) queue(m hostMessage) {
	select {
	case t.heard <- m:
	default:
	}
}

// sendOrders encodes one round's orders while the loop decides the next.
func (t *term) sendOrders() {
	var encoded []byte
	for orders := range t.orders {
		for i := range orders {
			order := &orders[i]
			for _, dispatch := range order.Dispatches {
				if launch := dispatch.Launch; launch != nil {
					launch.Token = t.PinToken(t.launchToken(launch.ID))
				}
			}
			var err error
			if encoded, err = events.Append(encoded[:0], &order.HostOrder); err == nil {
				err = t.config.Conn.Publish(hostproto.OrderSubject(order.Host), encoded)
			}
			if err != nil && !errors.Is(err, nats.ErrReconnectBufExceeded) {
				t.log.Warn("cannot send to a host; what it leaves unanswered is sent again", "host", order.Host, "error", err)
			}
		}
	}
}
