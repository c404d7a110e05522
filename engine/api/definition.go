package api

import (
	"context"

	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() { addRoutes("Scripts and workflows", definitionRoutes) }

func definitionRoutes() []route {
	const script, workflow = "/projects/{project}/scripts/{folder}/{name}", "/projects/{project}/workflows/{folder}/{name}"
	deleteA := func(kind events.TargetKind) func(*call, wire.Removal) error {
		return func(c *call, removal wire.Removal) error {
			return c.DeleteDefinition(c.ctx, c.project(), events.Target{Kind: kind, Name: string(c.source())}, removal.Force)
		}
	}
	runA := func(kind events.TargetKind) func(*call, wire.RunOptions) (wire.Started, error) {
		return func(c *call, options wire.RunOptions) (wire.Started, error) {
			return c.StartRun(c.ctx, c.project(), wire.NewRun{Target: events.Target{Kind: kind, Name: string(c.source())}, RunOptions: options})
		}
	}
	return []route{
		list(on("listScripts", "GET /projects/{project}/scripts", viewer, "List scripts by name"),
			func(c *call, paging wire.Paging) (wire.Page[wire.Script], error) {
				return c.Scripts(c.ctx, c.project(), paging)
			}),
		show(on("getScript", "GET "+script, viewer, "Read a script"),
			func(c *call) (wire.Script, error) { return c.Script(c.ctx, c.project(), c.source()) }),
		exchange(on("saveScript", "PUT "+script, editor, "Create or replace a script"),
			func(c *call, condition wire.SavePrecondition, body wire.ScriptSource) (wire.Script, error) {
				return c.SaveScript(c.ctx, c.project(), c.source(), body.Source, condition)
			}),
		remove(on("deleteScript", "DELETE "+script, editor, "Delete a script"), deleteA(events.TargetScript)),
		write(on("runScript", "POST "+script+"/run", member, "Run a script by hand"), runA(events.TargetScript)),

		list(on("listWorkflows", "GET /projects/{project}/workflows", viewer, "List workflows by name"),
			func(c *call, paging wire.Paging) (wire.Page[wire.Workflow], error) {
				return c.Workflows(c.ctx, c.project(), paging)
			}),
		show(on("getWorkflow", "GET "+workflow, viewer, "Read a workflow"),
			func(c *call) (wire.Workflow, error) { return c.Workflow(c.ctx, c.project(), c.source()) }),
		exchange(on("saveWorkflow", "PUT "+workflow, editor, "Create or replace a workflow"),
			func(c *call, condition wire.SavePrecondition, spec events.WorkflowSpec) (wire.Workflow, error) {
				return c.SaveWorkflow(c.ctx, c.project(), c.source(), spec, condition)
			}),
		remove(on("deleteWorkflow", "DELETE "+workflow, editor, "Delete a workflow"), deleteA(events.TargetWorkflow)),
		write(on("runWorkflow", "POST "+workflow+"/run", member, "Run a workflow by hand"), runA(events.TargetWorkflow)),
	}
}

func (c *call) source() events.SourceName {
	return events.SourceName(c.r.PathValue("folder") + "/" + c.r.PathValue("name"))
}

func precondition(c wire.SavePrecondition) decide.Precondition {
	return decide.Precondition{IfUpdatedAt: c.UpdatedAt, IfAbsent: c.Absent}
}

// Scripts lists a project's scripts by name, without their text.
func (s *Session) Scripts(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Script], error) {
	page, err := lookInto(ctx, s, project, func(p *projections.Project) (wire.Page[wire.Script], error) {
		name := func(s *projections.Script) events.SourceName { return s.Name }
		return mapPage(pageInOrder(p.ScriptsAfter(events.SourceName(paging.Cursor)), paging, name), view.Script), nil
	})
	for i := range page.Items {
		page.Items[i].Source = ""
	}
	return page, err
}

// Script reads one script's draft.
func (s *Session) Script(ctx context.Context, project events.ProjectName, name events.SourceName) (wire.Script, error) {
	return lookInto(ctx, s, project, func(p *projections.Project) (wire.Script, error) {
		return viewed(view.Script)(existing(p.Scripts[name], "script", name))
	})
}

// SaveScript creates or replaces a script's draft.
func (s *Session) SaveScript(ctx context.Context, project events.ProjectName, name events.SourceName, source string, condition wire.SavePrecondition) (wire.Script, error) {
	return viewed(view.Script)(submit(ctx, s, project, events.RoleEditor, decide.SaveScript{Project: project, Name: name, Source: source, Precondition: precondition(condition)}))
}

func workflowOf(w *projections.Workflow) wire.Workflow {
	return wire.Workflow{Name: w.Name, Steps: w.Steps, StepCount: len(w.Steps), Version: w.Version, UpdatedAt: w.UpdatedAt, UpdatedBy: w.UpdatedBy}
}

// Workflows lists a project's workflows by name, without their steps.
func (s *Session) Workflows(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Workflow], error) {
	page, err := lookInto(ctx, s, project, func(p *projections.Project) (wire.Page[wire.Workflow], error) {
		name := func(w *projections.Workflow) events.SourceName { return w.Name }
		return mapPage(pageInOrder(p.WorkflowsAfter(events.SourceName(paging.Cursor)), paging, name), workflowOf), nil
	})
	for i := range page.Items {
		page.Items[i].Steps = nil
	}
	return page, err
}

// Workflow reads one workflow's draft.
func (s *Session) Workflow(ctx context.Context, project events.ProjectName, name events.SourceName) (wire.Workflow, error) {
	return lookInto(ctx, s, project, func(p *projections.Project) (wire.Workflow, error) {
		return viewed(workflowOf)(existing(p.Workflows[name], "workflow", name))
	})
}

// SaveWorkflow creates or replaces a workflow's draft.
func (s *Session) SaveWorkflow(ctx context.Context, project events.ProjectName, name events.SourceName, spec events.WorkflowSpec, condition wire.SavePrecondition) (wire.Workflow, error) {
	return viewed(workflowOf)(submit(ctx, s, project, events.RoleEditor, decide.SaveWorkflow{Project: project, Name: name, Spec: spec, Precondition: precondition(condition)}))
}

// DeleteDefinition deletes a script, workflow or endpoint. Unless forced, it refuses one that is in use.
func (s *Session) DeleteDefinition(ctx context.Context, project events.ProjectName, target events.Target, force bool) error {
	return onlyError(submit(ctx, s, project, events.RoleEditor, decide.DeleteDefinition{Project: project, Target: target, Force: force}))
}

func existing[T any, Name ~string](found *T, kind string, name Name) (*T, error) {
	if found == nil {
		return nil, decide.NotFound(kind, name)
	}
	return found, nil
}
