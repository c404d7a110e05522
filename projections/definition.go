package projections

import (
	"time"

	"github.com/belfry/belfry/events"
)

// Script is one version of a script. It never changes, so runs and publications share it.
type Script struct {
	Name      events.SourceName `json:"name"`
	Source    string            `json:"source"`
	Version   events.Digest     `json:"version"`
	UpdatedAt time.Time         `json:"updated_at"`
	UpdatedBy events.Actor      `json:"updated_by,omitempty"`
}

// Workflow is one version of a workflow's draft.
type Workflow struct {
	Name events.SourceName `json:"name"`
	events.WorkflowSpec
	Version   events.Digest `json:"version"`
	UpdatedAt time.Time     `json:"updated_at"`
	UpdatedBy events.Actor  `json:"updated_by,omitempty"`
	// Text is the latest text that was saved, which may be of an earlier version.
	Text string `json:"text,omitempty"`
}

// Endpoint is a draft, and its publication if it has one.
type Endpoint struct {
	Spec      events.EndpointSpec `json:"spec"`
	UpdatedAt time.Time           `json:"updated_at"`
	UpdatedBy events.Actor        `json:"updated_by,omitempty"`
	Published *Publication        `json:"published,omitempty"`
	// Alert stands from a call that failed until one succeeds.
	Alert *events.StandingAlert `json:"alert,omitempty"`
}

// Publication is a frozen copy of an endpoint's target.
type Publication struct {
	Target events.Target `json:"target"`
	Plan   *Plan         `json:"plan"`
	At     time.Time     `json:"at"`
	By     events.Actor  `json:"by,omitempty"`
}

// Plan is the steps and scripts that a target stands for at one moment.
type Plan struct {
	// Version is empty for a profile, whose content only its host knows.
	Version events.Digest                 `json:"version"`
	Steps   []events.Step                 `json:"steps"`
	Scripts map[events.SourceName]*Script `json:"scripts,omitempty"`
	Inputs  events.InputSpecs             `json:"inputs,omitempty"`
	// KeepGoing is the opposite of fail_fast.
	KeepGoing bool `json:"keep_going,omitempty"`
}

// WorkflowVersion is equal for equal workflows.
func WorkflowVersion(spec events.WorkflowSpec) events.Digest {
	encoded, _ := events.Marshal(spec) // strings and numbers always encode
	return events.DigestOf(encoded)
}

// Endpoint returns the endpoint at the route, or nil.
func (p *Project) Endpoint(route events.Route) *Endpoint { return p.Endpoints[route.String()] }

// Resolve returns what a run of the target would run now.
func (p *Project) Resolve(target events.Target) (*Plan, error) {
	name := events.SourceName(target.Name)
	switch target.Kind {
	case events.TargetProfile:
		return profilePlan(target), nil
	case events.TargetPing:
		return new(Plan), nil
	case events.TargetScript:
		return p.planOf("", events.WorkflowSpec{Steps: []events.Step{{ID: events.MainStep, Script: name}}})
	case events.TargetWorkflow:
		if workflow := p.Workflows[name]; workflow != nil {
			return p.planOf(workflow.Version, workflow.WorkflowSpec)
		}
	case events.TargetEndpoint:
		if endpoint := p.Endpoint(target.Route()); endpoint != nil {
			if endpoint.Published == nil {
				return nil, events.Problemf(events.Invalid, "target", "%s is not published", target).Try("publish it first")
			}
			return endpoint.Published.Plan, nil
		}
	}
	return nil, p.lacks(target)
}

// Plan is Resolve for whoever changes the state. The runs of a script or workflow share its plan.
func (p *Project) Plan(target events.Target) (*Plan, error) {
	if plan := p.plans[target]; plan != nil {
		return plan, nil
	}
	plan, err := p.Resolve(target)
	if err == nil && target.Kind != events.TargetEndpoint {
		remember(&p.plans, target, plan)
	}
	return plan, err
}

func profilePlan(target events.Target) *Plan {
	return &Plan{Steps: []events.Step{{ID: events.MainStep, Profile: events.ProfileName(target.Name)}}}
}

func (p *Project) lacks(target events.Target) error {
	return events.Problemf(events.Invalid, "target", "project %s has no %s", p.Name, target).Try("save it first, or check its name")
}

func (p *Project) planOf(workflow events.Digest, spec events.WorkflowSpec) (*Plan, error) {
	steps := spec.Steps
	plan := &Plan{Version: workflow, Steps: steps, Scripts: map[events.SourceName]*Script{}, Inputs: spec.Inputs, KeepGoing: spec.FailFast != nil && !*spec.FailFast}
	versions := []byte(workflow)
	for i := range steps {
		if name := steps[i].Script; name != "" {
			script := p.Scripts[name]
			if script == nil {
				return nil, p.lacks(events.Target{Kind: events.TargetScript, Name: string(name)})
			}
			plan.Scripts[name] = script
			versions = append(versions, script.Version...)
		}
	}
	plan.Version = events.Digest(versions)
	if workflow != "" {
		plan.Version = events.DigestOf(versions)
	}
	return plan, nil
}

func (p *Project) saveEndpoint(at time.Time, e *events.EndpointSaved) {
	saved := &Endpoint{Spec: e.EndpointSpec, UpdatedAt: at, UpdatedBy: e.By}
	if old := p.Endpoint(e.Route); old != nil {
		saved.Published, saved.Alert = old.Published, old.Alert
	}
	p.setEndpoint(e.Route, saved)
}

func (p *Project) publish(at time.Time, e *events.EndpointPublished) error {
	endpoint := p.Endpoint(e.Route)
	if endpoint == nil {
		return unknown("endpoint", e.String())
	}
	plan, err := p.Resolve(endpoint.Spec.Target)
	if err == nil {
		endpoint.Published = &Publication{endpoint.Spec.Target, plan, at, e.By}
	}
	return err
}
