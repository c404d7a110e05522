package events

import (
	"fmt"
	"math/big"
	"slices"
	"strings"
	"unicode/utf8"
)

// RunOn limits the hosts for a step: any, sandbox, own, host:<id> or label:<key>=<value>.
type RunOn string

const (
	RunOnAny     RunOn = "any"
	RunOnSandbox RunOn = "sandbox"
	RunOnOwn     RunOn = "own"
)

// RunOnHost pins a step to one host.
func RunOnHost(id HostID) RunOn { return RunOn("host:" + id) }

// Host returns the host that r pins, if it pins one.
func (r RunOn) Host() (HostID, bool) {
	id, pinned := strings.CutPrefix(string(r), "host:")
	return HostID(id), pinned
}

// Label returns the label that r asks for, if it asks for one.
func (r RunOn) Label() (key, value string, asked bool) {
	pair, labelled := strings.CutPrefix(string(r), "label:")
	key, value, paired := strings.Cut(pair, "=")
	return key, value, labelled && paired && key != ""
}

// Check reports a value that is none of the five forms.
func (r RunOn) Check() error {
	if id, pinned := r.Host(); pinned {
		return id.Check()
	}
	if _, _, asked := r.Label(); asked {
		return checkLength("", len(r), 400, "bytes")
	}
	return checkOneOf("", r, RunOnAny, RunOnSandbox, RunOnOwn, "host:<id>", "label:<key>=<value>")
}

// Fallback says what a step does when no host that its RunOn allows could ever take it.
type Fallback string

const (
	FallbackSkip Fallback = "skip"
	FallbackNone Fallback = "none"
	FallbackAny  Fallback = "any"
)

// Check reports an unknown value.
func (f Fallback) Check() error { return checkOneOf("", f, FallbackSkip, FallbackNone, FallbackAny) }

// EachHost runs a step on every host that matches.
type EachHost struct {
	MaxParallel int `json:"max_parallel,omitempty" doc:"How many hosts at a time; all of them if left out"`
}

// Execution says where and how work runs. On a schedule, it fills in what a
// step leaves out, and its locks are held for the whole run.
type Execution struct {
	Repo          RepoName     `json:"repo,omitempty" doc:"The repository that the host must have; the work starts in its checkout"`
	RunOn         RunOn        `json:"runOn,omitempty" doc:"any (default), sandbox, own, host:<id> or label:<key>=<value>"`
	RunOnFallback Fallback     `json:"runOnFallback,omitempty" enum:"skip,none,any" doc:"When no such host could take it: skip (default), none (fail) or any (try other hosts)"`
	EachHost      *EachHost    `json:"each_host,omitempty" doc:"Run on every host that matches"`
	TimeoutSecs   int          `json:"timeout_secs,omitempty" doc:"The host ends each execution after this long"`
	MaxWaitSecs   int          `json:"max_wait_secs,omitempty" doc:"Give up sooner than no_host_ttl_hours on a wait for a machine or for room"`
	Locks         []LockName   `json:"locks,omitempty" doc:"Project locks to hold meanwhile"`
	Secrets       []SecretName `json:"secrets,omitempty" doc:"Project secrets that the work gets as variables"`
}

// Checked returns the fields in their stored form.
func (x Execution) Checked() (Execution, error) {
	badLock := checkEach("locks", x.Locks, MaxListItems, LockName.Check)
	badSecret := checkEach("secrets", x.Secrets, MaxListItems, SecretName.Check)
	x.Locks, x.Secrets = sortedSet(x.Locks), sortedSet(x.Secrets)
	return x, first(badLock, badSecret, ifSet("repo", x.Repo), ifSet("runOn", x.RunOn), ifSet("runOnFallback", x.RunOnFallback),
		checkRange("each_host.max_parallel", orDefault(x.EachHost, EachHost{}).MaxParallel, 0, 100000),
		checkRange("max_wait_secs", x.MaxWaitSecs, 0, MaxTimeoutSecs),
		checkRange("timeout_secs", x.TimeoutSecs, 0, MaxTimeoutSecs))
}

// WorkflowSpec is steps joined by needs.
type WorkflowSpec struct {
	Inputs   InputSpecs `json:"inputs,omitempty" doc:"Typed inputs. With any, a run takes no others"`
	FailFast *bool      `json:"fail_fast,omitempty" doc:"Default true: a failed step stops the rest. With false, steps that do not need it finish"`
	Steps    []Step     `json:"steps"`
}

// Normalize checks the workflow's form, and refuses cycles and unknown steps.
func (w WorkflowSpec) Normalize() (WorkflowSpec, error) {
	if len(w.Steps) == 0 {
		return w, Problemf(Invalid, "steps", "a workflow needs at least one step").Try(`add one, such as {"id":"build","profile":"build"}`)
	}
	inputs, badInputs := w.Inputs.normalize()
	normal := WorkflowSpec{Inputs: inputs}
	if !orDefault(w.FailFast, true) {
		normal.FailFast = w.FailFast
	}
	position := map[StepID]int{}
	err := checkEach("steps", w.Steps, MaxSteps, func(s Step) (err error) {
		if _, taken := position[s.ID]; taken {
			return Problemf(Invalid, "id", "two steps are called %q", s.ID).Try("rename one")
		}
		position[s.ID] = len(normal.Steps)
		s, err = s.normalize()
		normal.Steps = append(normal.Steps, s)
		return err
	})
	if err = first(Within("inputs", badInputs), err); err != nil {
		return w, err
	}
	if err := first(CheckSize("steps", normal, MaxEventBytes), normal.checkNeeds(position)); err != nil {
		return w, err
	}
	return normal, normal.checkSameHosts(position)
}

func (w WorkflowSpec) checkNeeds(position map[StepID]int) error {
	cleared := map[StepID]bool{}
	var trail []string
	var visit func(int) error
	visit = func(i int) error {
		step := &w.Steps[i]
		if cleared[step.ID] {
			return nil
		}
		field := fmt.Sprintf("steps[%d].needs", i)
		if start := slices.Index(trail, string(step.ID)); start >= 0 {
			return Problemf(Invalid, field, "the steps form a cycle: %s needs %s", strings.Join(trail[start:], " needs "), step.ID).Try("remove one of those needs")
		}
		trail = append(trail, string(step.ID))
		for _, need := range step.Needs {
			at, known := position[need]
			if !known {
				return Problemf(Invalid, field, "there is no step %.80q", need).Try("name the id of another step")
			}
			if err := visit(at); err != nil {
				return err
			}
		}
		trail, cleared[step.ID] = trail[:len(trail)-1], true
		return nil
	}
	for i := range w.Steps {
		if err := visit(i); err != nil {
			return err
		}
	}
	return nil
}

// Precedence returns a test of whether one step needs another, directly or not. The workflow must have no cycle.
func (w WorkflowSpec) Precedence() func(step, need StepID) bool {
	position := map[StepID]int{}
	for i, step := range w.Steps {
		position[step.ID] = i
	}
	before := make([]*big.Int, len(w.Steps))
	var find func(int) *big.Int
	find = func(i int) *big.Int {
		if before[i] == nil {
			before[i] = new(big.Int)
			for _, need := range w.Steps[i].Needs {
				before[i].Or(before[i], find(position[need])).SetBit(before[i], position[need], 1)
			}
		}
		return before[i]
	}
	return func(step, need StepID) bool {
		at, known := position[need]
		return known && find(position[step]).Bit(at) == 1
	}
}

func (w WorkflowSpec) checkSameHosts(position map[StepID]int) error {
	needs := w.Precedence()
	for i, step := range w.Steps {
		field := fmt.Sprintf("steps[%d].same_host_as", i)
		switch other := &w.Steps[position[step.SameHostAs]]; {
		case step.SameHostAs == "":
		case !needs(step.ID, step.SameHostAs):
			return Problemf(Invalid, field, "%.80q is not a step that this one needs, directly or not", step.SameHostAs).Try("add it to needs")
		case other.Approval != nil || other.ForEach != "" || other.EachHost != nil:
			return Problemf(Invalid, field, "step %s does not run on one host", other.ID).Try("name a step with no approval, for_each or each_host")
		}
	}
	return nil
}

// PlainScript undoes what a Windows editor adds, which would break the #! line.
func PlainScript(source string) string {
	source = strings.TrimPrefix(source, "\ufeff")
	if opening, _, _ := strings.Cut(source, "\n"); strings.HasSuffix(opening, "\r") {
		return strings.ReplaceAll(source, "\r\n", "\n")
	}
	return source
}

// CheckScript reports source text that cannot be stored or run.
func CheckScript(source string) error {
	if strings.TrimSpace(source) == "" {
		return Problemf(Invalid, "source", "is empty").Try("give the script's text")
	}
	if !utf8.ValidString(source) || strings.ContainsRune(source, 0) {
		return Problemf(Invalid, "source", "is not UTF-8 text").Try("save it as UTF-8, or install a binary on the host as a profile")
	}
	encoded, err := Marshal(source)
	return first(err, checkLength("source", len(encoded), MaxScriptBytes, "bytes"))
}
