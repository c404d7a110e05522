package projections

import (
	"slices"

	"github.com/belfry/belfry/events"
)

// A project keeps the plans of its latest runs that did not succeed, so that what failed can be rerun after an edit.
const (
	mostKeptPlans     = 200
	mostKeptPlanBytes = 4 << 20
)

// KeptPlan is a plan and roughly its size.
type KeptPlan struct {
	*Plan
	Bytes int `json:"bytes"`
}

// PlanAt returns the plan of an earlier run of the target, or nil if it is no longer kept.
func (p *Project) PlanAt(target events.Target, version events.Digest) *Plan {
	if plan, err := p.Plan(target); err == nil && plan.Version == version {
		return plan
	}
	if at := p.keptAt(version); at >= 0 {
		return p.KeptPlans[at].Plan
	}
	return nil
}

func (p *Project) keptAt(version events.Digest) int {
	return slices.IndexFunc(p.KeptPlans, func(kept KeptPlan) bool { return kept.Version == version })
}

func (p *Project) keepPlan(plan *Plan) {
	if plan == nil || plan.Version == "" {
		return
	}
	latest := KeptPlan{Plan: plan}
	if at := p.keptAt(plan.Version); at >= 0 {
		latest = p.KeptPlans[at]
	} else {
		latest.Bytes = plan.size()
	}
	if latest.Bytes > mostKeptPlanBytes || len(p.KeptPlans) > 0 && p.KeptPlans[0] == latest {
		return
	}
	kept, bytes := []KeptPlan{latest}, latest.Bytes
	for _, older := range p.KeptPlans {
		if older.Version != plan.Version && bytes+older.Bytes <= mostKeptPlanBytes && len(kept) < mostKeptPlans {
			kept, bytes = append(kept, older), bytes+older.Bytes
		}
	}
	p.KeptPlans = kept
}

func (plan *Plan) size() int {
	const perStep, perNeed = 200, 16
	bytes := 0
	for _, step := range plan.Steps {
		bytes += perStep + perNeed*len(step.Needs) + len(step.Inline) + len(step.ForEach) + len(step.Inputs)
	}
	for _, script := range plan.Scripts {
		bytes += len(script.Source)
	}
	return bytes
}
