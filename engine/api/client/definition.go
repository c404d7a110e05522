package client

import (
	"cmp"
	"context"
	"net/http"
	"strings"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Scripts lists a project's scripts by name, without their text.
func (c *Client) Scripts(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Script], error) {
	return list[wire.Script](ctx, c, projectPath(project)+"/scripts", paging)
}

// Script reads one script's draft.
func (c *Client) Script(ctx context.Context, project events.ProjectName, name events.SourceName) (wire.Script, error) {
	return get[wire.Script](ctx, c, sourcePath(project, "scripts", name), none{})
}

// SaveScript creates or replaces a script's draft.
func (c *Client) SaveScript(ctx context.Context, project events.ProjectName, name events.SourceName, source string) (wire.Script, error) {
	return write[wire.Script](ctx, c, http.MethodPut, sourcePath(project, "scripts", name), wire.ScriptSource{Source: source})
}

// DeleteScript leaves runs and publications with the copy they have. Unless forced, it refuses one that is in use.
func (c *Client) DeleteScript(ctx context.Context, project events.ProjectName, name events.SourceName, force bool) error {
	return remove(ctx, c, sourcePath(project, "scripts", name), wire.Removal{Force: force})
}

// Workflows lists a project's workflows by name, without their steps.
func (c *Client) Workflows(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Workflow], error) {
	return list[wire.Workflow](ctx, c, projectPath(project)+"/workflows", paging)
}

// Workflow reads one workflow's draft.
func (c *Client) Workflow(ctx context.Context, project events.ProjectName, name events.SourceName) (wire.Workflow, error) {
	return get[wire.Workflow](ctx, c, sourcePath(project, "workflows", name), none{})
}

// SaveWorkflow creates or replaces a workflow's draft.
func (c *Client) SaveWorkflow(ctx context.Context, project events.ProjectName, name events.SourceName, spec events.WorkflowSpec) (wire.Workflow, error) {
	return write[wire.Workflow](ctx, c, http.MethodPut, sourcePath(project, "workflows", name), spec)
}

// DeleteWorkflow leaves runs and publications with the copy they have. Unless forced, it refuses one that is in use.
func (c *Client) DeleteWorkflow(ctx context.Context, project events.ProjectName, name events.SourceName, force bool) error {
	return remove(ctx, c, sourcePath(project, "workflows", name), wire.Removal{Force: force})
}

// Endpoints lists a project's endpoints.
func (c *Client) Endpoints(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Endpoint], error) {
	return list[wire.Endpoint](ctx, c, projectPath(project)+"/endpoints", paging)
}

// Endpoint reads one endpoint, with the steps and scripts that are published.
func (c *Client) Endpoint(ctx context.Context, project events.ProjectName, route events.Route) (wire.Endpoint, error) {
	return get[wire.Endpoint](ctx, c, projectPath(project)+"/endpoints/show", wire.RouteQuery(route))
}

// SaveEndpoint creates or replaces an endpoint's draft.
func (c *Client) SaveEndpoint(ctx context.Context, project events.ProjectName, spec events.EndpointSpec) (wire.Endpoint, error) {
	return write[wire.Endpoint](ctx, c, http.MethodPut, projectPath(project)+"/endpoints", spec)
}

// EditEndpoint is EditSchedule for an endpoint's draft, which it creates if there is none.
func (c *Client) EditEndpoint(ctx context.Context, project events.ProjectName, route events.Route, edit func(spec *events.EndpointSpec, exists bool) error) (wire.Endpoint, error) {
	return untilUnrivalled(func() (wire.Endpoint, error) {
		current, err := c.Endpoint(ctx, project, route)
		if err != nil && !wire.Is(err, events.NotFound) {
			return wire.Endpoint{}, err
		}
		current.Route = route
		if err := edit(&current.EndpointSpec, err == nil); err != nil {
			return wire.Endpoint{}, err
		}
		return writeWith[wire.Endpoint](ctx, c, http.MethodPut, projectPath(project)+"/endpoints", wire.AsRead(current.UpdatedAt), current.EndpointSpec)
	})
}

// PublishEndpoint freezes what the endpoint's target is now.
func (c *Client) PublishEndpoint(ctx context.Context, project events.ProjectName, route events.Route) (wire.Endpoint, error) {
	return post[wire.Endpoint](ctx, c, projectPath(project)+"/endpoints/publish", route)
}

// DeleteEndpoint removes the draft and the publication. Unless forced, it refuses one that is in use.
func (c *Client) DeleteEndpoint(ctx context.Context, project events.ProjectName, route events.Route, force bool) error {
	return remove(ctx, c, projectPath(project)+"/endpoints", wire.EndpointRemoval{RouteQuery: wire.RouteQuery(route), Removal: wire.Removal{Force: force}})
}

// CallEndpoint starts a run of a published endpoint.
func (c *Client) CallEndpoint(ctx context.Context, project events.ProjectName, route events.Route, inputs events.JSON) (wire.Started, error) {
	route, err := route.Normalize()
	if err != nil {
		return wire.Started{}, err
	}
	started, _, err := exchange[wire.Started](ctx, c, request{
		method: route.Method, path: projectPath(project) + "/call" + route.Path, body: []byte(cmp.Or(inputs, events.EmptyObject)), effects: true,
	})
	return started, err
}

func sourcePath(project events.ProjectName, kind string, name events.SourceName) string {
	folder, file, _ := strings.Cut(string(name), "/")
	return projectPath(project) + "/" + kind + "/" + segment(folder) + "/" + segment(file)
}
