package decide

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// SaveScript creates or replaces a script's draft.
type SaveScript struct {
	Project events.ProjectName
	Name    events.SourceName
	Source  string
	Precondition
}

func (c SaveScript) decide(e *Engine) (*projections.Script, error) {
	return inProject(e, c.Project, func(p *projections.Project) (*projections.Script, error) {
		source := events.PlainScript(c.Source)
		unseen := c.check("script "+string(c.Name), cmp.Or(p.Scripts[c.Name], new(projections.Script)).UpdatedAt)
		if err := cmp.Or(events.Within("name", c.Name.Check()), events.CheckScript(source), unseen); err != nil {
			return nil, err
		}
		e.saveScript(p, c.Name, source)
		return p.Scripts[c.Name], nil
	})
}

func (e *Engine) saveScript(p *projections.Project, name events.SourceName, source string) {
	if old := p.Scripts[name]; old == nil || old.Source != source {
		e.emit(&events.ScriptSaved{About: e.about(p), Name: name, Source: source})
	}
}

// SaveWorkflow creates or replaces a workflow's draft. The scripts that it names must exist.
type SaveWorkflow struct {
	Project events.ProjectName
	Name    events.SourceName
	Spec    events.WorkflowSpec
	// Text is what Spec was read from, if it is to be kept.
	Text string
	Precondition

	// checked says that Spec is normalized and its expressions are compiled, or else that fault says why not.
	checked bool
	fault   error
}

// withChecks does the checks that need no state.
func (c SaveWorkflow) withChecks() SaveWorkflow {
	if !c.checked {
		c.checked = true
		c.Spec, c.fault = c.Spec.Normalize()
		if c.fault == nil {
			c.fault = CheckExpressions(c.Spec)
		}
		if c.fault == nil && c.Text != "" {
			c.fault = events.CheckSize("text", events.WorkflowSaved{WorkflowSpec: c.Spec, Text: c.Text}, events.MaxEventBytes)
		}
	}
	return c
}

func (c SaveWorkflow) decide(e *Engine) (*projections.Workflow, error) {
	return inProject(e, c.Project, func(p *projections.Project) (*projections.Workflow, error) {
		c := c.withChecks()
		spec, err := c.Spec, c.fault
		unseen := c.check("workflow "+string(c.Name), cmp.Or(p.Workflows[c.Name], new(projections.Workflow)).UpdatedAt)
		if err = cmp.Or(events.Within("name", c.Name.Check()), err, unseen); err != nil {
			return nil, err
		}
		for i, step := range spec.Steps {
			if step.Script != "" && p.Scripts[step.Script] == nil {
				return nil, events.Problemf(events.Invalid, fmt.Sprintf("steps[%d].script", i), "project %s has no script %s", p.Name, step.Script).Try("save it first, or check its name")
			}
		}
		e.saveWorkflow(p, c.Name, spec, c.Text)
		return p.Workflows[c.Name], nil
	})
}

func (e *Engine) saveWorkflow(p *projections.Project, name events.SourceName, spec events.WorkflowSpec, text string) {
	if old := p.Workflows[name]; old == nil || old.Version != projections.WorkflowVersion(spec) || text != "" && text != old.Text {
		e.emit(&events.WorkflowSaved{About: e.about(p), Name: name, WorkflowSpec: spec, Text: text})
	}
}

// SaveEndpoint creates or replaces an endpoint's draft. Its roles apply at once.
type SaveEndpoint struct {
	Project events.ProjectName
	Spec    events.EndpointSpec
	Precondition
}

func (c SaveEndpoint) decide(e *Engine) (*projections.Endpoint, error) {
	return inProject(e, c.Project, func(p *projections.Project) (*projections.Endpoint, error) {
		spec, err := c.Spec.Normalize()
		if err == nil {
			_, err = p.Resolve(spec.Target)
		}
		if err = cmp.Or(err, c.check("endpoint "+spec.String(), cmp.Or(p.Endpoint(spec.Route), new(projections.Endpoint)).UpdatedAt)); err != nil {
			return nil, err
		}
		e.saveEndpoint(p, spec)
		return new(*p.Endpoint(spec.Route)), nil
	})
}

func (e *Engine) saveEndpoint(p *projections.Project, spec events.EndpointSpec) {
	if old := p.Endpoint(spec.Route); old == nil || !reflect.DeepEqual(old.Spec, spec) {
		e.emit(&events.EndpointSaved{About: e.about(p), EndpointSpec: spec})
	}
}

// PublishEndpoint freezes the endpoint's target, with the scripts that it names.
type PublishEndpoint struct {
	Project events.ProjectName
	Route   events.Route
	// IfUpdatedAt and IfVersion, when set, refuse any other endpoint and any other draft of its target.
	IfUpdatedAt time.Time
	IfVersion   events.Digest
}

func (c PublishEndpoint) checkUnchanged(p *projections.Project, endpoint *projections.Endpoint) error {
	if draft, _ := p.Resolve(endpoint.Spec.Target); draft != nil && c.IfVersion != "" && c.IfVersion != draft.Version {
		return stale("the draft of " + endpoint.Spec.Target.String() + " changed")
	}
	return Precondition{IfUpdatedAt: c.IfUpdatedAt}.check("endpoint "+endpoint.Spec.String(), endpoint.UpdatedAt)
}

func (c PublishEndpoint) decide(e *Engine) (*projections.Endpoint, error) {
	return inProject(e, c.Project, func(p *projections.Project) (*projections.Endpoint, error) {
		route, err := c.Route.Normalize()
		endpoint := p.Endpoint(route)
		if err == nil && endpoint == nil {
			err = NotFound("endpoint", route.String())
		}
		if err == nil {
			err = c.checkUnchanged(p, endpoint)
		}
		if err == nil {
			err = e.publish(p, endpoint)
		}
		if err != nil {
			return nil, err
		}
		return new(*endpoint), nil
	})
}

// publish fails only if the draft's target, or a script in it, is gone.
func (e *Engine) publish(p *projections.Project, endpoint *projections.Endpoint) error {
	plan, err := p.Resolve(endpoint.Spec.Target)
	if old := endpoint.Published; err == nil && (old == nil || old.Plan.Version != plan.Version || old.Target != endpoint.Spec.Target) {
		e.emit(&events.EndpointPublished{About: e.about(p), Route: endpoint.Spec.Route, Version: plan.Version})
	}
	return err
}

// DeleteDefinition deletes a script, workflow or endpoint. Unless forced, it refuses one that is in use.
type DeleteDefinition struct {
	Project events.ProjectName
	Target  events.Target
	Force   bool
}

func (c DeleteDefinition) decide(e *Engine) (Done, error) {
	return inProject(e, c.Project, func(p *projections.Project) (Done, error) {
		target, err := c.Target.Normalize()
		if err != nil {
			return Done{}, err
		}
		deleted := e.deletion(p, target)
		if deleted == nil {
			return Done{}, NotFound(string(target.Kind), cmp.Or(target.Name, target.Route().String()))
		}
		if user := userOf(p, target); user != "" && !c.Force {
			return Done{}, events.Problemf(events.Conflict, "", "%s is used by %s", target, user).Try("change or delete that first, or force the delete")
		}
		e.emit(deleted)
		return Done{}, nil
	})
}

// deletion is nil for a definition that does not exist.
func (e *Engine) deletion(p *projections.Project, target events.Target) events.Event {
	switch name := events.SourceName(target.Name); {
	case target.Kind == events.TargetScript && p.Scripts[name] != nil:
		return &events.ScriptDeleted{About: e.about(p), Name: name}
	case target.Kind == events.TargetWorkflow && p.Workflows[name] != nil:
		return &events.WorkflowDeleted{About: e.about(p), Name: name}
	case target.Kind == events.TargetEndpoint && p.Endpoint(target.Route()) != nil:
		return &events.EndpointDeleted{About: e.about(p), Route: target.Route()}
	}
	return nil
}

func userOf(p *projections.Project, target events.Target) string {
	uses := func(step events.Step) bool { return string(step.Script) == target.Name }
	for workflow := range p.WorkflowsAfter("") {
		if target.Kind == events.TargetScript && slices.ContainsFunc(workflow.Steps, uses) {
			return "workflow " + string(workflow.Name)
		}
	}
	for endpoint := range p.EndpointsAfter("") {
		if endpoint.Spec.Target == target {
			return "endpoint " + endpoint.Spec.String()
		}
	}
	for s := range p.Schedules("") {
		if s.Target == target {
			return "schedule " + string(s.Name)
		}
	}
	return ""
}
