package decide

import (
	"maps"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

// draft is the order that a round is filling for one host.
type draft struct {
	at, bytes int
}

// Generous sizes of an order's parts as JSON, beside their free text.
const (
	dispatchBytes = 1200
	smallBytes    = 256
	// escapedBytes is the most that JSON makes of one byte.
	escapedBytes = 6
)

// orderTo returns an order to the host with room for this many more bytes.
func (e *Engine) orderTo(h *projections.Host, bytes int) *hostproto.HostOrder {
	open, drafting := e.links.drafts[h.ID]
	if drafting {
		order := &e.batch.Orders[open.at]
		drafting = open.bytes+bytes <= hostproto.MaxMessageBytes && order.Ledger == h.Ledger && order.Boot == h.Boot
	}
	if !drafting {
		open = draft{at: len(e.batch.Orders)}
		order := e.addOrder(h.ID, h.Ledger, h.Boot)
		order.Home, order.Shared = h.HomeProject(), len(h.Projects) > 1
	}
	open.bytes += bytes
	e.links.drafts[h.ID] = open
	return &e.batch.Orders[open.at].HostOrder
}

func (e *Engine) addOrder(host events.HostID, ledger events.LedgerID, boot uint64) *hostproto.HostOrder {
	e.batch.Orders = append(e.batch.Orders, Order{host, hostproto.HostOrder{Protocol: hostproto.OrderVersion, Ledger: ledger, Boot: boot, Now: e.now}})
	return &e.batch.Orders[len(e.batch.Orders)-1].HostOrder
}

func (e *Engine) takeOrders() []Order {
	clear(e.links.drafts)
	return e.batch.Orders
}

func (e *Engine) sendRemoval(host events.HostID, ledger events.LedgerID, boot uint64) {
	order := e.addOrder(host, ledger, boot)
	order.Removed, order.Rejected = true, hostproto.RemovalNotice
}

func (e *Engine) sendStop(h *projections.Host, id events.DispatchID) {
	order := e.orderTo(h, smallBytes)
	order.Stops = append(order.Stops, id)
}

func (e *Engine) sendSchedule(h *projections.Host, s *projections.HostSchedule) {
	order := e.orderTo(h, 2*smallBytes+escapedBytes*(len(s.Spec.Dir)+len(s.Spec.Cron)))
	order.Schedules = append(order.Schedules, hostproto.SyncedSchedule{Spec: s.Spec, LastTick: s.LastTick, LastRunAt: s.LastRunAt, LastOutcome: s.LastOutcome})
}

// sendUnfinishedFires asks about results that will never come unasked: those that the host shed, or that a restore undid.
func (e *Engine) sendUnfinishedFires(h *projections.Host) {
	for _, d := range h.Dispatches() {
		if d.HostSchedule != "" && d.Ledger == h.Ledger {
			order := e.orderTo(h, smallBytes)
			order.Unfinished = append(order.Unfinished, d.ID)
		}
	}
}

func (e *Engine) sendRunNow(h *projections.Host, request events.RunNow) {
	order := e.orderTo(h, smallBytes)
	order.RunNow = append(order.RunNow, request)
}

func cardBytes(card *hostproto.ClaimedCard) int {
	if card == nil {
		return 0
	}
	return smallBytes + escapedBytes*(len(card.Title)+len(card.Body)+len(card.Key)) + len(card.Inputs)
}

func (e *Engine) sendAnswer(h *projections.Host, answer hostproto.CardAnswer) {
	order := e.orderTo(h, dispatchBytes+cardBytes(answer.Card))
	order.CardAnswers = append(order.CardAnswers, answer)
}

// resend repeats what the host has not answered. Unless all is asked for, it
// leaves out the dispatches whose answer may just be on its way.
func (e *Engine) resend(h *projections.Host, all bool) {
	accepted := e.contactWith(h).accepted
	maps.DeleteFunc(accepted, func(id events.DispatchID, _ bool) bool { return h.Work[id] == nil })
	maps.DeleteFunc(e.contactWith(h).left, func(id events.DispatchID, _ []int) bool { return h.Work[id] == nil })
	for d := range h.Unanswered.After(0) {
		e.sendWorkerStops(h, d)
		if d.Stopping {
			e.sendStop(h, d.ID)
		} else if step := e.state.StepOf(d.ID); step != nil && !d.Started && !accepted[d.ID] && (all || e.now.Sub(d.PlacedAt).Abs() >= resendEvery) {
			e.sendDispatch(h, step)
		}
	}
	e.orderTo(h, smallBytes*(1+len(h.Projects))).Membership = &hostproto.Membership{JoinedAt: h.JoinedAt, Projects: slices.Clone(h.Projects)}
	if all {
		e.sendUnfinishedFires(h)
	}
	for s := range h.Unheard.After(0) {
		e.sendSchedule(h, s)
	}
	for _, request := range h.Requests {
		if !e.reached(request.Deadline) {
			e.sendRunNow(h, request)
		}
	}
	if epoch := e.state.Epoch; h.Epoch != epoch.ID {
		e.orderTo(h, smallBytes).Recall = &hostproto.Recall{Epoch: epoch.ID, Since: epoch.BackupAt.Add(-hostproto.DispatchDeadline)}
	}
	if h.Sandbox != nil && h.Sandbox.State != projections.SandboxRunning {
		e.orderTo(h, 0).Shutdown = true
	}
}
