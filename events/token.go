package events

import (
	"strings"
	"time"
	"unicode"
)

// Token is a credential. With no project it is a server admin's, or a host's.
type Token struct {
	ID         TokenID     `json:"id"`
	Name       Actor       `json:"name"`
	Role       Role        `json:"role"`
	Project    ProjectName `json:"project,omitempty"`
	Host       HostID      `json:"host,omitempty"`
	Only       []Scope     `json:"only,omitempty" doc:"All that it may start and read the runs of"`
	CreatedAt  time.Time   `json:"created_at"`
	CreatedBy  Actor       `json:"created_by,omitempty"`
	ExpiresAt  time.Time   `json:"expires_at,omitzero"`
	LastUsedAt time.Time   `json:"last_used_at,omitzero" doc:"A use on another server of a cluster may take an hour to show"`
	WarnedAt   time.Time   `json:"warned_at,omitzero" doc:"When an alert told of its expiry"`
}

// Expired reports whether the token has stopped working by itself.
func (t Token) Expired(now time.Time) bool { return !t.ExpiresAt.IsZero() && !now.Before(t.ExpiresAt) }

// ExpiryWarning is how long before a token expires that people are warned.
const ExpiryWarning = 7 * 24 * time.Hour

// Expiring reports whether the token has expired, or will within ExpiryWarning.
func (t Token) Expiring(now time.Time) bool { return t.Expired(now.Add(ExpiryWarning)) }

// NeedsWarning reports a project's token that has entered its last week with no alert yet. One that was issued for less gets none.
func (t Token) NeedsWarning(now time.Time) bool {
	return t.Project != "" && t.WarnedAt.IsZero() && t.Expiring(now) && !t.Expiring(t.CreatedAt)
}

// MaxTokenSecs is ten years.
const MaxTokenSecs = 3653 * 24 * 3600

// Check reports a name that a token cannot have.
func (a Actor) Check() error {
	name := strings.ToLower(strings.TrimSpace(string(a)))
	if name == "" || strings.HasPrefix(name, "host:") || strings.HasPrefix(name, PersonPrefix) || strings.ContainsFunc(string(a), unicode.IsControl) {
		return Problemf(Invalid, "", "%.80q cannot name a token", a).Try("name the person or program that will use it, on one line, not starting with host: or user:")
	}
	return checkLength("", len(a), 100, "bytes")
}

// Scope is one thing that a narrow token is for: "schedule:NAME" or "endpoint:METHOD /path".
type Scope string

// Scope names the schedule in a token's Only.
func (n ScheduleName) Scope() Scope { return Scope("schedule:" + n) }

// Scope names the endpoint in a token's Only.
func (r Route) Scope() Scope { return Scope("endpoint:" + r.String()) }

// Schedule is the schedule that the scope names, if it names one.
func (s Scope) Schedule() (ScheduleName, bool) {
	name, found := strings.CutPrefix(string(s), "schedule:")
	return ScheduleName(name), found
}

// Endpoint is the endpoint that the scope names, if it names one. Its method is empty if only a path was given.
func (s Scope) Endpoint() (Route, bool) {
	route, found := strings.CutPrefix(string(s), "endpoint:")
	method, path, _ := strings.Cut(route, "/")
	return Route{Method: strings.ToUpper(strings.Trim(method, " :")), Path: "/" + path}, found
}

// TokenCreated with no project issues a server admin's token, or a host's if it names a host.
type TokenCreated struct {
	About
	ID        TokenID   `json:"token_id"`
	Name      Actor     `json:"name"`
	Role      Role      `json:"role"`
	Hash      TokenHash `json:"hash"`
	Only      []Scope   `json:"only,omitempty"`
	ExpiresAt time.Time `json:"expires_at,omitzero"`
}

// TokensUsed says when one server last saw each of these tokens.
type TokensUsed struct {
	About
	LastUsed map[TokenID]time.Time `json:"last_used"`
}

// TokenExpiring is recorded once for a token, with its alert.
type TokenExpiring struct {
	About
	ID   TokenID `json:"token_id"`
	Name Actor   `json:"name"`
}

// TokenSignedOut ends one console session. The token goes on working.
type TokenSignedOut struct {
	About
	Session Digest `json:"session"`
	// Until is when the session would have expired, and so can be forgotten.
	Until time.Time `json:"until"`
}

// TokenRevoked also drops the token's live connections.
type TokenRevoked struct {
	About
	ID   TokenID `json:"token_id"`
	Name Actor   `json:"name"`
}
