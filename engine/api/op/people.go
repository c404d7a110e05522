package op

import (
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// People who sign in through the identity provider.
var (
	StartSignIn = declare[wire.SignInStart, wire.SignInPage]("People", "startSignIn",
		"POST /v1/sign-in/start", Anyone, "Get the identity provider's page for a sign-in", smallBody)
	FinishSignIn = declare[wire.SignInAnswer, wire.SignedIn]("People", "finishSignIn",
		"POST /v1/sign-in/finish", Anyone, "Exchange the identity provider's answer for a session", smallBody)
	SignOut = declare[None, None]("People", "signOut",
		"POST /v1/sign-out", AnyToken, "End the caller's own session")
	ListSessions = declare[wire.Paging, wire.Page[events.Session]]("People", "listSessions",
		"GET /v1/sessions", ServerAdmin, "List who is signed in")
	EndSession = declare[None, None]("People", "endSession",
		"DELETE /v1/sessions/{token}", ServerAdmin, "End a session by its id")
)

// GrantHost changes a host's projects.
var GrantHost = declare[wire.HostGrant, wire.Host]("Hosts", "grantHost",
	"PATCH /v1/hosts/{hostId}", ServerAdmin, "Replace the projects that a host may serve; its token stays")

// smallBody bounds what a stranger may send.
func smallBody(r *Route) { r.MaxBody = 32 << 10 }
