package api

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

type none = op.None

// call is one use of an operation. Its Session is nil if the operation is open to anyone.
type call struct {
	*Session
	*op.Route
	op.Path
	// in and out point to values of the operation's types.
	in, out  any
	progress func(wire.Progress)
	ctx      context.Context
	// projectID is that of the path's project.
	projectID events.ProjectID
	// idempotencyKey is the Idempotency-Key header, and keyScope the method and path that it applies to.
	idempotencyKey, keyScope string
}

func (s *Session) newCall(ctx context.Context, asked op.Call) *call {
	return &call{Session: s, Route: asked.Route, Path: asked.Path, in: asked.In, out: asked.Out, progress: asked.Progress, ctx: ctx}
}

// request is a call that came over HTTP.
type request struct {
	call
	service *Service
	w       http.ResponseWriter
	r       *http.Request
}

// Each operation has a handler in one of these.
var (
	handlers       = map[*op.Route]func(*call) error{}
	streamHandlers = map[*op.Route]func(*call, *stream) error{}
	// httpHandlers read their own input and write their own answer.
	httpHandlers = map[*op.Route]func(*request) error{}
)

// handle sets an operation's handler. That runs only if the token has the declared access and the path's project exists.
func handle[In, Out any](o op.Operation[In, Out], handler func(*call, In) (Out, error)) {
	handlers[o.Route] = func(c *call) (err error) {
		*c.out.(*Out), err = handler(c, *c.in.(*In))
		if problem, refused := errors.AsType[*events.Problem](err); refused && strings.Contains(problem.Remedy, "`") {
			named := *problem
			named.Remedy = words.InProject(problem.Remedy, c.Project)
			return &named
		}
		return err
	}
}

// handleStream is handle for an answer that is written bit by bit.
func handleStream[In any](o op.Operation[In, none], limit *limit, handler func(*call, In, *stream) error) {
	streamHandlers[o.Route] = func(c *call, out *stream) error {
		if err := c.reserve(c.ctx, c.Project, limit, 1); err != nil {
			return err
		}
		return handler(c, *c.in.(*In), out)
	}
}

// Perform makes a call as the API would. It is a client.Operations.
func (s *Session) Perform(ctx context.Context, asked op.Call) error {
	c := s.newCall(ctx, asked)
	if err := c.authorize(); err != nil {
		return err
	}
	return c.run()
}

// authorize checks the operation's declared access.
func (c *call) authorize() (err error) {
	switch role := events.Role(c.Access); {
	case c.token.Only != nil:
		return c.authorizeNarrow()
	case c.Access == op.AnyToken:
		return nil
	case c.Access == op.ServerAdmin:
		return c.May("", events.RoleAdmin)
	case strings.Contains(c.Pattern, "{hostId}"):
		_, err = readHost(c, func(h *projections.Host) (none, error) {
			if role == events.RoleViewer {
				return none{}, nil
			}
			return none{}, c.mayInAll(h.Projects, role)
		})
	default:
		if err = c.May(c.Project, role); err == nil {
			c.projectID, err = c.findProject(c.Project)
		}
	}
	return err
}

func (c *call) run() (err error) {
	if c.Large {
		err = c.reserveMemory(1)
	} else if c.Slow {
		err = c.reserve(c.ctx, c.Project, journalReaders, 1)
	}
	// A large body can take an hour to arrive, and its token may have ended meanwhile.
	if err == nil && c.Session != nil && c.Method != http.MethodGet {
		err = c.recheck(c.ctx)
	}
	if err != nil {
		return err
	}
	return handlers[c.Route](c)
}

// findProject also checks that the token may read the project.
func (c *call) findProject(project events.ProjectName) (events.ProjectID, error) {
	if err := c.May(project, events.RoleViewer); err != nil {
		return "", err
	}
	if id, known := c.service.projectIDs.Load(project); known {
		return id.(events.ProjectID), nil
	}
	return read(c, func(state *projections.State) (events.ProjectID, error) {
		p, err := existing(state.Projects[project], "project", project)
		if err != nil {
			return "", err
		}
		c.service.projectIDs.Store(p.Name, p.ID)
		return p.ID, nil
	})
}

// submit has the engine decide a command in the token's name.
func submit[R any](c *call, command decide.Command[R]) (R, error) {
	answer, err := node.Submit(c.ctx, c.node, c.token.Name, command)
	if errors.Is(err, context.Canceled) {
		err = node.ErrOutcomeUnknown
	}
	return answer, err
}

// submitOnly is submit for an operation with no answer.
func submitOnly[R any](c *call, command decide.Command[R]) (none, error) {
	_, err := submit(c, command)
	return none{}, err
}

// submitAndRead answers with a read of what the command changed.
func submitAndRead[R, Out any](c *call, command decide.Command[R], get func(*call, none) (Out, error)) (nothing Out, _ error) {
	if _, err := submit(c, command); err != nil {
		return nothing, err
	}
	return afterChange(get(c, none{}))
}

// afterChange keeps a failure to read back what was changed from inviting a repeat of the change.
func afterChange[View any](view View, err error) (View, error) {
	if _, refused := errors.AsType[*events.Problem](err); err != nil && !refused {
		err = events.Problemf(wire.OutcomeUnknown, "", "the change was recorded, but cannot be read back: %v", err).Try("do not repeat it")
	}
	return view, err
}

// read copies something out of the state. Nothing fires meanwhile, so copyOut must be brief.
func read[T any](c *call, copyOut func(*projections.State) (T, error)) (copied T, err error) {
	if failed := c.node.Read(c.ctx, func(state *projections.State) { copied, err = copyOut(state) }); failed != nil {
		return copied, failed
	}
	return copied, err
}

// readProject is read for the path's project.
func readProject[T any](c *call, copyOut func(*projections.Project) (T, error)) (T, error) {
	return read(c, func(state *projections.State) (nothing T, _ error) {
		if p := state.Projects[c.Project]; p.Exists() {
			return copyOut(p)
		}
		return nothing, decide.NotFound("project", c.Project)
	})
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

// checkFilter refuses a value that would match nothing.
func checkFilter[S ~string](name string, value S, allowed ...S) error {
	if value == "" || slices.Contains(allowed, value) {
		return nil
	}
	return events.Problemf(events.Invalid, name, "%.80q is not a known value", value).Try("use one of %s", strings.Trim(fmt.Sprint(allowed), "[]"))
}

func existing[T any, Name ~string](found *T, kind string, name Name) (*T, error) {
	if found == nil {
		return nil, decide.NotFound(kind, name)
	}
	return found, nil
}
