package call

import (
	"cmp"
	"sync"
	"time"
)

const (
	firstLanes = 64
	widenEvery = 5 * time.Millisecond
	// dialCost is about the processor time of one new connection, both ends together. Lanes open no faster than that.
	dialCost = 100 * time.Microsecond
	// A wait is measured in scans of the queue, not in time, so that a pause of this process is not taken for a slow receiver.
	idleScans, slowScans = 4, 50
)

// lanes runs calls side by side, each lane on a connection of its own.
//
// A burst to a quick receiver is over sooner on a few connections than if each call dialled. So it starts on a few,
// and gets more for as long as dialling beats waiting. Slow calls soon have a lane each: there is no cap.
type lanes struct {
	run func(*Call)

	mu          sync.Mutex
	waiting     []*Call
	open        int
	scanning    bool
	scans       int
	sinceFinish int // scans since a call finished
	finished    int // in this stretch of slowScans
	// fastest is the receiver's own speed. An average would count the queueing that more lanes make worse.
	fastest time.Duration
}

func (l *lanes) start(c *Call) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiting = append(l.waiting, c)
	if l.open < firstLanes {
		l.add(1)
	} else if !l.scanning {
		l.scanning, l.scans, l.sinceFinish, l.finished, l.fastest = true, 0, 0, 0, 0
		time.AfterFunc(widenEvery, l.widen)
	}
}

func (l *lanes) widen() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.scans++
	l.sinceFinish++
	if l.sinceFinish > idleScans || l.fastest > time.Duration(l.open)*dialCost {
		l.add(int(widenEvery / dialCost))
	}
	// A few quick calls among many slow ones defeat both of those signs.
	if l.scans%slowScans == 0 {
		if l.finished < l.open {
			l.add(l.open)
		}
		l.finished = 0
	}
	l.scanning = len(l.waiting) > 0
	if l.scanning {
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
	l.finished, l.sinceFinish, l.fastest = l.finished+1, 0, min(cmp.Or(l.fastest, took), took)
	if len(l.waiting) == 0 {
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
