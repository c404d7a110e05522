package check

import (
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// From returns a Checker for the commit after a snapshot, whose word it takes for all that came before.
func From(state *projections.State) *Checker {
	c := New()
	c.held, c.rules = state.Hold != nil, state.Leader.Rules
	if !state.Leader.Resigned {
		c.ledSince = state.Leader.Since
	}
	for id, steps := range state.Epoch.Recalled {
		for step := range steps {
			c.recalled[stepKey{id, step}] = true
		}
	}
	for _, t := range state.Tokens {
		c.issue(c.tokens, t.ID, credential{t.Name, t.Project, t.Host, t.ExpiresAt})
	}
	for _, s := range state.Sessions {
		c.issue(c.sessions, s.ID, credential{name: s.Name, expiresAt: s.ExpiresAt})
	}
	for _, p := range state.Projects {
		c.adoptProject(p)
	}
	for _, h := range state.Hosts {
		c.adoptHost(h)
	}
	for _, r := range state.Runs {
		c.adoptRun(r)
	}
	return c
}

func (c *Checker) adoptProject(from *projections.Project) {
	p := c.addProject(from.Name)
	p.paused, p.lockSizes = from.Paused != nil, from.Settings.Locks
	p.budget, p.usage = from.Settings.Budget, usage{from.Usage.DayEnds, from.Usage.Cost, from.Usage.Cards}
	for id, was := range from.Cards {
		adopted := newCard(was.CardSpec)
		adopted.retryAt = was.RetryAt
		adopted.attemptsLeft, adopted.run = adopted.attemptsLeft-was.Failures, was.StartedRun
		if was.Claim != nil {
			adopted.holder = was.Claim.By
		}
		p.cards[id] = adopted
	}
	for name := range from.Secrets.Names {
		p.secrets[name] = true
	}
	for name := range from.Scripts {
		p.scripts[name] = true
	}
	for name, workflow := range from.Workflows {
		p.workflows[name] = planFor(workflow.WorkflowSpec)
	}
	for _, endpoint := range from.Endpoints {
		p.endpoints[endpoint.Spec.Route] = endpoint.Spec.Target
		if endpoint.Published != nil {
			p.published[endpoint.Spec.Route] = adoptPlan(endpoint.Published.Plan)
		}
	}
	for _, kept := range from.KeptPlans {
		p.failedPlans[kept.Version] = adoptPlan(kept.Plan)
	}
	for s := range from.Schedules("") {
		p.schedules[s.Name] = &schedule{
			project: p, name: s.Name, id: s.ID, policy: s.Policy, paused: s.Paused != nil, grace: events.Seconds(s.Target.GraceSecs),
			Arming: s.Arming, settled: s.LastDue, spent: s.Spent, retries: slices.Clone(s.Watched().Retries),
		}
		p.schedules[s.Name].setTrigger(s.Trigger)
	}
}

func adoptPlan(from *projections.Plan) plan { return plan{from.Steps, from.KeepGoing} }

func (c *Checker) adoptHost(from *projections.Host) {
	h := c.join(from.ID, from.Granted)
	h.online, h.drained, h.ledger = from.Online, from.Drained != nil, from.Ledger
	if from.Offer != nil {
		h.setOffer(*from.Offer)
	}
	if box := from.Sandbox; box != nil {
		h.sandbox, h.inMaintenance = true, box.InMaintenance
		h.down, h.stopped = box.State != projections.SandboxRunning, box.State == projections.SandboxStopped
	}
	for _, s := range from.LiveSchedules() {
		h.schedule(s.Spec.ID).enabled = s.Spec.Enabled
	}
	for id, d := range from.Work {
		h.takeSlots(id, slots{d.Ledger, d.Workers})
	}
}

func (c *Checker) adoptRun(from *projections.Run) {
	r := &run{project: c.projects[from.Project], cause: from.Cause, attempt: from.Attempt, due: from.DueAt, queued: from.Queued, locks: from.Locks}
	r.rules, r.version, r.failedOnly, r.stopped, r.forced = c.rules, from.Version, from.FailedOnly, from.Stopping != nil, from.Forced
	r.request, r.monitored = from.Request, from.Target.Kind == events.TargetPing
	r.card = r.project.cards[from.CardID]
	if from.Plan() != nil {
		r.plan = adoptPlan(from.Plan())
	}
	r.carried = map[events.StepID]events.Carried{}
	for id, carried := range from.Carried {
		r.carried[id] = *carried
	}
	if from.Owner() != nil {
		r.schedule = r.project.schedules[from.Schedule]
	} else if from.Schedule != "" {
		r.schedule = &schedule{project: r.project, name: from.Schedule, deleted: true}
	}
	var held []events.LockName
	r.count(1)
	if r.queued == "" {
		held = append(held, r.locks...)
	}
	for _, definition := range from.PlannedSteps() {
		r.add(definition)
	}
	for _, was := range from.Steps {
		s := r.add(was.Step)
		s.attempt, s.placements, s.expanded, s.host = was.Attempt, was.Placements, was.Expanded, was.LastHost()
		if len(was.Earlier) > 0 {
			s.earlierHost = was.Earlier[len(was.Earlier)-1].Host
		}
		if was.WaitsFor() == events.WaitRetry {
			s.retryAt = was.Wait.RetryAt
		}
		if parent := r.step(was.Parent); parent != nil {
			s.Needs = parent.Needs
			parent.adopt(s)
			s.dropStaleResult(was.Item)
		}
		s.setDispatch(was.Dispatch)
		if was.Phase == events.PhaseDone {
			s.end(was.Ending)
		}
		if was.Locked {
			s.held, held = was.Locks, append(held, was.Locks...)
		}
	}
	for _, name := range held {
		r.project.lockHolders[name]++
	}
	c.runs[from.ID] = r
}
