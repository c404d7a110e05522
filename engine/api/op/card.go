package op

import "github.com/belfry/belfry/engine/api/wire"

// A card's attempts.
var (
	GetCardLogs = declare[wire.LogQuery, None]("Cards", "getCardLogs",
		"GET /projects/{project}/cards/{card}/logs", Viewer, "Read or follow what was printed for a card", sends(Text))
	CancelCard = declare[None, wire.Card]("Cards", "cancelCard",
		"POST /projects/{project}/cards/{card}/cancel", Member, "Stop the work on a card, and close it")
	RetryCard = declare[None, wire.Card]("Cards", "retryCard",
		"POST /projects/{project}/cards/{card}/retry", Member, "Put a failed, cancelled or dropped card back on the board")
)
