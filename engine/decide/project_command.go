package decide

import (
	"maps"
	"reflect"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// CreateProject refuses a name that is taken.
type CreateProject struct {
	Name events.ProjectName
	// Reuse allows the name of a deleted project, whose id and past the new one takes over.
	Reuse bool
}

func (c CreateProject) decide(e *Engine) (events.ProjectID, error) {
	if err := c.Name.Check(); err != nil {
		return "", events.Within("name", err)
	}
	old := e.state.Projects[c.Name]
	if old.Exists() {
		return "", events.Problemf(events.Conflict, "name", "project %q exists already", c.Name).Try("use it, or choose another name")
	}
	if old != nil && !c.Reuse {
		return "", events.Problemf(events.Conflict, "name", "a deleted project had the name %q, and the new one's members could read its runs and events", c.Name).
			Try("choose another name, or allow that with reuse")
	}
	id := freshID[events.ProjectID](e)
	if old != nil {
		id = old.ID
	}
	e.emit(&events.ProjectCreated{About: events.About{Project: c.Name, By: e.by}, ID: id})
	for _, h := range e.state.Fleet {
		if h.AllProjects {
			e.emit(&events.HostJoined{About: e.aboutHost(h.ID), Projects: append(slices.Clone(h.Granted), c.Name), AllProjects: true})
		}
	}
	return id, nil
}

// ConfigureProject changes the settings that the patch names.
type ConfigureProject struct {
	Project events.ProjectName
	Patch   events.SettingsPatch
	// MergeLocks keeps the counts that the patch does not name.
	MergeLocks bool
}

func (c ConfigureProject) decide(e *Engine) (events.Settings, error) {
	return inProject(e, c.Project, func(p *projections.Project) (events.Settings, error) {
		if c.MergeLocks && c.Patch.Locks != nil {
			locks := map[events.LockName]int{}
			maps.Copy(locks, p.Settings.Locks)
			maps.Copy(locks, *c.Patch.Locks)
			maps.DeleteFunc(locks, func(_ events.LockName, count int) bool { return count == 1 })
			c.Patch.Locks = &locks
		}
		settings, err := p.Settings.With(c.Patch)
		if err == nil {
			e.saveSettings(p, settings)
		}
		return settings, err
	})
}

func (e *Engine) saveSettings(p *projections.Project, settings events.Settings) {
	was := p.Settings
	if reflect.DeepEqual(was, settings) {
		return
	}
	e.emit(&events.ProjectConfigured{About: e.about(p), Settings: settings})
	e.checkBudget(p)
	e.offerSlot(p)
	e.offerLocks(p, p.LockNames())
	if was.Autonomy.NoHostTTLHours != settings.Autonomy.NoHostTTLHours {
		e.recheckWaits(p)
	}
}

// PauseProject pauses, or with Paused false resumes, all of a project's schedules. Runs by hand still work.
type PauseProject struct {
	Project events.ProjectName
	Paused  bool
}

func (c PauseProject) decide(e *Engine) (Done, error) {
	return inProject(e, c.Project, func(p *projections.Project) (Done, error) {
		switch {
		case c.Paused && p.Paused == nil:
			e.emit(&events.ProjectPaused{About: e.about(p)})
		case !c.Paused && p.Paused != nil:
			e.emit(&events.ProjectResumed{About: e.about(p)})
		}
		return Done{}, nil
	})
}
