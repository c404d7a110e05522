package node

import (
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// leapLimit is how far the wall clock may jump, or differ from the other nodes', before firing is held.
	leapLimit = 24 * time.Hour
	// Timers run on a clock that stands still in suspend and ignores steps, so a long wait is taken in short ones.
	longestSleep = time.Second
	// Go's timers wake up to this much late in an idle process.
	timerSlack = 1100 * time.Microsecond
)

// Clock tells the time. Tests replace it to make the wall clock leap.
type Clock interface {
	// Now is the wall clock, in UTC.
	Now() time.Time
	// Uptime never steps, and goes on through suspend.
	Uptime() time.Duration
}

type systemClock struct{}

func (systemClock) Now() time.Time { return time.Now().UTC() }

func (systemClock) Uptime() time.Duration {
	var t unix.Timespec
	_ = unix.ClockGettime(uptimeClock, &t) // It fails only for an unknown clock.
	return time.Duration(t.Nano())
}

// leapWatch compares the wall clock with the time that has really passed.
type leapWatch struct {
	clock Clock
	boot  time.Time // when the machine started, by the wall clock
}

// read returns the time, and how far the wall clock has leapt since the last reading if that is past the limit.
func (w *leapWatch) read() (now time.Time, leap time.Duration) {
	now = w.clock.Now()
	boot := now.Add(-w.clock.Uptime())
	if step := boot.Sub(w.boot); !w.boot.IsZero() && step.Abs() > leapLimit {
		leap = step
	}
	w.boot = boot
	return now, leap
}

// sleepBriefly blocks the thread, which unlike a timer is good to some tens of microseconds.
func sleepBriefly(d time.Duration) {
	if d > 0 {
		timeout := unix.NsecToTimeval(int64(d))
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // A signal only ends it early, and callers look at the clock again.
	}
}

// pauseWatch notices that a process was stopped or starved, after which what it believes may be stale.
type pauseWatch struct {
	mu         sync.Mutex
	last, woke time.Time
}

// awakeSince notes a sign of life, and returns the end of the last gap that was longer than limit.
func (p *pauseWatch) awakeSince(limit time.Duration) time.Time {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if !p.last.IsZero() && now.Sub(p.last) > limit {
		p.woke = now
	}
	p.last = now
	return p.woke
}
