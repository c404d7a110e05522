package api

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Session is what one token may do. Open one for each request, so that a revoked token stops working.
type Session struct {
	service *Service
	node    *node.Node
	token   projections.Token
}

// Open checks a token.
func (s *Service) Open(ctx context.Context, secret string) (*Session, error) {
	token, err := s.node.Authenticate(ctx, secret)
	switch {
	case errors.Is(err, node.ErrBadToken):
		return nil, badToken()
	case err != nil:
		return nil, err
	case token.Role == events.RoleHost:
		return nil, events.Problemf(events.Forbidden, "", "a host's join token cannot use the API").Try("use a project's token")
	}
	return &Session{s, s.node, token}, nil
}

func badToken() error {
	return events.Problemf(wire.Unauthenticated, "", "%v", node.ErrBadToken).Try("check BELFRY_TOKEN, or ask an admin for a new token")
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

func (s *Session) mustBeServerAdmin() error { return s.May("", events.RoleAdmin) }

// WhileValid returns a context that ends when the token is revoked or the node stops.
func (s *Session) WhileValid(ctx context.Context) (context.Context, context.CancelFunc) {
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

// Changed returns a channel that is closed at the next commit. Call it before reading, and no change is missed.
func (s *Session) Changed() <-chan struct{} {
	_, changed := s.node.Changed()
	return changed
}

// submit has the engine decide a command, if the token has the role in the project.
func submit[R any](ctx context.Context, s *Session, project events.ProjectName, role events.Role, command decide.Command[R]) (R, error) {
	if err := s.May(project, role); err != nil {
		var nothing R
		return nothing, err
	}
	return submitAs(ctx, s, command)
}

// submitAs is for a command that the caller has found the token may send.
func submitAs[R any](ctx context.Context, s *Session, command decide.Command[R]) (R, error) {
	answer, err := node.Submit(ctx, s.node, s.token.Name, command)
	if errors.Is(err, context.Canceled) {
		err = node.ErrOutcomeUnknown
	}
	return answer, err
}

// look copies something out of the state. Nothing fires meanwhile.
func look[T any](ctx context.Context, s *Session, copyOut func(*projections.State) (T, error)) (copied T, err error) {
	if failed := s.node.Read(ctx, func(state *projections.State) { copied, err = copyOut(state) }); failed != nil {
		return copied, failed
	}
	return copied, err
}

// lookInto is look for a project that the token may read.
func lookInto[T any](ctx context.Context, s *Session, project events.ProjectName, copyOut func(*projections.Project) (T, error)) (nothing T, err error) {
	if err := s.May(project, events.RoleViewer); err != nil {
		return nothing, err
	}
	return look(ctx, s, func(state *projections.State) (T, error) {
		if p := state.Projects[project]; p != nil {
			return copyOut(p)
		}
		return nothing, decide.NotFound("project", project)
	})
}

// projectID also checks that the project exists and that the token may read it.
func (s *Session) projectID(ctx context.Context, project events.ProjectName) (events.ProjectID, error) {
	if id, known := s.service.projectIDs.Load(project); known {
		return id.(events.ProjectID), s.May(project, events.RoleViewer)
	}
	return lookInto(ctx, s, project, func(p *projections.Project) (events.ProjectID, error) {
		s.service.projectIDs.Store(p.Name, p.ID)
		return p.ID, nil
	})
}

// visible leaves out the projects that the token may not know of.
func (s *Session) visible(projects []events.ProjectName) []events.ProjectName {
	return slices.DeleteFunc(append([]events.ProjectName{}, projects...), func(p events.ProjectName) bool { return !s.Sees(p) })
}

// viewed turns a command's answer into its view, unless there is an error to pass on.
func viewed[R, View any](view func(R) View) func(R, error) (View, error) {
	return func(answer R, err error) (nothing View, _ error) {
		if err != nil {
			return nothing, err
		}
		return view(answer), nil
	}
}

// onlyError drops the answer of a command that has nothing to say.
func onlyError[R any](_ R, err error) error { return err }

// checkFilter refuses a value that would match nothing.
func checkFilter[S ~string](name string, value S, allowed ...S) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return events.Problemf(events.Invalid, name, "%.80q is not a known value", value).Try("use one of %s", strings.Trim(fmt.Sprint(allowed), "[]"))
}

// afterChange keeps a failure to read back what was changed from inviting a repeat of the change.
func afterChange[View any](view View, err error) (View, error) {
	if _, refused := errors.AsType[*events.Problem](err); err != nil && !refused {
		err = events.Problemf(wire.OutcomeUnknown, "", "the change was recorded, but cannot be read back: %v", err).Try("do not repeat it")
	}
	return view, err
}
