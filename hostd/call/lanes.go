package call

import (
	"math"
	"sync"
	"time"
)

const (
	firstLanes = 64
	widenEvery = 5 * time.Millisecond
	// dialCost is about the processor time of one new connection, both ends together. Lanes open no faster than that.
	dialCost = 100 * time.Microsecond
	// stuck is so few calls finished between two looks that the processor cannot be the limit.
	stuck = 10
)

// lanes runs calls side by side, each lane on a connection of its own.
//
// A burst to a quick receiver is over sooner on a few connections than if each call dialled. So it starts on a few,
// and gets more for as long as dialling beats waiting. Slow calls soon have a lane each: there is no cap.
type lanes struct {
	run func(*Call)

	mu       sync.Mutex
	waiting  []*Call
	open     int
	watching bool
	finished int
	// quickest is the receiver's own speed. An average would count the queueing that more lanes make worse.
	quickest time.Duration
}

func (l *lanes) start(c *Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = append(l.waiting, c)
	if l.open < firstLanes {
		l.add(1)
	} else if !l.watching {
		l.watching, l.finished, l.quickest = true, 0, math.MaxInt64
		time.AfterFunc(widenEvery, l.widen)
	}
}

func (l *lanes) widen() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.finished < stuck || l.quickest > time.Duration(l.open)*dialCost {
		l.add(int(widenEvery / dialCost))
	}
	if l.watching, l.finished = len(l.waiting) > 0, 0; l.watching {
		time.AfterFunc(widenEvery, l.widen)
	}
}

func (l *lanes) add(count int) {
	for range min(count, len(l.waiting)) {
		l.open++
		go func(c *Call) {
			for c != nil {
				began := time.Now()
				l.run(c)
				c = l.next(time.Since(began))
			}
		}(l.take())
	}
}

// next closes the lane if nothing waits.
func (l *lanes) next(took time.Duration) *Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.finished, l.quickest = l.finished+1, min(l.quickest, took); len(l.waiting) == 0 {
		l.open, l.waiting = l.open-1, nil
		return nil
	}
	return l.take()
}

func (l *lanes) take() *Call {
	c := l.waiting[0]
	l.waiting[0], l.waiting = nil, l.waiting[1:]
	return c
}
