package api

import (
	"bytes"
	"context"
	"net/http"
	"net/url"
	"reflect"
	"strings"

	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() { addRoutes("Endpoints", endpointRoutes) }

func endpointRoutes() []route {
	const all = "/projects/{project}/endpoints"
	routes := []route{
		list(on("listEndpoints", "GET "+all, viewer, "List endpoints by path"),
			func(c *call, paging wire.Paging) (wire.Page[wire.Endpoint], error) {
				return c.Endpoints(c.ctx, c.project(), paging)
			}),
		read(on("getEndpoint", "GET "+all+"/show", viewer, "Read an endpoint, with the steps and scripts that are published"),
			func(c *call, route wire.RouteQuery) (wire.Endpoint, error) {
				return c.Endpoint(c.ctx, c.project(), events.Route(route))
			}),
		exchange(on("saveEndpoint", "PUT "+all, editor, "Create or replace an endpoint's draft; its roles apply at once"),
			func(c *call, condition wire.SavePrecondition, spec events.EndpointSpec) (wire.Endpoint, error) {
				return c.SaveEndpoint(c.ctx, c.project(), spec, condition)
			}),
		write(on("publishEndpoint", "POST "+all+"/publish", editor, "Freeze what an endpoint's target is now"),
			func(c *call, route events.Route) (wire.Endpoint, error) {
				return c.PublishEndpoint(c.ctx, c.project(), route)
			}),
		remove(on("deleteEndpoint", "DELETE "+all, editor, "Delete an endpoint and its publication"),
			func(c *call, removal wire.EndpointRemoval) error {
				return c.DeleteDefinition(c.ctx, c.project(), events.Route(removal.RouteQuery).Target(), removal.Force)
			}),
	}
	for _, method := range methods {
		r := on("callEndpoint"+method[:1]+strings.ToLower(method[1:]), method+" /projects/{project}/call/{path...}", viewer,
			"Run a published endpoint whose roles admit the token; the JSON body, or else the query, is its inputs").
			or(http.StatusOK, "The run finished within wait_secs", reflect.TypeFor[wire.Run]())
		r.status, r.query, r.answer, r.serve = http.StatusAccepted, reflect.TypeFor[wire.RunWait](), reflect.TypeFor[wire.Started](), (*call).callEndpoint
		if method != http.MethodGet && method != http.MethodDelete {
			r.body = reflect.TypeFor[events.JSON]()
		}
		routes = append(routes, r)
	}
	return routes
}

func (c *call) callEndpoint() error {
	inputs, wait, err := c.callInputs()
	if err != nil {
		return err
	}
	started, err := c.CallEndpoint(c.ctx, c.project(), events.Route{Method: c.r.Method, Path: "/" + c.r.PathValue("path")}, inputs)
	if err != nil {
		return err
	}
	c.w.Header().Set("Location", "/projects/"+string(c.project())+"/runs/"+string(started.Request))
	if wait.Secs > 0 {
		// The run exists whatever becomes of the wait, and an error would invite a second call.
		if run, err := c.AwaitRun(c.ctx, c.project(), started.Request, wait); err == nil && run.Status != events.Running {
			return respond(c, http.StatusOK, run, nil)
		}
	}
	return respond(c, http.StatusAccepted, started, nil)
}

func (c *call) callInputs() (inputs events.JSON, wait wire.RunWait, err error) {
	const waitParameter = "wait_secs"
	query, err := parseQuery(c.r.URL.RawQuery)
	if err == nil {
		err = decodeQuery(url.Values{waitParameter: query[waitParameter]}.Encode(), &wait)
	}
	if err != nil {
		return "", wait, err
	}
	query.Del(waitParameter)
	body, err := c.readBody()
	if body = bytes.TrimSpace(body); err != nil || len(query) == 0 {
		return events.JSON(body), wait, err
	}
	if len(body) > 0 {
		return "", wait, events.Problemf(events.Invalid, "inputs", "are in both the body and the query").Try("put them all in one")
	}
	named := map[string]string{}
	for name, values := range query {
		if named[name] = values[0]; len(values) > 1 {
			return "", wait, events.Problemf(events.Invalid, "inputs", "%.80q is given twice", name).Try("send a list in a JSON body")
		}
	}
	body, err = events.Marshal(named)
	return events.JSON(body), wait, err
}

// endpointOf leaves the published plan out.
func endpointOf(e *projections.Endpoint, draft events.Digest) wire.Endpoint {
	shown := wire.Endpoint{EndpointSpec: e.Spec, UpdatedAt: e.UpdatedAt, UpdatedBy: e.UpdatedBy, DraftVersion: draft}
	if published := e.Published; published != nil {
		shown.Published = &wire.Publication{Target: published.Target, Version: published.Plan.Version, At: published.At, By: published.By}
	}
	return shown
}

func draftVersion(p *projections.Project, e *projections.Endpoint) events.Digest {
	plan, _ := p.Resolve(e.Spec.Target) // A target that is missing has no version.
	return wire.OrZero(plan).Version
}

// Endpoints lists a project's endpoints by path.
func (s *Session) Endpoints(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Endpoint], error) {
	return lookInto(ctx, s, project, func(p *projections.Project) (wire.Page[wire.Endpoint], error) {
		page := pageInOrder(p.EndpointsAfter(paging.Cursor), paging, func(e *projections.Endpoint) string { return projections.EndpointCursor(e.Spec.Route) })
		return mapPage(page, func(e *projections.Endpoint) wire.Endpoint { return endpointOf(e, draftVersion(p, e)) }), nil
	})
}

// EndpointsOf lists a page's worth of the endpoints whose drafts have this target.
func (s *Session) EndpointsOf(ctx context.Context, project events.ProjectName, target events.Target) ([]wire.Endpoint, error) {
	return lookInto(ctx, s, project, func(p *projections.Project) (found []wire.Endpoint, _ error) {
		for e := range p.EndpointsAfter("") {
			if e.Spec.Target == target && len(found) < wire.MaxPage {
				found = append(found, endpointOf(e, draftVersion(p, e)))
			}
		}
		return found, nil
	})
}

// Endpoint reads one endpoint, with the steps and scripts that are published.
func (s *Session) Endpoint(ctx context.Context, project events.ProjectName, route events.Route) (wire.Endpoint, error) {
	return lookInto(ctx, s, project, func(p *projections.Project) (wire.Endpoint, error) {
		route, err := route.Normalize()
		if err != nil {
			return wire.Endpoint{}, err
		}
		return viewed(func(e *projections.Endpoint) wire.Endpoint {
			shown := endpointOf(e, draftVersion(p, e))
			if e.Published != nil {
				shown.Published.Plan = view.Plan(e.Published.Plan)
			}
			return shown
		})(existing(p.Endpoint(route), "endpoint", route.String()))
	})
}

// SaveEndpoint creates or replaces an endpoint's draft.
func (s *Session) SaveEndpoint(ctx context.Context, project events.ProjectName, spec events.EndpointSpec, condition wire.SavePrecondition) (wire.Endpoint, error) {
	return s.changeEndpoint(ctx, project, decide.SaveEndpoint{Project: project, Spec: spec, Precondition: precondition(condition)})
}

// PublishEndpoint freezes what the endpoint's target is now.
func (s *Session) PublishEndpoint(ctx context.Context, project events.ProjectName, route events.Route) (wire.Endpoint, error) {
	return s.changeEndpoint(ctx, project, decide.PublishEndpoint{Project: project, Route: route})
}

func (s *Session) changeEndpoint(ctx context.Context, project events.ProjectName, command decide.Command[*projections.Endpoint]) (wire.Endpoint, error) {
	endpoint, err := submit(ctx, s, project, events.RoleEditor, command)
	if err != nil {
		return wire.Endpoint{}, err
	}
	return afterChange(lookInto(ctx, s, project, func(p *projections.Project) (wire.Endpoint, error) {
		return endpointOf(endpoint, draftVersion(p, endpoint)), nil
	}))
}

// CallEndpoint starts a run of a published endpoint whose roles admit the token.
func (s *Session) CallEndpoint(ctx context.Context, project events.ProjectName, route events.Route, inputs events.JSON) (wire.Started, error) {
	return started(submit(ctx, s, project, events.RoleViewer, decide.RunTarget{Project: project, Target: route.Target(), Inputs: inputs, Caller: s.token.Role}))
}
