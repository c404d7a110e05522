package api

import (
	"cmp"
	"maps"
	"net/url"
	"slices"
	"time"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Under /v1 a path has no project, which means the server.
func init() {
	handle(op.WhoAmI, func(c *call, _ none) (wire.Identity, error) { return c.WhoAmI(), nil })
	handle(op.ListTokens, listTokens)
	handle(op.CreateToken, createToken)
	handle(op.RevokeToken, revokeToken)
	handle(op.ListServerTokens, listTokens)
	handle(op.CreateServerToken, createToken)
	handle(op.RevokeServerToken, revokeToken)
}

// listTokens escapes its cursor for a header, since a token's name may be any text.
func listTokens(c *call, paging wire.Paging) (wire.Page[wire.Token], error) {
	paging.Cursor, _ = url.QueryUnescape(paging.Cursor)
	page, err := read(c, func(state *projections.State) (wire.Page[wire.Token], error) {
		tokens := slices.DeleteFunc(slices.Collect(maps.Values(state.Tokens)), func(t *wire.Token) bool { return t.Project != c.Project })
		key := func(t *wire.Token) string { return string(t.Name) + " " + string(t.ID) }
		return mapPage(pageByKey(tokens, paging, key), func(t *wire.Token) wire.Token {
			shown := *t
			shown.LastUsedAt = c.node.LastUse(t)
			return shown
		}), nil
	})
	page.Next = url.QueryEscape(page.Next)
	return page, err
}

func createToken(c *call, asked wire.NewToken) (wire.IssuedToken, error) {
	if c.Project == "" {
		asked.Role = cmp.Or(asked.Role, events.RoleAdmin)
	} else if asked.Only != nil {
		asked.Role = cmp.Or(asked.Role, events.RoleMember)
	}
	secret := events.NewTokenSecret()
	return viewed(func(token events.Token) wire.IssuedToken {
		return wire.IssuedToken{Token: token, Secret: c.node.PinToken(secret)}
	})(submit(c, decide.CreateToken{
		Project: c.Project, Name: asked.Name, Role: asked.Role, Hash: events.HashToken(secret), ExpiresInSecs: asked.ExpiresInSecs, Only: asked.Only,
	}))
}

func revokeToken(c *call, _ none) (none, error) {
	return submitOnly(c, decide.RevokeToken{Project: c.Project, ID: c.Token})
}

// tokenNeeds are for those who could replace the tokens.
func (c *call) tokenNeeds(state *projections.State) []events.Need {
	return state.TokenNeeds(c.Now(), func(project events.ProjectName) bool { return c.Has(project, events.RoleAdmin) })
}

// warnOfExpiry tells a token's holder, who may never see Needs you.
func (c *request) warnOfExpiry() {
	if !c.IsPerson() && c.token.Expiring(c.Now()) {
		c.w.Header().Set(wire.TokenExpiresHeader, c.token.ExpiresAt.Format(time.RFC3339))
	}
}
