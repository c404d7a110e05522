package console_test

import (
	"net/http"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/console"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
)

func expectSignIn(t *testing.T, got answer) {
	t.Helper()
	if to := got.header.Get("Location"); got.status != http.StatusSeeOther || !strings.HasPrefix(to, "/console/sign-in") {
		t.Errorf("got %d to %q, want to be sent to sign in", got.status, to)
	}
}

func TestSigningIn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	v := w.stranger()
	if to := v.get("/").header.Get("Location"); to != "/console/" {
		t.Errorf("/ leads to %q", to)
	}
	expectSignIn(t, v.get(pages+"runs"))
	if got := v.post(pages+"new/card", url.Values{"title": {"x"}}); got.status != http.StatusUnauthorized {
		t.Errorf("a stranger's form got %d", got.status)
	}
	for _, token := range []string{"", "bf_wrong", must(w.api.JoinHost(w.ctx, wire.NewHost{ID: "db1"})).Token} {
		if got := v.post("/console/sign-in", url.Values{"token": {token}}); got.Problem == nil || got.header.Get("Set-Cookie") != "" {
			t.Errorf("token %q signed in: %+v", token, got)
		}
	}

	got := v.post("/console/sign-in", url.Values{"token": {" " + w.Token + "\n"}, "next": {pages + "runs?status=failed"}})
	cookie := must(http.ParseSetCookie(got.header.Get("Set-Cookie")))
	if !cookie.HttpOnly || cookie.SameSite != http.SameSiteLaxMode || cookie.Path != "/console" || cookie.Secure || strings.Contains(cookie.Value, w.Token) {
		t.Errorf("the cookie is %v", cookie)
	}
	if got.Location != pages+"runs?status=failed" {
		t.Errorf("signing in leads to %q", got.Location)
	}
	v.page("runs")
	expectSignIn(t, w.stranger().get(pages, "Cookie", cookie.Name+"=AAAA"+cookie.Value))
	if got := w.stranger().get("/projects", "Cookie", cookie.Name+"="+cookie.Value); got.status != http.StatusUnauthorized {
		t.Errorf("the API took the cookie: %d", got.status)
	}

	v.post("/console/sign-out", nil)
	expectSignIn(t, v.get(pages))

	proxied := w.stranger().post("/console/sign-in", url.Values{"token": {w.Token}}, "X-Forwarded-Proto", "https")
	if !must(http.ParseSetCookie(proxied.header.Get("Set-Cookie"))).Secure {
		t.Error("the cookie is not kept to HTTPS behind a proxy")
	}
	for _, next := range []string{"https://other.example/", "//other.example/", "/console/../projects", "/console/..//other.example", `/\other.example`, "javascript:alert(1)"} {
		if got := w.stranger().post("/console/sign-in", url.Values{"token": {w.Token}, "next": {next}}); got.Location != "/console/" {
			t.Errorf("next=%s leads to %q", next, got.Location)
		}
	}
}

func TestACopyOfTheCookieEndsAtSignOut(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	v, elsewhere := w.stranger(), w.signedIn(w.Token)
	cookie := must(http.ParseSetCookie(v.post("/console/sign-in", url.Values{"token": {w.Token}}).header.Get("Set-Cookie")))
	copied := func() answer { return w.stranger().get(pages, "Cookie", cookie.Name+"="+cookie.Value) }
	if got := copied(); got.status != http.StatusOK {
		t.Fatalf("before signing out, a copy got %d", got.status)
	}
	for range 2 {
		if got := v.post("/console/sign-out", nil); got.Location != "/console/sign-in" {
			t.Errorf("signing out got %s", got.body)
		}
	}
	expectSignIn(t, copied())

	must(0, w.Stop())
	w = worldOf(t, servertest.StartWith(t, w.Config))
	expectSignIn(t, copied())
	elsewhere.page("")
}

func TestALinkWorksOnce(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	_, code, _ := strings.Cut(w.SignInOnce(), "#")
	first, second := w.stranger(), w.stranger()
	for _, attempt := range []struct {
		who  *visitor
		code string
		in   bool
	}{{second, "", false}, {first, code, true}, {second, code, false}, {first, code, true}} {
		if got := attempt.who.post("/console/welcome", url.Values{"code": {attempt.code}}); (got.Problem == nil) != attempt.in {
			t.Errorf("code %q: %+v", attempt.code, got)
		}
	}
	first.page("")
	expectSignIn(t, second.get(pages))
}

func TestASessionOutlivesARestartButNotItsToken(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	token := w.token(events.RoleViewer)
	v := w.signedIn(token.Secret)
	must(0, w.Stop())
	w = worldOf(t, servertest.StartWith(t, w.Config))

	seq := sequenceOf(v.page(""))
	waited := make(chan answer)
	go func() { waited <- v.get(pages, "Belfry-After", seq) }()
	must(0, w.api.RevokeToken(w.ctx, project, token.ID))
	<-waited
	expectSignIn(t, v.get(pages))
}

func TestLinksAndSessionsExpire(t *testing.T) {
	t.Parallel()
	config, clock := servertest.Config(t, nil), servertest.NewClock()
	config.Clock = clock
	w := worldOf(t, servertest.StartWith(t, config))
	_, code, _ := strings.Cut(w.SignInOnce(), "#")
	v := w.signedIn(w.Token)
	clock.Leap(25 * time.Hour)
	if got := w.stranger().post("/console/welcome", url.Values{"code": {code}}); got.Problem == nil {
		t.Error("yesterday's link signed in")
	}
	v.page("")
	clock.Leap(14 * 24 * time.Hour)
	expectSignIn(t, v.get(pages))
}

func TestOtherSitesAreKeptOut(t *testing.T) {
	t.Parallel()
	w := worldOf(t, servertest.StartWith(t, servertest.Config(t, map[string]string{console.HostsVariable: "a.example, Belfry.example"})))
	v := w.signedIn(w.Token)
	for _, header := range [][]string{{"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"}, {"Origin", "http://other.example"}} {
		for _, path := range []string{pages + "new/card", "/console/sign-in", "/console/sign-out"} {
			if got := v.post(path, url.Values{"title": {"x"}, "token": {w.Token}}, header...); got.status != http.StatusForbidden {
				t.Errorf("%s with %v got %d", path, header, got.status)
			}
		}
	}
	if cards := must(w.api.Cards(w.ctx, project, wire.CardQuery{})).Items; len(cards) > 0 {
		t.Errorf("another site added %v", cards)
	}
	for host, want := range map[string]int{
		"localhost:7420": 200, "[::1]:7420": 200, "belfry.example": 200, "other.example:7420": 421, "localhost.other.example": 421,
	} {
		if got := v.get("/console/sign-in", "Host", host); got.status != want {
			t.Errorf("the name %s got %d, want %d", host, got.status, want)
		}
	}
	header := v.get(pages).header
	expectText(t, header.Get("Content-Security-Policy"), "default-src 'none'", "script-src 'self';", "frame-ancestors 'none'")
	expectText(t, header.Get("Cache-Control"), "no-store")
}
