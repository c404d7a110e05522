package api

import (
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() {
	handle(op.ListScripts, listScripts)
	handle(op.GetScript, func(c *call, _ none) (wire.Script, error) {
		return readProject(c, func(p *projections.Project) (wire.Script, error) {
			return viewed(view.Script)(existing(p.Scripts[c.Source], "script", c.Source))
		})
	})
	handle(op.SaveScript, func(c *call, in op.With[wire.SavePrecondition, wire.ScriptSource]) (wire.Script, error) {
		return viewed(view.Script)(submit(c, decide.SaveScript{Project: c.Project, Name: c.Source, Source: in.Body.Source, Precondition: precondition(in.Query)}))
	})
	handle(op.DeleteScript, deleteSource(events.TargetScript))
	handle(op.RunScript, runSource(events.TargetScript))

	handle(op.ListWorkflows, listWorkflows)
	handle(op.GetWorkflow, func(c *call, _ none) (wire.Workflow, error) {
		return readProject(c, func(p *projections.Project) (wire.Workflow, error) {
			return viewed(workflowOf)(existing(p.Workflows[c.Source], "workflow", c.Source))
		})
	})
	handle(op.SaveWorkflow, func(c *call, in op.With[wire.SavePrecondition, events.WorkflowSpec]) (wire.Workflow, error) {
		return viewed(workflowOf)(submit(c, decide.SaveWorkflow{Project: c.Project, Name: c.Source, Spec: in.Body, Precondition: precondition(in.Query)}))
	})
	handle(op.DeleteWorkflow, deleteSource(events.TargetWorkflow))
	handle(op.RunWorkflow, runSource(events.TargetWorkflow))
}

func deleteSource(kind events.TargetKind) func(*call, wire.Removal) (none, error) {
	return func(c *call, removal wire.Removal) (none, error) {
		return submitOnly(c, decide.DeleteDefinition{Project: c.Project, Target: events.Target{Kind: kind, Name: string(c.Source)}, Force: removal.Force})
	}
}

func runSource(kind events.TargetKind) func(*call, wire.RunOptions) (wire.Started, error) {
	return func(c *call, options wire.RunOptions) (wire.Started, error) {
		return startRun(c, wire.NewRun{Target: events.Target{Kind: kind, Name: string(c.Source)}, RunOptions: options})
	}
}

func precondition(c wire.SavePrecondition) decide.Precondition {
	return decide.Precondition{IfUpdatedAt: c.UpdatedAt, IfAbsent: c.Absent}
}

func workflowOf(w *projections.Workflow) wire.Workflow {
	return wire.Workflow{Name: w.Name, Inputs: w.Inputs, FailFast: w.FailFast, Steps: w.Steps, StepCount: len(w.Steps), Version: w.Version, UpdatedAt: w.UpdatedAt, UpdatedBy: w.UpdatedBy}
}

func listScripts(c *call, paging wire.Paging) (wire.Page[wire.Script], error) {
	page, err := readProject(c, func(p *projections.Project) (wire.Page[wire.Script], error) {
		name := func(s *projections.Script) events.SourceName { return s.Name }
		return mapPage(pageInOrder(p.ScriptsAfter(events.SourceName(paging.Cursor)), paging, name), view.Script), nil
	})
	for i := range page.Items {
		page.Items[i].Source = ""
	}
	return page, err
}

func listWorkflows(c *call, paging wire.Paging) (wire.Page[wire.Workflow], error) {
	page, err := readProject(c, func(p *projections.Project) (wire.Page[wire.Workflow], error) {
		name := func(w *projections.Workflow) events.SourceName { return w.Name }
		return mapPage(pageInOrder(p.WorkflowsAfter(events.SourceName(paging.Cursor)), paging, name), workflowOf), nil
	})
	for i := range page.Items {
		page.Items[i].Inputs, page.Items[i].Steps = nil, nil
	}
	return page, err
}
