package events

import (
	"cmp"
	"errors"
	"reflect"
	"slices"
	"strings"
	"time"
)

// WorkKind says what a host is asked to run.
type WorkKind string

const (
	WorkScript  WorkKind = "script"
	WorkProfile WorkKind = "profile"
	WorkCrew    WorkKind = "crew"
)

// When says after what a step runs.
type When string

const (
	// WhenSuccess is the default, and is stored as the empty string.
	WhenSuccess When = "success"
	WhenFailure When = "failure"
	WhenAlways  When = "always"
)

// Expression is CEL source text.
type Expression string

// Approval is a step that waits for a person.
type Approval struct {
	Role        Role   `json:"role,omitempty" enum:"member,editor,admin" doc:"The lowest role that may approve or reject; default member"`
	TimeoutSecs int    `json:"timeout_secs,omitempty" doc:"Reject after this long; by default it waits for ever"`
	Message     string `json:"message,omitempty" doc:"What the approver is asked"`
}

// StepRetry is a schedule's retry policy, for one step.
type StepRetry struct {
	MaxAttempts      int     `json:"max_attempts,omitempty" doc:"1-10, counting the first; default 1"`
	RetryBackoffSecs int     `json:"retry_backoff_secs,omitempty" doc:"1-86400; default 60"`
	RetryBackoff     Backoff `json:"retry_backoff,omitempty" enum:"fixed,exponential" doc:"fixed (default), or exponential: the delay doubles with each attempt, up to a day"`
	NoRetryExitCodes []int   `json:"no_retry_exit_codes,omitempty" doc:"Exit codes that are not retried"`
	RetryLost        bool    `json:"retry_lost,omitempty" doc:"Retry when the host was lost, though the work may still be going"`
}

// RetryDelay is the wait after the given attempt has failed.
func (r *StepRetry) RetryDelay(failedAttempt int) time.Duration {
	return r.RetryBackoff.delay(cmp.Or(r.RetryBackoffSecs, defaultBackoffSecs), failedAttempt)
}

const defaultBackoffSecs = 60

func (b Backoff) delay(secs, failedAttempt int) time.Duration {
	if b == BackoffExponential {
		secs = min(secs<<(failedAttempt-1), daySecs)
	}
	return Seconds(secs)
}

// normalizeRetry checks the retry fields that schedules and steps have alike, and gives them one form.
func normalizeRetry(backoff *Backoff, codes *[]int) error {
	err := first(checkEach("no_retry_exit_codes", *codes, 255, func(code int) error { return checkRange("", code, 1, 255) }),
		checkOneOf("retry_backoff", cmp.Or(*backoff, BackoffFixed), BackoffFixed, BackoffExponential))
	*codes = sortedSet(*codes)
	if *backoff == BackoffFixed {
		*backoff = ""
	}
	return err
}

// Step is one step of a workflow. It has exactly one of script, run, profile, crew and approval.
type Step struct {
	ID          StepID      `json:"id"`
	Needs       []StepID    `json:"needs,omitempty" doc:"Steps that must have ended first"`
	Script      SourceName  `json:"script,omitempty"`
	Inline      string      `json:"run,omitempty" doc:"A script written in place"`
	Profile     ProfileName `json:"profile,omitempty"`
	Crew        ProfileName `json:"crew,omitempty"`
	Approval    *Approval   `json:"approval,omitempty" doc:"Wait for a person to approve or reject"`
	Inputs      JSON        `json:"inputs,omitempty" doc:"A JSON object that adds to the run's inputs"`
	When        When        `json:"when,omitempty" enum:"success,failure,always" doc:"success (default); failure: only if a step before it failed or was stopped; always: whatever happened"`
	If          Expression  `json:"if,omitempty" doc:"CEL over inputs, steps and due_at. If it is false, the step is skipped and those that need it run"`
	Optional    bool        `json:"optional,omitempty" doc:"If it fails or no host takes it, the steps that need it still run, and the run can succeed"`
	ForEach     ForEach     `json:"for_each,omitempty" doc:"A list, or CEL that gives one. The step runs once for each item"`
	MaxParallel int         `json:"max_parallel,omitempty" doc:"How many items at a time; all of them if left out"`
	SameHostAs  StepID      `json:"same_host_as,omitempty" doc:"Run on the host on which this earlier step ran"`
	StepRetry
	Execution
}

// Work returns what the step runs; the name is empty for a script. An approval has no kind.
func (s *Step) Work() (WorkKind, ProfileName) {
	switch {
	case s.Profile != "":
		return WorkProfile, s.Profile
	case s.Crew != "":
		return WorkCrew, s.Crew
	case s.Approval != nil:
		return "", ""
	}
	return WorkScript, ""
}

// Runs says in a few words what the step does.
func (s Step) Runs() string {
	kind, name := s.Work()
	switch {
	case s.Approval != nil:
		return "approval by " + string(s.Approval.Role)
	case kind == WorkScript && s.Script == "":
		return "inline script"
	}
	return string(kind) + " " + cmp.Or(string(name), string(s.Script))
}

// Final reports whether the step still runs after a failure or a cancel.
func (s *Step) Final() bool { return s.When != "" }

func (s Step) normalize() (Step, error) {
	var badExecution, badInline, badInputs, badItems, badApproval error
	s.Execution, badExecution = s.Checked()
	s.Needs = sortedSet(s.Needs)
	if s.Inline != "" {
		s.Inline = PlainScript(s.Inline)
		badInline = about("run", CheckScript(s.Inline))
	}
	if s.Inputs != "" {
		s.Inputs, badInputs = s.Inputs.AsInputs()
		badInputs = first(badInputs, checkLength("inputs", len(s.Inputs), MaxStepInputsBytes, "bytes"))
	}
	if word := Expression(strings.ToLower(string(s.If))); word == "true" || word == "false" {
		s.If = word // YAML also writes True and TRUE.
	}
	s.ForEach, badItems = s.ForEach.normalize()
	if a := s.Approval; a != nil {
		s.Approval = &Approval{cmp.Or(a.Role, RoleMember), a.TimeoutSecs, a.Message}
		badApproval = first(checkOneOf("role", s.Approval.Role, RoleMember, RoleEditor, RoleAdmin),
			checkRange("timeout_secs", a.TimeoutSecs, 0, MaxTimeoutSecs), checkLength("message", len(a.Message), MaxTextBytes, "bytes"))
	}
	badWhen := checkOneOf("when", cmp.Or(s.When, WhenSuccess), WhenSuccess, WhenFailure, WhenAlways)
	if s.When == WhenSuccess {
		s.When = ""
	}
	badRetry := normalizeRetry(&s.RetryBackoff, &s.NoRetryExitCodes)
	return s, first(Within("id", s.ID.Check()), ifSet("script", s.Script), ifSet("profile", s.Profile), ifSet("crew", s.Crew),
		badExecution, badInline, badInputs, Within("for_each", badItems), Within("approval", badApproval), badWhen, badRetry,
		checkLength("if", len(s.If), MaxTextBytes, "bytes"), checkRange("max_parallel", s.MaxParallel, 0, MaxItems),
		checkRange("max_attempts", cmp.Or(s.MaxAttempts, 1), 1, 10), checkRange("retry_backoff_secs", cmp.Or(s.RetryBackoffSecs, 1), 1, daySecs),
		s.checkCombination())
}

// about gives a problem another field.
func about(field string, err error) error {
	if problem, is := errors.AsType[*Problem](err); is {
		problem.Field = field
	}
	return err
}

func (s *Step) checkCombination() error {
	kinds := slices.DeleteFunc([]bool{s.Script != "", s.Inline != "", s.Profile != "", s.Crew != "", s.Approval != nil}, func(given bool) bool { return !given })
	onlyApproval := Step{ID: s.ID, Needs: s.Needs, Approval: s.Approval, When: s.When, If: s.If, Optional: s.Optional}
	switch {
	case len(kinds) != 1:
		return Problemf(Invalid, "", "a step has exactly one of script, run, profile, crew and approval").Try("give one of them")
	case s.Approval != nil && !reflect.DeepEqual(*s, onlyApproval):
		return Problemf(Invalid, "approval", "runs on no host, so it takes only id, needs, when, if and optional").Try("remove the rest; its timeout_secs goes inside approval")
	case s.When == WhenFailure && len(s.Needs) == 0:
		return Problemf(Invalid, "when", "failure looks at the steps that it needs, and it needs none").Try("list them under needs")
	case s.ForEach != "" && s.EachHost != nil:
		return Problemf(Invalid, "for_each", "cannot be combined with each_host").Try("remove one of them")
	case s.MaxParallel > 0 && s.ForEach == "":
		return Problemf(Invalid, "max_parallel", "applies only with for_each").Try("remove it, or write each_host: {max_parallel: %d}", s.MaxParallel)
	case s.SameHostAs != "" && (s.RunOn != "" || s.RunOnFallback != "" || s.EachHost != nil):
		return Problemf(Invalid, "same_host_as", "chooses the host, so it cannot be combined with runOn, runOnFallback or each_host").Try("remove one of them")
	}
	return nil
}
