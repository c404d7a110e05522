package decide

import (
	"bytes"
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

const (
	// resendEvery is under a heartbeat, so that each heartbeat repeats what is unanswered.
	resendEvery = hostproto.HeartbeatEvery * 3 / 4
	// contested is how lately a daemon must have spoken to keep its id from another.
	contested = hostproto.HeartbeatEvery * 2
	// stalled is a gap between rounds that shows the engine or its clock at fault, not the hosts.
	stalled = hostproto.HeartbeatEvery * 2
	// offlineAlertAfter lets a host restart without paging anyone.
	offlineAlertAfter = 20 * time.Second
	// silentLease is how long the workers of an offline host keep their cards.
	silentLease = 10 * time.Minute
)

// links is what the engine knows of hosts that is not worth an event.
type links struct {
	contacts map[events.HostID]*contact
	drafts   map[events.HostID]draft
	sweepAt  time.Time
	// awaited are the hosts whose news a new leader wants before it catches up, until awaitUntil.
	awaited    map[events.HostID]bool
	awaitUntil time.Time
}

type contact struct {
	heardAt, resentAt time.Time
	// accepted are the dispatches that need not be sent again, though they have not started.
	accepted map[events.DispatchID]bool
	// left are the members of each dispatch that have exited, and need no order to stop.
	left map[events.DispatchID][]int
	// batch is the last one taken from this boot, and answers are what it was told.
	batch   uint64
	answers []hostproto.CardAnswer
	contest contest
}

func newLinks() links {
	return links{contacts: map[events.HostID]*contact{}, drafts: map[events.HostID]draft{}, awaited: map[events.HostID]bool{}}
}

// extendHostDeadlines gives every online host its full time again when the engine is
// new, was stalled, or saw its clock jump.
func (e *Engine) extendHostDeadlines(previousRound time.Time) {
	if gap := e.now.Sub(previousRound); gap >= 0 && gap <= stalled {
		return
	}
	if !previousRound.IsZero() {
		clear(e.links.awaited)
	}
	for _, h := range e.state.Fleet {
		if h.Online {
			e.contactWith(h).heardAt = e.now
			e.links.sweepAt = e.now.Add(hostproto.HeartbeatEvery)
		}
	}
}

func (e *Engine) contactWith(h *projections.Host) *contact {
	c := e.links.contacts[h.ID]
	if c == nil {
		c = &contact{heardAt: e.now, accepted: map[events.DispatchID]bool{}, left: map[events.DispatchID][]int{}}
		e.links.contacts[h.ID] = c
	}
	return c
}

func (e *Engine) sweepSilentHosts() {
	if e.reached(e.links.awaitUntil) {
		clear(e.links.awaited)
	}
	if !e.reached(e.links.sweepAt) {
		return
	}
	e.links.sweepAt = time.Time{}
	for _, h := range e.state.Fleet {
		if !h.Online {
			continue
		}
		if heard := e.contactWith(h).heardAt; e.now.Sub(heard) >= hostproto.SilenceLimit {
			e.takeOffline(h, heard, false, "")
		} else {
			e.links.sweepAt = e.now.Add(hostproto.HeartbeatEvery)
		}
	}
	e.settle()
}

// Hear decides a host's message, between Begin and End. The caller vouches for
// the sender, and has stored the message's logs.
func (e *Engine) Hear(sender events.HostID, message *hostproto.HostMessage) {
	h := e.state.Hosts[sender]
	if h == nil && e.state.RemovedLedgers[message.Ledger] {
		e.sendRemoval(sender, message.Ledger, message.Boot)
		return
	}
	if why := e.rejection(h, message); why != "" {
		e.addOrder(sender, message.Ledger, message.Boot).Rejected = why
		e.noteRefusedDaemon(h, message)
		return
	}
	newBoot := message.Ledger != h.Ledger || message.Boot != h.Boot
	if (newBoot || h.Offer == nil) && message.Offer == nil {
		e.addOrder(sender, message.Ledger, message.Boot).Introduce = true
		return
	}
	if newBoot {
		delete(e.links.contacts, sender)
	}
	c := e.contactWith(h)
	c.heardAt = e.now
	arrives := newBoot || !h.Online && !h.Left && message.Fault == ""
	if arrives {
		e.bringOnline(h, message)
	}
	repeated := message.Batch <= c.batch
	if !repeated {
		c.batch, c.answers = message.Batch, nil
		e.takeOffer(h, message.Offer)
		for i := range message.Reports {
			c.answers = e.takeReport(h, &message.Reports[i], c.answers)
		}
		delete(e.links.awaited, sender)
	} else if newBoot {
		e.takeOffer(h, message.Offer)
	}
	if h.Online && (message.Goodbye || message.Fault != "") {
		e.takeOffline(h, e.now, message.Goodbye, events.Clip(events.Printable(message.Fault)))
	}
	if message.Reconnected || arrives {
		c.resentAt = time.Time{}
	}
	if h.Online {
		e.keepUpWith(h, c, arrives, message.OrdersInFlight)
	}
	e.settle()
	if message.Batch == c.batch && message.Batch != 0 {
		if repeated && message.OrdersInFlight && len(c.answers) > 0 {
			return // The answers may be among those orders, and an acknowledgement must not overtake them.
		}
		for _, answer := range c.answers {
			e.sendAnswer(h, answer)
		}
	}
	order := e.orderTo(h, 0)
	order.Ack = max(order.Ack, message.Batch)
}

func (e *Engine) rejection(h *projections.Host, message *hostproto.HostMessage) string {
	switch {
	case h == nil:
		return "this host is not in the fleet; an admin can join it with `belfry hosts join`"
	case message.Protocol > hostproto.Version:
		return fmt.Sprintf("this host speaks protocol %d and the server %d; upgrade the servers first", message.Protocol, hostproto.Version)
	case message.Ledger == "" || len(message.Ledger) > smallBytes:
		return "the message names no ledger"
	case message.Ledger == h.Ledger && message.Boot < h.Boot:
		return "the server has seen a later start of this data directory, so it was rolled back and may have forgotten work; start with an empty one"
	case message.Ledger != h.Ledger && h.Online && e.now.Sub(e.contactWith(h).heardAt) < contested:
		return fmt.Sprintf("another daemon is connected as %s; stop it, or join this machine under its own id", h.ID)
	}
	if message.Offer != nil {
		if err := message.Offer.Check(); err != nil {
			return "the host's file is refused: " + err.Error()
		}
	}
	return ""
}

func (e *Engine) bringOnline(h *projections.Host, message *hostproto.HostMessage) {
	replaced := message.Ledger != h.Ledger
	if replaced {
		e.markUnknown(h)
	}
	e.emit(&events.HostOnline{About: events.About{Host: h.ID}, Ledger: message.Ledger, Boot: message.Boot})
	if e.links.sweepAt.IsZero() {
		e.links.sweepAt = e.now.Add(hostproto.HeartbeatEvery)
	}
	for _, d := range h.Dispatches() {
		switch step := e.state.StepOf(d.ID); {
		case d.Ledger == h.Ledger:
		case step == nil:
			e.endOrphan(h, d, hostproto.WorkEnded{Ending: failure(events.HostLost, "the host came back with another ledger")})
		case step.Run().CardID != "":
			e.lose(step, "came back with another ledger")
		default:
			e.releaseCards(d, failure(events.HostLost, "its worker's host was replaced"))
		}
	}
}

func (e *Engine) takeOffer(h *projections.Host, offer *events.Offer) {
	if offer == nil {
		return
	}
	// Encoded, because an empty list and none are the same offer.
	was, _ := events.Marshal(h.Offer)
	if is, _ := events.Marshal(offer); !bytes.Equal(was, is) {
		e.emit(&events.HostOffered{About: events.About{Host: h.ID}, Offer: *offer})
	}
}

// keepUpWith follows each message from an online host.
func (e *Engine) keepUpWith(h *projections.Host, c *contact, arrived, ordersInFlight bool) {
	e.endContest(h, c)
	if arrived {
		for _, d := range h.Dispatches() {
			if step := e.state.StepOf(d.ID); step != nil && step.Phase == events.PhaseUnknown && d.Ledger == h.Ledger {
				e.emit(&events.StepFound{OfDispatch: step.OfDispatch()})
			}
		}
	}
	if h.RefusalEnded(e.now) {
		e.offerRoom(h)
	}
	// A thin link takes long over a large order, and a repeat would only queue behind it.
	if all := c.resentAt.IsZero(); !ordersInFlight && (all || e.now.Sub(c.resentAt).Abs() >= resendEvery) {
		c.resentAt = e.now
		e.resend(h, all)
	}
}

func (e *Engine) takeOffline(h *projections.Host, lastSeen time.Time, clean bool, fault string) {
	offline := &events.HostOffline{About: events.About{Host: h.ID}, Clean: clean, Fault: fault, LastSeen: lastSeen, CardsReturnAt: e.now.Add(silentLease)}
	box := h.Sandbox
	if h.Drained == nil && (box == nil || box.State == projections.SandboxRunning && !box.InMaintenance) {
		offline.AlertAt = e.now.Add(offlineAlertAfter)
	}
	e.emit(offline)
	if box != nil && box.State == projections.SandboxRunning {
		e.failSandbox(h, "it stopped reporting at "+words.Clock(lastSeen))
	}
	e.markUnknown(h)
}

// markUnknown does not take silence for death: the steps stay where they are.
func (e *Engine) markUnknown(h *projections.Host) {
	for _, d := range h.Dispatches() {
		step := e.state.StepOf(d.ID)
		switch {
		case step == nil || step.Phase == events.PhaseUnknown:
		case step.Stopped() && step.Run().Stopping.Reason == events.Cancelled:
			e.endStep(step, &events.StepFinished{OfDispatch: step.Of(), Ending: overtaken(step.Run())})
		default:
			longest := e.state.Projects[d.Project].Settings.Autonomy.NoHostTTL()
			e.emit(&events.StepUnknown{OfDispatch: step.OfDispatch(), LostAt: e.now.Add(longest)})
		}
	}
}

func (e *Engine) wakeHost(h *projections.Host) {
	if !e.reached(h.AlertAt) {
		e.wakeSandbox(h)
		return
	}
	for _, project := range h.Granted {
		if h.Serves(project) || project == h.HomeProject() {
			e.raise(events.About{Project: project, Host: h.ID}, h.OfflineAlert())
		}
	}
}
