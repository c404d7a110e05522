package engine_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// simHost follows the protocol of events.HostMessage, with a ledger and an outbox that survive its crashes.
type simHost struct {
	*simulation
	id         events.HostID
	offer      events.Offer
	up, cutOff bool

	ledgerID events.LedgerID
	ledger   map[events.DispatchID]events.Report
	boot     uint64
	outbox   []events.Report

	running  []events.Dispatch
	batch    uint64
	inFlight *events.HostMessage
}

func (h *simHost) wipe() {
	h.ledgerID, h.ledger, h.boot, h.outbox, h.running = events.LedgerID(fmt.Sprint(h.Uint32())), map[events.DispatchID]events.Report{}, 0, nil, nil
}

func (h *simHost) start() {
	h.up, h.boot, h.batch, h.inFlight = true, h.boot+1, 0, nil
	for _, d := range slices.Clone(h.running) {
		if h.oneIn(2) { // the rest are adopted
			h.end(d.ID, &events.WorkEnded{Ending: events.Ending{Status: events.Failed, Reason: events.Interrupted}})
		}
	}
}

func (h *simHost) suffer() {
	switch n := h.IntN(12); {
	case h.cutOff:
		h.cutOff = false
	case !h.up && h.id != simSandbox:
		h.start()
	case n == 0:
		h.wipe()
		h.up = false
	case n < 3:
		h.up = false
	case n < 5:
		h.leave()
	case n < 7:
		h.cutOff = true
	case h.up:
		h.offer.Repos = []events.RepoOffer{{Name: "acme/api", CheckedOut: !h.oneIn(3)}}
		h.start()
	}
}

func (h *simHost) leave() {
	if h.up {
		h.say(&events.HostMessage{Goodbye: true})
	}
	h.up = false
}

func (h *simHost) say(message *events.HostMessage) {
	message.Protocol, message.Ledger, message.Boot = events.HostProtocol, h.ledgerID, h.boot
	h.network = append(h.network, packet{host: h, message: overTheWire(h.tb, message)})
}

func (h *simHost) record(report events.Report) {
	h.ledger[report.Dispatch], h.outbox = report, append(h.outbox, report)
}

func (h *simHost) end(id events.DispatchID, ended *events.WorkEnded) {
	h.running = slices.DeleteFunc(h.running, func(d events.Dispatch) bool { return d.ID == id })
	h.record(events.Report{Dispatch: id, Ended: ended})
}

func (h *simHost) work() {
	if !h.up {
		return
	}
	for _, d := range slices.Clone(h.running) {
		if d.Name == "agent" && h.IntN(2) == 0 {
			action := pick(h.simulation, events.ActionClaim, events.ActionClaim, events.ActionDone, events.ActionDone, events.ActionFail, events.ActionLeave)
			h.outbox = append(h.outbox, events.Report{Dispatch: d.ID, Card: &events.CardRequest{Action: action, Profile: d.Name}})
		}
		if h.IntN(8) == 0 {
			h.end(d.ID, pick(h.simulation, exited(0), exited(0), gave(`{"n":1}`), exited(0), exited(1), exited(2)))
		}
	}
	if h.inFlight == nil && (h.batch == 0 || len(h.outbox) > 0) {
		h.batch++
		if h.inFlight = (&events.HostMessage{Batch: h.batch, Reports: slices.Clone(h.outbox)}); h.batch == 1 {
			h.inFlight.Offer = &h.offer
		}
	}
	if h.inFlight != nil {
		h.say(h.inFlight)
	} else {
		h.say(&events.HostMessage{})
	}
}

func (h *simHost) obey(order *events.HostOrder) {
	if !h.up || order.Ledger != h.ledgerID {
		return
	}
	if order.Boot == h.boot {
		if h.inFlight != nil && order.Ack == h.inFlight.Batch {
			h.outbox, h.inFlight = h.outbox[len(h.inFlight.Reports):], nil
		}
		if order.Introduce {
			h.inFlight, h.batch = &events.HostMessage{Batch: h.batch + 1, Offer: &h.offer}, h.batch+1
		}
	}
	for _, d := range order.Dispatches {
		h.take(d)
	}
	for _, id := range order.Stops {
		switch known, seen := h.ledger[id]; {
		case !seen:
			h.record(events.Report{Dispatch: id, Refused: &events.Refused{Refusal: events.RefusedStopped}})
		case known.Started.IsZero():
			h.outbox = append(h.outbox, known)
		default:
			h.end(id, &events.WorkEnded{Ending: events.Ending{Status: events.Failed, Reason: events.Cancelled}})
		}
	}
	if order.Shutdown && order.Boot == h.boot {
		h.leave()
	}
}

func (h *simHost) take(d events.Dispatch) {
	switch known, seen := h.ledger[d.ID]; {
	case seen:
		h.outbox = append(h.outbox, known)
	case h.now.After(d.Deadline):
		h.record(events.Report{Dispatch: d.ID, Refused: &events.Refused{Refusal: events.RefusedLate}})
	case h.oneIn(20):
		h.record(events.Report{Dispatch: d.ID, Refused: &events.Refused{Refusal: pick(h.simulation, events.RefusedCap, events.RefusedUnable)}})
	default:
		key := attempt{d.Work.Run, d.Work.Step, d.Work.Attempt}
		if first, started := h.starts[key]; started {
			h.tb.Fatalf("%s starts %s, an attempt that %s has started", h.id, d.ID, first)
		}
		h.starts[key], h.running = h.id, append(h.running, d)
		h.record(events.Report{Dispatch: d.ID, Started: h.now.Truncate(time.Millisecond)})
		if box := h.hosts[len(h.hosts)-1]; d.Launch != nil && !h.oneIn(3) {
			if h.oneIn(2) {
				box.wipe()
			}
			box.start()
		}
	}
}
