package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

const (
	// SessionLife is how long a sign-in lasts at most.
	SessionLife = 14 * 24 * time.Hour
	// mostSessions is how many one person keeps. A further one ends the oldest.
	mostSessions = 50
	// claimLife outlasts a check with the provider.
	claimLife = 30 * time.Second
)

// Vouched is what the identity provider has just said of a person, and how long that is believed.
type Vouched struct {
	Rights  events.Rights
	Refresh string
	ForSecs int
}

func (v Vouched) at(now time.Time) events.Confirmation {
	return events.Confirmation{Rights: v.Rights, Refresh: v.Refresh, ValidUntil: now.Add(time.Duration(v.ForSecs) * time.Second)}
}

// StartSession signs in the person who sends it.
type StartSession struct {
	Subject string
	Hash    events.TokenHash
	Vouched Vouched
}

func (c StartSession) decide(e *Engine) (events.Session, error) {
	var own []*projections.Session
	for _, session := range e.state.Sessions {
		if session.Subject == c.Subject {
			own = append(own, session)
		}
	}
	slices.SortFunc(own, func(a, b *projections.Session) int {
		return cmp.Or(a.StartedAt.Compare(b.StartedAt), cmp.Compare(a.ID, b.ID))
	})
	if len(own) >= mostSessions {
		e.emit(&events.SessionEnded{ID: own[0].ID, Name: own[0].Name, Reason: fmt.Sprintf("it was the oldest of %d", mostSessions)})
	}
	e.emit(&events.SessionStarted{
		About: events.About{By: e.by}, ID: freshID[events.TokenID](e), Subject: c.Subject, Hash: c.Hash,
		ExpiresAt: e.now.Add(SessionLife), Confirmation: c.Vouched.at(e.now),
	})
	return e.state.Sessions[c.Hash].Session, nil
}

// ClaimSession answers true to just one of those who would ask the provider about a session, since a provider
// may take a second use of a refresh token for theft. A claim records nothing, and ends with the leader's term.
type ClaimSession struct {
	ID events.TokenID
	// ValidUntil is what the sender has seen. Release gives the claim up instead.
	ValidUntil time.Time
	Release    bool
}

func (c ClaimSession) decide(e *Engine) (bool, error) {
	maps.DeleteFunc(e.sessionClaims, func(id events.TokenID, until time.Time) bool { return e.reached(until) || c.Release && id == c.ID })
	_, taken := e.sessionClaims[c.ID]
	if session := e.state.Session(c.ID); c.Release || taken || session == nil || !session.ValidUntil.Equal(c.ValidUntil) {
		return false, nil
	}
	if e.sessionClaims == nil {
		e.sessionClaims = map[events.TokenID]time.Time{}
	}
	e.sessionClaims[c.ID] = e.now.Add(claimLife)
	return true, nil
}

// ConfirmSession records the provider's answer to a claim.
type ConfirmSession struct {
	ID      events.TokenID
	Vouched Vouched
}

func (c ConfirmSession) decide(e *Engine) (events.Session, error) {
	delete(e.sessionClaims, c.ID)
	session := e.state.Session(c.ID)
	if session == nil {
		return events.Session{}, NotFound("session", c.ID)
	}
	e.emit(&events.SessionConfirmed{About: events.About{By: e.by}, ID: c.ID, Confirmation: c.Vouched.at(e.now)})
	return session.Session, nil
}

// EndSession signs a person out of one session.
type EndSession struct {
	ID     events.TokenID
	Reason string
}

func (c EndSession) decide(e *Engine) (Done, error) {
	session := e.state.Session(c.ID)
	if session == nil {
		return Done{}, NotFound("session", c.ID)
	}
	e.emit(&events.SessionEnded{About: events.About{By: e.by}, ID: c.ID, Name: session.Name, Reason: c.Reason})
	return Done{}, nil
}
