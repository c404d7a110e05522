package projections

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/words"
)

// Session is a person's sign-in, with what it takes to ask the provider again.
type Session struct {
	events.Session
	Refresh string `json:"refresh,omitempty"`
}

// Session returns the session with this id, or nil.
func (s *State) Session(id events.TokenID) *Session {
	for _, session := range s.Sessions {
		if session.ID == id {
			return session
		}
	}
	return nil
}

func (s *Session) confirm(c events.Confirmation) {
	s.Rights, s.ValidUntil, s.Refresh = c.Rights, c.ValidUntil, c.Refresh
}

func (a applying) applyToCredentials(event events.Event) {
	switch e := event.(type) {
	case *events.TokenCreated:
		a.Tokens[e.Hash] = &events.Token{
			ID: e.ID, Name: e.Name, Role: e.Role, Project: e.Project, Host: e.Host, Only: e.Only, CreatedAt: a.at, CreatedBy: e.By, ExpiresAt: e.ExpiresAt,
		}
	case *events.TokensUsed:
		for _, token := range a.Tokens {
			token.LastUsedAt = timing.Later(token.LastUsedAt, e.LastUsed[token.ID])
		}
	case *events.TokenExpiring:
		for _, token := range a.Tokens {
			if token.ID == e.ID {
				token.WarnedAt = a.at
			}
		}
	case *events.TokenSignedOut:
		if a.SignedOut == nil {
			a.SignedOut = map[events.Digest]time.Time{}
		}
		maps.DeleteFunc(a.SignedOut, func(_ events.Digest, until time.Time) bool { return until.Before(a.at) })
		a.SignedOut[e.Session] = e.Until
	case *events.TokenRevoked:
		maps.DeleteFunc(a.Tokens, func(_ events.TokenHash, t *events.Token) bool { return t.ID == e.ID })
	case *events.SessionStarted:
		if a.Sessions == nil {
			a.Sessions = map[events.TokenHash]*Session{}
		}
		maps.DeleteFunc(a.Sessions, func(_ events.TokenHash, s *Session) bool { return s.ExpiresAt.Before(a.at) })
		a.Sessions[e.Hash] = &Session{Session: events.Session{ID: e.ID, Name: e.By, Subject: e.Subject, StartedAt: a.at, ExpiresAt: e.ExpiresAt}}
		a.Sessions[e.Hash].confirm(e.Confirmation)
	case *events.SessionConfirmed:
		if session := a.Session(e.ID); session != nil {
			session.confirm(e.Confirmation)
		}
	case *events.SessionEnded:
		maps.DeleteFunc(a.Sessions, func(_ events.TokenHash, s *Session) bool { return s.ID == e.ID })
		if len(a.Sessions) == 0 {
			a.Sessions = nil // As a snapshot would load it.
		}
	}
}

// What a token can need of its admins.
const (
	NeedTokenExpiring events.NeedKind = "token_expiring"
	NeedTokenExpired  events.NeedKind = "token_expired"
)

// TokenNeeds lists, soonest first, the tokens that are about to expire or just have, in the projects that the caller manages.
func (s *State) TokenNeeds(now time.Time, manages func(events.ProjectName) bool) (needs []events.Need) {
	var tokens []*events.Token
	for _, t := range s.Tokens {
		// One that was meant to last an hour is not worth a week of reminders.
		if t.Expiring(now) && manages(t.Project) && now.Sub(t.ExpiresAt) < min(needKept, t.ExpiresAt.Sub(t.CreatedAt)+time.Hour) {
			tokens = append(tokens, t)
		}
	}
	slices.SortFunc(tokens, func(a, b *events.Token) int { return cmp.Or(a.ExpiresAt.Compare(b.ExpiresAt), cmp.Compare(a.ID, b.ID)) })
	for _, t := range tokens {
		scope := "--server-admin"
		if t.Project != "" {
			scope = "--project " + string(t.Project)
		}
		need := events.Need{
			Kind: NeedTokenExpiring, About: events.About{Project: t.Project}, Since: timing.Later(t.CreatedAt, t.ExpiresAt.Add(-events.ExpiryWarning)),
			Message: fmt.Sprintf("token %s expires at %s", t.Name, words.Clock(t.ExpiresAt)),
			Remedy:  fmt.Sprintf("give its holder a new token, then `belfry token revoke %s %s`", words.ShortID(t.ID), scope),
		}
		if t.Expired(now) {
			need.Kind, need.Since, need.Message = NeedTokenExpired, t.ExpiresAt, fmt.Sprintf("token %s expired at %s", t.Name, words.Clock(t.ExpiresAt))
		}
		needs = append(needs, need)
	}
	return needs
}
