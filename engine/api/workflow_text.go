package api

import (
	"errors"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
	"github.com/belfry/belfry/projections"
)

func init() {
	handle(op.GetWorkflowText, getWorkflowText)
	handle(op.SaveWorkflowText, saveWorkflowText)
}

func getWorkflowText(c *call, _ none) (wire.WorkflowText, error) {
	// A version of a workflow never changes, so it can be read outside the state's lock.
	workflow, err := readProject(c, func(p *projections.Project) (*projections.Workflow, error) {
		return existing(p.Workflows[c.Source], "workflow", c.Source)
	})
	if err != nil {
		return wire.WorkflowText{}, err
	}
	text, err := view.WorkflowText(workflow)
	return wire.WorkflowText{Text: text}, err
}

func saveWorkflowText(c *call, in op.With[wire.SavePrecondition, wire.WorkflowText]) (wire.Workflow, error) {
	save := decide.SaveWorkflow{Project: c.Project, Name: c.Source, Precondition: precondition(in.Query)}
	text, err := userfile.Text("workflow", []byte(in.Body.Text))
	var file *userfile.File
	if err == nil {
		file, err = userfile.Parse("workflow", text, &save.Spec)
	}
	if err != nil {
		return wire.Workflow{}, events.Problemf(events.Invalid, "text", "%v", err).Try("correct that line")
	}
	// Sending back what was read records nothing, even if the workflow was never saved as text.
	if current, _ := getWorkflowText(c, none{}); current.Text != string(text) {
		save.Text = string(text)
	}
	saved, err := viewed(workflowOf)(submit(c, save))
	if problem, refused := errors.AsType[*events.Problem](err); refused && problem.Kind == events.Invalid && problem.Field != "name" && problem.Field != "text" {
		err = events.Problemf(events.Invalid, "text", "line %d: %s: %s", file.Line(problem.Field), problem.Field, problem.Rule).Try("%s", problem.Remedy)
	}
	return saved, err
}
