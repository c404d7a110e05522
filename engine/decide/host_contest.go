package decide

import (
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/projections"
)

// contestOver is how long a second daemon must be silent to count as gone.
const contestOver = 30 * time.Second

// contest is when a second daemon was first and last refused under a host's id.
type contest struct{ began, heardAt time.Time }

// noteRefusedDaemon records a contest once two daemons have spoken in turn, which a mere restart never shows.
func (e *Engine) noteRefusedDaemon(h *projections.Host, message *hostproto.HostMessage) {
	if h == nil || !h.Online || message.Ledger == h.Ledger && message.Boot == h.Boot {
		return
	}
	c := e.contactWith(h)
	if e.now.Sub(c.contest.heardAt) >= contestOver {
		c.contest.began = e.now
	}
	c.contest.heardAt = e.now
	if h.ContestedSince.IsZero() && c.heardAt.After(c.contest.began) && !message.Goodbye {
		e.emit(&events.HostContested{About: events.About{Host: h.ID}, Contested: true})
	}
}

// endContest follows each message from the daemon that holds the id.
func (e *Engine) endContest(h *projections.Host, c *contact) {
	switch {
	case h.ContestedSince.IsZero():
	case c.contest.heardAt.IsZero(): // This leader has only begun to listen.
		c.contest.heardAt = e.now
	case e.now.Sub(c.contest.heardAt) >= contestOver:
		e.emit(&events.HostContested{About: events.About{Host: h.ID}})
	}
}
