package projections

import (
	"iter"
	"time"

	"github.com/tidwall/btree"
)

// Line is a queue, oldest first, that anything can leave. A nil Line is empty.
type Line[T any] struct{ members btree.Map[Order, T] }

func (l *Line[T]) set(order Order, member T, present bool) {
	if present {
		l.members.Set(order, member)
	} else {
		l.members.Delete(order)
	}
}

// Len counts the members.
func (l *Line[T]) Len() int {
	if l == nil {
		return 0
	}
	return l.members.Len()
}

// First returns the oldest member, or the zero value.
func (l *Line[T]) First() (oldest T) {
	if l != nil {
		_, oldest, _ = l.members.Min()
	}
	return oldest
}

// After yields the members younger than order. The line must not change meanwhile.
func (l *Line[T]) After(order Order) iter.Seq[T] {
	return func(yield func(T) bool) {
		if l != nil {
			l.members.Ascend(order+1, func(_ Order, member T) bool { return yield(member) })
		}
	}
}

// Members returns a copy, which stays valid while the line changes.
func (l *Line[T]) Members() []T {
	if l == nil {
		return nil
	}
	return l.members.Values()
}

// setIn keeps a map of lines free of empty ones.
func setIn[K comparable, T any](lines map[K]*Line[T], key K, order Order, member T, present bool) {
	line := lines[key]
	if line == nil {
		line = new(Line[T])
		lines[key] = line
	}
	if line.set(order, member, present); line.Len() == 0 {
		delete(lines, key)
	}
}

// Timed is something that the engine must look at when its time comes: a
// *Schedule, *Step, *Card, *Host or *Project.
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
	at := owner.WakeAt()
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

// Earliest ignores zero times, which mean never.
func Earliest(times ...time.Time) (earliest time.Time) {
	for _, t := range times {
		if !t.IsZero() && (earliest.IsZero() || t.Before(earliest)) {
			earliest = t
		}
	}
	return earliest
}

// delta is how much a counter moves when something joins or leaves an index.
func delta(present bool) int {
	if present {
		return 1
	}
	return -1
}
