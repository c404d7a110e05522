package api

import (
	"bytes"
	"cmp"
	"net/http"
	"net/url"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() {
	handle(op.ListEndpoints, listEndpoints)
	handle(op.GetEndpoint, getEndpoint)
	handle(op.SaveEndpoint, func(c *call, in op.With[wire.SavePrecondition, events.EndpointSpec]) (wire.Endpoint, error) {
		return changeEndpoint(c, decide.SaveEndpoint{Project: c.Project, Spec: in.Body, Precondition: precondition(in.Query)})
	})
	handle(op.PublishEndpoint, func(c *call, in op.With[wire.PublishPrecondition, events.Route]) (wire.Endpoint, error) {
		return changeEndpoint(c, decide.PublishEndpoint{Project: c.Project, Route: in.Body, IfUpdatedAt: in.Query.UpdatedAt, IfVersion: in.Query.DraftVersion})
	})
	handle(op.DeleteEndpoint, func(c *call, removal wire.EndpointRemoval) (none, error) {
		return submitOnly(c, decide.DeleteDefinition{Project: c.Project, Target: events.Route(removal.RouteQuery).Target(), Force: removal.Force})
	})
	for _, route := range op.CallEndpoint {
		httpHandlers[route] = callEndpoint
	}
}

func callEndpoint(c *request) error {
	route := events.Route{Method: c.r.Method, Path: "/" + c.r.PathValue("path")}
	caller, err := c.callerOf(route)
	if err != nil {
		return err
	}
	inputs, wait, err := c.callInputs(route)
	if err != nil {
		return err
	}
	c.Run, err = submitRun(&c.call, decide.RunTarget{Project: c.Project, Target: route.Target(), Inputs: inputs, Caller: caller})
	if err != nil {
		return err
	}
	c.w.Header().Set("Location", c.Fill(op.GetRun.Pattern))
	if wait.Secs > 0 {
		// The run exists whatever becomes of the wait, and an error would invite a second call.
		if run, err := c.awaitRun(wait); err == nil && run.Status != events.Running {
			return writeJSON(c.w, http.StatusOK, op.JSON, new(view.Run(run)))
		}
	}
	return c.respond(&wire.Started{Request: c.Run})
}

func (c *request) callInputs(route events.Route) (inputs events.JSON, wait wire.RunWait, err error) {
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
	body = bytes.TrimSpace(body)
	if err != nil || len(query) == 0 {
		return events.JSON(body), wait, err
	}
	if len(body) > 0 {
		return "", wait, events.Problemf(events.Invalid, "inputs", "are in both the body and the query").Try("put them all in one")
	}
	named := map[string]string{}
	for name, values := range query {
		named[name] = values[0]
		if len(values) > 1 {
			return "", wait, events.Problemf(events.Invalid, "inputs", "%.80q is given twice", name).Try("send a list in a JSON body")
		}
	}
	specs, unread := readProject(&c.call, func(p *projections.Project) (events.InputSpecs, error) {
		plan, _ := p.Resolve(route.Target()) // The engine explains an endpoint that cannot be called.
		return wire.OrZero(plan).Inputs, nil
	})
	body, err = events.Marshal(named)
	return specs.FromText(events.JSON(body)), wait, cmp.Or(unread, err)
}

// endpointOf leaves the published plan out.
func endpointOf(p *projections.Project, e *projections.Endpoint) wire.Endpoint {
	draft, _ := p.Resolve(e.Spec.Target) // A target that is missing has no version.
	shown := wire.Endpoint{EndpointSpec: e.Spec, UpdatedAt: e.UpdatedAt, UpdatedBy: e.UpdatedBy, DraftVersion: wire.OrZero(draft).Version}
	if published := e.Published; published != nil {
		shown.Published = &wire.Publication{Target: published.Target, Version: published.Plan.Version, At: published.At, By: published.By}
	}
	return shown
}

// mostStepsResolved bounds the drafts that one page of endpoints works out under the state's lock.
const mostStepsResolved = 20 * events.MaxSteps

func listEndpoints(c *call, query wire.EndpointQuery) (wire.Page[wire.Endpoint], error) {
	return readProject(c, func(p *projections.Project) (page wire.Page[wire.Endpoint], _ error) {
		steps := 0
		for e := range p.EndpointsAfter(query.Cursor) {
			if query.Target != "" && e.Spec.Target.Name != query.Target {
				continue
			}
			if n := len(page.Items); n == pageSize(query.Paging) || steps >= mostStepsResolved {
				page.Next = projections.EndpointCursor(page.Items[n-1].Route)
				break
			}
			page.Items = append(page.Items, endpointOf(p, e))
			if e.Spec.Target.Kind == events.TargetWorkflow {
				steps += len(wire.OrZero(p.Workflows[events.SourceName(e.Spec.Target.Name)]).Steps)
			}
		}
		return page, nil
	})
}

func getEndpoint(c *call, query wire.RouteQuery) (wire.Endpoint, error) {
	route, err := events.Route(query).Normalize()
	if err != nil {
		return wire.Endpoint{}, err
	}
	return readProject(c, func(p *projections.Project) (wire.Endpoint, error) {
		e, err := existing(p.Endpoint(route), "endpoint", route.String())
		if err != nil {
			return wire.Endpoint{}, err
		}
		shown := endpointOf(p, e)
		if e.Published != nil {
			shown.Published.Plan = view.Plan(e.Published.Plan)
		}
		return shown, nil
	})
}

func changeEndpoint(c *call, command decide.Command[*projections.Endpoint]) (wire.Endpoint, error) {
	endpoint, err := submit(c, command)
	if err != nil {
		return wire.Endpoint{}, err
	}
	return afterChange(readProject(c, func(p *projections.Project) (wire.Endpoint, error) { return endpointOf(p, endpoint), nil }))
}
