package client

import (
	"cmp"
	"context"
	"strings"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Scripts lists a project's scripts by name, without their text.
func (c Operations) Scripts(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Script], error) {
	return Do(ctx, c, op.ListScripts, op.Path{Project: project}, paging)
}

// Script reads one script's draft.
func (c Operations) Script(ctx context.Context, project events.ProjectName, name events.SourceName) (wire.Script, error) {
	return Do(ctx, c, op.GetScript, op.Path{Project: project, Source: name}, none{})
}

// SaveScript creates or replaces a script's draft.
func (c Operations) SaveScript(ctx context.Context, project events.ProjectName, name events.SourceName, source string) (wire.Script, error) {
	return Do(ctx, c, op.SaveScript, op.Path{Project: project, Source: name}, op.Both(wire.SavePrecondition{}, wire.ScriptSource{Source: source}))
}

// DeleteScript leaves runs and publications with the copy they have. Unless forced, it refuses one that is in use.
func (c Operations) DeleteScript(ctx context.Context, project events.ProjectName, name events.SourceName, force bool) error {
	return errorOf(Do(ctx, c, op.DeleteScript, op.Path{Project: project, Source: name}, wire.Removal{Force: force}))
}

// Workflows lists a project's workflows by name, without their steps.
func (c Operations) Workflows(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Workflow], error) {
	return Do(ctx, c, op.ListWorkflows, op.Path{Project: project}, paging)
}

// Workflow reads one workflow's draft.
func (c Operations) Workflow(ctx context.Context, project events.ProjectName, name events.SourceName) (wire.Workflow, error) {
	return Do(ctx, c, op.GetWorkflow, op.Path{Project: project, Source: name}, none{})
}

// SaveWorkflow creates or replaces a workflow's draft.
func (c Operations) SaveWorkflow(ctx context.Context, project events.ProjectName, name events.SourceName, spec events.WorkflowSpec) (wire.Workflow, error) {
	return Do(ctx, c, op.SaveWorkflow, op.Path{Project: project, Source: name}, op.Both(wire.SavePrecondition{}, spec))
}

// DeleteWorkflow leaves runs and publications with the copy they have. Unless forced, it refuses one that is in use.
func (c Operations) DeleteWorkflow(ctx context.Context, project events.ProjectName, name events.SourceName, force bool) error {
	return errorOf(Do(ctx, c, op.DeleteWorkflow, op.Path{Project: project, Source: name}, wire.Removal{Force: force}))
}

// Endpoints lists a project's endpoints.
func (c Operations) Endpoints(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Endpoint], error) {
	return Do(ctx, c, op.ListEndpoints, op.Path{Project: project}, wire.EndpointQuery{Paging: paging})
}

// Endpoint reads one endpoint, with the steps and scripts that are published.
func (c Operations) Endpoint(ctx context.Context, project events.ProjectName, route events.Route) (wire.Endpoint, error) {
	return Do(ctx, c, op.GetEndpoint, op.Path{Project: project}, wire.RouteQuery(route))
}

// SaveEndpoint creates or replaces an endpoint's draft.
func (c Operations) SaveEndpoint(ctx context.Context, project events.ProjectName, spec events.EndpointSpec) (wire.Endpoint, error) {
	return Do(ctx, c, op.SaveEndpoint, op.Path{Project: project}, op.Both(wire.SavePrecondition{}, spec))
}

// EditEndpoint is EditSchedule for an endpoint's draft, which it creates if there is none.
func (c Operations) EditEndpoint(ctx context.Context, project events.ProjectName, route events.Route, edit func(spec *events.EndpointSpec, exists bool) error) (wire.Endpoint, error) {
	return retryOnConflict(func() (wire.Endpoint, error) {
		current, err := c.Endpoint(ctx, project, route)
		if err != nil && !wire.Is(err, events.NotFound) {
			return wire.Endpoint{}, err
		}
		current.Route = route
		if err := edit(&current.EndpointSpec, err == nil); err != nil {
			return wire.Endpoint{}, err
		}
		return Do(ctx, c, op.SaveEndpoint, op.Path{Project: project}, op.Both(wire.AsRead(current.UpdatedAt), current.EndpointSpec))
	})
}

// PublishEndpoint freezes what the endpoint's target is now.
func (c Operations) PublishEndpoint(ctx context.Context, project events.ProjectName, route events.Route) (wire.Endpoint, error) {
	return Do(ctx, c, op.PublishEndpoint, op.Path{Project: project}, route)
}

// DeleteEndpoint removes the draft and the publication. Unless forced, it refuses one that is in use.
func (c Operations) DeleteEndpoint(ctx context.Context, project events.ProjectName, route events.Route, force bool) error {
	return errorOf(Do(ctx, c, op.DeleteEndpoint, op.Path{Project: project}, wire.EndpointRemoval{RouteQuery: wire.RouteQuery(route), Removal: wire.Removal{Force: force}}))
}

// CallEndpoint starts a run of a published endpoint.
func (c *Client) CallEndpoint(ctx context.Context, project events.ProjectName, route events.Route, inputs events.JSON) (wire.Started, error) {
	route, err := route.Normalize()
	if err != nil {
		return wire.Started{}, err
	}
	path := op.Path{Project: project}.Fill(strings.TrimSuffix(op.CallEndpoint[route.Method].Pattern, "/{path...}")) + route.Path
	response, err := c.send(ctx, request{method: route.Method, path: path, body: []byte(cmp.Or(inputs, events.EmptyObject)), effects: true})
	var started wire.Started
	if err == nil {
		err = readAnswer(response, &started)
	}
	return started, err
}

// Export reads every definition in a project as it was at one moment.
func (c Operations) Export(ctx context.Context, project events.ProjectName) (events.Export, error) {
	return Do(ctx, c, op.Export, op.Path{Project: project}, none{})
}

// Push makes all of the changes or none.
func (c Operations) Push(ctx context.Context, project events.ProjectName, changes []events.Change) error {
	return errorOf(Do(ctx, c, op.Push, op.Path{Project: project}, wire.Push{Changes: changes}))
}

// PreviewPush says what Push would refuse or bring about, and changes nothing.
func (c Operations) PreviewPush(ctx context.Context, project events.ProjectName, changes []events.Change) (events.PushPreview, error) {
	return Do(ctx, c, op.PreviewPush, op.Path{Project: project}, wire.Push{Changes: changes})
}
