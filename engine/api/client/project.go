package client

import (
	"context"
	"net/http"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Projects lists the projects that the token can see.
func (c *Client) Projects(ctx context.Context, paging wire.Paging) (wire.Page[wire.Project], error) {
	return list[wire.Project](ctx, c, "/projects", paging)
}

// Project reads one project.
func (c *Client) Project(ctx context.Context, project events.ProjectName) (wire.Project, error) {
	return get[wire.Project](ctx, c, projectPath(project), none{})
}

// CreateProject needs a server admin.
func (c *Client) CreateProject(ctx context.Context, project events.ProjectName) (wire.Project, error) {
	return post[wire.Project](ctx, c, "/projects", wire.NewProject{Name: project})
}

// PauseProject stops all of a project's schedules from firing.
func (c *Client) PauseProject(ctx context.Context, project events.ProjectName) (wire.Project, error) {
	return post[wire.Project](ctx, c, projectPath(project)+"/pause", none{})
}

// ResumeProject undoes PauseProject.
func (c *Client) ResumeProject(ctx context.Context, project events.ProjectName) (wire.Project, error) {
	return post[wire.Project](ctx, c, projectPath(project)+"/resume", none{})
}

// Settings reads a project's settings.
func (c *Client) Settings(ctx context.Context, project events.ProjectName) (events.Settings, error) {
	return get[events.Settings](ctx, c, projectPath(project)+"/settings", none{})
}

// PatchSettings changes the settings that the patch names.
func (c *Client) PatchSettings(ctx context.Context, project events.ProjectName, patch events.SettingsPatch) (events.Settings, error) {
	return c.PatchSettingsWith(ctx, project, patch, wire.SettingsQuery{})
}

// PatchSettingsWith is PatchSettings with a say in how the patch applies.
func (c *Client) PatchSettingsWith(ctx context.Context, project events.ProjectName, patch events.SettingsPatch, query wire.SettingsQuery) (events.Settings, error) {
	return writeWith[events.Settings](ctx, c, http.MethodPatch, projectPath(project)+"/settings", query, patch)
}

// Locks lists the locks that have a count, are held or are wanted.
func (c *Client) Locks(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Lock], error) {
	return list[wire.Lock](ctx, c, projectPath(project)+"/locks", paging)
}

// Tokens lists a project's tokens, or with no project, the server admins'.
func (c *Client) Tokens(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Token], error) {
	return list[wire.Token](ctx, c, tokensPath(project), paging)
}

// CreateToken issues a project's token, or with no project, a server admin's.
func (c *Client) CreateToken(ctx context.Context, project events.ProjectName, token wire.NewToken) (wire.IssuedToken, error) {
	return post[wire.IssuedToken](ctx, c, tokensPath(project), token)
}

// RevokeToken revokes one of Tokens.
func (c *Client) RevokeToken(ctx context.Context, project events.ProjectName, id events.TokenID) error {
	return remove(ctx, c, tokensPath(project)+"/"+segment(id), none{})
}

// WhoAmI describes the client's own token.
func (c *Client) WhoAmI(ctx context.Context) (wire.Identity, error) {
	return get[wire.Identity](ctx, c, "/v1/whoami", none{})
}

func tokensPath(project events.ProjectName) string {
	if project == "" {
		return "/v1/tokens"
	}
	return projectPath(project) + "/tokens"
}
