package decide

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// CreateToken records the hash of a token that the caller made. With no project it is a server admin's.
type CreateToken struct {
	Project events.ProjectName
	Name    events.Actor
	Role    events.Role
	Hash    events.TokenHash
	// ExpiresInSecs is nil for a token that lasts until it is revoked.
	ExpiresInSecs *int
	// Only is nil for a token that may do all that its role does.
	Only *[]events.Scope
}

func (c CreateToken) decide(e *Engine) (events.Token, error) {
	if err := c.check(e); err != nil {
		return events.Token{}, err
	}
	created := &events.TokenCreated{About: events.About{Project: c.Project, By: e.by}, Name: c.Name, Role: c.Role, Hash: c.Hash}
	if c.ExpiresInSecs != nil {
		created.ExpiresAt = e.now.Add(time.Duration(*c.ExpiresInSecs) * time.Second)
	}
	if c.Only != nil {
		only, err := resolveScopes(e.state.Projects[c.Project], *c.Only)
		if err != nil {
			return events.Token{}, err
		}
		created.Only = only
	}
	// An expired token gives up its name.
	e.revoke(c.namesake)
	return e.issueToken(created), nil
}

func (c CreateToken) namesake(t *events.Token) bool {
	return t.Project == c.Project && strings.EqualFold(strings.TrimSpace(string(t.Name)), strings.TrimSpace(string(c.Name)))
}

func (c CreateToken) check(e *Engine) error {
	err := cmp.Or(events.Within("name", c.Name.Check()), events.Within("role", c.Role.Check()))
	switch secs := c.ExpiresInSecs; {
	case err != nil:
		return err
	case secs != nil && (*secs < 1 || *secs > events.MaxTokenSecs):
		return events.Problemf(events.Invalid, "expires_in_secs", "%d is outside 1 second to 10 years", *secs).Try("leave it out for a token that lasts until it is revoked")
	case c.Project != "" && !e.state.Projects[c.Project].Exists():
		return NotFound("project", c.Project)
	case c.Project == "" && c.Role != events.RoleAdmin:
		return events.Problemf(events.Invalid, "role", "a token with no project is a server admin's").Try("give it the role admin, or a project")
	case c.Project == "" && c.Only != nil:
		return events.Problemf(events.Invalid, "only", "a server admin's token cannot be narrowed").Try("create it in the project")
	}
	for _, token := range e.state.Tokens {
		if c.namesake(token) && !token.Expired(e.now) {
			return events.Problemf(events.Conflict, "name", "a token is called %q already", c.Name).Try("choose another name, or revoke that one first")
		}
	}
	return nil
}

// resolveScopes spells each scope in full, and refuses one that names nothing. A path alone stands for each endpoint that has it.
func resolveScopes(p *projections.Project, asked []events.Scope) (scopes []events.Scope, _ error) {
	if len(asked) == 0 || len(asked) > events.MaxListItems {
		return nil, events.Problemf(events.Invalid, "only", "has %d items, and must have 1 to %d", len(asked), events.MaxListItems).
			Try("leave it out for a token that may do all that its role does")
	}
	for i, scope := range asked {
		before := len(scopes)
		if name, is := scope.Schedule(); is && p.Schedule(name) != nil {
			scopes = append(scopes, scope)
		}
		route, is := scope.Endpoint()
		for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
			if each := (events.Route{Method: method, Path: route.Path}); is && cmp.Or(route.Method, method) == method && p.Endpoint(each) != nil {
				scopes = append(scopes, each.Scope())
			}
		}
		if len(scopes) == before {
			return nil, events.Problemf(events.Invalid, fmt.Sprintf("only[%d]", i), "%.80q names no schedule or endpoint of project %s", scope, p.Name).
				Try("create that first, and write it like schedule:backup or endpoint:POST /deploy")
		}
	}
	slices.Sort(scopes)
	return slices.Compact(scopes), nil
}

func (e *Engine) issueToken(created *events.TokenCreated) events.Token {
	created.ID = freshID[events.TokenID](e)
	e.emit(created)
	return *e.state.Tokens[created.Hash]
}

// NoteTokenUses records when a server last saw each of some tokens.
type NoteTokenUses struct{ LastUsed map[events.TokenID]time.Time }

func (c NoteTokenUses) decide(e *Engine) (Done, error) {
	news := map[events.TokenID]time.Time{}
	for _, token := range e.state.Tokens {
		if at := c.LastUsed[token.ID]; at.After(token.LastUsedAt) {
			news[token.ID] = at.UTC()
		}
	}
	if len(news) > 0 {
		e.emit(&events.TokensUsed{LastUsed: news})
	}
	return Done{}, nil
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

func (e *Engine) tokensByID(matches func(*events.Token) bool) (tokens []*events.Token) {
	for _, token := range e.state.Tokens {
		if matches(token) {
			tokens = append(tokens, token)
		}
	}
	slices.SortFunc(tokens, func(a, b *events.Token) int { return cmp.Compare(a.ID, b.ID) })
	return tokens
}

func (e *Engine) revoke(matches func(*events.Token) bool) int {
	tokens := e.tokensByID(matches)
	for _, t := range tokens {
		e.emit(&events.TokenRevoked{About: events.About{Project: t.Project, Host: t.Host, By: e.by}, ID: t.ID, Name: t.Name})
	}
	return len(tokens)
}

// WarnOfExpiry raises an alert for each token that has entered its last week.
type WarnOfExpiry struct{}

func (WarnOfExpiry) decide(e *Engine) (Done, error) {
	for _, t := range e.tokensByID(func(t *events.Token) bool { return t.NeedsWarning(e.now) }) {
		about := events.About{Project: t.Project}
		e.emit(&events.TokenExpiring{About: about, ID: t.ID, Name: t.Name})
		e.raise(about, events.Alert{
			Kind: events.AlertTokenExpiring, AlertDetails: events.AlertDetails{Subject: "token " + string(t.ID)},
			Message: fmt.Sprintf("token %s stops working at %s; give its holder a new one", t.Name, words.Clock(t.ExpiresAt)),
		})
	}
	return Done{}, nil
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
