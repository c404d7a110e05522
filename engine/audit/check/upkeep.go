package check

import "github.com/belfry/belfry/events"

func (c *Checker) rename(p *project, e *events.ScheduleRenamed) {
	on(c, "schedule", p.schedules, e.From, func(s *schedule) {
		if p.schedules[e.Schedule] != nil || s.id != e.ID {
			c.breaks(Coherent, "it takes the place of another schedule")
		}
		delete(p.schedules, e.From)
		s.name = own(e.Schedule)
		p.schedules[s.name] = s
	})
}

func (c *Checker) deleteProject(p *project) {
	if len(p.schedules)+len(p.scripts)+len(p.workflows)+len(p.endpoints)+len(p.secrets)+len(p.cards) > 0 {
		c.breaks(Coherent, "project %s is deleted while it has definitions or cards", p.name)
	}
	for _, t := range c.tokens {
		if t.project == p.name {
			c.breaks(Credentials, "project %s is deleted while it has a token", p.name)
			break
		}
	}
	p.paused = false
}

func (c *Checker) erase(*project) {
	if c.runs[c.about.Run] != nil {
		c.breaks(Coherent, "run %s is erased before it has finished", c.about.Run)
	}
}
