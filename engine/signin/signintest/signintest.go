// Package signintest runs an OpenID Connect provider inside a test's process.
package signintest

import (
	"fmt"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/oauth2-proxy/mockoidc"
	"golang.org/x/oauth2"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/signin"
)

// groups are those that Configure gives roles.
const groups = `
groups:
  platform: {server_admin: true}
  viewers: {roles: {default: viewer}}
  members: {roles: {default: member}}
  editors: {roles: {default: editor}}
  admins: {roles: {default: admin}}
  shop: {roles: {shop: admin, default: viewer}}
  auditors: {roles: {"*": viewer}}
`

// Provider is mockoidc, made safe for concurrent use.
type Provider struct {
	t       testing.TB
	mu      sync.Mutex
	mock    *mockoidc.MockOIDC
	catcher atomic.Pointer[chan string]
	// Down makes it answer 503.
	Down atomic.Bool
	// Omit names a field to leave out of its answers with tokens.
	Omit atomic.Pointer[string]
	// Refreshes counts the refresh tokens that it has been sent with a client's secret.
	Refreshes atomic.Int64
}

// Start runs a provider until the test ends.
func Start(t testing.TB) *Provider {
	p := &Provider{t: t}
	var err error
	p.mock, err = mockoidc.NewServer(nil)
	p.check(err)
	// Tests move the servers' clocks by days, and not the provider's.
	p.mock.AccessTTL, p.mock.RefreshTTL = 30*24*time.Hour, 30*24*time.Hour
	p.check(p.mock.AddMiddleware(func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if p.Down.Load() {
				http.Error(w, "down", http.StatusServiceUnavailable)
				return
			}
			if r.FormValue("refresh_token") != "" && r.FormValue("client_secret") != "" {
				p.Refreshes.Add(1)
			}
			p.Change(func(*mockoidc.MockOIDC) { p.serve(next, w, r) })
		})
	}))
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	p.check(err)
	p.check(p.mock.Start(listener, nil))
	t.Cleanup(func() { p.mock.Server.Close() })
	return p
}

func (p *Provider) serve(next http.Handler, w http.ResponseWriter, r *http.Request) {
	answer := httptest.NewRecorder()
	next.ServeHTTP(answer, r)
	if caught := p.catcher.Swap(nil); caught != nil {
		*caught <- answer.Header().Get("Location")
		fmt.Fprintln(w, "caught")
		return
	}
	body := answer.Body.String()
	if field := p.Omit.Load(); field != nil {
		body = strings.ReplaceAll(body, `"`+*field+`":`, `"omitted":`)
	}
	maps.Copy(w.Header(), answer.Header())
	w.WriteHeader(answer.Code)
	fmt.Fprint(w, body)
}

// CatchNext keeps the next browser at the provider, and gives the test the address that it would have been sent back to.
func (p *Provider) CatchNext() <-chan string {
	caught := make(chan string, 1)
	p.catcher.Store(&caught)
	return caught
}

func (p *Provider) check(err error) {
	if err != nil {
		p.t.Helper()
		p.t.Fatal(err)
	}
}

// Change edits the provider, or a user that it has, between requests.
func (p *Provider) Change(edit func(*mockoidc.MockOIDC)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	edit(p.mock)
}

// Configure points a server at the provider.
func (p *Provider) Configure(config server.Config) server.Config {
	config.OIDC = filepath.Join(p.t.TempDir(), "oidc.yaml")
	p.check(os.WriteFile(config.OIDC, fmt.Appendf(nil, "issuer: %s\nclient_id: %q%s", p.mock.Issuer(), p.mock.ClientID, groups), 0o600))
	others := config.Getenv
	config.Getenv = func(name string) string {
		if name == signin.SecretVariable {
			return p.mock.ClientSecret
		}
		return others(name)
	}
	return config
}

// Person has the verified address NAME@example.com.
func Person(name string, groups ...string) *mockoidc.MockUser {
	return &mockoidc.MockUser{Subject: "id-" + name, Email: name + "@example.com", EmailVerified: true, Groups: groups}
}

// Expect says who signs in next.
func (p *Provider) Expect(person *mockoidc.MockUser) { p.mock.QueueUser(person) }

// Follow returns where an address sends a browser.
func (p *Provider) Follow(address string) *url.URL {
	p.t.Helper()
	browser := &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	response, err := browser.Get(address)
	p.check(err)
	defer response.Body.Close()
	next, err := response.Location()
	p.check(err)
	return next
}

func (p *Provider) connect(serverURL string) client.Operations {
	api, err := client.New(client.Config{URL: serverURL, Patience: time.Millisecond})
	p.check(err)
	p.t.Cleanup(api.Close)
	return api.Operations
}

// Answer begins a sign-in as the CLI does, and returns what would finish it.
func (p *Provider) Answer(serverURL string, person *mockoidc.MockUser) wire.SignInAnswer {
	p.t.Helper()
	verifier := oauth2.GenerateVerifier()
	page, err := client.Do(p.t.Context(), p.connect(serverURL), op.StartSignIn, op.Path{}, wire.SignInStart{Challenge: oauth2.S256ChallengeFromVerifier(verifier), Port: 1})
	p.check(err)
	p.Expect(person)
	answer := p.Follow(page.URL).Query()
	return wire.SignInAnswer{Code: answer.Get("code"), State: answer.Get("state"), Verifier: verifier}
}

// Finish sends a server an answer.
func (p *Provider) Finish(serverURL string, answer wire.SignInAnswer) (wire.SignedIn, error) {
	return client.Do(p.t.Context(), p.connect(serverURL), op.FinishSignIn, op.Path{}, answer)
}

// SignIn returns the secret of a new session.
func (p *Provider) SignIn(serverURL string, person *mockoidc.MockUser) string {
	p.t.Helper()
	session, err := p.Finish(serverURL, p.Answer(serverURL, person))
	p.check(err)
	return session.Secret
}
