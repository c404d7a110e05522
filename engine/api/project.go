package api

import (
	"cmp"
	"maps"
	"slices"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() {
	handle(op.ListProjects, listProjects)
	handle(op.CreateProject, func(c *call, project wire.NewProject) (wire.Project, error) {
		c.Project = project.Name
		return submitAndRead(c, decide.CreateProject{Name: project.Name, Reuse: project.Reuse}, getProject)
	})
	handle(op.GetProject, getProject)
	handle(op.PauseProject, func(c *call, _ none) (wire.Project, error) {
		return submitAndRead(c, decide.PauseProject{Project: c.Project, Paused: true}, getProject)
	})
	handle(op.ResumeProject, func(c *call, _ none) (wire.Project, error) {
		return submitAndRead(c, decide.PauseProject{Project: c.Project}, getProject)
	})
	handle(op.GetSettings, func(c *call, _ none) (events.Settings, error) {
		return readProject(c, func(p *projections.Project) (events.Settings, error) { return p.Settings, nil })
	})
	handle(op.PatchSettings, func(c *call, in op.With[wire.SettingsQuery, events.SettingsPatch]) (events.Settings, error) {
		if err := c.resolveSinks(wire.OrZero(in.Body.Alerts)); err != nil {
			return events.Settings{}, err
		}
		return submit(c, decide.ConfigureProject{Project: c.Project, Patch: in.Body, MergeLocks: in.Query.MergeLocks})
	})
	handle(op.ListLocks, listLocks)
}

func projectOf(p *projections.Project) wire.Project {
	return wire.Project{
		ID: p.ID, Name: p.Name, CreatedAt: p.CreatedAt, Paused: p.Paused,
		Schedules: p.ScheduleCount(), LiveRuns: p.RunCount(), Working: p.Working, Parked: p.Parked,
	}
}

func listProjects(c *call, paging wire.Paging) (wire.Page[wire.Project], error) {
	return read(c, func(state *projections.State) (wire.Page[wire.Project], error) {
		seen := slices.DeleteFunc(slices.Collect(maps.Values(state.Projects)), func(p *projections.Project) bool { return !c.Sees(p.Name) || !p.Exists() })
		return mapPage(pageByKey(seen, paging, func(p *projections.Project) events.ProjectName { return p.Name }), projectOf), nil
	})
}

func getProject(c *call, _ none) (wire.Project, error) {
	return readProject(c, func(p *projections.Project) (wire.Project, error) { return projectOf(p), nil })
}

func listLocks(c *call, paging wire.Paging) (wire.Page[wire.Lock], error) {
	return readProject(c, func(p *projections.Project) (wire.Page[wire.Lock], error) {
		names := slices.AppendSeq(p.LockNames(), maps.Keys(p.Settings.Locks))
		page := pageByKey(names, paging, func(name events.LockName) events.LockName { return name })
		return mapPage(page, func(name events.LockName) wire.Lock {
			lock := cmp.Or(p.Lock(name), new(projections.Lock))
			return wire.Lock{
				Name: name, Count: max(1, p.Settings.Locks[name]), Held: lock.Holders.Len(), Waiting: lock.Waiters.Len(),
				Holders: lockUsers(&lock.Holders), Waiters: lockUsers(&lock.Waiters),
			}
		}), nil
	})
}

func lockUsers(line *projections.Queue[projections.Claimant]) []wire.LockUser {
	const mostListed = 20
	users := []wire.LockUser{}
	for claimant := range line.After(0) {
		user := wire.LockUser{Run: claimant.Run.ID, Schedule: claimant.Run.Schedule}
		if claimant.Step != nil {
			user.Step = claimant.Step.ID
		}
		users = append(users, user)
		if len(users) == mostListed {
			break
		}
	}
	return users
}
