package explain

import (
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Demands lists what a run of the target would ask of hosts, each kind of work once.
func Demands(p *projections.Project, target events.Target, defaults *events.Execution) (demands []projections.Demand, err error) {
	plan, err := p.Resolve(target)
	if err != nil {
		return nil, err
	}
	seen := map[projections.Demand]bool{}
	for _, step := range plan.Steps {
		step = projections.FillStep(step, defaults)
		kind, name := step.Work()
		d := projections.Demand{Project: p.Name, Kind: kind, Name: name, Repo: step.Repo, RunOn: step.RunOn, Fallback: step.RunOnFallback}
		if !seen[d] && step.Approval == nil {
			seen[d], demands = true, append(demands, d)
		}
	}
	return demands, nil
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
