package console

import (
	"strings"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func init() {
	inProject["GET tokens"] = func(v *visit) error { return v.tokens(v.project, "tokens") }
	inProject["POST new/token"] = func(v *visit) error { return v.createToken(v.project) }
	inProject["POST tokens/{token}/revoke"] = func(v *visit) error { return v.revokeToken(v.project) }
	inProject["GET server-tokens"] = func(v *visit) error { return v.tokens("", "server-tokens") }
	inProject["POST new/server-token"] = func(v *visit) error { return v.createToken("") }
	inProject["POST server-tokens/{token}/revoke"] = func(v *visit) error { return v.revokeToken("") }
	inProject["GET people"] = (*visit).people
	inProject["POST people/{token}/sign-out"] = (*visit).endSession
}

type tokensPage struct {
	listing[wire.Token]
	// Project is empty for the tokens of the server's admins and hosts.
	Project events.ProjectName
	Path    string
}

func (v *visit) tokenID() events.TokenID { return events.TokenID(v.r.PathValue("token")) }

func (v *visit) tokens(project events.ProjectName, path string) error {
	page, err := v.api.Tokens(v.ctx, project, v.paging("cursor"))
	if err != nil {
		return err
	}
	return v.render("tokens", "Tokens", tokensPage{listingOf(v, "cursor", page), project, path})
}

func (v *visit) createToken(project events.ProjectName) error {
	asked := wire.NewToken{
		Name: textOf[events.Actor](v.form, "name"), Role: textOf[events.Role](v.form, "role"), ExpiresInSecs: v.form.ifGiven("expires_in_secs", v.form.seconds),
	}
	// The choice is explicit, so that a list left empty is refused rather than taken for the whole project.
	if asked.Role == "narrow" {
		asked.Role, asked.Only = "", new(linesOf[events.Scope](v.form, "only"))
	}
	if v.form.err != nil {
		return v.form.err
	}
	issued, err := v.api.CreateToken(v.ctx, project, asked)
	if err != nil {
		return err
	}
	return v.fragment("issued", issued)
}

// linesOf splits at commas and line ends, for items that may hold spaces.
func linesOf[S ~string](f *form, name string) (items []S) {
	for item := range strings.FieldsFuncSeq(f.text(name), func(r rune) bool { return r == ',' || r == '\n' }) {
		if item := strings.TrimSpace(item); item != "" {
			items = append(items, S(item))
		}
	}
	return items
}

func (v *visit) revokeToken(project events.ProjectName) error {
	return v.done(v.api.RevokeToken(v.ctx, project, v.tokenID()), "Revoked the token", "")
}

func (v *visit) people() error {
	page, err := v.api.Sessions(v.ctx, v.paging("cursor"))
	if err != nil {
		return err
	}
	return v.render("people", "People", struct {
		listing[events.Session]
		Provider string
	}{listingOf(v, "cursor", page), v.console.API.People().Provider()})
}

func (v *visit) endSession() error {
	return v.done(v.api.EndSession(v.ctx, v.tokenID()), "Ended the session", "")
}
