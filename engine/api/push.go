package api

import (
	"context"
	"net/http"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() { addRoutes("Projects as files", pushRoutes) }

func pushRoutes() []route {
	preview := on("previewPush", "POST /projects/{project}/push/preview", viewer, "Check a push, and see its next due times and hosts")
	push := on("push", "POST /projects/{project}/push", member, "Make a set of changes, all or none. Each takes the role that it would alone")
	// The braces around the changes need a little room too.
	preview.maxBody, push.maxBody, push.status = events.MaxPushBytes+1024, events.MaxPushBytes+1024, http.StatusNoContent
	return []route{
		show(on("export", "GET /projects/{project}/export", viewer, "Read all of a project's definitions at one moment"),
			func(c *call) (events.Export, error) { return c.Export(c.ctx, c.project()) }),
		write(preview, func(c *call, body wire.Push) (events.PushPreview, error) {
			return c.PreviewPush(c.ctx, c.project(), body.Changes)
		}),
		handle(push, func(c *call, _ none, body wire.Push) error {
			err := c.Push(c.ctx, c.project(), body.Changes)
			if err == nil {
				c.w.WriteHeader(push.status)
			}
			return err
		}),
	}
}

// Export reads every definition in a project.
func (s *Session) Export(ctx context.Context, project events.ProjectName) (events.Export, error) {
	zone := s.node.Status().DefaultZone
	export, err := lookInto(ctx, s, project, func(p *projections.Project) (events.Export, error) {
		return p.Export(zone), nil
	})
	export.AddVersions()
	return export, err
}

// PreviewPush changes nothing, so a viewer's token is enough to check for drift.
func (s *Session) PreviewPush(ctx context.Context, project events.ProjectName, changes []events.Change) (events.PushPreview, error) {
	if _, err := s.projectID(ctx, project); err != nil {
		return events.PushPreview{}, err
	}
	push := decide.CheckPush(changes, s.node.Status().DefaultZone, s.Now())
	return look(ctx, s, func(state *projections.State) (events.PushPreview, error) {
		return push.Preview(state, state.Projects[project]), nil
	})
}

// Push makes all of the changes or none.
func (s *Session) Push(ctx context.Context, project events.ProjectName, changes []events.Change) error {
	for _, change := range changes {
		if err := s.May(project, roleToChange(change.Kind)); err != nil {
			return events.Within(events.Clip(change.String()), err)
		}
	}
	return onlyError(submit(ctx, s, project, events.RoleMember, decide.Push{Project: project, Changes: changes}))
}

func roleToChange(kind events.ItemKind) events.Role {
	switch kind {
	case events.ItemSchedule:
		return events.RoleMember
	case events.ItemSettings:
		return events.RoleAdmin
	}
	return events.RoleEditor
}
