package decide

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

// CreateToken records the hash of a token that the caller made. With no project it is a server admin's.
type CreateToken struct {
	Project events.ProjectName
	Name    events.Actor
	Role    events.Role
	Hash    events.TokenHash
}

func (c CreateToken) decide(e *Engine) (events.Token, error) {
	err := cmp.Or(events.Within("name", c.Name.Check()), events.Within("role", c.Role.Check()))
	switch {
	case err != nil:
	case c.Project != "":
		_, err = e.project(c.Project)
	case c.Role != events.RoleAdmin:
		err = events.Problemf(events.Invalid, "role", "a token with no project is a server admin's").Try("give it the role admin, or a project")
	}
	if err != nil {
		return events.Token{}, err
	}
	return e.issueToken(events.About{Project: c.Project, By: e.by}, c.Name, c.Role, c.Hash), nil
}

func (e *Engine) issueToken(about events.About, name events.Actor, role events.Role, hash events.TokenHash) events.Token {
	e.emit(&events.TokenCreated{About: about, ID: freshID[events.TokenID](e), Name: name, Role: role, Hash: hash})
	return *e.state.Tokens[hash]
}

// RevokeToken revokes one of a project's tokens, or with no project, any token.
type RevokeToken struct {
	Project events.ProjectName
	ID      events.TokenID
}

func (c RevokeToken) decide(e *Engine) (Done, error) {
	if e.revoke(func(t *events.Token) bool { return t.ID == c.ID && (c.Project == "" || t.Project == c.Project) }) == 0 {
		return Done{}, NotFound("token", c.ID)
	}
	return Done{}, nil
}

func (e *Engine) revoke(matches func(*events.Token) bool) int {
	var tokens []*events.Token
	for _, token := range e.state.Tokens {
		if matches(token) {
			tokens = append(tokens, token)
		}
	}
	slices.SortFunc(tokens, func(a, b *events.Token) int { return cmp.Compare(a.ID, b.ID) })
	for _, t := range tokens {
		e.emit(&events.TokenRevoked{About: events.About{Project: t.Project, Host: t.Host, By: e.by}, ID: t.ID, Name: t.Name})
	}
	return len(tokens)
}

// SignOut ends a console session that would last until the given time. Project is that of its token.
type SignOut struct {
	Project events.ProjectName
	Session events.Digest
	Until   time.Time
}

func (c SignOut) decide(e *Engine) (Done, error) {
	if _, ended := e.state.SignedOut[c.Session]; !ended {
		e.emit(&events.TokenSignedOut{About: events.About{Project: c.Project, By: e.by}, Session: c.Session, Until: c.Until.UTC()})
	}
	return Done{}, nil
}
