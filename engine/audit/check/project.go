package check

import "github.com/belfry/belfry/events"

type project struct {
	name      events.ProjectName
	schedules map[events.ScheduleName]*schedule
	// orphans counts the live runs of deleted schedules.
	orphans map[events.ScheduleName]int
	// followers are the schedules that run after each one.
	followers map[events.ScheduleName][]*schedule
	paused    bool
	// resumed is the commit that last resumed it.
	resumed uint64

	secrets   map[events.SecretName]bool
	scripts   map[events.SourceName]bool
	workflows map[events.SourceName]plan
	endpoints map[events.Route]events.Target
	published map[events.Route]plan
	// failedPlans are those of runs that left something to rerun, by version.
	failedPlans map[events.Digest]plan

	cards  map[events.CardID]*card
	budget events.Budget
	usage  usage

	lockSizes, lockHolders map[events.LockName]int
}

func (c *Checker) addProject(name events.ProjectName) *project {
	c.projects[name] = &project{
		name: name, schedules: map[events.ScheduleName]*schedule{}, followers: map[events.ScheduleName][]*schedule{},
		secrets: map[events.SecretName]bool{}, scripts: map[events.SourceName]bool{}, workflows: map[events.SourceName]plan{},
		endpoints: map[events.Route]events.Target{}, published: map[events.Route]plan{}, failedPlans: map[events.Digest]plan{},
		cards: map[events.CardID]*card{}, lockHolders: map[events.LockName]int{}, orphans: map[events.ScheduleName]int{},
	}
	return c.projects[name]
}

func (p *project) countOrphans(name events.ScheduleName, by int) {
	p.orphans[name] += by
	if p.orphans[name] == 0 {
		delete(p.orphans, name)
	}
}

func (c *Checker) onProject(use func(*project)) { on(c, "project", c.projects, c.about.Project, use) }

func (c *Checker) takeForProject(event events.Event) {
	switch e := event.(type) {
	case *events.ProjectCreated:
		if c.projects[e.Project] == nil {
			c.addProject(e.Project)
		}
	case *events.ProjectDeleted:
		c.onProject(c.deleteProject)
	case *events.ScheduleRenamed:
		c.onProject(func(p *project) { c.rename(p, e) })
	case *events.RunErased:
		c.onProject(c.erase)
	case *events.ProjectConfigured:
		c.onProject(func(p *project) {
			p.lockSizes, p.budget = e.Settings.Locks, e.Settings.Budget
			p.usageAt(c.at)
		})
	case *events.ProjectPaused:
		c.onProject(func(p *project) { p.paused = true })
	case *events.ProjectResumed:
		c.onProject(func(p *project) { p.paused, p.resumed = false, c.seq })
	case *events.SecretSet:
		c.onProject(func(p *project) { p.secrets[own(e.Name)] = true })
	case *events.SecretDeleted:
		c.onProject(func(p *project) {
			if !p.secrets[e.Name] {
				c.breaks(Coherent, "there is no secret %q", e.Name)
			}
			delete(p.secrets, e.Name)
		})
	case *events.ScriptSaved:
		c.onProject(func(p *project) { p.scripts[own(e.Name)] = true })
	case *events.ScriptDeleted:
		c.onProject(func(p *project) { delete(p.scripts, e.Name) })
	case *events.WorkflowSaved:
		c.onProject(func(p *project) { p.workflows[e.Name] = planFor(e.WorkflowSpec) })
	case *events.WorkflowDeleted:
		c.onProject(func(p *project) { delete(p.workflows, e.Name) })
	case *events.EndpointSaved:
		c.onProject(func(p *project) { p.endpoints[e.Route] = e.Target })
	case *events.EndpointPublished:
		c.onProject(func(p *project) { p.published[e.Route] = p.planOf(p.endpoints[e.Route]) })
	case *events.EndpointDeleted:
		c.onProject(func(p *project) { delete(p.endpoints, e.Route); delete(p.published, e.Route) })
	}
}

// plan is what a run is to do.
type plan struct {
	steps []events.Step
	// keepGoing is the opposite of fail_fast.
	keepGoing bool
}

func planFor(spec events.WorkflowSpec) plan {
	return plan{spec.Steps, spec.FailFast != nil && !*spec.FailFast}
}

// planOf has no steps if the target, or a script that it names, is gone.
func (p *project) planOf(target events.Target) (found plan) {
	switch target.Kind {
	case events.TargetEndpoint:
		return p.published[target.Route()]
	case events.TargetProfile:
		found.steps = []events.Step{{ID: events.MainStep, Profile: events.ProfileName(target.Name)}}
	case events.TargetScript:
		found.steps = []events.Step{{ID: events.MainStep, Script: events.SourceName(target.Name)}}
	case events.TargetWorkflow:
		found = p.workflows[events.SourceName(target.Name)]
	}
	for i := range found.steps {
		if name := found.steps[i].Script; name != "" && !p.scripts[name] {
			return plan{}
		}
	}
	return found
}

func (c *Checker) takeLocks(p *project, locks []events.LockName) {
	for _, name := range locks {
		p.lockHolders[name]++
		if p.lockHolders[name] > max(1, p.lockSizes[name]) {
			c.breaks(Overlap, "run %s is holder %d of lock %s, which allows %d", c.about.Run, p.lockHolders[name], name, max(1, p.lockSizes[name]))
		}
	}
}

func (p *project) releaseLocks(locks []events.LockName) {
	for _, name := range locks {
		p.lockHolders[name]--
		if p.lockHolders[name] == 0 {
			delete(p.lockHolders, name)
		}
	}
}
