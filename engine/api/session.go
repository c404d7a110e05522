package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/auth"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Session is what one token may do. Open one for each request, so that a revoked token stops working,
// and Release it afterwards. It is not safe for concurrent use.
type Session struct {
	service *Service
	node    *node.Node
	token   events.Token
	held    map[*limit]func()
}

// Open checks a token.
func (s *Service) Open(ctx context.Context, secret string) (*Session, error) {
	token, err := s.node.Authenticate(ctx, secret)
	switch {
	case errors.Is(err, auth.ErrBadToken):
		return nil, badToken()
	case err != nil:
		return nil, err
	case token.Role == events.RoleHost:
		return nil, events.Problemf(events.Forbidden, "", "a host's join token cannot use the API").Try("use a project's token")
	}
	return &Session{service: s, node: s.node, token: token}, nil
}

func badToken() error {
	return events.Problemf(wire.Unauthenticated, "", "%v", auth.ErrBadToken).Try("check BELFRY_TOKEN, or ask an admin for a new token")
}

// WhoAmI describes the session's token.
func (s *Session) WhoAmI() wire.Identity {
	return wire.Identity{Token: s.token, ServerAdmin: s.IsServerAdmin()}
}

// IsServerAdmin reports whether the token is an admin of every project, and of the server.
func (s *Session) IsServerAdmin() bool {
	return s.token.Project == "" && s.token.Role == events.RoleAdmin
}

// Sees reports whether the token may read the project.
func (s *Session) Sees(project events.ProjectName) bool { return s.Has(project, events.RoleViewer) }

// Has reports whether the token has at least this role in the project. With no project, only a server admin has any.
func (s *Session) Has(project events.ProjectName, role events.Role) bool {
	return s.IsServerAdmin() || project != "" && s.token.Project == project && s.token.Role.Includes(role)
}

// May is Has with a refusal, which is the same whether or not the project exists.
func (s *Session) May(project events.ProjectName, role events.Role) error {
	switch {
	case s.Has(project, role):
		return nil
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
			if !s.node.Honours(s.token.ID) {
				cancel(badToken())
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

// Now is the server's time.
func (s *Session) Now() time.Time { return s.node.Now() }

// visible leaves out the projects that the token may not know of.
func (s *Session) visible(projects []events.ProjectName) []events.ProjectName {
	return slices.DeleteFunc(append([]events.ProjectName{}, projects...), func(p events.ProjectName) bool { return !s.Sees(p) })
}

// SignOut ends one of the token's console sessions on every server. It has no route.
func (s *Session) SignOut(ctx context.Context, session events.Digest, until time.Time) error {
	_, err := submit(&call{Session: s, ctx: ctx}, decide.SignOut{Project: s.token.Project, Session: session, Until: until})
	return err
}

// SignedOut reports whether a console session has been ended.
func (s *Session) SignedOut(ctx context.Context, session events.Digest) (ended bool, _ error) {
	err := s.node.Read(ctx, func(state *projections.State) { _, ended = state.SignedOut[session] })
	return ended, err
}
