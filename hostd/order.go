package hostd

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/control"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/runner"
	"github.com/belfry/belfry/internal/trust"
)

var errLedgerLate = errors.New("the host could not write its ledger in time")

func (d *Daemon) handleOrder(order *hostproto.HostOrder, slow bool) {
	now := time.Now()
	if order.Ledger != d.store.Identity.Ledger {
		return
	}
	if order.Protocol > hostproto.OrderVersion {
		d.noteTrouble(fmt.Sprintf("the server speaks protocol %d and this host %d; upgrade the host", order.Protocol, hostproto.OrderVersion))
		return
	}
	if order.Removed {
		d.stopSchedules()
	}
	if order.Boot == d.store.Identity.Boot {
		d.takeAnswer(order, now)
	}
	// The engine repeats whatever stays unanswered, so what cannot be decided well now is best left alone.
	if !d.clock.Observe(order.Now, d.options.Now()) || d.diskFault != nil || order.Rejected != "" {
		return
	}
	d.store.Learn(order, d.clock.Ahead)
	if len(order.Dispatches) > burstCalls {
		d.burstAt = now
	}
	d.joiner.Join(order)
	for i := range order.Dispatches {
		d.admit(&order.Dispatches[i], order.Now, now)
		if slow { // Or the engine would send it again while the work is prepared.
			d.link.Started(order.Dispatches[i].ID, time.Time{}, now, 0)
		}
	}
	for _, id := range order.Stops {
		if d.store.Stop(id, order.Now) == ledger.Running {
			d.afterCommit(func() { d.runner.Cancel(id) })
		}
	}
	for _, stop := range order.WorkerStops {
		d.afterCommit(func() { d.runner.StopWorker(stop) })
	}
	for _, id := range order.Unfinished {
		d.store.ReportIfEnded(id)
	}
	for _, synced := range order.Schedules {
		d.store.Merge(synced, d.wallClock())
	}
	for _, request := range order.RunNow {
		d.fire(ledger.Firing{ID: request.ID, Request: request.Request, Deadline: request.Deadline})
	}
	if recall := order.Recall; recall != nil && !d.link.Recalling(recall.Epoch) {
		d.recall(recall)
	}
}

func (d *Daemon) takeAnswer(order *hostproto.HostOrder, now time.Time) {
	if order.Rejected != "" {
		d.noteTrouble(events.Printable(order.Rejected))
		return
	}
	d.link.Heard(order, now)
	if order.Introduce {
		return
	}
	if !d.connected(now) && d.stopping == nil {
		d.log.Info(fmt.Sprintf("host %s is connected", d.id))
	}
	if d.heardAt.IsZero() {
		close(d.ready)
	}
	d.heardAt, d.trouble, d.removed = now, "", false
	if order.Shutdown && d.stopping == nil {
		d.log.Info("the server has stopped this sandbox")
		d.beginShutdown(true)
	}
}

func (d *Daemon) admit(dispatch *hostproto.Dispatch, engineNow, now time.Time) {
	catalogue := d.catalogue
	plan := ledger.Plan{MaxWorkers: catalogue.MaxWorkers}
	work, checkout, err := catalogue.Find(dispatch)
	switch {
	case d.stopping != nil:
		plan.Refused = &hostproto.Refused{Refusal: events.RefusedStopped, Message: "it is shutting down"}
	case err != nil:
		plan.Refused = &hostproto.Refused{Refusal: events.RefusedUnable, Message: events.Clip(err.Error())}
	default:
		plan.Members = d.runner.Members(work)
	}
	switch d.store.Admit(dispatch, plan, engineNow) {
	case ledger.Start:
		job := &runner.Job{Dispatch: dispatch, Catalogue: catalogue, Tasks: work.Tasks, Checkout: checkout}
		if dispatch.Launch != nil {
			job.Extra = d.launcherVariables(dispatch.Launch)
		}
		d.start(job, now.Add(max(dispatch.Deadline.Sub(engineNow), ledger.Punctuality)))
	case ledger.Running:
		at, _ := d.runner.StartedAt(dispatch.ID)
		d.link.Started(dispatch.ID, at, now, 0)
	case ledger.Answered:
	}
}

// start runs a job once it is on record, unless the record is not on disk, or a full disk has made it too late.
func (d *Daemon) start(job *runner.Job, latest time.Time) {
	d.afterCommit(func() {
		fault := d.dataLost
		if fault == nil && time.Until(latest) >= 0 {
			d.runner.Start(job)
			return
		}
		d.store.End(job.ID, &hostproto.WorkEnded{Ending: events.Ending{
			Status: events.Failed, Reason: events.Interrupted, Message: fmt.Sprint("it never started: ", cmp.Or(fault, errLedgerLate)),
		}})
	})
}

// launcherVariables are all that a sandbox's host needs to join.
func (d *Daemon) launcherVariables(launch *hostproto.Launch) map[string]string {
	connection := d.options.Connection
	token, pin := trust.SplitToken(launch.Token)
	_, ownPin := trust.SplitToken(connection.Token)
	return control.LauncherVariables(launch, trust.PinToken(token, cmp.Or(pin, ownPin)), connection.PublicServers(), connection.CAFile)
}

func (d *Daemon) recall(recall *hostproto.Recall) {
	d.log.Info("the server was restored from a backup, and is told what ran here", "since", recall.Since)
	d.store.ReportForRestore()
	d.link.Recall(recall.Epoch, d.store.Recall(recall.Since))
}
