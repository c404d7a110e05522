package projections

import (
	"iter"

	"github.com/tidwall/btree"
)

// Queue is oldest first, and anything can leave it. A nil Queue is empty.
type Queue[T any] struct{ members btree.Map[Order, T] }

func (q *Queue[T]) set(order Order, member T, present bool) {
	if present {
		q.members.Set(order, member)
	} else {
		q.members.Delete(order)
	}
}

// Len counts the members.
func (q *Queue[T]) Len() int {
	if q == nil {
		return 0
	}
	return q.members.Len()
}

// First returns the oldest member, or the zero value.
func (q *Queue[T]) First() (oldest T) {
	if q != nil {
		_, oldest, _ = q.members.Min()
	}
	return oldest
}

// After yields the members younger than order. The queue must not change meanwhile.
func (q *Queue[T]) After(order Order) iter.Seq[T] {
	return func(yield func(T) bool) {
		if q != nil {
			q.members.Ascend(order+1, func(_ Order, member T) bool { return yield(member) })
		}
	}
}

// Members returns a copy, which stays valid while the queue changes.
func (q *Queue[T]) Members() []T {
	if q == nil {
		return nil
	}
	return q.members.Values()
}

// setIn keeps a map of queues free of empty ones.
func setIn[K comparable, T any](queues map[K]*Queue[T], key K, order Order, member T, present bool) {
	queue := queues[key]
	if queue == nil {
		queue = new(Queue[T])
		queues[key] = queue
	}
	queue.set(order, member, present)
	if queue.Len() == 0 {
		delete(queues, key)
	}
}

// delta is how much a counter moves when something joins or leaves an index.
func delta(present bool) int {
	if present {
		return 1
	}
	return -1
}

// Before yields the members older than order, youngest first; all of them if order is zero.
// The queue must not change meanwhile.
func (q *Queue[T]) Before(order Order) iter.Seq[T] {
	return func(yield func(T) bool) {
		if q != nil {
			q.members.Descend(order-1, func(_ Order, member T) bool { return yield(member) })
		}
	}
}
