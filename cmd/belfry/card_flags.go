package main

import (
	"github.com/belfry/belfry/cmd/belfry/internal/edit"
	"github.com/belfry/belfry/events"
)

// cardWorkFields say how a card is worked on.
func cardWorkFields() []edit.Field[events.CardSpec] {
	return []edit.Field[events.CardSpec]{
		edit.One("start", "start", "start --profile for this card, instead of waiting for a worker", edit.Bool, func(c *events.CardSpec) *bool { return &c.Start }),
		edit.One("priority n", "priority", "higher goes first, from -1000 to 1000", edit.Int, func(c *events.CardSpec) *int { return &c.Priority }),
		edit.One("key text", "key", "add nothing if a card has had this key", edit.Text, func(c *events.CardSpec) *string { return &c.Key }),
		edit.One("max-attempts n", "max_attempts", "crashes, timeouts and lost leases until it fails (default 3)", edit.Int, func(c *events.CardSpec) *int { return &c.MaxAttempts }),
	}
}
