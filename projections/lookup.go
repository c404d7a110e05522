package projections

import "github.com/belfry/belfry/events"

// These find what an event concerns, or say that it is not there. Those named
// "on" also keep the indexes true across the change.

func (a applying) tryProject(use func(*Project) error) error {
	p := a.Projects[a.about.Project]
	if p == nil {
		return unknown("project", a.about.Project)
	}
	return use(p)
}

func (a applying) withProject(use func(*Project)) error {
	return a.tryProject(func(p *Project) error { use(p); return nil })
}

func (a applying) onAlerts(change func(*Alerts)) error {
	return a.withProject(func(p *Project) { a.changeAlerts(p, change) })
}

func (a applying) withSchedule(use func(*Schedule)) error {
	return a.tryProject(func(p *Project) error { return with(p.Schedule(a.about.Schedule), "schedule", a.about.Schedule, use) })
}

func (a applying) onSchedule(change func(*Schedule)) error {
	return a.withSchedule(func(s *Schedule) { a.changeSchedule(s, change) })
}

func (a applying) onRun(change func(*Run)) error {
	return with(a.Runs[a.about.Run], "live run", a.about.Run, func(r *Run) { a.touch(r); change(r) })
}

func (a applying) withStep(id events.StepID, use func(*Step)) error {
	run := a.Runs[a.about.Run]
	if run == nil {
		return unknown("live run", a.about.Run)
	}
	step := run.Step(id)
	if step == nil || step.Phase == events.PhaseDone {
		return unknown("open step", id)
	}
	use(step)
	return nil
}

func (a applying) onStep(id events.StepID, change func(*Step)) error {
	return a.withStep(id, func(s *Step) { a.changeStep(s, change) })
}

// unclaimed first takes the step's card from any worker that holds it.
func (a applying) unclaimed(then func(*Step)) func(*Step) {
	return func(s *Step) {
		if s.Claim != nil {
			a.letGo(s.Claim, events.StepCardID(s.run.ID, s.ID))
		}
		then(s)
	}
}

func (a applying) withHost(use func(*Host)) error {
	return with(a.Hosts[a.about.Host], "host", a.about.Host, use)
}

func (a applying) onHost(change func(*Host)) error {
	return a.withHost(func(h *Host) { a.changeHost(h, change) })
}

func (a applying) onSandbox(change func(*Sandbox)) error {
	if h := a.Hosts[a.about.Host]; h == nil || h.Sandbox == nil {
		return unknown("sandbox", a.about.Host)
	}
	return a.onHost(func(h *Host) { change(h.Sandbox) })
}

func with[T any, ID ~string](found *T, kind string, id ID, use func(*T)) error {
	if found == nil {
		return unknown(kind, id)
	}
	use(found)
	return nil
}
