package uplink

import "time"

// confirmAfter is how long orders must agree that the engine's clock is further behind before they are believed.
const confirmAfter = 3 * time.Second

// Clock estimates the engine's clock from its orders.
//
// An order that lay in a buffer while the machine slept looks just like one from a clock that was set back, and
// believing it would start stale work. Stale orders come all at once, so only a difference that lasts is taken.
type Clock struct {
	// Ahead is the engine's clock less the host's.
	Ahead time.Duration

	known       bool
	behindSince time.Time
}

// Observe takes the time in an order, and reports whether the order seems fresh.
func (c *Clock) Observe(engineNow, now time.Time) (fresh bool) {
	ahead := engineNow.Sub(now.Round(0))
	if c.known && ahead < c.Ahead-time.Minute {
		if c.behindSince.IsZero() {
			c.behindSince = now
		}
		if now.Sub(c.behindSince) < confirmAfter {
			return false
		}
	}
	c.Ahead, c.known, c.behindSince = ahead, true, time.Time{}
	return true
}
