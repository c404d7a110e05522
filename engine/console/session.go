package console

import (
	"cmp"
	"crypto/cipher"
	"crypto/rand"
	"encoding/base64"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/auth"

	"github.com/belfry/belfry/engine/api"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

const (
	sessionLife = 14 * 24 * time.Hour
	linkLife    = 24 * time.Hour
)

// credential stands for a token until it expires.
type credential struct {
	Token   string    `json:"token"`
	Expires time.Time `json:"expires"`
}

// newSeal derives its key from the format's version too, so a cookie of any other version only asks for a new sign-in.
func (c *Console) newSeal() cipher.AEAD { return auth.NewSeal(c.Secret, "console cookie 1") }

// cookieName differs between installations, since a browser shares cookies among the ports of a machine.
func (c *Console) cookieName() string {
	name := auth.DeriveToken(c.Secret, "console cookie name")
	return "belfry_session_" + name[len(name)-8:]
}

func (v *visit) setSession(value string, life time.Duration) {
	http.SetCookie(v.w, &http.Cookie{
		Name: v.console.cookieName(), Value: value, Path: strings.TrimSuffix(Root, "/"), MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: v.secure(),
	})
}

// secure also knows of TLS that ends at a proxy, since a browser names the origin of each form that it sends.
func (v *visit) secure() bool {
	return v.r.TLS != nil || strings.HasPrefix(v.r.Header.Get("Origin"), "https:") || v.r.Header.Get("X-Forwarded-Proto") == "https"
}

func notSignedIn() error {
	return events.Problemf(wire.Unauthenticated, "", "you are not signed in").Try("sign in again in another tab, and what you typed here is kept")
}

// readCookie also names the session, by the sealed bytes: unlike their base64, those have only one spelling.
func (v *visit) readCookie() (held credential, session events.Digest, valid bool) {
	cookie, err := v.r.Cookie(v.console.cookieName())
	if err != nil {
		return held, "", false
	}
	sealed, _ := base64.RawURLEncoding.DecodeString(cookie.Value) // What does not decode does not open either.
	text, err := v.console.seal().Open(nil, nil, sealed, nil)
	valid = err == nil && events.Unmarshal(text, &held) == nil && v.Now.Before(held.Expires)
	return held, events.DigestOf(sealed), valid
}

// authenticate checks the cookie afresh, so that signing out or revoking its token ends the session.
func (v *visit) authenticate() error {
	held, session, valid := v.readCookie()
	if !valid {
		return notSignedIn()
	}
	opened, err := v.console.API.Open(v.ctx, held.Token)
	ended := wire.Is(err, wire.Unauthenticated)
	if err == nil {
		opened.Origin = api.Origin(v.r)
		ended, err = opened.SignedOut(v.ctx, session)
	}
	if ended {
		return notSignedIn()
	}
	v.session, v.api = opened, opened.Perform
	return err
}

func (v *visit) startSession(token, next string) error {
	opened, err := v.console.API.Open(v.ctx, token)
	switch {
	case wire.Is(err, wire.Unauthenticated):
		return events.Problemf(events.Invalid, "token", "%s", v.console.API.Explain(err).Rule).Try("check that you copied all of it, or ask an admin for a new one")
	case err != nil:
		return err
	case opened.WhoAmI().Only != nil:
		return events.Problemf(events.Invalid, "token", "the token is only for starting some work from a program").Try("ask an admin for one with a role in the whole project")
	}
	text, err := events.Marshal(credential{token, v.Now.Add(sessionLife)})
	if err != nil {
		return err
	}
	v.setSession(base64.RawURLEncoding.EncodeToString(v.console.seal().Seal(nil, nil, text, nil)), sessionLife)
	return v.answer(outcome{Location: withinConsole(next)})
}

// withinConsole keeps a crafted sign-in link from leading anywhere else.
func withinConsole(next string) string {
	to, err := url.Parse(next)
	if err != nil || !strings.HasPrefix(next, Root) || !strings.HasPrefix(to.JoinPath().EscapedPath(), Root) {
		return Root
	}
	return to.JoinPath().RequestURI()
}

func (v *visit) home() error {
	if err := v.authenticate(); err != nil {
		return err
	}
	home := cmp.Or(v.session.WhoAmI().Project, events.DefaultProject)
	// A person's groups may name projects that do not exist.
	if seen, _ := v.api.Projects(v.ctx, wire.Paging{Limit: 1}); home != events.DefaultProject && len(seen.Items) > 0 {
		home = seen.Items[0].Name
	}
	http.Redirect(v.w, v.r, projectPath(home), http.StatusFound)
	return nil
}

type signInPage struct{ Next, Provider, Problem string }

func (v *visit) signInPage() error {
	return v.render("sign-in", "Sign in", signInPage{Next: v.Query.Get("next"), Provider: v.console.API.People().Provider()})
}

func (v *visit) signIn() error { return v.startSession(v.form.text("token"), v.form.text("next")) }

// signOut removes the cookie even if the journal cannot record the session's end, and then says so.
func (v *visit) signOut() error {
	v.setSession("", -time.Second)
	err := v.authenticate()
	if err == nil {
		held, session, _ := v.readCookie()
		err = v.session.SignOut(v.ctx, session, held.Expires)
	}
	if err != nil && !wire.Is(err, wire.Unauthenticated) {
		return err
	}
	return v.answer(outcome{Location: Root + "sign-in"})
}

// SignInLink returns a path that signs its first visitor in with the token. It lasts a day, or until the server stops.
func (c *Console) SignInLink(token string) string {
	code := rand.Text()
	c.links.Store(events.HashToken(code), credential{token, c.Node.Now().Add(linkLife)})
	return Root + "welcome#" + code
}

func (v *visit) welcomePage() error { return v.render("welcome", "Sign in", nil) }

func (v *visit) redeemLink() error {
	if link, unused := v.console.links.LoadAndDelete(events.HashToken(v.form.text("code"))); unused && v.Now.Before(link.(credential).Expires) {
		return v.startSession(link.(credential).Token, Root)
	}
	if v.authenticate() == nil {
		return v.answer(outcome{Location: Root})
	}
	return events.Problemf(events.Invalid, "", "this link has been used, or has expired").Try("start belfry dev again for a new one")
}
