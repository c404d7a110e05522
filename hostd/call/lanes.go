package call

import (
	"sync"
	"time"
)

const (
	firstLanes = 64
	widenEvery = 5 * time.Millisecond
	// brisk is a number of calls finished between two looks that shows the processor to be the limit, not the receiver.
	brisk = 40
)

// lanes runs calls side by side, each lane on a connection of its own.
//
// A burst to a quick receiver is over sooner on a few connections than if each call dialled. So it starts on a few,
// and gets more for as long as calls wait and few finish. Slow calls soon have a lane each: there is no cap.
type lanes struct {
	run func(*Call)

	mu       sync.Mutex
	waiting  []*Call
	open     int
	finished int
	watching bool
}

func (l *lanes) start(c *Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = append(l.waiting, c)
	if l.open < firstLanes {
		l.add(1)
	} else if !l.watching {
		l.watching, l.finished = true, 0
		time.AfterFunc(widenEvery, l.widen)
	}
}

func (l *lanes) widen() {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.finished < brisk {
		l.add(max(firstLanes/4, l.open/4))
	}
	if l.watching, l.finished = len(l.waiting) > 0, 0; l.watching {
		time.AfterFunc(widenEvery, l.widen)
	}
}

func (l *lanes) add(count int) {
	for range min(count, len(l.waiting)) {
		l.open++
		go func(c *Call) {
			for ; c != nil; c = l.next() {
				l.run(c)
			}
		}(l.take())
	}
}

// next closes the lane if nothing waits.
func (l *lanes) next() *Call {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.finished++; len(l.waiting) == 0 {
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
