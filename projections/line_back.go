package projections

import "iter"

// Before yields the members older than order, youngest first; all of them if order is zero.
// The line must not change meanwhile.
func (l *Line[T]) Before(order Order) iter.Seq[T] {
	return func(yield func(T) bool) {
		if l != nil {
			l.members.Descend(order-1, func(_ Order, member T) bool { return yield(member) })
		}
	}
}
