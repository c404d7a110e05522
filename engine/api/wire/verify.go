package wire

import (
	"errors"
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
)

// VerifyQuery asks for a check of the whole journal.
type VerifyQuery struct {
	Head string `query:"head,omitempty" doc:"A head recorded earlier, as HASH or SEQ:HASH, which the journal must still hold"`
}

// Verification is what a check of the journal found.
type Verification struct {
	OK   bool        `json:"ok"`
	Head events.Head `json:"head" doc:"The last commit that could be trusted"`
	At   time.Time   `json:"at,omitzero" doc:"The time of that commit"`
	Base uint64      `json:"base,omitempty" doc:"For a trimmed journal, the commit of the snapshot whose word is taken for all before it"`
	Held uint64      `json:"earlier_head,omitempty" doc:"The commit that has the head that was given"`
	Findings
}

// Rule is a promise that a journal can break.
type Rule string

// Violation is one broken promise.
type Violation struct {
	Commit uint64    `json:"commit"`
	At     time.Time `json:"at,omitzero"`
	Rule   Rule      `json:"rule" enum:"chain,never_twice,accounted_for,only_when_due,overlap,eligible_host,credentials,coherent"`
	events.About
	Message string `json:"message"`
}

func (v Violation) Error() string {
	subject := ""
	if v.Schedule != "" {
		subject = fmt.Sprintf("%s/%s: ", v.Project, v.Schedule)
	}
	return fmt.Sprintf("commit %d breaks %s: %s%s", v.Commit, v.Rule, subject, v.Message)
}

// ZoneChange is recorded due times that today's zone data does not give, and other rules for the zone would.
type ZoneChange struct {
	Zone string `json:"zone"`
	// Commit and Message are of the first.
	Commit  uint64 `json:"commit"`
	Message string `json:"message"`
	Count   int    `json:"count"`
}

// Findings are the result of checking a journal.
type Findings struct {
	// Violations are the first hundred, in the journal's order, and More counts the rest.
	Violations  []Violation  `json:"violations"`
	More        int          `json:"more_violations,omitempty"`
	ZoneChanges []ZoneChange `json:"zone_changes,omitempty"`
	// Occurrences and Dispatches count what was checked.
	Occurrences int `json:"occurrences"`
	Dispatches  int `json:"dispatches"`
}

// Err joins the violations, and is nil if there are none.
func (f Findings) Err() error {
	errs := make([]error, len(f.Violations))
	for i, v := range f.Violations {
		errs[i] = v
	}
	return errors.Join(errs...)
}
