package check

import (
	"time"

	"github.com/belfry/belfry/events"
)

// takeForAlert checks that an alert is kept from its sinks only by a silence that is in force, and that no silence runs out early.
// A journal that was trimmed may begin within a silence, so one that is not known proves nothing.
func (c *Checker) takeForAlert(event events.Event) {
	switch e := event.(type) {
	case *events.AlertsSilenced:
		if c.silenceEnds == nil {
			c.silenceEnds = map[events.SilenceID]time.Time{}
		}
		c.silenceEnds[own(e.Silence.ID)] = e.Silence.Until
	case *events.AlertsUnsilenced:
		if end, known := c.silenceEnds[e.ID]; known {
			if e.By == "" && c.at.Before(end) {
				c.breaks(Coherent, "silence %s ran out before its end at %s", e.ID, clock(end))
			}
			c.silenceEnds[e.ID] = time.Time{}
		}
	case *events.AlertRaised:
		if end, known := c.silenceEnds[e.Silence]; known && !c.at.Before(end) {
			c.breaks(Coherent, "an alert was kept back by silence %s, which had ended", e.Silence)
		}
		if e.Silence != "" && len(e.To) > 0 {
			c.breaks(Coherent, "an alert was sent in spite of silence %s", e.Silence)
		}
	}
}
