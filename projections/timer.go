package projections

import (
	"iter"
	"time"

	"github.com/tidwall/btree"
)

// Timed is something that the engine must look at when its time comes: a
// *Schedule, *Run, *Step, *Card, *Host or *Project.
type Timed interface{ WakeAt() time.Time }

type timer struct {
	micros int64
	order  Order
	owner  Timed
}

type timers struct{ tree *btree.BTreeG[timer] }

func newTimers() timers {
	return timers{btree.NewBTreeGOptions(func(a, b timer) bool {
		return a.micros < b.micros || a.micros == b.micros && a.order < b.order
	}, btree.Options{NoLocks: true})}
}

// set must see the same WakeAt when it removes a timer as when it added it.
func (t timers) set(order Order, owner Timed, present bool) {
	t.setAt(owner.WakeAt(), order, owner, present)
}

// move follows a change to an owner that used to wake at was.
func (t timers) move(order Order, owner Timed, was time.Time) {
	if at := owner.WakeAt(); !at.Equal(was) {
		t.setAt(was, order, owner, false)
		t.setAt(at, order, owner, true)
	}
}

func (t timers) setAt(at time.Time, order Order, owner Timed, present bool) {
	if at.IsZero() {
		return
	}
	if entry := (timer{at.UnixMicro(), order, owner}); present {
		t.tree.Set(entry)
	} else {
		t.tree.Delete(entry)
	}
}

// NextTimed returns what wakes first, or nil.
func (s *State) NextTimed() Timed {
	first, _ := s.timers.tree.Min()
	return first.owner
}

// Coming yields the schedules that will wake, soonest first.
func (s *State) Coming() iter.Seq[*Schedule] {
	return func(yield func(*Schedule) bool) {
		s.timers.tree.Scan(func(t timer) bool {
			schedule, is := t.owner.(*Schedule)
			return !is || yield(schedule)
		})
	}
}

// NextTimedExcept is NextTimed among those that are not passed over.
func (s *State) NextTimedExcept(passedOver func(Timed) bool) (next Timed) {
	s.timers.tree.Scan(func(t timer) bool {
		if !passedOver(t.owner) {
			next = t.owner
		}
		return next == nil
	})
	return next
}
