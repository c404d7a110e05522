package client

import (
	"context"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Projects lists the projects that the token can see.
func (c Operations) Projects(ctx context.Context, paging wire.Paging) (wire.Page[wire.Project], error) {
	return Do(ctx, c, op.ListProjects, op.Path{}, paging)
}

// Project reads one project.
func (c Operations) Project(ctx context.Context, project events.ProjectName) (wire.Project, error) {
	return Do(ctx, c, op.GetProject, op.Path{Project: project}, none{})
}

// CreateProject needs a server admin.
func (c Operations) CreateProject(ctx context.Context, project events.ProjectName) (wire.Project, error) {
	return Do(ctx, c, op.CreateProject, op.Path{}, wire.NewProject{Name: project})
}

// PauseProject stops all of a project's schedules from firing.
func (c Operations) PauseProject(ctx context.Context, project events.ProjectName) (wire.Project, error) {
	return Do(ctx, c, op.PauseProject, op.Path{Project: project}, none{})
}

// ResumeProject undoes PauseProject.
func (c Operations) ResumeProject(ctx context.Context, project events.ProjectName) (wire.Project, error) {
	return Do(ctx, c, op.ResumeProject, op.Path{Project: project}, none{})
}

// Settings reads a project's settings.
func (c Operations) Settings(ctx context.Context, project events.ProjectName) (events.Settings, error) {
	return Do(ctx, c, op.GetSettings, op.Path{Project: project}, none{})
}

// PatchSettings changes the settings that the patch names.
func (c Operations) PatchSettings(ctx context.Context, project events.ProjectName, patch events.SettingsPatch) (events.Settings, error) {
	return c.PatchSettingsWith(ctx, project, patch, wire.SettingsQuery{})
}

// PatchSettingsWith is PatchSettings with a say in how the patch applies.
func (c Operations) PatchSettingsWith(ctx context.Context, project events.ProjectName, patch events.SettingsPatch, query wire.SettingsQuery) (events.Settings, error) {
	return Do(ctx, c, op.PatchSettings, op.Path{Project: project}, op.Both(query, patch))
}

// Locks lists the locks that have a count, are held or are wanted.
func (c Operations) Locks(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Lock], error) {
	return Do(ctx, c, op.ListLocks, op.Path{Project: project}, paging)
}

// Tokens lists a project's tokens, or with no project, the server admins'.
func (c Operations) Tokens(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Token], error) {
	return Do(ctx, c, ifNamed(project, op.ListTokens, op.ListServerTokens), op.Path{Project: project}, paging)
}

// CreateToken issues a project's token, or with no project, a server admin's.
func (c Operations) CreateToken(ctx context.Context, project events.ProjectName, token wire.NewToken) (wire.IssuedToken, error) {
	return Do(ctx, c, ifNamed(project, op.CreateToken, op.CreateServerToken), op.Path{Project: project}, token)
}

// RevokeToken revokes one of Tokens.
func (c Operations) RevokeToken(ctx context.Context, project events.ProjectName, id events.TokenID) error {
	return errorOf(Do(ctx, c, ifNamed(project, op.RevokeToken, op.RevokeServerToken), op.Path{Project: project, Token: id}, none{}))
}

// WhoAmI describes the client's own token.
func (c Operations) WhoAmI(ctx context.Context) (wire.Identity, error) {
	return Do(ctx, c, op.WhoAmI, op.Path{}, none{})
}
