package decide

import (
	"container/heap"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// agenda holds the steps and queued runs that may be able to move, oldest
// first. Only the head of a line is put on it; one that moves brings the next.
// So a freed slot or lock goes to the oldest taker, at a cost that does not
// depend on how many wait.
type agenda []projections.Claimant

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].Order() < a[j].Order() }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(item any)     { *a = append(*a, item.(projections.Claimant)) }
func (a *agenda) Pop() any {
	last := len(*a) - 1
	(*a)[last], *a = projections.Claimant{}, (*a)[:last]
	return nil
}

func (a *agenda) add(c projections.Claimant) {
	*a = append(*a, c)
	heap.Fix(a, len(*a)-1)
}

func (e *Engine) consider(step *projections.Step) {
	if step != nil {
		e.agenda.add(projections.Claimant{Run: step.Run(), Step: step})
	}
}

// settle moves all that can move. Every input ends with it.
func (e *Engine) settle() {
	for e.broken == nil {
		if e.surveys.wokenAt != e.state.FleetVersion {
			e.surveys.wokenAt = e.state.FleetVersion
			clear(e.surveys.reserved)
			for _, line := range e.state.WaitLines() {
				e.consider(line.First())
			}
		}
		if len(e.agenda) == 0 {
			if e.endReservations(); len(e.agenda) == 0 {
				break
			}
		}
		next := e.agenda[0]
		heap.Pop(&e.agenda)
		if next.Step != nil {
			e.place(next.Step, false)
		} else {
			e.admit(next.Run)
		}
	}
}

// offerRoom follows the end of work on a host. Settle notices other changes in the fleet by itself.
func (e *Engine) offerRoom(h *projections.Host) {
	for line := range e.state.RoomLines(h) {
		e.consider(line.First())
	}
}

// offerSlot follows anything that may free one of the project's concurrency slots.
func (e *Engine) offerSlot(p *projections.Project) {
	if p.Deferred.Len() > 0 && p.HasSlot() && e.state.Hold == nil {
		e.consider(p.Deferred.First())
	}
}

// offerLocks follows any change in who holds these locks or heads their queues.
func (e *Engine) offerLocks(p *projections.Project, locks []events.LockName) {
	for _, name := range locks {
		if lock := p.Lock(name); lock != nil && lock.Waiters.Len() > 0 {
			e.agenda.add(lock.Waiters.First())
		}
	}
}
