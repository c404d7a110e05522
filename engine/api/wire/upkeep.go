package wire

import (
	"time"

	"github.com/belfry/belfry/events"
)

// Rename gives a schedule another name.
type Rename struct {
	Name events.ScheduleName `json:"name"`
}

// Erase is the body of an erasure.
type Erase struct {
	Reason string `json:"reason,omitempty" doc:"Why, in up to 500 bytes. It stays on record, so do not quote what is erased"`
}

// MaxPatternBytes bounds LogSearch.Grep.
const MaxPatternBytes = 1000

// LogSearch searches runs' output, newest run first. With no since, it searches all that is kept.
type LogSearch struct {
	Grep       string `query:"grep" required:"true" doc:"A regular expression in RE2's syntax, which is matched against each line"`
	IgnoreCase bool   `query:"ignore_case,omitempty"`
	RunScope
	Run    events.RunID  `query:"run_id,omitempty" doc:"Only this run"`
	Status events.Status `query:"status,omitempty" enum:"running,succeeded,failed,skipped"`
	Step   events.StepID `query:"step,omitempty" doc:"Only the output of steps with this id, and of their items"`
	Limit  int           `query:"limit,omitempty" doc:"Most lines to return. Clamped to 1-1000, default 1000"`
	Cursor string        `query:"cursor,omitempty" doc:"The next_cursor of the previous answer"`
}

// LogMatches is a page of the lines that a search found.
type LogMatches struct {
	Matches    []LogMatch `json:"matches"`
	Searched   int        `json:"runs_searched"`
	Incomplete int        `json:"runs_incomplete" doc:"How many of those had output that was erased, or is no longer kept"`
	Next       string     `json:"next_cursor,omitempty"`
}

// LogMatch is one line of output.
type LogMatch struct {
	Run       events.RunID        `json:"run_id"`
	Schedule  events.ScheduleName `json:"schedule,omitempty"`
	Target    events.Target       `json:"target"`
	CreatedAt time.Time           `json:"created_at" doc:"The run's"`
	Step      events.StepID       `json:"step,omitempty"`
	Dispatch  events.DispatchID   `json:"dispatch_id"`
	Line      int                 `json:"line" doc:"From 1, in what is kept of that attempt of the step"`
	Text      string              `json:"text" doc:"Without colours. Of a longer line, the 1,000 bytes around the match"`
}
