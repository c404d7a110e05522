package check

import (
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// credential is a token or a session.
type credential struct {
	name      events.Actor
	project   events.ProjectName
	host      events.HostID
	expiresAt time.Time
}

// actor is a name under which changes are recorded. Tokens of several projects, or a person's sessions, share one.
type actor struct {
	held []*credential
	// endedAt is when the last of its other credentials stopped working.
	endedAt time.Time
}

const (
	// inFlight allows for a request that was admitted just before its token ended, and for the servers' clocks.
	inFlight = time.Hour
	// firstAdmin is the name of a server's own token, which is in no journal.
	firstAdmin events.Actor = "admin"
)

func (c *Checker) takeForCredential(event events.Event) {
	switch e := event.(type) {
	case *events.TokenCreated:
		c.createToken(e)
	case *events.TokenExpiring:
		on(c, "token", c.tokens, e.ID, func(*credential) {})
	case *events.TokenRevoked:
		c.end("token", c.tokens, e.ID)
	case *events.SessionStarted:
		// Each sign-in drops the sessions that have expired, with no event.
		for id, s := range c.sessions {
			if s.expiresAt.Before(c.at) {
				c.end("session", c.sessions, id)
			}
		}
		c.issue(c.sessions, e.ID, credential{name: own(e.By), expiresAt: e.ExpiresAt})
	case *events.SessionConfirmed:
		on(c, "session", c.sessions, e.ID, func(*credential) {})
	case *events.SessionEnded:
		c.end("session", c.sessions, e.ID)
	}
}

func (c *Checker) createToken(e *events.TokenCreated) {
	for _, t := range c.tokens {
		if c.rules >= 2 && t.project == e.Project && t.host == e.Host && strings.EqualFold(strings.TrimSpace(string(t.name)), strings.TrimSpace(string(e.Name))) {
			c.breaks(Credentials, "token %q takes the name of one that has not been revoked", e.Name)
			break
		}
	}
	c.issue(c.tokens, e.ID, credential{own(e.Name), own(e.Project), own(e.Host), e.ExpiresAt})
}

func (c *Checker) issue(all map[events.TokenID]*credential, id events.TokenID, issued credential) {
	if all[id] != nil {
		c.breaks(Credentials, "id %s is issued twice", id)
	}
	all[own(id)] = &issued
	// A sandbox acts as a host with no token in the journal, and may have the id of a host that was removed.
	if issued.host != "" || issued.name == firstAdmin {
		return
	}
	if c.actors[issued.name] == nil {
		c.actors[issued.name] = new(actor)
	}
	c.actors[issued.name].held = append(c.actors[issued.name].held, &issued)
}

func (c *Checker) end(kind string, all map[events.TokenID]*credential, id events.TokenID) {
	on(c, kind, all, id, func(ended *credential) {
		delete(all, id)
		if a := c.actors[ended.name]; a != nil {
			a.held = slices.DeleteFunc(a.held, func(held *credential) bool { return held == ended })
			a.endedAt = timing.Later(a.endedAt, timing.Earliest(ended.expiresAt, c.at))
		}
	})
}

// checkActor passes a name that no credential has had, since a snapshot does not hold those that have ended.
func (c *Checker) checkActor() {
	a := c.actors[c.about.By]
	if a == nil || c.rules < 2 {
		return
	}
	until := a.endedAt
	for _, held := range a.held {
		if held.expiresAt.IsZero() {
			return
		}
		until = timing.Later(until, held.expiresAt)
	}
	if c.at.Sub(until) > inFlight {
		c.breaks(Credentials, "%s acts, though its last token or session ended at %s", c.about.By, clock(until))
	}
}
