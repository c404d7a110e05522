package projections

import (
	"maps"
	"slices"

	"github.com/belfry/belfry/events"
)

// Claimant is a run, or one step of it, that wants or holds locks.
type Claimant struct {
	Run  *Run
	Step *Step
}

// Order is the claimant's place in every queue.
func (c Claimant) Order() Order {
	if c.Step != nil {
		return c.Step.Order
	}
	return c.Run.Order
}

// Locks are taken all at once, so that nothing holds one while it waits for another.
func (c Claimant) Locks() []events.LockName {
	if c.Step != nil {
		return c.Step.Locks
	}
	return c.Run.Locks
}

// Lock is a named lock that is held or wanted.
type Lock struct {
	Holders, Waiters Queue[Claimant]
}

// Lock returns the named lock, or nil if nothing holds or wants it.
func (p *Project) Lock(name events.LockName) *Lock { return p.locks[name] }

// LockNames lists the locks that are held or wanted.
func (p *Project) LockNames() []events.LockName { return slices.Sorted(maps.Keys(p.locks)) }

// LockInTheWay returns a lock that is used up, or that something older waits for.
func (p *Project) LockInTheWay(c Claimant) (events.LockName, bool) {
	for _, name := range c.Locks() {
		lock := p.locks[name]
		if lock == nil {
			continue
		}
		overtakes := lock.Waiters.Len() > 0 && lock.Waiters.First().Order() < c.Order()
		if overtakes || lock.Holders.Len() >= max(1, p.Settings.Locks[name]) {
			return name, true
		}
	}
	return "", false
}

func (p *Project) indexLocks(c Claimant, holds, present bool) {
	for _, name := range c.Locks() {
		lock := p.locks[name]
		if lock == nil {
			lock = new(Lock)
			p.locks[name] = lock
		}
		if holds {
			lock.Holders.set(c.Order(), c, present)
		} else {
			lock.Waiters.set(c.Order(), c, present)
		}
		if lock.Holders.Len()+lock.Waiters.Len() == 0 {
			delete(p.locks, name)
		}
	}
}
