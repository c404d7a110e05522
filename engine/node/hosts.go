package node

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/storage"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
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

// hostLink carries hosts' messages to one term's rounds, and the rounds' orders back.
type hostLink struct {
	node     *Node
	received chan hostMessage
	orders   chan []decide.Order
	// sending keeps the parts of a dispatch together, and guards encoded.
	sending sync.Mutex
	encoded []byte
}

func newHostLink(n *Node) *hostLink {
	return &hostLink{node: n, received: make(chan hostMessage, maxWaitingMessages), orders: make(chan []decide.Order, 16)}
}

// listen never answers a message's reply subject, which a host could aim at any stream.
func (h *hostLink) listen(ctx context.Context) error {
	room := semaphore.NewWeighted(maxStoringBytes)
	var storing sync.Map // the hosts whose output is being stored
	return subscribe(ctx, h.node.config.Conn, hostproto.AllMessages, func(raw *nats.Msg) {
		m, err := decodeHostMessage(raw)
		if err != nil {
			h.node.log.Debug("dropped a message from a host", "host", m.sender, "error", err)
			return
		}
		// A batch may have waited in the outbox, but a heartbeat is always fresh.
		if m.Batch == 0 && !m.SentAt.IsZero() {
			h.node.loop.skews.note(m.sender, m.SentAt.Sub(h.node.Now()))
		}
		if len(m.Logs) == 0 {
			h.queue(m)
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
			stored := h.storeOutput(ctx, m)
			storing.Delete(m.sender)
			if stored {
				h.queue(m)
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
func (h *hostLink) storeOutput(term context.Context, m hostMessage) bool {
	ctx, cancel := context.WithTimeout(term, requestTimeout)
	defer cancel()
	projects := map[events.RunID]events.ProjectName{}
	err := h.node.ReadLocal(ctx, func(state *projections.State) {
		for _, chunk := range m.Logs {
			if id, _ := chunk.Dispatch.Parts(); state.Runs[id] != nil {
				projects[id] = state.Runs[id].Project
			}
		}
	})
	if err == nil {
		err = h.node.storage.StoreOutput(ctx, m.sender, m.Logs, projects)
	}
	if err != nil && term.Err() == nil && !errors.Is(err, storage.ErrNoRoom) {
		h.node.log.Warn("cannot store a host's output; it will send it again", "host", m.sender, "error", err)
		timing.Sleep(ctx, time.Second)
	}
	m.Logs = nil
	return err == nil
}

func (h *hostLink) queue(m hostMessage) {
	select {
	case h.received <- m:
	default:
	}
}

// sendOrders encodes one round's orders while the loop decides the next.
func (h *hostLink) sendOrders() {
	for orders := range h.orders {
		h.sending.Lock()
		for i := range orders {
			order := &orders[i]
			for _, dispatch := range order.Dispatches {
				if launch := dispatch.Launch; launch != nil {
					launch.Token = h.node.PinToken(h.node.LaunchToken(launch.ID))
				}
			}
			h.divertSecrets(order)
			h.send(order)
		}
		h.sending.Unlock()
	}
}

func (h *hostLink) send(order *decide.Order) {
	var err error
	h.encoded, err = events.Append(h.encoded[:0], &order.HostOrder)
	if err == nil {
		err = h.node.config.Conn.Publish(hostproto.OrderSubject(order.Host), h.encoded)
	}
	if err != nil && !errors.Is(err, nats.ErrReconnectBufExceeded) {
		h.node.log.Warn("cannot send to a host; what it leaves unanswered is sent again", "host", order.Host, "error", err)
	}
}
