package events

import (
	"maps"
	"slices"
	"strings"
	"time"
)

// PersonPrefix starts the name of someone whom the identity provider vouches for. No token's name can.
const PersonPrefix = "user:"

// EveryProject is the key in Roles that stands for all projects.
const EveryProject ProjectName = "*"

// Roles are someone's roles, by project.
type Roles map[ProjectName]Role

// In is the role in a project, or empty for none.
func (r Roles) In(project ProjectName) Role {
	if project == "" {
		return ""
	}
	return r[project].OrHigher(r[EveryProject])
}

// OrHigher is whichever role may do more.
func (r Role) OrHigher(other Role) Role {
	if other == "" || r.Includes(other) {
		return r
	}
	return other
}

// Rights are what a person's groups allow.
type Rights struct {
	ServerAdmin bool  `json:"server_admin,omitempty" doc:"An admin of every project, and of the server"`
	Roles       Roles `json:"roles,omitempty" doc:"By project; * stands for every project"`
}

// Equal reports whether both allow the same.
func (r Rights) Equal(other Rights) bool {
	return r.ServerAdmin == other.ServerAdmin && maps.Equal(r.Roles, other.Roles)
}

// None reports rights that allow nothing.
func (r Rights) None() bool { return !r.ServerAdmin && len(r.Roles) == 0 }

func (r Rights) String() string {
	if r.ServerAdmin {
		return "admin of the server"
	}
	var roles []string
	for _, project := range slices.Sorted(maps.Keys(r.Roles)) {
		roles = append(roles, string(r.Roles[project])+" of "+strings.Replace(string(project), string(EveryProject), "every project", 1))
	}
	return strings.Join(roles, ", ")
}

// Session is one sign-in by a person, in a browser or for the CLI.
type Session struct {
	ID      TokenID `json:"id"`
	Name    Actor   `json:"name"`
	Subject string  `json:"subject" doc:"The provider's id for the person"`
	Rights
	StartedAt  time.Time `json:"started_at"`
	ExpiresAt  time.Time `json:"expires_at"`
	ValidUntil time.Time `json:"valid_until" doc:"Its first use after this asks the provider again"`
}

// Confirmation is the provider's latest word on a person.
type Confirmation struct {
	Rights
	ValidUntil time.Time `json:"valid_until"`
	// Refresh is the provider's refresh token, encrypted under the session's secret, which only its holder has.
	Refresh string `json:"refresh,omitempty"`
}

// SessionStarted is by the person who signed in.
type SessionStarted struct {
	About
	ID        TokenID   `json:"session_id"`
	Subject   string    `json:"subject"`
	Hash      TokenHash `json:"hash"`
	ExpiresAt time.Time `json:"expires_at"`
	Confirmation
}

// SessionConfirmed replaces a session's rights with those that the person's groups now allow.
type SessionConfirmed struct {
	About
	ID TokenID `json:"session_id"`
	Confirmation
}

// SessionEnded has a Reason if nobody asked for it.
type SessionEnded struct {
	About
	ID     TokenID `json:"session_id"`
	Name   Actor   `json:"name"`
	Reason string  `json:"reason,omitempty"`
}
