package api

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() { addRoutes("Projects", projectRoutes) }

func projectRoutes() []route {
	return []route{
		list(on("listProjects", "GET /projects", anyToken, "List the projects that the token can see"),
			func(c *call, paging wire.Paging) (wire.Page[wire.Project], error) { return c.Projects(c.ctx, paging) }),
		write(on("createProject", "POST /projects", serverAdmin, "Create a project").created(),
			func(c *call, body wire.NewProject) (wire.Project, error) { return c.CreateProject(c.ctx, body.Name) }),
		show(on("getProject", "GET /projects/{project}", viewer, "Read a project"),
			func(c *call) (wire.Project, error) { return c.Project(c.ctx, c.project()) }),
		show(on("pauseProject", "POST /projects/{project}/pause", admin, "Stop all of a project's schedules from firing"),
			func(c *call) (wire.Project, error) { return c.PauseProject(c.ctx, c.project(), true) }),
		show(on("resumeProject", "POST /projects/{project}/resume", admin, "Let a project's schedules fire again"),
			func(c *call) (wire.Project, error) { return c.PauseProject(c.ctx, c.project(), false) }),
		show(on("getSettings", "GET /projects/{project}/settings", viewer, "Read a project's settings"),
			func(c *call) (events.Settings, error) { return c.Settings(c.ctx, c.project()) }),
		exchange(on("patchSettings", "PATCH /projects/{project}/settings", admin, "Change the settings that the body names"),
			func(c *call, query wire.SettingsQuery, patch events.SettingsPatch) (events.Settings, error) {
				return c.PatchSettings(c.ctx, c.project(), patch, query)
			}),
		list(on("listLocks", "GET /projects/{project}/locks", viewer, "List the locks that have a count, are held or are wanted"),
			func(c *call, paging wire.Paging) (wire.Page[wire.Lock], error) {
				return c.Locks(c.ctx, c.project(), paging)
			}),
	}
}

func projectOf(p *projections.Project) wire.Project {
	return wire.Project{
		ID: p.ID, Name: p.Name, CreatedAt: p.CreatedAt, Paused: p.Paused,
		Schedules: p.ScheduleCount(), LiveRuns: p.RunCount(), Working: p.Working, Parked: p.Parked,
	}
}

// Projects lists those that the token can see, by name.
func (s *Session) Projects(ctx context.Context, paging wire.Paging) (wire.Page[wire.Project], error) {
	return look(ctx, s, func(state *projections.State) (wire.Page[wire.Project], error) {
		seen := slices.DeleteFunc(slices.Collect(maps.Values(state.Projects)), func(p *projections.Project) bool { return !s.Sees(p.Name) })
		return mapPage(pageByKey(seen, paging, func(p *projections.Project) events.ProjectName { return p.Name }), projectOf), nil
	})
}

// Project reads one project.
func (s *Session) Project(ctx context.Context, project events.ProjectName) (wire.Project, error) {
	return lookInto(ctx, s, project, func(p *projections.Project) (wire.Project, error) { return projectOf(p), nil })
}

// CreateProject takes a server admin.
func (s *Session) CreateProject(ctx context.Context, project events.ProjectName) (wire.Project, error) {
	if _, err := submit(ctx, s, "", events.RoleAdmin, decide.CreateProject{Name: project}); err != nil {
		return wire.Project{}, err
	}
	return afterChange(s.Project(ctx, project))
}

// PauseProject pauses, or with false resumes, all of a project's schedules.
func (s *Session) PauseProject(ctx context.Context, project events.ProjectName, paused bool) (wire.Project, error) {
	if _, err := submit(ctx, s, project, events.RoleAdmin, decide.PauseProject{Project: project, Paused: paused}); err != nil {
		return wire.Project{}, err
	}
	return afterChange(s.Project(ctx, project))
}

// Settings reads a project's settings.
func (s *Session) Settings(ctx context.Context, project events.ProjectName) (events.Settings, error) {
	return lookInto(ctx, s, project, func(p *projections.Project) (events.Settings, error) { return p.Settings, nil })
}

// PatchSettings changes the settings that the patch names.
func (s *Session) PatchSettings(ctx context.Context, project events.ProjectName, patch events.SettingsPatch, query wire.SettingsQuery) (events.Settings, error) {
	return submit(ctx, s, project, events.RoleAdmin, decide.ConfigureProject{Project: project, Patch: patch, MergeLocks: query.MergeLocks})
}

// Locks lists those that have a count, are held or are wanted, by name.
func (s *Session) Locks(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Lock], error) {
	return lookInto(ctx, s, project, func(p *projections.Project) (wire.Page[wire.Lock], error) {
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

func lockUsers(line *projections.Line[projections.Claimant]) []wire.LockUser {
	const mostListed = 20
	users := []wire.LockUser{}
	for claimant := range line.After(0) {
		user := wire.LockUser{Run: claimant.Run.ID, Schedule: claimant.Run.Schedule}
		if claimant.Step != nil {
			user.Step = claimant.Step.ID
		}
		if users = append(users, user); len(users) == mostListed {
			break
		}
	}
	return users
}
