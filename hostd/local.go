package hostd

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/control"
)

// answer serves a command that was typed on the host. It replies once what the command changed is stored.
func (d *Daemon) answer(ctx context.Context, request control.Request) (control.Reply, error) {
	type answer struct {
		reply control.Reply
		err   error
	}
	answered := make(chan answer, 1)
	d.inbox.Put(func() {
		reply, err := d.decide(request)
		if send := func() { answered <- answer{reply, err} }; err != nil || request.Edit == nil && request.RunNow == "" {
			send()
		} else {
			d.afterCommit(send)
		}
	})
	select {
	case a := <-answered:
		return a.reply, a.err
	case <-ctx.Done():
		return control.Reply{}, ctx.Err()
	case <-d.done:
		return control.Reply{}, context.Canceled
	}
}

func (d *Daemon) decide(request control.Request) (reply control.Reply, err error) {
	id := request.RunNow
	switch {
	case request.Status:
		return control.Reply{Status: d.status()}, nil
	case request.Schedules:
		return control.Reply{Schedules: d.listSchedules()}, nil
	case request.Stop != nil:
		d.beginShutdown(request.Stop.Work)
		return reply, nil
	case d.diskFault != nil:
		err = events.Problemf(events.Conflict, "", "%v", d.diskFault).Try("free some disk space")
	case d.stopping != nil:
		err = events.Problemf(events.Conflict, "", "the daemon is stopping").Try("start it again")
	case request.Edit != nil:
		id, err = d.edit(request.Edit)
	case request.RunNow != "":
		err = d.runNow(id)
	default:
		err = events.Problemf(events.Invalid, "", "the daemon does not know this request").Try("restart it, so that it is the version of this command")
	}
	if err == nil {
		reply.Schedules = []control.Schedule{d.viewOf(d.store.Schedule(id))}
	}
	return reply, err
}

func (d *Daemon) status() *control.Status {
	status := &control.Status{
		Host: d.id, PID: os.Getpid(), Version: d.options.Version, Connected: d.connected(time.Now()),
		Workers: d.store.Workers(), MaxWorkers: d.catalogue.MaxWorkers, Running: d.runner.Running(), Schedules: len(d.listSchedules()),
		UnsentReports: len(d.store.Outbox()), UnsentBytes: d.spool.Size(), Faults: []string{},
	}
	if !status.Connected {
		status.Trouble = cmp.Or(d.trouble, "no engine has answered")
	}
	for _, fault := range slices.Concat([]error{d.dataLost, d.diskFault, d.fileFault}, d.catalogue.Faults, d.catalogue.Cautions) {
		if fault != nil {
			status.Faults = append(status.Faults, fault.Error())
		}
	}
	return status
}
