package decide_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/ledger"
)

// simHost follows the protocol of hostproto.HostMessage, around the real ledger, whose stored records survive its crashes.
type simHost struct {
	*simulation
	id         events.HostID
	offer      events.Offer
	up, cutOff bool

	ledgerID events.LedgerID
	ledger   *ledger.State
	disk     []*ledger.Record
	boot     uint64

	running []hostproto.Dispatch
	// fleeting reports are not stored.
	fleeting []hostproto.Report
	batch    uint64
	inFlight *hostproto.HostMessage
}

func (h *simHost) wipe() {
	h.ledgerID, h.disk, h.boot, h.running = events.LedgerID(fmt.Sprint(h.Uint32())), nil, 0, nil
}

func (h *simHost) start() {
	h.up, h.boot, h.batch, h.inFlight, h.fleeting = true, h.boot+1, 0, nil, nil
	h.ledger = ledger.New(time.UTC)
	for _, record := range h.disk {
		h.ledger.Apply(*record)
	}
	for _, d := range slices.Clone(h.running) {
		if h.oneIn(2) { // the rest are adopted
			h.end(d.ID, &hostproto.WorkEnded{Ending: events.Ending{Status: events.Failed, Reason: events.Interrupted}})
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
		h.say(&hostproto.HostMessage{Goodbye: true})
	}
	h.up = false
}

func (h *simHost) say(message *hostproto.HostMessage) {
	message.Protocol, message.Ledger, message.Boot = hostproto.Version, h.ledgerID, h.boot
	h.network = append(h.network, packet{host: h, message: overTheWire(h.tb, message)})
}

func (h *simHost) store() {
	records := h.ledger.TakeRecords()
	for _, record := range records {
		h.disk = append(h.disk, overTheWire(h.tb, &record))
	}
}

func (h *simHost) end(id events.DispatchID, ended *hostproto.WorkEnded) {
	h.running = slices.DeleteFunc(h.running, func(d hostproto.Dispatch) bool { return d.ID == id })
	h.ledger.End(id, ended)
	h.store()
}

func (h *simHost) work() {
	if !h.up {
		return
	}
	for _, d := range slices.Clone(h.running) {
		if d.Name == "agent" && h.IntN(2) == 0 {
			action := pick(h.simulation, hostproto.ActionClaim, hostproto.ActionClaim, hostproto.ActionDone, hostproto.ActionDone, hostproto.ActionFail, hostproto.ActionLeave)
			h.fleeting = append(h.fleeting, hostproto.Report{Dispatch: d.ID, Card: &hostproto.CardRequest{Action: action, Profile: d.Name}})
		}
		if h.IntN(8) == 0 {
			ended := pick(h.simulation, exited(0), exited(0), gave(`{"cost":0.5,"n":1}`), exited(0), exited(1), exited(2), exited(hostproto.NoRoomExitCode))
			if leftCard := *ended.ExitCode == 0 || *ended.ExitCode == hostproto.NoRoomExitCode; d.Name == "agent" && leftCard {
				// A board worker that leaves its card for lack of room has not begun the attempt.
				delete(h.starts, attempt{d.Work.Run, d.Work.Step, d.Work.Attempt})
			}
			ended.FetchFailed = *ended.ExitCode == 2
			h.end(d.ID, ended)
		}
	}
	if h.inFlight == nil && (h.batch == 0 || len(h.ledger.Outbox())+len(h.fleeting) > 0) {
		h.batch++
		h.inFlight = &hostproto.HostMessage{Batch: h.batch}
		for _, report := range h.ledger.Outbox() {
			h.inFlight.Reports = append(h.inFlight.Reports, *report)
		}
		h.inFlight.Reports, h.fleeting = append(h.inFlight.Reports, h.fleeting...), nil
		if h.batch == 1 {
			h.inFlight.Offer = &h.offer
		}
	}
	if h.inFlight != nil {
		h.say(h.inFlight)
	} else {
		h.say(&hostproto.HostMessage{})
	}
}

func (h *simHost) obey(order *hostproto.HostOrder) {
	if !h.up || order.Ledger != h.ledgerID {
		return
	}
	if order.Boot == h.boot {
		if h.inFlight != nil && order.Ack == h.inFlight.Batch {
			var through events.ReportNumber
			for _, report := range h.inFlight.Reports {
				through = max(through, report.Number)
			}
			h.ledger.Acknowledge(through)
			h.inFlight = nil
		}
		if order.Introduce {
			h.inFlight, h.batch = &hostproto.HostMessage{Batch: h.batch + 1, Offer: &h.offer}, h.batch+1
		}
	}
	var admitted []hostproto.Dispatch
	for _, d := range order.Dispatches {
		plan := ledger.Plan{Members: []ledger.Member{{Profile: d.Name}}, MaxWorkers: h.offer.MaxWorkers}
		if h.oneIn(20) {
			plan.Refused = &hostproto.Refused{Refusal: pick(h.simulation, events.RefusedCap, events.RefusedUnable)}
		}
		switch h.ledger.Admit(&d, plan, h.now) {
		case ledger.Start:
			admitted = append(admitted, d)
		case ledger.Running:
			h.fleeting = append(h.fleeting, hostproto.Report{Dispatch: d.ID, Started: h.now})
		}
	}
	if h.oneIn(400) { // it dies before the ledger is on disk
		h.up = false
		return
	}
	h.store()
	for _, d := range admitted {
		h.begin(d)
	}
	for _, id := range order.Stops {
		if h.ledger.Stop(id, h.now) == ledger.Running {
			h.end(id, &hostproto.WorkEnded{Ending: events.Ending{Status: events.Failed, Reason: events.Cancelled}})
		}
	}
	h.store()
	for _, stop := range order.WorkerStops {
		stopped := &hostproto.WorkerEnded{Ending: events.Ending{Status: events.Failed, Reason: events.Cancelled}}
		h.fleeting = append(h.fleeting, hostproto.Report{Dispatch: stop.Dispatch, Card: &hostproto.CardRequest{Action: hostproto.ActionLeave, Ended: stopped}})
	}
	if order.Shutdown && order.Boot == h.boot {
		h.leave()
	}
}

func (h *simHost) begin(d hostproto.Dispatch) {
	key := attempt{d.Work.Run, d.Work.Step, d.Work.Attempt}
	if first, started := h.starts[key]; started {
		h.tb.Fatalf("%s starts %s, an attempt that %s has started", h.id, d.ID, first)
	}
	h.starts[key], h.running = h.id, append(h.running, d)
	h.fleeting = append(h.fleeting, hostproto.Report{Dispatch: d.ID, Started: h.now})
	if box := h.hosts[len(h.hosts)-1]; d.Launch != nil && !h.oneIn(3) {
		if h.oneIn(2) {
			box.wipe()
		}
		box.start()
	}
}
