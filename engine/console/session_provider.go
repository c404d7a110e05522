package console

import (
	"fmt"
	"net/http"
	"net/url"
	"time"

	"golang.org/x/oauth2"

	"github.com/belfry/belfry/engine/api"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/signin"
	"github.com/belfry/belfry/events"
)

// attemptCookie ties a sign-in to the browser that began it. Each has its own, so that two tabs do not collide.
func (v *visit) attemptCookie(challenge, value string, life time.Duration) *http.Cookie {
	return &http.Cookie{
		Name: "belfry_sign_in_" + challenge[:8], Value: value, Path: signin.CallbackPath, MaxAge: int(life.Seconds()),
		HttpOnly: true, SameSite: http.SameSiteLaxMode, Secure: v.secure(),
	}
}

// longestNext keeps the cookie within what a browser stores.
const longestNext = 1000

func (v *visit) goToProvider() error {
	verifier, next := oauth2.GenerateVerifier(), v.Query.Get("next")
	challenge := oauth2.S256ChallengeFromVerifier(verifier)
	page, err := v.console.API.People().Begin(v.ctx, api.Origin(v.r), challenge, 0)
	if err != nil {
		return v.refuseSignIn(err, next)
	}
	if len(next) > longestNext {
		next = Root
	}
	http.SetCookie(v.w, v.attemptCookie(challenge, url.Values{"verifier": {verifier}, "next": {next}}.Encode(), signin.AttemptLife))
	http.Redirect(v.w, v.r, page, http.StatusFound)
	return nil
}

func (v *visit) returnFromProvider() error {
	people := v.console.API.People()
	attempt, err := people.Attempt(v.Query.Get("state"))
	if err != nil {
		return v.refuseSignIn(err, "")
	}
	// The CLI finishes its own sign-in, since only it has the verifier.
	if attempt.Port != 0 {
		http.Redirect(v.w, v.r, fmt.Sprintf("http://127.0.0.1:%d/?%s", attempt.Port, v.Query.Encode()), http.StatusFound)
		return nil
	}
	spent := v.attemptCookie(attempt.Challenge, "", -time.Second)
	http.SetCookie(v.w, spent)
	held, _ := url.ParseQuery(v.cookie(spent.Name)) // Without its verifier, the sign-in is refused below.
	if code := v.Query.Get("error"); code != "" {
		return v.refuseSignIn(events.Problemf(wire.Unauthenticated, "", "the identity provider did not sign you in (%.60s)", code), held.Get("next"))
	}
	secret, _, err := people.Finish(v.ctx, attempt, v.Query.Get("code"), held.Get("verifier"))
	if err != nil {
		return v.refuseSignIn(err, held.Get("next"))
	}
	return v.startSession(secret, held.Get("next"))
}

// refuseSignIn says why on the sign-in page, where a token still works.
func (v *visit) refuseSignIn(err error, next string) error {
	problem := v.console.API.Explain(err)
	v.Title, v.Data = "Sign in", signInPage{next, v.console.API.People().Provider(), problem.Error()}
	return v.writePage(wire.StatusOf(problem.Kind), "sign-in")
}
