package explain

import (
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Demands lists what a run of the target would ask of hosts, each kind of work once.
func Demands(p *projections.Project, target events.Target, defaults *events.Execution) ([]projections.Demand, error) {
	plan, err := p.Resolve(target)
	if err != nil {
		return nil, err
	}
	return demandsIn(p.Name, plan, defaults), nil
}

func demandsIn(project events.ProjectName, plan *projections.Plan, defaults *events.Execution) (demands []projections.Demand) {
	for _, step := range plan.Steps {
		step = projections.FillStep(step, defaults)
		kind, name := step.Work()
		d := projections.Demand{Project: project, Kind: kind, Name: name, Repo: step.Repo, RunOn: step.RunOn, Fallback: step.RunOnFallback}
		if !slices.Contains(demands, d) {
			demands = append(demands, d)
		}
	}
	return demands
}

func describeWork(d projections.Demand) string {
	work := d.Work()
	if d.Repo != "" {
		work += " in " + string(d.Repo)
	}
	if d.RunOn != "" && d.RunOn != events.RunOnAny {
		work += " on " + string(d.RunOn)
	}
	return work
}

// Placement says which hosts could take the surveyed work.
func Placement(survey *projections.Survey, now time.Time) wire.Placement {
	return wire.Placement{Work: describeWork(survey.Demand), Able: survey.Able, PassedOver: survey.Explain(now, events.MaxListedHosts)}
}
