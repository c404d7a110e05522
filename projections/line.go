package projections

import (
	"iter"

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

// delta is how much a counter moves when something joins or leaves an index.
func delta(present bool) int {
	if present {
		return 1
	}
	return -1
}
