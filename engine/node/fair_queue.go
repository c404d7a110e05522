package node

// fairQueue keeps each sender's items in order, and serves the senders in turn.
type fairQueue[Sender comparable, Item any] struct {
	limit    int // on each sender's items
	bySender map[Sender][]Item
	turns    []Sender
}

func newFairQueue[Sender comparable, Item any](limit int) *fairQueue[Sender, Item] {
	return &fairQueue[Sender, Item]{limit: limit, bySender: map[Sender][]Item{}}
}

// push reports false if the sender is at its limit.
func (q *fairQueue[Sender, Item]) push(sender Sender, item Item) bool {
	items := q.bySender[sender]
	if len(items) == q.limit {
		return false
	}
	if len(items) == 0 {
		q.turns = append(q.turns, sender)
	}
	q.bySender[sender] = append(items, item)
	return true
}

func (q *fairQueue[Sender, Item]) empty() bool { return len(q.turns) == 0 }

// pop needs a queue that is not empty.
func (q *fairQueue[Sender, Item]) pop() Item {
	sender := q.turns[0]
	items := q.bySender[sender]
	item := items[0]
	clear(items[:1])
	q.turns = q.turns[1:]
	if len(items) == 1 {
		delete(q.bySender, sender)
	} else {
		q.bySender[sender], q.turns = items[1:], append(q.turns, sender)
	}
	return item
}
