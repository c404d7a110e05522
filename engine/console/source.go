package console

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// source is the draft of a script or a workflow, as text.
type source struct {
	Kind      events.TargetKind
	Name      events.SourceName
	Text      string
	Version   events.Digest
	UpdatedAt time.Time
	UpdatedBy events.Actor
	Graph     *graph
	Inputs    []*field
	Endpoints []wire.Endpoint
}

// sourceKind is all that differs between the pages of scripts and those of workflows.
type sourceKind struct {
	kind    events.TargetKind
	starter string
	read    func(*visit, events.SourceName) (source, error)
	write   func(v *visit, name events.SourceName, text string, condition wire.SavePrecondition) error
	remove  func(client.Operations, context.Context, events.ProjectName, events.SourceName, bool) error
}

var scripts = sourceKind{
	kind: events.TargetScript, remove: client.Operations.DeleteScript, starter: "#!/bin/sh\nset -eu\n\necho \"Due at $BELFRY_DUE_AT\"\n",
	read: func(v *visit, name events.SourceName) (source, error) {
		script, err := v.api.Script(v.ctx, v.project, name)
		return source{Text: script.Source, Version: script.Version, UpdatedAt: script.UpdatedAt, UpdatedBy: script.UpdatedBy}, err
	},
	write: func(v *visit, name events.SourceName, text string, condition wire.SavePrecondition) error {
		return errorOf(client.Do(v.ctx, v.api, op.SaveScript, op.Path{Project: v.project, Source: name}, op.Both(condition, wire.ScriptSource{Source: text})))
	},
}

var workflows = sourceKind{
	kind: events.TargetWorkflow, remove: client.Operations.DeleteWorkflow, starter: "steps:\n  - id: build\n    profile: build\n  - id: deploy\n    needs: [build]\n    profile: deploy\n",
	read: func(v *visit, name events.SourceName) (source, error) {
		workflow, noWorkflow := v.api.Workflow(v.ctx, v.project, name)
		// The text is read second, so a save cannot replace a version newer than the one shown.
		written, err := v.api.WorkflowText(v.ctx, v.project, name)
		var nodes []graphNode
		for _, step := range workflow.Steps {
			nodes = append(nodes, graphNode{ID: step.ID, Needs: step.Needs, Detail: step.Runs()})
		}
		return source{Text: written.Text, Version: workflow.Version, UpdatedAt: workflow.UpdatedAt, UpdatedBy: workflow.UpdatedBy, Graph: layOut(nodes), Inputs: inputFields(workflow.Inputs)},
			cmp.Or(noWorkflow, err)
	},
	write: func(v *visit, name events.SourceName, text string, condition wire.SavePrecondition) error {
		return errorOf(client.Do(v.ctx, v.api, op.SaveWorkflowText, op.Path{Project: v.project, Source: name}, op.Both(condition, wire.WorkflowText{Text: text})))
	},
}

func (v *visit) scripts() error   { return renderList(v, "scripts", "Scripts", v.api.Scripts) }
func (v *visit) workflows() error { return renderList(v, "workflows", "Workflows", v.api.Workflows) }

// sourceName is empty on the page for a new one.
func (v *visit) sourceName() events.SourceName {
	if v.r.PathValue("file") == "" {
		return ""
	}
	return events.SourceName(v.r.PathValue("folder") + "/" + v.r.PathValue("file"))
}

func (k sourceKind) target(name events.SourceName) events.Target {
	return events.Target{Kind: k.kind, Name: string(name)}
}

func (k sourceKind) load(v *visit, name events.SourceName) (source, error) {
	draft, err := k.read(v, name)
	draft.Kind, draft.Name = k.kind, name
	return draft, err
}

func (k sourceKind) show(v *visit) error {
	draft, noDraft := k.load(v, v.sourceName())
	endpoints, noEndpoints := client.Do(v.ctx, v.api, op.ListEndpoints, op.Path{Project: v.project}, wire.EndpointQuery{Target: string(draft.Name)})
	if err := cmp.Or(noDraft, noEndpoints); err != nil {
		return err
	}
	draft.Endpoints = slices.DeleteFunc(endpoints.Items, func(e wire.Endpoint) bool { return e.Target.Kind != k.kind })
	return v.render("source", string(draft.Name), draft)
}

func (k sourceKind) edit(v *visit) error {
	if v.sourceName() == "" {
		return v.renderForm(events.RoleEditor, "source-editor", "New "+string(k.kind), source{Kind: k.kind, Text: k.starter})
	}
	draft, err := k.load(v, v.sourceName())
	if err != nil {
		return err
	}
	return v.renderForm(events.RoleEditor, "source-editor", "Edit "+string(draft.Name), draft)
}

// save refuses to replace a draft that the form did not start from.
func (k sourceKind) save(v *visit) error {
	name := cmp.Or(v.sourceName(), textOf[events.SourceName](v.form, "name"))
	if err := cmp.Or(v.session.May(v.project, events.RoleEditor), events.Within("name", name.Check())); err != nil {
		return err
	}
	err := k.write(v, name, v.form.values.Get("source"), v.asOpened())
	if problem, refused := errors.AsType[*events.Problem](err); refused && problem.Field == "text" {
		problem.Field = "source"
	}
	return v.done(v.explainConflict(err, "name"), "Saved "+string(name), targetPath(k.target(name)))
}

// asOpened holds while what an editor saves is as it was when the editor was opened.
func (v *visit) asOpened() wire.SavePrecondition { return wire.AsRead(v.form.exact("updated_at")) }

// explainConflict words a refusal by asOpened for a form, in which nameField names something new.
func (v *visit) explainConflict(err error, nameField string) error {
	problem, refused := errors.AsType[*events.Problem](err)
	switch {
	case !refused || problem.Kind != events.Conflict:
		return err
	case v.asOpened().Absent:
		return events.Within(nameField, problem)
	}
	return problem.Try("copy what you typed, and open the editor again")
}

func (k sourceKind) drive(v *visit) error {
	target := k.target(v.sourceName())
	switch v.r.PathValue("verb") {
	case "run":
		inputs := v.api.TypeInputs(v.ctx, v.project, target, v.form.inputs())
		return v.started(v.api.StartRun(v.ctx, v.project, wire.NewRun{Target: target, RunOptions: wire.RunOptions{Inputs: inputs}}))
	case "delete":
		return v.done(explainInUse(k.remove(v.api, v.ctx, v.project, v.sourceName(), false)), "Deleted "+target.Name, string(k.kind)+"s")
	}
	return v.noPage()
}

// explainInUse words the refusal of a delete for a page, which cannot force one.
func explainInUse(err error) error {
	if problem, refused := errors.AsType[*events.Problem](err); refused && problem.Kind == events.Conflict {
		return problem.Try("change or delete that first")
	}
	return err
}
