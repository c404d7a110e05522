package api_test

import (
	"crypto/rand"
	"crypto/rsa"
	"errors"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/oauth2-proxy/mockoidc"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/engine/signin/signintest"
	"github.com/belfry/belfry/events"
)

// office is a server with an identity provider.
type office struct {
	caller
	*signintest.Provider
	clock *servertest.Clock
}

func startOffice(t *testing.T) office {
	t.Parallel()
	provider, clock := signintest.Start(t), servertest.NewClock()
	config := provider.Configure(servertest.Config(t, nil))
	config.Clock = clock
	return office{callerOf(t, servertest.StartWith(t, config)), provider, clock}
}

func (o office) signIn(person *mockoidc.MockUser) caller {
	return o.with(o.SignIn(o.server.URL, person))
}

func TestGroupsGiveRolesInSeveralProjects(t *testing.T) {
	o := startOffice(t)
	hiddenProject(o.caller)
	o.want(201, "POST /projects", `{"name":"shop"}`)
	ada := o.signIn(signintest.Person("ada", "shop", "members", "unknown"))
	ada.want(200, "GET /v1/whoami").has(`{"name":"user:ada@example.com","server_admin":false,"roles":{"default":"member","shop":"admin"}}`)
	same(t, "projects", ada.want(200, "GET /projects").column("name"), []string{"default", "shop"})
	ada.want(201, "POST "+schedules, draft("a")).has(`{"updated_by":"user:ada@example.com"}`)
	ada.want(201, "POST /projects/shop/tokens", `{"name":"till","role":"viewer"}`)
	ada.refused(403, "", "GET "+tokens)
	o.as("default", events.RoleViewer)
	same(t, "tokens in her audit", ada.want(200, "GET /v1/events?type=token").column("name"), []string{"till"})

	// Being an admin of one project opens no endpoint in another.
	o.want(200, "PUT /projects/default/scripts/ops/wipe", `{"source":"true"}`)
	o.want(200, "PUT /projects/default/endpoints", `{"method":"POST","path":"/wipe","target":{"kind":"script","name":"ops/wipe"}}`)
	o.want(200, "POST /projects/default/endpoints/publish", `{"method":"POST","path":"/wipe"}`)
	ada.refused(403, "", "POST /projects/default/call/wipe")
	for _, path := range []string{"/v1/hosts", "/v1/needs-you", "/v1/events", "/v1/sandboxes", "/v1/factory/hosts/eligibility", "/metrics"} {
		if body := ada.want(200, "GET "+path).body; strings.Contains(body, "hidden") || strings.Contains(body, "session.") {
			t.Errorf("%s told her of more than her projects: %s", path, body)
		}
	}

	auditor := o.signIn(signintest.Person("bo", "auditors"))
	auditor.want(200, "GET /projects/hiddenproject/schedules")
	auditor.refused(403, "", "POST "+schedules+"/a/trigger")
	auditor.refused(403, "", "GET /v1/sessions")
	root := o.signIn(signintest.Person("cy", "platform"))
	same(t, "sessions", root.walk("/v1/sessions?limit=2", "name"), []string{"user:ada@example.com", "user:bo@example.com", "user:cy@example.com"})
	if _, err := nats.Connect(o.server.NATS, nats.Token(root.token)); !errors.Is(err, nats.ErrAuthorization) {
		t.Errorf("NATS answered a session with %v", err)
	}
	root.want(204, "DELETE /v1/sessions/"+ada.want(200, "GET /v1/whoami").text("id"))
	ada.refused(401, "", "GET "+schedules)
	root.want(204, "POST /v1/sign-out")
	root.refused(401, "", "GET "+schedules)
	o.want(200, "GET /v1/audit/verify").has(`{"ok":true}`)
}

func TestWrongExpiredAndReplayedAnswersSignNobodyIn(t *testing.T) {
	o := startOffice(t)
	ada, unverified := signintest.Person("ada", "members"), signintest.Person("eve", "members")
	unverified.EmailVerified = false
	refused := func(why string, answer wire.SignInAnswer) {
		t.Helper()
		if _, err := o.Finish(o.server.URL, answer); !wire.Is(err, wire.Unauthenticated) || !strings.Contains(err.Error(), why) {
			t.Errorf("want a refusal with %q, got %v", why, err)
		}
	}
	good, other := o.Answer(o.server.URL, ada), o.Answer(o.server.URL, ada)
	refused("begun somewhere else", wire.SignInAnswer{Code: good.Code, State: good.State, Verifier: other.Verifier})
	refused("began here", wire.SignInAnswer{Code: good.Code, State: "x" + good.State, Verifier: good.Verifier})
	refused("invalid_grant", wire.SignInAnswer{Code: "guess", State: good.State, Verifier: good.Verifier})
	refused("invalid_grant", wire.SignInAnswer{Code: other.Code, State: good.State, Verifier: good.Verifier})
	must(o.Finish(o.server.URL, good))
	refused("invalid_grant", good)
	refused("in no group", o.Answer(o.server.URL, signintest.Person("bo", "unknown")))
	refused("not verified", o.Answer(o.server.URL, unverified))

	answer := o.Answer(o.server.URL, ada)
	o.Change(func(m *mockoidc.MockOIDC) { m.SessionStore.Store[answer.Code].OIDCNonce = "another" })
	refused("another sign-in", answer)
	answer = o.Answer(o.server.URL, ada)
	o.clock.Leap(11 * time.Minute)
	refused("more than 10 minutes", answer)
	o.Change(func(m *mockoidc.MockOIDC) { m.AccessTTL = time.Minute })
	refused("expired", o.Answer(o.server.URL, ada))
	o.Change(func(m *mockoidc.MockOIDC) {
		m.AccessTTL, m.Keypair.PrivateKey = time.Hour, must(rsa.GenerateKey(rand.Reader, 2048))
	})
	refused("signature", o.Answer(o.server.URL, ada))
	same(t, "sessions", len(o.want(200, "GET /v1/sessions").column("name")), 1)
}

func TestChangesAtTheProviderTakeEffectWithinFifteenMinutes(t *testing.T) {
	o := startOffice(t)
	person := signintest.Person("ada", "editors")
	ada, bo := o.signIn(person), o.signIn(signintest.Person("bo", "viewers"))
	o.caller = o.restarted()
	following := ada.begin("GET /v1/events/follow", nil)
	defer following.Body.Close()

	o.Change(func(*mockoidc.MockOIDC) { person.Groups = []string{"viewers"} })
	o.clock.Leap(14 * time.Minute)
	ada.want(201, "POST "+schedules, draft("a"))
	same(t, "questions to the provider", o.Refreshes.Load(), 0)
	o.clock.Leap(time.Minute)
	ada.refused(403, "", "DELETE "+schedules+"/a")
	if _, err := io.Copy(io.Discard, following.Body); !errors.Is(err, io.ErrUnexpectedEOF) {
		t.Errorf("her stream ended with %v", err)
	}
	bo.want(200, "GET "+schedules)

	o.Change(func(*mockoidc.MockOIDC) { person.Groups = nil })
	o.clock.Leap(15 * time.Minute)
	ada.refused(401, "", "GET "+schedules)
	o.Change(func(m *mockoidc.MockOIDC) { clear(m.SessionStore.Store) })
	bo.refused(401, "", "GET "+schedules)
	same(t, "reasons", o.want(200, "GET /v1/events?type=session.ended").column("reason"),
		[]string{"the identity provider refused (invalid_grant)", "ada@example.com is in no group that has a role here"})
	for _, field := range []string{"hash", "refresh"} {
		same(t, "every "+field+" in the audit", strings.Join(o.want(200, "GET /v1/events?type=session").column(field), ""), "")
	}
}

func TestProvidersThatSendLess(t *testing.T) {
	o := startOffice(t)
	person := signintest.Person("ada", "members")
	o.Omit.Store(new("refresh_token"))
	unrenewable := o.signIn(person)
	o.Omit.Store(nil)
	ada := o.signIn(person)
	o.Change(func(*mockoidc.MockOIDC) { person.Groups = []string{"editors"} })
	o.clock.Leap(15 * time.Minute)
	if rule := unrenewable.refused(401, "", "GET /v1/whoami").Rule; !strings.Contains(rule, "no refresh token") {
		t.Errorf("the refusal is %q", rule)
	}

	// With no ID token, a recheck reads the user info, and keeps the refresh token unless it is given another.
	o.Omit.Store(new("id_token"))
	ada.want(200, "GET /v1/whoami").has(`{"role":"editor"}`)
	if _, err := o.Finish(o.server.URL, o.Answer(o.server.URL, person)); !wire.Is(err, wire.Unauthenticated) {
		t.Errorf("a sign-in with no ID token got %v", err)
	}
	o.Omit.Store(new("refresh_token"))
	for range 2 {
		o.clock.Leap(15 * time.Minute)
		ada.want(200, "GET /v1/whoami")
	}
}

func TestTokensWorkWhileTheProviderIsDown(t *testing.T) {
	o := startOffice(t)
	ada, ci := o.signIn(signintest.Person("ada", "members")), o.as("default", events.RoleMember)
	o.Down.Store(true)
	o.caller = o.restarted()
	ada.want(200, "GET "+schedules)
	o.clock.Leap(15 * time.Minute)
	ada.refused(401, "", "GET "+schedules)
	o.with("").refused(503, "", "POST /v1/sign-in/start", `{"port":1,"code_challenge":"`+strings.Repeat("A", 43)+`"}`)
	ci.want(201, "POST "+schedules, draft("a"))
	o.want(201, "POST /v1/tokens", `{"name":"on call"}`)
	o.Down.Store(false)
	ada.want(200, "GET "+schedules)
	o.clock.Leap(14 * 24 * time.Hour)
	ada.refused(401, "", "GET "+schedules)
}

func TestAnyServerOfAClusterFinishesASignInAndOneRechecksIt(t *testing.T) {
	t.Parallel()
	provider, clock, configs := signintest.Start(t), servertest.NewClock(), servertest.ClusterConfigs(t, nil)
	for i := range configs {
		configs[i] = provider.Configure(configs[i])
		configs[i].Clock = clock
	}
	servers := servertest.StartAll(t, configs)
	session := must(provider.Finish(servers[1].URL, provider.Answer(servers[0].URL, signintest.Person("ada", "members"))))
	clock.Leap(15 * time.Minute)
	var asking sync.WaitGroup
	for _, s := range slices.Repeat(servers, 3) {
		api := callerOf(t, s).with(session.Secret).client()
		asking.Go(func() {
			if me, err := api.WhoAmI(t.Context()); err != nil || me.Name != session.Name {
				t.Errorf("%s answered %v, %v", s.Config.Name, me, err)
			}
		})
	}
	asking.Wait()
	same(t, "uses of the refresh token", provider.Refreshes.Load(), 1)
	callerOf(t, servers[2]).with(session.Secret).want(204, "POST /v1/sign-out")
	callerOf(t, servers[0]).with(session.Secret).until("/v1/whoami", "the session has ended")
}

func TestAFaultyProviderFileStopsTheServerWithItsLine(t *testing.T) {
	t.Parallel()
	const head = "issuer: https://id.example\r\nclient_id: belfry\r\n"
	for text, want := range map[string]string{
		"issuer: http://id.example\n": ":1: issuer",
		head:                          "groups",
		head + "groups:\n  ops: {roles: {default: owner}}\n": `:4: groups.ops.roles.default`,
		head + "groups:\n  ops: {}\n":                        "allows nothing",
		head + "client_secret: x\n":                          ":3: client_secret",
	} {
		config := servertest.Config(t, nil)
		config.OIDC = filepath.Join(t.TempDir(), "oidc.yaml")
		must(0, os.WriteFile(config.OIDC, []byte(text), 0o600))
		if _, err := server.Start(t.Context(), config); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: want %q, got %v", text, want, err)
		}
	}
}
