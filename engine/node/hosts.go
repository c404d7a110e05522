package node

import (
	"context"
	"sync"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/hostlink"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

// hostMessage is what a host sent, on the subject that only it may use.
type hostMessage struct {
	sender events.HostID
	*hostproto.HostMessage
}

// Past maxWaitingMessages, messages are dropped. A host sends a batch again until it is acknowledged.
const maxWaitingMessages = 4096

// hostLink carries hosts' messages to one term's rounds, and the rounds' orders back.
type hostLink struct {
	node     *Node
	link     *hostlink.Link
	received chan hostMessage
	orders   chan []decide.Order
	// sending keeps the parts of a dispatch together, and guards encoded.
	sending sync.Mutex
	encoded []byte
}

func newHostLink(n *Node) *hostLink {
	return &hostLink{node: n, received: make(chan hostMessage, maxWaitingMessages), orders: make(chan []decide.Order, 16)}
}

func (h *hostLink) listen(ctx context.Context) (err error) {
	n := h.node
	h.link, err = hostlink.Listen(ctx, hostlink.Config{Conn: n.config.Conn, Store: h.storeOutput, Deliver: h.queue, Now: n.Now, Log: n.log})
	return err
}

func (h *hostLink) storeOutput(term context.Context, sender events.HostID, logs []hostproto.LogChunk) error {
	ctx, cancel := context.WithTimeout(term, requestTimeout)
	defer cancel()
	projects := map[events.RunID]events.ProjectName{}
	err := h.node.ReadLocal(ctx, func(state *projections.State) {
		for _, chunk := range logs {
			if id, _ := chunk.Dispatch.Parts(); state.Runs[id] != nil {
				projects[id] = state.Runs[id].Project
			}
		}
	})
	if err != nil {
		return err
	}
	return h.node.storage.StoreOutput(ctx, sender, logs, projects)
}

func (h *hostLink) queue(sender events.HostID, m *hostproto.HostMessage) {
	// A batch may have waited in the outbox, but a heartbeat is always fresh.
	if m.Batch == 0 && !m.SentAt.IsZero() {
		h.node.loop.skews.note(sender, m.SentAt.Sub(h.node.Now()))
	}
	select {
	case h.received <- hostMessage{sender, m}:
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
	if err != nil {
		h.node.log.Warn("cannot encode an order", "host", order.Host, "error", err)
		return
	}
	h.link.Send(order.Host, &order.HostOrder, h.encoded)
}
