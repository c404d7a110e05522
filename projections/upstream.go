package projections

import "github.com/belfry/belfry/events"

// Upstream returns the steps with an output that a live one needs, directly or not.
func (s *Step) Upstream() (found []*Step) {
	if s.Parent != "" {
		s = s.run.Step(s.Parent)
	}
	take := func(step *Step) {
		if step.Output != "" {
			found = append(found, step)
		}
	}
	// Only a plan's steps can be needed, and their orders are consecutive.
	seen, first := make([]bool, len(s.run.Steps)), s.run.Steps[0].Order
	var visit func(*Step)
	visit = func(step *Step) {
		for _, need := range step.needs {
			if !seen[need.Order-first] {
				seen[need.Order-first] = true
				visit(need)
				take(need)
				for _, child := range need.children {
					take(child)
				}
			}
		}
	}
	visit(s)
	return found
}

// UnmetNeed returns a step that this live one needs, and whose work did not happen.
func (s *Step) UnmetNeed() *Step {
	for _, need := range s.needs {
		if need.Status == events.Skipped && !need.Excused() {
			return need
		}
	}
	return nil
}

// Excused reports whether a run may go on, and succeed, without this skipped step. A skip
// that came from upstream is never excused, or the steps below would run without what they need.
func (s *Step) Excused() bool {
	return (s.Optional || s.Crew != "") && s.Reason != events.NeedsSkipped
}
