package projections

// Assemble returns a State made of these parts, as if loaded from a snapshot, for a simulation.
// The parts become the state's, so they must be copies. Each schedule and run needs its project among them.
func Assemble(lastOrder Order, projects []*Project, hosts []*Host, schedules []*Schedule, runs []*Run) *State {
	l := &loader{State: New(), runs: runs}
	l.LastOrder = lastOrder
	for _, p := range projects {
		l.Projects[p.Name] = p
		l.adoptProject(p)
	}
	for _, h := range hosts {
		l.Hosts[h.ID] = h
		l.adoptHost(h)
	}
	for _, schedule := range schedules {
		l.adoptSchedule(l.Projects[schedule.Project], schedule)
	}
	for _, run := range runs {
		run.project = l.Projects[run.Project]
		run.counts = counts{}
	}
	l.adoptRuns()
	return l.State
}
