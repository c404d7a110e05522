package uplink

import "time"

// doubt is how long orders must agree that the engine's clock is further behind before they are believed.
const doubt = 3 * time.Second

// Clock estimates the engine's clock from its orders.
//
// An order that lay in a buffer while the machine slept looks just like one from a clock that was set back, and
// believing it would start stale work. Stale orders come all at once, so only a difference that lasts is taken.
type Clock struct {
	// Ahead is the engine's clock less the host's.
	Ahead time.Duration

	known    bool
	doubting time.Time
	// promptest holds the order that was least delayed on its way, in this stretch of doubt and in the last.
	promptest [2]reading
	stretch   time.Time
}

// reading is the engine's time in an order, and the host's when it came.
type reading struct{ engine, host time.Time }

func (r reading) engineAt(now time.Time) time.Time { return r.engine.Add(now.Sub(r.host)) }

// Until is how long the engine's clock needs to reach a time. Orders take a while to arrive, so it errs long.
func (c *Clock) Until(engineTime, now time.Time) time.Duration {
	return min(engineTime.Sub(c.promptest[0].engineAt(now)), engineTime.Sub(c.promptest[1].engineAt(now)))
}

func (c *Clock) keepIfPrompt(latest reading) {
	switch age := latest.host.Sub(c.stretch); {
	case age < 0 || age >= 2*doubt:
		c.promptest, c.stretch = [2]reading{latest, latest}, latest.host
	case age >= doubt:
		c.promptest, c.stretch = [2]reading{latest, c.promptest[0]}, latest.host
	case latest.engine.After(c.promptest[0].engineAt(latest.host)):
		c.promptest[0] = latest
	}
}

// Observe takes the time in an order, and reports whether the order seems fresh.
func (c *Clock) Observe(engineNow, now time.Time) (fresh bool) {
	ahead := engineNow.Sub(now.Round(0))
	if c.known && ahead < c.Ahead-time.Minute {
		if c.doubting.IsZero() {
			c.doubting = now
		}
		if now.Sub(c.doubting) < doubt {
			return false
		}
	}
	c.Ahead, c.known, c.doubting = ahead, true, time.Time{}
	c.keepIfPrompt(reading{engineNow, now})
	return true
}
