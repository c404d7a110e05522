package servertest

import (
	"sync/atomic"
	"time"
)

// Clock is the system's clock, plus the leaps that a test makes.
type Clock struct {
	began time.Time
	leap  atomic.Int64
}

// NewClock starts at the present.
func NewClock() *Clock { return &Clock{began: time.Now()} }

// Leap lets time pass at once.
func (c *Clock) Leap(by time.Duration) { c.leap.Add(int64(by)) }

// Now is the time of day.
func (c *Clock) Now() time.Time { return c.began.Add(c.Uptime()).UTC() }

// Uptime leaps too, so that the server does not take a leap for a wrong clock.
func (c *Clock) Uptime() time.Duration { return time.Since(c.began) + time.Duration(c.leap.Load()) }
