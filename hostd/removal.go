package hostd

import (
	"errors"
	"time"

	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/uplink"
)

const askRemovalEvery = 10 * time.Second

// connectionFailed asks whether a refused token means a removal. It may also have been replaced, and the host then keeps firing.
func (d *Daemon) connectionFailed(err error) {
	refused := errors.Is(err, uplink.ErrTokenRefused)
	if refused && d.removed {
		d.noteTrouble(hostproto.RemovalNotice)
		return
	}
	d.noteTrouble(err.Error())
	if now, ledger := time.Now(), d.store.Identity.Ledger; refused && now.After(d.askRemovalAt) {
		d.askRemovalAt = now.Add(askRemovalEvery)
		go func() {
			if d.dialer.WasRemoved(ledger) {
				d.inbox.Put(d.stopSchedules)
			}
		}()
	}
}

// stopSchedules follows the host's removal, after which nobody could see or stop what it fires.
func (d *Daemon) stopSchedules() {
	if d.removed {
		return
	}
	d.removed = true
	d.log.Warn("this host was removed from the fleet, so its schedules are switched off and their runs cancelled")
	d.store.SwitchOff(d.wallClock())
	for entry := range d.store.Entries() {
		if entry.Schedule != "" && entry.Final == nil {
			d.afterCommit(func() { d.runner.Cancel(entry.ID) })
		}
	}
}
