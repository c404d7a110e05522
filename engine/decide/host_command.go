package decide

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func (e *Engine) aboutHost(id events.HostID) events.About { return events.About{Host: id, By: e.by} }

func onHost[R any](e *Engine, id events.HostID, decide func(*projections.Host) (R, error)) (none R, err error) {
	h := e.state.Hosts[id]
	if h == nil {
		return none, NotFound("host", id)
	}
	return decide(h)
}

// JoinHost admits a host, and answers with the projects that it may serve.
type JoinHost struct {
	ID events.HostID
	// Projects default to the default project, or for a host that exists, to those it has.
	Projects []events.ProjectName
	// AllProjects grants every project, now and later.
	AllProjects bool
	// Hash, if given, becomes that of the host's only join token.
	Hash events.TokenHash
	// Rejoin allows for a host that exists.
	Rejoin bool
}

func (c JoinHost) decide(e *Engine) ([]events.ProjectName, error) {
	h, projects := e.state.Hosts[c.ID], c.Projects
	switch {
	case h != nil && h.Sandbox != nil:
		return nil, events.Problemf(events.Conflict, "id", "%q is a sandbox", c.ID).Try("choose another id, or edit the sandbox")
	case h != nil && !c.Rejoin:
		return nil, events.Problemf(events.Conflict, "id", "host %q exists already", c.ID).Try("choose another id, or replace its token with `belfry hosts join %s --rejoin`", c.ID)
	case c.AllProjects:
		others := slices.DeleteFunc(slices.Sorted(maps.Keys(e.state.Projects)), func(p events.ProjectName) bool { return p == events.DefaultProject || !e.state.Projects[p].Exists() })
		projects = append([]events.ProjectName{events.DefaultProject}, others...)
	case len(projects) == 0 && h != nil:
		projects, c.AllProjects = h.Granted, h.AllProjects
	case len(projects) == 0:
		projects = []events.ProjectName{events.DefaultProject}
	}
	if err := cmp.Or(events.Within("id", c.ID.Check()), e.checkProjects(projects)); err != nil {
		return nil, err
	}
	if h == nil || c.AllProjects != h.AllProjects || !c.AllProjects && !slices.Equal(projects, h.Granted) {
		e.emit(&events.HostJoined{About: e.aboutHost(c.ID), Projects: projects, AllProjects: c.AllProjects})
	}
	if c.Hash != "" && e.state.Tokens[c.Hash] == nil {
		e.revokeHost(c.ID)
		e.issueToken(&events.TokenCreated{About: e.aboutHost(c.ID), Name: c.ID.Actor(), Role: events.RoleHost, Hash: c.Hash})
	}
	return projects, nil
}

// GrantHost replaces the projects that a host may serve. Its token stays, and work that it has begun finishes.
type GrantHost struct {
	ID          events.HostID
	Projects    []events.ProjectName
	AllProjects bool
}

func (c GrantHost) decide(e *Engine) ([]events.ProjectName, error) {
	return onHost(e, c.ID, func(*projections.Host) ([]events.ProjectName, error) {
		if (len(c.Projects) > 0) == c.AllProjects {
			return nil, events.Problemf(events.Invalid, "projects", "a host serves either some projects or all").Try("name at least one, or ask for all, but not both")
		}
		return JoinHost{ID: c.ID, Projects: c.Projects, AllProjects: c.AllProjects, Rejoin: true}.decide(e)
	})
}

func (e *Engine) revokeHost(id events.HostID) {
	if e.state.Hosts[id] != nil {
		e.revoke(func(t *events.Token) bool { return t.Host == id })
	}
}

func (e *Engine) checkProjects(projects []events.ProjectName) error {
	for i, name := range projects {
		field := fmt.Sprintf("projects[%d]", i)
		if !e.state.Projects[name].Exists() {
			return events.Problemf(events.Invalid, field, "there is no project %.80q", name).Try("create it first")
		}
		if slices.Contains(projects[:i], name) {
			return events.Problemf(events.Invalid, field, "%s is listed twice", name).Try("list it once")
		}
	}
	return nil
}

// RemoveHost forgets a host or sandbox and revokes its token. Unless forced, it refuses one with work.
type RemoveHost struct {
	ID    events.HostID
	Force bool
}

func (c RemoveHost) decide(e *Engine) (Done, error) {
	return onHost(e, c.ID, func(h *projections.Host) (Done, error) {
		steps := e.stepsOn(h)
		switch {
		case c.Force:
		case len(steps) > 0:
			return Done{}, events.Problemf(events.Conflict, "", "host %s has run %s", h.ID, steps[0].Run().ID).
				Try("drain it and wait, or force the removal, which fails its runs")
		case h.Sandbox != nil && h.Online:
			return Done{}, events.Problemf(events.Conflict, "", "sandbox %s is running", h.ID).Try("stop it first")
		}
		e.cancelLaunch(h)
		e.revokeHost(h.ID)
		e.asSystem(func() {
			for _, step := range steps {
				if step.OnHost() {
					e.lose(step, "was removed")
				}
			}
		})
		for _, d := range h.Dispatches() {
			e.releaseCards(d, failure(events.HostLost, "its worker's host was removed"))
		}
		if h.Ledger != "" {
			e.sendRemoval(h.ID, h.Ledger, h.Boot)
		}
		e.emit(&events.HostRemoved{About: e.aboutHost(h.ID), Ledger: h.Ledger})
		delete(e.links.contacts, h.ID)
		return Done{}, nil
	})
}

// stepsOn looks through the runs, since a board step can outlive its dispatch.
func (e *Engine) stepsOn(h *projections.Host) (steps []*projections.Step) {
	for _, run := range e.state.Runs {
		for _, step := range run.Steps {
			if step.Host == h.ID && step.OnHost() {
				steps = append(steps, step)
			}
		}
	}
	slices.SortFunc(steps, func(a, b *projections.Step) int { return cmp.Compare(a.Order, b.Order) })
	return steps
}

// DrainHost sends a host no new work, or with Drained false, opens it again. Its own schedules still fire.
type DrainHost struct {
	ID      events.HostID
	Drained bool
}

func (c DrainHost) decide(e *Engine) (Done, error) {
	return onHost(e, c.ID, func(h *projections.Host) (Done, error) {
		if c.Drained != (h.Drained != nil) {
			e.emit(&events.HostDrained{About: e.aboutHost(h.ID), Drained: c.Drained})
		}
		return Done{}, nil
	})
}
