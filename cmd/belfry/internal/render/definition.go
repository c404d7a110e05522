package render

import (
	"cmp"
	"maps"
	"slices"

	"github.com/belfry/belfry/cmd/belfry/internal/display"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// Scripts is a table.
func Scripts(p *display.Printer, scripts []wire.Script) {
	table := p.Table("NAME", "BYTES", "VERSION", "UPDATED", "BY")
	for _, s := range scripts {
		table.Row(s.Name, s.Bytes, words.ShortID(s.Version), s.UpdatedAt, s.UpdatedBy)
	}
	table.Print()
}

// Workflows is a table.
func Workflows(p *display.Printer, workflows []wire.Workflow) {
	table := p.Table("NAME", "STEPS", "VERSION", "UPDATED", "BY")
	for _, w := range workflows {
		table.Row(w.Name, w.StepCount, words.ShortID(w.Version), w.UpdatedAt, w.UpdatedBy)
	}
	table.Print()
}

// Workflow is tables of a workflow's inputs and steps.
func Workflow(p *display.Printer, spec events.WorkflowSpec) {
	if len(spec.Inputs) > 0 {
		table := p.Table("INPUT", "TYPE", "DEFAULT", "ONE OF", "DESCRIPTION")
		for _, name := range slices.Sorted(maps.Keys(spec.Inputs)) {
			input := spec.Inputs[name]
			table.Row(name, joined(string(input.Type), when(input.Required, "required")), input.Default, display.Clip(display.List(input.Enum), 60), input.Description)
		}
		table.Print()
		p.Line("")
	}
	table := p.Table("STEP", "RUNS", "NEEDS", "EXECUTION")
	for _, s := range spec.Steps {
		table.Row(s.ID, s.Runs(), display.List(s.Needs), joined(
			when(s.Optional, "optional"), when(s.Final(), "when %s", s.When), when(s.If != "", "if %s", display.Clip(string(s.If), 60)),
			when(s.ForEach != "", "for each of %s", display.Clip(events.JSON(s.ForEach).Text(), 60)), when(s.MaxParallel > 0, "%d at a time", s.MaxParallel),
			when(s.MaxAttempts > 1, "%d attempts", s.MaxAttempts), when(s.SameHostAs != "", "on the host of %s", s.SameHostAs), Execution(s.Execution)))
	}
	table.Print()
	if spec.FailFast != nil && !*spec.FailFast {
		p.Line("")
		p.Line("After a failure, the steps that do not need it still finish.")
	}
}

// Publication says how an endpoint's draft relates to what callers get.
func Publication(e wire.Endpoint) string {
	switch {
	case e.Published == nil:
		return "not published"
	case e.Published.Version != e.DraftVersion || e.Published.Target != e.Target:
		return "published, and the draft has changed since"
	}
	return "published"
}

func callers(e wire.Endpoint) string { return cmp.Or(display.List(e.Roles), "admin") }

// Endpoints is a table.
func Endpoints(p *display.Printer, endpoints []wire.Endpoint) {
	table := p.Table("ENDPOINT", "RUNS", "ROLES", "STATE")
	for _, e := range endpoints {
		table.Row(e.Route, e.Target, callers(e), Publication(e))
	}
	table.Print()
}

// Endpoint is a draft and its publication.
func Endpoint(p *display.Printer, e wire.Endpoint) {
	t := p.Table()
	t.Field("Endpoint", e.Route)
	t.Field("State", Publication(e))
	t.Field("Roles", callers(e))
	t.Field("Draft", joined(e.Target.String(), when(e.DraftVersion != "", "version %s", words.ShortID(e.DraftVersion)), when(e.DraftVersion == "", "which is missing")))
	t.Field("Updated", byWhom(p, e.UpdatedAt, e.UpdatedBy))
	published := wire.OrZero(e.Published)
	t.Field("Frozen", when(e.Published != nil, "%s, version %s", published.Target, words.ShortID(published.Version)))
	t.Field("Published", byWhom(p, published.At, published.By))
	t.Print()
	if published.Plan != nil && published.Target.Kind == events.TargetWorkflow {
		p.Line("")
		Workflow(p, published.Plan.WorkflowSpec)
	}
}
