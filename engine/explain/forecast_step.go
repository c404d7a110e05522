package explain

import (
	"cmp"
	"regexp"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

// pastSteps is how the steps of a source's latest successes went. The children of a step count as that step.
type pastSteps struct {
	takes map[events.StepID]time.Duration
	// items and ruledOut are of the very latest.
	items    map[events.StepID]int
	ruledOut map[events.StepID]bool
}

// pastStepsOf takes runs newest first.
func pastStepsOf(runs []*projections.Run) pastSteps {
	past := pastSteps{map[events.StepID]time.Duration{}, map[events.StepID]int{}, map[events.StepID]bool{}}
	lengths := map[events.StepID][]time.Duration{}
	for _, run := range runs {
		for _, step := range run.Steps {
			began := step.StartedAt
			if step.Review != nil && step.CarriedFrom == "" {
				began = run.CreatedAt
				for _, need := range step.Needs {
					began = timing.Later(began, run.Step(need).FinishedAt)
				}
			}
			if id := cmp.Or(step.Parent, step.ID); !began.IsZero() && !step.Expanded {
				lengths[id] = append(lengths[id], step.FinishedAt.Sub(began))
			}
		}
	}
	for id := range lengths {
		past.takes[id] = median(lengths[id])
	}
	for _, step := range runs[0].Steps {
		switch {
		case step.Parent != "":
			past.items[step.Parent]++
		case step.Expanded:
			past.items[step.ID] = 0
		case step.Reason == events.Condition:
			past.ruledOut[step.ID] = true
		}
	}
	return past
}

// pastOf is empty for a run with no schedule, or whose schedule has never succeeded.
func (f *forecaster) pastOf(run *projections.Run) pastSteps {
	if run.Owner() == nil {
		return pastSteps{}
	}
	return f.sourceOf(run.Owner()).past
}

func (f *forecaster) lengthOf(step *projections.Step) time.Duration {
	return cmp.Or(f.pastOf(step.Run()).takes[cmp.Or(step.Parent, step.ID)], unknownLength)
}

var readsOutputs = regexp.MustCompile(`\bsteps\b`)

// assumeOutputs replaces the expressions that read steps' outputs, which simulated work does not give.
// Each comes out as in the latest success, or else as true, or as a list of one.
func (f *forecaster) assumeOutputs(run *projections.Run) {
	if !run.HasExpressions() {
		return
	}
	past := f.pastOf(run)
	for _, step := range run.Steps {
		if readsOutputs.MatchString(string(step.If)) {
			step.If = "true"
			if past.ruledOut[step.ID] {
				step.If = "false"
			}
		}
		if readsOutputs.MatchString(string(step.ForEach.Expression())) {
			count, known := past.items[step.ID]
			if !known {
				count = 1
			}
			step.ForEach = events.ForEach("[" + strings.TrimSuffix(strings.Repeat("0,", count), ",") + "]")
		}
	}
}

// approve answers a step that waits for approval, after as long as that usually takes.
func (f *forecaster) approve(step *projections.Step) {
	if step.WaitsFor() != events.WaitApproval {
		return
	}
	review := decide.ReviewStep{Project: f.project, Run: step.Run().ID, Step: step.ID, Approved: true, Caller: events.RoleAdmin}
	f.plan(step.ReasonSince.Add(f.lengthOf(step)), func() {
		_, _ = decide.Do(f.engine, "forecast", review) // The step may have timed out, or its run been replaced.
	})
}
