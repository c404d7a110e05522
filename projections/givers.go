package projections

// Givers returns the steps with an output that a live one needs, directly or not.
func (s *Step) Givers() (givers []*Step) {
	if s.Parent != "" {
		s = s.run.Step(s.Parent)
	}
	take := func(step *Step) {
		if step.Output != "" {
			givers = append(givers, step)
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
	return givers
}
