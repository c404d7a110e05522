package client

import (
	"context"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// EditSchedule changes what edit changes and keeps the rest. If someone else
// saves the schedule meanwhile, it calls edit again on their version.
func (c Operations) EditSchedule(ctx context.Context, project events.ProjectName, name events.ScheduleName, edit func(*events.ScheduleDraft) error) (wire.Schedule, error) {
	return retryOnConflict(func() (wire.Schedule, error) {
		current, err := c.Schedule(ctx, project, name)
		if err != nil {
			return wire.Schedule{}, err
		}
		draft := current.Draft()
		if err := edit(&draft); err != nil {
			return wire.Schedule{}, err
		}
		return Do(ctx, c, op.ReplaceSchedule, op.Path{Project: project, Schedule: name}, op.Both(wire.Precondition{UpdatedAt: current.UpdatedAt}, draft))
	})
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

// EditSandbox is EditSchedule for a sandbox.
func (c Operations) EditSandbox(ctx context.Context, id events.HostID, edit func(*events.SandboxSpec) error) (wire.Sandbox, error) {
	return retryOnConflict(func() (wire.Sandbox, error) {
		current, err := c.Sandbox(ctx, id)
		if err == nil {
			err = edit(&current.SandboxSpec)
		}
		if err != nil {
			return wire.Sandbox{}, err
		}
		return Do(ctx, c, op.ReplaceSandbox, op.Path{Host: id}, op.Both(wire.SandboxPrecondition{Version: current.Version}, current.SandboxSpec))
	})
}

// retryOnConflict repeats a read, an edit and a conditional save while others save in between.
func retryOnConflict[Out any](attempt func() (Out, error)) (Out, error) {
	for triesLeft := 10; ; triesLeft-- {
		if saved, err := attempt(); !wire.Is(err, events.Conflict) || triesLeft == 1 {
			return saved, err
		}
	}
}
