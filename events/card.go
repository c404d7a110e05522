package events

import (
	"strings"
	"time"
)

// CardSpec is a card as people write it.
type CardSpec struct {
	Title       string      `json:"title"`
	Body        string      `json:"body,omitempty"`
	Profile     ProfileName `json:"profile,omitempty" doc:"Only workers of this profile take it"`
	Repo        RepoName    `json:"repo,omitempty" doc:"Only hosts with this repository checked out take it"`
	Priority    int         `json:"priority,omitempty" doc:"Higher goes first, from -1000 to 1000; equal cards go oldest first"`
	Key         string      `json:"key,omitempty" doc:"Adding a card with a key that the project has seen returns the first card"`
	MaxAttempts int         `json:"max_attempts,omitempty" doc:"How many claims may end in a crash, a timeout or a lost lease before the card fails; 3 if left out"`
	Start       bool        `json:"start,omitempty" doc:"Start the profile for this card, instead of waiting for a worker"`
}

// Check reports a card that cannot go on the board.
func (c CardSpec) Check() error {
	if strings.TrimSpace(c.Title) == "" {
		return Problemf(Invalid, "title", "is required").Try("say in a line what is to be done")
	}
	return first(checkLength("title", len(c.Title), MaxTextBytes, "bytes"), checkLength("body", len(c.Body), MaxCardBodyBytes, "bytes"),
		ifSet("profile", c.Profile), ifSet("repo", c.Repo))
}

// CardStatus is where a card stands.
type CardStatus string

const (
	CardOpen CardStatus = "open"
	// CardWaiting is a step's card that no host has yet.
	CardWaiting CardStatus = "waiting"
	CardHeld    CardStatus = "claimed"
	CardDone    CardStatus = "done"
	CardFailed  CardStatus = "failed"
	// CardDropped is a card that was removed, or whose step was skipped.
	CardDropped CardStatus = "dropped"
)

// Worker is one board worker's process.
type Worker struct {
	Dispatch DispatchID `json:"dispatch_id"`
	// Member tells the workers of one crew apart.
	Member int `json:"member,omitempty"`
}

// CardAdded is for people's cards. A step's card needs no event: it is a view of the step.
type CardAdded struct {
	About
	Card CardID `json:"card_id"`
	CardSpec
}

// CardClaimed names a host's worker, whose lease lasts while it lives, or else has a lease that ends.
type CardClaimed struct {
	About
	Card       CardID    `json:"card_id"`
	Worker     Worker    `json:"worker,omitzero"`
	LeaseUntil time.Time `json:"lease_until,omitzero"`
}

// CardReturned opens a claimed card again.
type CardReturned struct {
	About
	Card    CardID `json:"card_id"`
	Message string `json:"message"`
}

// CardClosed takes a card off the board.
type CardClosed struct {
	About
	Card    CardID     `json:"card_id"`
	Status  CardStatus `json:"status"`
	Message string     `json:"message,omitempty"`
	Output  JSON       `json:"output,omitempty"`
}
