package console_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/engine/signin/signintest"
	"github.com/belfry/belfry/events"
)

func TestSigningInThroughAProviderInABrowser(t *testing.T) {
	t.Parallel()
	provider, clock := signintest.Start(t), servertest.NewClock()
	config := provider.Configure(servertest.Config(t, nil))
	config.Clock = clock
	browser := startBrowser(t)
	admin := openTab(browser, worldOf(t, servertest.StartWith(t, config)))
	must(admin.api.CreateProject(admin.ctx, "shop"))
	b := openTab(browser, admin.world)
	b.outage.Store(true) // A refusal has a status that the browser logs.
	signOut := func() {
		b.until(`(find("[aria-label='Sign out']").click(), true)`)
		b.see("h1", "Sign in")
	}
	signOut()
	ada := signintest.Person("ada", "shop", "members")
	// answer begins a sign-in with the tab's cookies, and returns the address that the provider would send the tab back to.
	answer := func() string {
		provider.Expect(ada)
		caught := provider.CatchNext()
		b.do(chromedp.Navigate(b.URL + "/console/sign-in/provider"))
		return <-caught
	}
	refused := func(address, why string) {
		t.Helper()
		b.do(chromedp.Navigate(address))
		b.see("#sign-in-problem", why)
		b.open("")
		b.see("h1", "Sign in")
	}

	provider.Expect(ada)
	b.open("runs?status=failed")
	b.press("main", "Sign in with 127.0.0.1")
	b.see(".who", "user:ada@example.com · member")
	b.until("location.search === '?status=failed' && !find('nav a', 'Settings')")
	b.do(chromedp.Navigate(b.URL + "/console/p/shop/tokens"))
	b.see(".who", "· admin")
	b.press(".head", "New token")
	b.fill("name", "till")
	b.press("#issue", "Issue token")
	b.see("#list", "by user:ada@example.com")
	b.press("#result", "Done")
	signOut()

	used := answer()
	b.do(chromedp.Navigate(used))
	b.see("h1", "Overview")
	admin.open("people")
	admin.see("#list", "member of default, admin of shop")
	admin.press("#list", "End session")
	admin.press("#confirm", "End session")
	b.see("h1", "Sign in")
	refused(used, "has been used")
	refused(strings.Replace(answer(), "code=", "code=x", 1), "invalid_grant")
	refused(strings.Replace(answer(), "state=", "state=x", 1), "not the answer")
	refused(strings.Replace(answer(), "code=", "error=access_denied&x=", 1), "access_denied")
	another := answer()
	if got := b.stranger().get(strings.TrimPrefix(another, b.URL)); got.status != http.StatusUnauthorized {
		t.Errorf("another browser with the answer got %d", got.status)
	}
	clock.Leap(11 * time.Minute)
	refused(another, "more than 10 minutes")

	// Removal at the provider reaches a page that is open.
	b.do(chromedp.Navigate(answer()))
	b.see("h1", "Overview")
	provider.Change(func(*mockoidc.MockOIDC) { ada.Groups = nil })
	clock.Leap(15 * time.Minute)
	b.see("h1", "Sign in")
	refused(answer(), "in no group")

	provider.Down.Store(true)
	b.do(chromedp.Navigate(b.URL + "/console/sign-in"))
	b.until("document.activeElement.autofocus")
	b.fill("token", b.Token)
	b.press("main", "Sign in with a token")
	b.see(".who", "server admin")
}

func TestAnExpiredSessionLosesNothingThatWasTyped(t *testing.T) {
	t.Parallel()
	config, clock := servertest.Config(t, nil), servertest.NewClock()
	config.Clock = clock
	b := openTab(startBrowser(t), worldOf(t, servertest.StartWith(t, config)))
	b.outage.Store(true) // A refusal has a status that the browser logs.
	signInAside := func(token string) {
		b.until(`(window.signingIn ??= fetch("/console/sign-in", {method: "POST", headers: {Accept: "application/json"}, body: new URLSearchParams({token: %s})})
			.then(() => (window.signedIn = true)), window.signedIn)`, token)
	}
	b.open("settings")
	b.fill("autonomy.concurrency", "9")
	clock.Leap(15 * 24 * time.Hour)
	b.press("#settings", "Save settings")
	b.see("#problem", "sign in again in another tab")
	signInAside(must(b.api.CreateToken(b.ctx, project, wire.NewToken{Name: "brief", Role: events.RoleAdmin, ExpiresInSecs: new(3600)})).Secret)
	b.press("#settings", "Save settings")
	b.told("Saved the settings")
	if got := must(b.api.Settings(b.ctx, project)).Autonomy.Concurrency; got != 9 {
		t.Errorf("the limit is %d", got)
	}

	// A live page goes to sign in when its token expires, but not from under a dialog, and comes back afterwards.
	b.open("secrets?cursor=a")
	b.see(".who", "brief")
	b.press(".head", "Set a secret")
	clock.Leap(time.Hour)
	b.see("#pulse", "Signed out")
	b.press("#set-secret", "Cancel")
	b.see("h1", "Sign in")
	b.until("document.activeElement.autofocus")
	b.fill("token", b.Token)
	b.press("main", "Sign in")
	b.until("location.search === '?cursor=a' && find('.who', 'server admin')")
}

func TestANewWelcomeLinkWorksInTheTabThatRefusedTheOld(t *testing.T) {
	t.Parallel()
	b := openTab(startBrowser(t), newWorld(t))
	b.until(`(find("[aria-label='Sign out']").click(), true)`)
	b.see("h1", "Sign in")
	b.do(chromedp.Navigate(b.URL + "/console/welcome#spent"))
	b.see("#problem", "has been used")
	b.until("(location.href = %s, true)", b.SignInOnce())
	b.see("h1", "Overview")
}
