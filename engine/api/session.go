package api

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/auth"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/signin"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Session is what one token may do. Open one for each request, so that a revoked token stops working,
// and Release it afterwards. It is not safe for concurrent use.
type Session struct {
	service *Service
	node    *node.Node
	// token stands in for a person too, with their first project and no role. Ask RoleIn for that.
	token events.Token
	// roles are empty for a narrow token, so that it passes no check but those in only.go.
	roles events.Roles
	// personSecret is set for a person's session.
	personSecret string
	held         map[*limit]func()
	// Origin is the scheme and host by which the caller reached the server.
	Origin string
}

// Open checks a token, or the secret of a person's session.
func (s *Service) Open(ctx context.Context, secret string) (*Session, error) {
	if signin.IsSession(secret) {
		return s.openForPerson(ctx, secret)
	}
	token, err := s.node.Authenticate(ctx, secret)
	switch {
	case errors.Is(err, auth.ErrBadToken):
		return nil, badToken(err)
	case err != nil:
		return nil, err
	case token.Role == events.RoleHost:
		return nil, events.Problemf(events.Forbidden, "", "a host's join token cannot use the API").Try("use a project's token")
	}
	session := &Session{service: s, node: s.node, token: token}
	if token.Only == nil {
		session.roles = events.Roles{token.Project: token.Role}
	}
	return session, nil
}

func (s *Service) openForPerson(ctx context.Context, secret string) (*Session, error) {
	person, err := s.config.People.Authenticate(ctx, secret)
	if err != nil {
		return nil, err
	}
	token := events.Token{ID: person.ID, Name: person.Name, CreatedAt: person.StartedAt, ExpiresAt: person.ExpiresAt}
	switch {
	case person.ServerAdmin:
		token.Role = events.RoleAdmin
	case person.Roles.In(events.DefaultProject) != "":
		token.Project = events.DefaultProject
	default:
		token.Project = slices.Min(slices.Collect(maps.Keys(person.Roles)))
	}
	return &Session{service: s, node: s.node, token: token, roles: person.Roles, personSecret: secret}, nil
}

// IsPerson reports whether the caller signed in through the identity provider.
func (s *Session) IsPerson() bool { return s.personSecret != "" }

func badToken(why error) error {
	return events.Problemf(wire.Unauthenticated, "", "%v", why).Try("check BELFRY_TOKEN, or ask an admin for a new token")
}

// WhoAmI describes the session's token.
func (s *Session) WhoAmI() wire.Identity {
	me := wire.Identity{Token: s.token, ServerAdmin: s.IsServerAdmin()}
	if s.IsPerson() {
		me.Role, me.Roles = s.RoleIn(me.Project), s.roles
	}
	return me
}

// IsServerAdmin reports whether the token is an admin of every project, and of the server.
func (s *Session) IsServerAdmin() bool {
	return s.token.Project == "" && s.token.Role == events.RoleAdmin
}

// Sees reports whether the token may read the project.
func (s *Session) Sees(project events.ProjectName) bool { return s.Has(project, events.RoleViewer) }

// Has reports whether the token has at least this role in the project. With no project, only a server admin has any.
func (s *Session) Has(project events.ProjectName, role events.Role) bool {
	held := s.RoleIn(project)
	return held != "" && held.Includes(role)
}

// RoleIn is the caller's role in a project, or empty for none.
func (s *Session) RoleIn(project events.ProjectName) events.Role {
	if s.IsServerAdmin() {
		return events.RoleAdmin
	}
	return s.roles.In(project)
}

// May is Has with a refusal, which is the same whether or not the project exists.
func (s *Session) May(project events.ProjectName, role events.Role) error {
	switch {
	case s.Has(project, role):
		return nil
	case s.token.Only != nil:
		return s.tooNarrow()
	case s.IsPerson() && project != "":
		return events.Problemf(events.Forbidden, "", "this takes the role %s in the project, and you are %s", role, events.Rights{Roles: s.roles}).
			Try("ask to be added to a group that has it")
	case project == "":
		return events.Problemf(events.Forbidden, "", "only a server admin may do this").Try("use a server admin's token")
	case project != s.token.Project:
		return events.Problemf(events.Forbidden, "", "the token is for project %s alone", s.token.Project).Try("name that project, or use another token")
	}
	return events.Problemf(events.Forbidden, "", "this takes the role %s, and the token has %s", role, s.token.Role).Try("ask an admin of the project for such a token")
}

// whileValid returns a context that ends when the token is revoked or the node stops.
func (s *Session) whileValid(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	go func() {
		for {
			revoked := s.node.Revoked()
			if err := s.recheck(ctx); err != nil {
				cancel(err)
			}
			select {
			case <-revoked:
			case <-s.node.Done():
				cancel(fmt.Errorf("%w: it is stopping", node.ErrUnavailable))
			case <-ctx.Done():
			}
			if ctx.Err() != nil {
				return
			}
		}
	}()
	return ctx, func() { cancel(nil) }
}

// recheck refuses if the caller no longer has the rights that the session was opened with.
func (s *Session) recheck(ctx context.Context) error {
	switch {
	case s.IsPerson():
		person, err := s.service.config.People.Authenticate(ctx, s.personSecret)
		if err == nil && !person.Equal(events.Rights{ServerAdmin: s.IsServerAdmin(), Roles: s.roles}) {
			return events.Problemf(wire.Unavailable, "", "your roles have changed").Try("try again")
		}
		return err
	case s.token.Expired(s.Now()):
		return badToken(auth.ExpiredError{At: s.token.ExpiresAt})
	case !s.node.Honours(s.token.ID):
		return badToken(auth.ErrBadToken)
	}
	return nil
}

// Now is the server's time.
func (s *Session) Now() time.Time { return s.node.Now() }

// visible leaves out the projects that the token may not know of.
func (s *Session) visible(projects []events.ProjectName) []events.ProjectName {
	return slices.DeleteFunc(append([]events.ProjectName{}, projects...), func(p events.ProjectName) bool { return !s.Sees(p) })
}

// SignOut ends one of the token's console sessions on every server. It has no route.
func (s *Session) SignOut(ctx context.Context, session events.Digest, until time.Time) error {
	if s.IsPerson() {
		_, err := signOut(&call{Session: s, ctx: ctx}, none{})
		return err
	}
	_, err := submit(&call{Session: s, ctx: ctx}, decide.SignOut{Project: s.token.Project, Session: session, Until: until})
	return err
}

// SignedOut reports whether a console session has been ended.
func (s *Session) SignedOut(ctx context.Context, session events.Digest) (ended bool, _ error) {
	err := s.node.Read(ctx, func(state *projections.State) { _, ended = state.SignedOut[session] })
	return ended, err
}
