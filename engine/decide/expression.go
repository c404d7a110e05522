package decide

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/expr"
	"github.com/belfry/belfry/projections"
)

var stepScope = expr.NewScope([]string{"inputs", "steps"}, []string{"due_at"})

// CheckExpressions compiles the CEL of a normalized workflow. The programs are cached, so a
// caller that checks a workflow before it sends it spares the leader that work.
func CheckExpressions(spec events.WorkflowSpec) error {
	needs := spec.Precedence()
	for i, step := range spec.Steps {
		check := func(field string, source events.Expression, checkType func(*expr.Program) error) error {
			if source == "" {
				return nil
			}
			field = fmt.Sprintf("steps[%d].%s", i, field)
			program, err := stepScope.Compile(string(source))
			if err == nil {
				err = checkType(program)
			}
			if err != nil {
				return events.Problemf(events.Invalid, field, "%s", err).Try(`write CEL over inputs, steps and due_at, such as inputs.env == "prod" or steps.extract.parts`)
			}
			for _, name := range program.Fields["steps"] {
				if id, _, _ := strings.Cut(name, "@"); !needs(step.ID, events.StepID(id)) {
					return events.Problemf(events.Invalid, field, "%.80q is not a step that this one needs, directly or not", name).Try("add it to needs, or check its id")
				}
			}
			own := step.Inputs.Members()
			for _, name := range program.Fields["inputs"] {
				if _, declared := spec.Inputs[name]; len(spec.Inputs) > 0 && !declared && own[name] == "" {
					return events.Problemf(events.Invalid, field, "the workflow has no input %.80q", name).Try("declare it under inputs, or check its name")
				}
			}
			return nil
		}
		if err := cmp.Or(check("if", step.If, (*expr.Program).CheckCondition), check("for_each", step.ForEach.Expression(), (*expr.Program).CheckList)); err != nil {
			return err
		}
	}
	return nil
}

// costPerTask is the cost of an expression that takes about as long as placing a step.
const costPerTask = 100

// evaluate charges the step's project for the work, and for compiling, which a restart or a full cache makes necessary.
func evaluate[T any](e *Engine, step *projections.Step, source events.Expression, run func(*expr.Program, expr.Values) (T, int, error)) (value T, err error) {
	program, err := stepScope.Compile(string(source))
	if err != nil {
		return value, err
	}
	values := expr.Values{Objects: map[string]string{"inputs": string(inputsOf(step))}, Instants: map[string]time.Time{"due_at": step.Run().DueAt}}
	if program.Uses("steps") {
		values.Objects["steps"] = string(cmp.Or(step.UpstreamOutputs(math.MaxInt), events.EmptyObject))
	}
	value, cost, err := run(program, values)
	e.agenda.charge(step.Run().Project, 10+len(source)/4+cost/costPerTask)
	return value, err
}

func (e *Engine) holds(step *projections.Step) (bool, error) {
	if step.If == "" {
		return true, nil
	}
	return evaluate(e, step, step.If, (*expr.Program).Condition)
}

func (e *Engine) listOf(step *projections.Step) (events.JSON, error) {
	source := step.ForEach.Expression()
	if source == "" {
		return events.JSON(step.ForEach), nil
	}
	list, err := evaluate(e, step, source, func(program *expr.Program, values expr.Values) (string, int, error) {
		return program.List(values, events.MaxItemsBytes)
	})
	if err != nil {
		return "", err
	}
	return events.JSON(list).Canonical(events.MaxItemsBytes)
}

// inputsOf are the run's inputs, with the step's own over them.
func inputsOf(step *projections.Step) events.JSON {
	own := step.Definition().Inputs
	if own == "" {
		return step.Run().Inputs
	}
	inputs := step.Run().Inputs.Members()
	maps.Copy(inputs, own.Members())
	return events.ObjectOf(inputs)
}
