package edit

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/belfry/belfry/events"
)

// TargetFlags name what is run. They exclude each other.
var TargetFlags = []string{"script", "workflow", "profile", "endpoint"}

// Target is the fields of TargetFlags.
func Target() []Field[events.Target] {
	whole := func(t *events.Target) *events.Target { return t }
	named := func(kind events.TargetKind, usage string) Field[events.Target] {
		return One(string(kind)+" name", "target", usage, func(name string) (events.Target, error) { return events.Target{Kind: kind, Name: name}, nil }, whole).Required()
	}
	return []Field[events.Target]{
		named(events.TargetScript, "run this stored script, as folder/name"),
		named(events.TargetWorkflow, "run this workflow, as folder/name"),
		named(events.TargetProfile, "run this profile from a host's own file"),
		One("endpoint route", "target", `call this published endpoint, as "POST /path"`, func(text string) (events.Target, error) {
			route, err := Route(text)
			return route.Target(), err
		}, whole).Required(),
	}
}

// Inputs is --inputs for the whole object, and --input for one key of it.
func Inputs() []Field[events.JSON] {
	whole := One("inputs json", "inputs", "JSON object that the work receives, or @FILE", JSON, func(j *events.JSON) *events.JSON { return j })
	whole.Unset = func(j *events.JSON) { *j = events.EmptyObject }
	return []Field[events.JSON]{whole, {Flag: "input key=value", Path: "inputs", Usage: "set one input, to a string unless the workflow declares another type; repeatable", Set: setInputs}}
}

func setInputs(inputs *events.JSON, pairs []string) error {
	object, err := cmp.Or(*inputs, events.EmptyObject).AsInputs()
	if err != nil {
		return err
	}
	var values map[string]json.RawMessage
	if err := json.Unmarshal([]byte(object), &values); err != nil {
		return err
	}
	for _, pair := range pairs {
		key, value, paired := strings.Cut(pair, "=")
		if !paired || key == "" {
			return fmt.Errorf("%.80q is not of the form key=value", pair)
		}
		values[key], _ = json.Marshal(value) // A string always encodes.
	}
	merged, err := json.Marshal(values)
	*inputs = events.JSON(merged)
	return err
}

type execution = events.Execution

// Execution is the fields that say where and how work runs.
func Execution() []Field[execution] {
	eachHost := func(x *execution) **events.EachHost { return &x.EachHost }
	return []Field[execution]{
		One("run-on hosts", "runOn", "any (default), own, sandbox, host:ID or label:KEY=VALUE", Text, func(x *execution) *events.RunOn { return &x.RunOn }),
		One("run-on-fallback skip|none|any", "runOnFallback", "if no such host could take it: skip (default), none (fail) or any", Word, func(x *execution) *events.Fallback { return &x.RunOnFallback }),
		One("repo name", "repo", "only on a host with this repository, in its checkout", Text, func(x *execution) *events.RepoName { return &x.Repo }),
		{"each-host", "each_host", "run on every host that matches", func(x *execution, given []string) error {
			on, err := Bool(given[len(given)-1])
			x.EachHost = cmp.Or(x.EachHost, &events.EachHost{})
			if !on {
				x.EachHost = nil
			}
			return err
		}, func(x *execution) { x.EachHost = nil }},
		One("max-parallel n", "each_host.max_parallel", "run on every host that matches, this many at a time (0: all)", func(text string) (*events.EachHost, error) {
			n, err := Int(text)
			return &events.EachHost{MaxParallel: n}, err
		}, eachHost).Required(),
		One("timeout duration", "timeout_secs", "end the work after this long", Seconds, func(x *execution) *int { return &x.TimeoutSecs }),
		One("max-wait duration", "max_wait_secs", "give up waiting for a host after this long", NotZero(Seconds), func(x *execution) *int { return &x.MaxWaitSecs }),
		Many("lock names", "locks", "hold these project locks while running", Commas(Text[events.LockName]), func(x *execution) *[]events.LockName { return &x.Locks }),
		Many("secret names", "secrets", "give a script these project secrets, as variables", Commas(Text[events.SecretName]), func(x *execution) *[]events.SecretName { return &x.Secrets }),
	}
}

// OneOf refuses a choice made twice, or if it is required, not at all.
func OneOf(given []string, required bool, remedy string) error {
	switch {
	case len(given) > 1:
		return fmt.Errorf("%s cannot be given together; choose one", strings.Join(given, " and "))
	case len(given) == 0 && required:
		return fmt.Errorf("%s", remedy)
	}
	return nil
}
