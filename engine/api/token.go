package api

import (
	"cmp"
	"context"
	"maps"
	"net/url"
	"slices"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() { addRoutes("Tokens", tokenRoutes) }

func tokenRoutes() []route {
	// Under /v1 there is no project, which means the server.
	listTokens := func(c *call, paging wire.Paging) (wire.Page[wire.Token], error) {
		return c.Tokens(c.ctx, c.project(), paging)
	}
	create := func(c *call, body wire.NewToken) (wire.IssuedToken, error) {
		return c.CreateToken(c.ctx, c.project(), body)
	}
	revoke := func(c *call, _ none) error {
		return c.RevokeToken(c.ctx, c.project(), events.TokenID(c.r.PathValue("token")))
	}
	return []route{
		show(on("whoAmI", "GET /v1/whoami", anyToken, "Describe the token"), func(c *call) (wire.Identity, error) { return c.WhoAmI(), nil }),
		list(on("listTokens", "GET /projects/{project}/tokens", admin, "List a project's tokens"), listTokens),
		write(on("createToken", "POST /projects/{project}/tokens", admin, "Issue a token for a project").created(), create),
		remove(on("revokeToken", "DELETE /projects/{project}/tokens/{token}", admin, "Revoke a project's token by its id"), revoke),
		list(on("listServerTokens", "GET /v1/tokens", serverAdmin, "List the tokens of server admins and hosts"), listTokens),
		write(on("createServerToken", "POST /v1/tokens", serverAdmin, "Issue a server admin's token").created(), create),
		remove(on("revokeServerToken", "DELETE /v1/tokens/{token}", serverAdmin, "Revoke any token by its id"), revoke),
	}
}

// Tokens lists a project's tokens by name, or with no project, those of server admins and hosts.
func (s *Session) Tokens(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Token], error) {
	if err := s.May(project, events.RoleAdmin); err != nil {
		return wire.Page[wire.Token]{}, err
	}
	page, err := look(ctx, s, func(state *projections.State) (page wire.Page[wire.Token], _ error) {
		if project != "" && state.Projects[project] == nil {
			return page, decide.NotFound("project", project)
		}
		tokens := slices.DeleteFunc(slices.Collect(maps.Values(state.Tokens)), func(t *wire.Token) bool { return t.Project != project })
		key := func(t *wire.Token) string { return string(t.Name) + " " + string(t.ID) }
		return mapPage(pageByKey(tokens, unescaped(paging), key), func(t *wire.Token) wire.Token { return *t }), nil
	})
	page.Next = url.QueryEscape(page.Next)
	return page, err
}

// unescaped undoes the escaping that keeps a token's name, which may be any text, safe in a header.
func unescaped(paging wire.Paging) wire.Paging {
	paging.Cursor, _ = url.QueryUnescape(paging.Cursor)
	return paging
}

// CreateToken issues a project's token, or with no project, a server admin's.
func (s *Session) CreateToken(ctx context.Context, project events.ProjectName, asked wire.NewToken) (wire.IssuedToken, error) {
	if project == "" {
		asked.Role = cmp.Or(asked.Role, events.RoleAdmin)
	}
	secret := events.NewTokenSecret()
	return viewed(func(token projections.Token) wire.IssuedToken {
		return wire.IssuedToken{Token: token, Secret: s.node.PinToken(secret)}
	})(submit(ctx, s, project, events.RoleAdmin, decide.CreateToken{Project: project, Name: asked.Name, Role: asked.Role, Hash: events.HashToken(secret)}))
}

// RevokeToken revokes one of a project's tokens, or with no project, any token.
func (s *Session) RevokeToken(ctx context.Context, project events.ProjectName, id events.TokenID) error {
	return onlyError(submit(ctx, s, project, events.RoleAdmin, decide.RevokeToken{Project: project, ID: id}))
}
