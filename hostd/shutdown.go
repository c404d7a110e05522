package hostd

import (
	"os"
	"time"
)

// A daemon that is stopping gives calls callGrace to finish, and the engine lastReportsGrace to take the last reports.
const callGrace, lastReportsGrace = 5 * time.Second, 2 * time.Second

// shutdown is the state of a daemon that takes no more work.
type shutdown struct {
	endWork   bool
	awaitWork bool
	began     time.Time
	workOver  time.Time
}

func (d *Daemon) beginShutdown(endWork bool) {
	if d.stopping == nil {
		d.stopping = &shutdown{began: time.Now()}
		d.link.Goodbye("")
	}
	d.stopping.endWork, d.stopping.awaitWork = d.stopping.endWork || endWork, false
}

func (d *Daemon) mayExit(now time.Time) bool {
	if d.stopping.awaitWork && d.store.Workers() > 0 {
		d.stopping.began = now
		return false
	}
	left, overdue := d.runner.Unadoptable(), now.Sub(d.stopping.began)-callGrace
	if d.stopping.endWork {
		running := d.runner.Running()
		for _, id := range running {
			d.runner.Cancel(id)
		}
		left, overdue = len(running), overdue-time.Duration(d.catalogue.StopGraceSecs*float64(time.Second))
	} else if overdue > 0 {
		d.runner.Interrupt()
	}
	if left > 0 && overdue < lastReportsGrace {
		return false
	}
	if d.stopping.workOver.IsZero() {
		d.stopping.workOver = now
	}
	if !d.link.Idle() && d.connected(now) && now.Sub(d.stopping.workOver) < lastReportsGrace {
		return false
	}
	if running := len(d.runner.Running()); running > 0 && d.dataLost == nil {
		d.log.Info("work goes on without the daemon, which adopts it when it starts again", "runs", running)
	}
	d.link.Tidy()
	return true
}

// checkDataDir stops a daemon whose ledger is no longer on disk. No later daemon could adopt its work, so it first
// waits for that and reports it.
func (d *Daemon) checkDataDir() {
	if d.dataLost != nil || d.store.Gone() == nil {
		return
	}
	d.dataLost = d.store.Gone()
	d.log.Error("nothing more starts on this host, and the daemon exits when running work has ended", "reason", d.dataLost)
	if d.stopping == nil {
		d.stopping = &shutdown{began: time.Now(), awaitWork: true}
	}
	d.link.Goodbye(d.dataLost.Error())
	var err error
	d.tempOutput, err = os.MkdirTemp("", "belfry-output")
	if err != nil {
		d.log.Error("the output of running work will be lost", "error", err)
		return
	}
	d.spool.MoveTo(d.tempOutput)
}
