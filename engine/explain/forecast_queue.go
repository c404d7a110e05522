package explain

import (
	"cmp"
	"slices"
)

// queue is a heap of sources, by their next fire and then by name.
type queue []queued

// queued holds its place as numbers, since comparing through the source is most of a forecast's time.
type queued struct {
	at     int64
	rank   int
	source *source
}

func (a queued) compare(b queued) int {
	if a.at == b.at {
		return a.rank - b.rank
	}
	return cmp.Compare(a.at, b.at)
}

// newQueue returns a sorted heap.
func newQueue(sources []*source) queue {
	slices.SortFunc(sources, func(a, b *source) int { return cmp.Compare(a.Name, b.Name) })
	q := make(queue, len(sources))
	for rank, s := range sources {
		q[rank] = queued{s.fireAt().UnixNano(), rank, s}
	}
	slices.SortFunc(q, queued.compare)
	return q
}

func (q queue) sources() []*source {
	all := make([]*source, len(q))
	for i := range q {
		all[i] = q[i].source
	}
	return all
}

func (q queue) Len() int           { return len(q) }
func (q queue) Less(i, j int) bool { return q[i].compare(q[j]) < 0 }
func (q queue) Swap(i, j int)      { q[i], q[j] = q[j], q[i] }
func (q *queue) Push(item any)     { *q = append(*q, item.(queued)) }
func (q *queue) Pop() any          { *q = (*q)[:len(*q)-1]; return nil }
