package wire

import (
	"github.com/belfry/belfry/events"
)

// TokenExpiresHeader has, in the last week of the request's token, the instant at which that expires.
const TokenExpiresHeader = "Belfry-Token-Expires"

// SignInStart begins a sign-in for a program on the person's own machine.
type SignInStart struct {
	Challenge string `json:"code_challenge" doc:"The S256 hash of a PKCE verifier"`
	Port      int    `json:"port" doc:"The browser is sent to http://127.0.0.1:PORT/ with state, and code or error"`
}

// SignInPage is where a person signs in.
type SignInPage struct {
	URL string `json:"url"`
}

// SignInAnswer is what the browser brought back, and the proof that the sender began the sign-in.
type SignInAnswer struct {
	Code     string `json:"code"`
	State    string `json:"state"`
	Verifier string `json:"code_verifier"`
}

// SignedIn is the only time that a session's secret is shown. It is used as a token is, over HTTP.
type SignedIn struct {
	events.Session
	Secret string `json:"token"`
}

// HostGrant replaces the projects that a host may serve.
type HostGrant struct {
	Projects    []events.ProjectName `json:"projects,omitempty"`
	AllProjects bool                 `json:"all_projects,omitempty" doc:"It may serve every project, now and later"`
}
