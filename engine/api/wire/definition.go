package wire

import (
	"time"

	"github.com/belfry/belfry/events"
)

// ScriptSource is the text of a script's draft.
type ScriptSource struct {
	Source string `json:"source" doc:"Run by its #! line, or else by /bin/sh"`
}

// SavePrecondition is a Precondition for a save that may also create.
type SavePrecondition struct {
	Precondition
	Absent bool `query:"if_absent,omitempty" doc:"Refuse with 409 if it exists"`
}

// AsRead holds while something is as it was read. The zero time means that it did not exist.
func AsRead(updatedAt time.Time) SavePrecondition {
	return SavePrecondition{Precondition{updatedAt}, updatedAt.IsZero()}
}

// Script is a script's draft.
type Script struct {
	Name      events.SourceName `json:"name"`
	Source    string            `json:"source,omitempty" doc:"Left out of a list"`
	Bytes     int               `json:"bytes"`
	Version   events.Digest     `json:"version"`
	UpdatedAt time.Time         `json:"updated_at"`
	UpdatedBy events.Actor      `json:"updated_by,omitempty"`
}

// Workflow is a workflow's draft.
type Workflow struct {
	Name      events.SourceName `json:"name"`
	Inputs    events.InputSpecs `json:"inputs,omitempty" doc:"Left out of a list"`
	FailFast  *bool             `json:"fail_fast,omitempty"`
	Steps     []events.Step     `json:"steps,omitempty" doc:"Left out of a list"`
	StepCount int               `json:"step_count"`
	Version   events.Digest     `json:"version"`
	UpdatedAt time.Time         `json:"updated_at"`
	UpdatedBy events.Actor      `json:"updated_by,omitempty"`
}

// Spec is what saving the workflow again takes.
func (w Workflow) Spec() events.WorkflowSpec {
	return events.WorkflowSpec{Inputs: w.Inputs, FailFast: w.FailFast, Steps: w.Steps}
}

// WorkflowText is a workflow's draft as people write it.
type WorkflowText struct {
	Text string `json:"text" doc:"YAML or JSON. Its comments and layout are kept"`
}

// Endpoint is a draft and what is published of it.
type Endpoint struct {
	events.EndpointSpec
	UpdatedAt    time.Time     `json:"updated_at"`
	UpdatedBy    events.Actor  `json:"updated_by,omitempty"`
	DraftVersion events.Digest `json:"draft_version,omitempty" doc:"The version that publishing would freeze; left out if the target is missing"`
	Published    *Publication  `json:"published,omitempty"`
}

// PublishPrecondition keeps a publication to the draft that its sender has read.
type PublishPrecondition struct {
	Precondition
	DraftVersion events.Digest `query:"if_draft_version,omitempty" doc:"Refuse with 409 unless its draft_version is still this"`
}

// Publication is the frozen copy that calls and schedules run.
type Publication struct {
	Target  events.Target `json:"target"`
	Version events.Digest `json:"version"`
	At      time.Time     `json:"at"`
	By      events.Actor  `json:"by,omitempty"`
	// Plan is given only when one endpoint is asked for.
	Plan *Plan `json:"plan,omitempty" doc:"The frozen steps and scripts; left out of a list"`
}

// Plan is the steps and scripts that a target stands for at one moment.
type Plan struct {
	Version events.Digest `json:"version" doc:"Empty for a profile, whose content only its host knows"`
	events.WorkflowSpec
	Scripts map[events.SourceName]Script `json:"scripts,omitempty"`
}

// EndpointQuery selects endpoints, which are listed by path.
type EndpointQuery struct {
	Paging
	Target string `query:"target,omitempty" doc:"Only those whose draft's target has this name"`
}

// RouteQuery names an endpoint in a query string.
type RouteQuery struct {
	Method string `query:"method" enum:"GET,POST,PUT,PATCH,DELETE"`
	Path   string `query:"path"`
}

// EndpointRemoval names an endpoint to delete.
type EndpointRemoval struct {
	RouteQuery
	Removal
}

// Card is a unit of work on the board.
type Card struct {
	ID events.CardID `json:"id"`
	events.CardSpec
	Status    events.CardStatus `json:"status" enum:"open,waiting,claimed,done,failed,cancelled,dropped"`
	CreatedAt time.Time         `json:"created_at"`
	CreatedBy events.Actor      `json:"created_by,omitempty"`
	Claim     *events.Claim     `json:"claim,omitempty"`
	ClosedAt  time.Time         `json:"closed_at,omitzero"`
	Reason    events.Reason     `json:"reason,omitempty" doc:"Why it waits, was dropped or failed"`
	Message   string            `json:"message,omitempty"`
	Output    events.JSON       `json:"output,omitempty"`
	Run       events.RunID      `json:"run_id,omitempty" doc:"Set on a card that a step opened"`
	Step      events.StepID     `json:"step,omitempty"`
	Wait      *events.Wait      `json:"wait,omitempty" doc:"What an open or waiting card waits for"`

	Attempts    []events.CardAttempt `json:"attempts,omitempty" doc:"The latest 50 claims, oldest first"`
	Failures    int                  `json:"failures,omitempty" doc:"How many of max_attempts are spent"`
	Cost        float64              `json:"cost,omitempty" doc:"The sum over all attempts"`
	CancelledBy events.Actor         `json:"cancelled_by,omitempty" doc:"On a claimed card: its work is being stopped"`
	Existed     bool                 `json:"existed,omitempty" doc:"In the answer to adding a card: its key was known, and nothing was added"`
}

// CardQuery selects cards, which are listed newest first.
type CardQuery struct {
	Paging
	Status events.CardStatus `query:"status,omitempty" enum:"open,waiting,claimed,done,failed,cancelled,dropped"`
}

// CardRemoval says when to take a card off the board.
type CardRemoval struct {
	IfUnclaimed bool `query:"if_unclaimed,omitempty" doc:"Refuse with 409 if anyone holds it"`
}

// CardClaim asks for the next open card that fits, or for one by its id.
type CardClaim struct {
	Card      events.CardID      `json:"card_id,omitempty" doc:"A card to claim"`
	Renew     bool               `json:"renew,omitempty" doc:"Extend the lease on card_id, which the caller holds"`
	Profile   events.ProfileName `json:"profile,omitempty" doc:"Pass over cards meant for another profile"`
	Repo      events.RepoName    `json:"repo,omitempty" doc:"Pass over cards for another repository"`
	LeaseSecs int                `json:"lease_secs,omitempty" doc:"The card returns to the board after this long; default 1800"`
}

// CardResult closes a card.
type CardResult struct {
	Message string      `json:"message,omitempty"`
	Output  events.JSON `json:"output,omitempty"`
}
