package events

import (
	"cmp"
	"strings"
	"time"
)

// CardSpec is a card as people write it.
type CardSpec struct {
	Title            string      `json:"title"`
	Body             string      `json:"body,omitempty"`
	Profile          ProfileName `json:"profile,omitempty" doc:"Only workers of this profile take it"`
	Repo             RepoName    `json:"repo,omitempty" doc:"Only hosts with this repository checked out take it"`
	Priority         int         `json:"priority,omitempty" doc:"Higher goes first, from -1000 to 1000; equal cards go oldest first"`
	Key              string      `json:"key,omitempty" doc:"Adding a card with a key that the project has seen returns the first card"`
	MaxAttempts      int         `json:"max_attempts,omitempty" doc:"How many claims may end in a crash, a timeout or a lost lease before the card fails; 3 if left out"`
	RetryBackoffSecs int         `json:"retry_backoff_secs,omitempty" doc:"The wait after the first failed attempt, which doubles each time, up to an hour. If left out or 0, it is 10 for a card with start, and otherwise none"`
	Start            bool        `json:"start,omitempty" doc:"Start the profile for this card, instead of waiting for a worker"`
}

// Check reports a card that cannot go on the board.
func (c CardSpec) Check() error {
	if strings.TrimSpace(c.Title) == "" {
		return Problemf(Invalid, "title", "is required").Try("say in a line what is to be done")
	}
	if c.Start && c.Profile == "" {
		return Problemf(Invalid, "profile", "is required for a card that starts its own work").Try("name the profile to start")
	}
	return first(checkLength("title", len(c.Title), MaxTextBytes, "bytes"), checkLength("body", len(c.Body), MaxCardBodyBytes, "bytes"),
		ifSet("profile", c.Profile), ifSet("repo", c.Repo), checkRange("priority", c.Priority, -MaxCardPriority, MaxCardPriority),
		checkLength("key", len(c.Key), maxCardKeyBytes, "bytes"), checkRange("max_attempts", c.AttemptLimit(), 1, MaxCardAttempts),
		checkRange("retry_backoff_secs", c.RetryBackoffSecs, 0, maxCardBackoffSecs))
}

const (
	MaxCardPriority = 1000
	// MaxCardAttempts bounds max_attempts, and the attempts that a card keeps on record.
	MaxCardAttempts = 50
	maxCardKeyBytes = 200
	// MaxFreeFetches is how many of a card's failed fetches spend no attempt. With the default backoff they take over two hours.
	MaxFreeFetches     = 10
	maxCardBackoffSecs = 3600
)

// AttemptLimit is MaxAttempts, or its default.
func (c CardSpec) AttemptLimit() int { return cmp.Or(c.MaxAttempts, 3) }

// RetryDelay is the wait after so many attempts have failed, the last for this reason.
func (c CardSpec) RetryDelay(failures int, reason Reason) time.Duration {
	secs := c.RetryBackoffSecs
	switch {
	case reason == HostLost || reason == LeaseLost:
		return 0 // It has waited already, for its holder.
	case secs == 0 && (c.Start || reason == FetchFailed):
		secs = 10
	}
	return Seconds(min(secs<<min(failures-1, 12), maxCardBackoffSecs))
}

// KeyedCardID lets a card be found by its key, also once it has closed.
func KeyedCardID(project ProjectID, key string) CardID {
	return DeriveID[CardID]("card/" + string(project) + "/" + key)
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
	CardDropped   CardStatus = "dropped"
	CardCancelled CardStatus = "cancelled"
)

// Worker is one board worker's process.
type Worker struct {
	Dispatch DispatchID `json:"dispatch_id"`
	// Member tells the workers of one crew apart.
	Member int `json:"member,omitempty"`
}

// CardAttempt is one claim of a card. Its status is skipped if it ended through no fault of the work, and so was not counted.
type CardAttempt struct {
	Number     int       `json:"number"`
	By         Actor     `json:"by"`
	Host       HostID    `json:"host,omitempty"`
	Run        RunID     `json:"run_id,omitempty"`
	Worker     Worker    `json:"worker,omitzero"`
	StartedAt  time.Time `json:"started_at"`
	FinishedAt time.Time `json:"finished_at,omitzero"`
	Ending
	Cost    float64 `json:"cost,omitempty"`
	LogFrom int64   `json:"log_from,omitempty" doc:"Where its part begins in the output of the worker's dispatch"`
	AttemptResult
}

// AttemptResult is what a host saw of the end of an attempt.
type AttemptResult struct {
	LogTo    *int64    `json:"log_to,omitempty" doc:"Where its part of the output ends, if the host said"`
	ExitCode *int      `json:"exit_code,omitempty"`
	Worktree *Worktree `json:"worktree,omitempty"`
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
	LogFrom    int64     `json:"log_from,omitempty"`
	// DayEnds is set on a claim that counts toward the budget of the day that ends then.
	DayEnds time.Time `json:"day_ends_at,omitzero"`
}

// CardReturned opens a claimed card again.
type CardReturned struct {
	About
	Card    CardID `json:"card_id"`
	Reason  Reason `json:"reason,omitempty"`
	Message string `json:"message"`
	// Spent says that the attempt counts toward max_attempts.
	Spent bool `json:"spent,omitempty"`
	// RetryAt, if set, is when a card.ready will let the next attempt begin.
	RetryAt time.Time `json:"retry_at,omitzero"`
	AttemptResult
}

// CardReady ends the wait after a failed attempt.
type CardReady struct {
	About
	Card CardID `json:"card_id"`
}

// CardStopping cancels a card that a host is working on. The card closes when that work has ended.
type CardStopping struct {
	About
	Card CardID `json:"card_id"`
}

// CardClosed takes a card off the board. A step's card stays on its step until the workers have exited.
type CardClosed struct {
	About
	Card    CardID     `json:"card_id"`
	Status  CardStatus `json:"status"`
	Reason  Reason     `json:"reason,omitempty"`
	Message string     `json:"message,omitempty"`
	Output  JSON       `json:"output,omitempty"`
	AttemptResult
}

// CardRetried puts a closed card back on the board. It carries the card's record, which had left the state.
type CardRetried struct {
	About
	Card CardID `json:"card_id"`
	CardSpec
	CreatedAt time.Time     `json:"created_at"`
	CreatedBy Actor         `json:"created_by,omitempty"`
	Claims    int           `json:"claims,omitempty"`
	Attempts  []CardAttempt `json:"attempts,omitempty"`
	Cost      float64       `json:"cost,omitempty"`
}
