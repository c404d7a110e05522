package explain

import (
	"time"

	"github.com/tidwall/btree"
)

// capacity is some slots, and when the taken ones come free, soonest first.
type capacity struct {
	limit
	size  int
	taken *btree.BTreeG[slot]
	takes int
}

// slot has a number to tell it from those that come free at the same time.
type slot struct {
	freeAt time.Time
	number int
}

func newCapacity(l limit, size int) *capacity {
	return &capacity{limit: l, size: size, taken: btree.NewBTreeGOptions(func(a, b slot) bool {
		order := a.freeAt.Compare(b.freeAt)
		return order < 0 || order == 0 && a.number < b.number
	}, btree.Options{NoLocks: true})}
}

// roomAt is when, from now on, that msome slots are first free.
func (c *capacity) roomAt(now time.Time, slots int) time.Time {
	for first, some := c.taken.Min(); some && !first.freeAt.After(now); first, some = c.taken.Min() {
		c.taken.PopMin()
	}
	if short := min(c.taken.Len()+slots-c.size, c.taken.Len()); short > 0 {
		last, _ := c.taken.GetAt(short - 1)
		return last.freeAt
	}
	return now
}

func (c *capacity) take(slots int, until time.Time) {
	for range slots {
		c.takes++
		c.taken.Load(slot{until, c.takes}) // Load is Set, and quicker for the latest.
	}
	// Slots that were waited for have passed to this run.
	for c.taken.Len() > c.size {
		c.taken.PopMin()
	}
}

// release gives up slots that come free at a time.
func (c *capacity) release(slots int, freeAt time.Time) {
	var held []slot
	c.taken.Ascend(slot{freeAt: freeAt}, func(s slot) bool {
		if s.freeAt.Equal(freeAt) {
			held = append(held, s)
		}
		return s.freeAt.Equal(freeAt) && len(held) < slots
	})
	for _, s := range held {
		c.taken.Delete(s)
	}
}
