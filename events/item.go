package events

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ItemKind is a kind of definition that a project holds.
type ItemKind string

const (
	ItemSettings ItemKind = "settings"
	ItemScript   ItemKind = "script"
	ItemWorkflow ItemKind = "workflow"
	ItemEndpoint ItemKind = "endpoint"
	ItemSchedule ItemKind = "schedule"
)

// ItemKinds are in the order of saving: each may name only those before it.
var ItemKinds = []ItemKind{ItemSettings, ItemScript, ItemWorkflow, ItemEndpoint, ItemSchedule}

// ItemKey identifies a definition in its project.
type ItemKey struct {
	Kind ItemKind `json:"kind" enum:"settings,script,workflow,endpoint,schedule"`
	Name string   `json:"name,omitempty" doc:"For an endpoint, its method, a space and its path"`
}

func (k ItemKey) String() string { return strings.TrimSpace(string(k.Kind) + " " + k.Name) }

// Compare orders keys for saving.
func (k ItemKey) Compare(other ItemKey) int {
	if k.Kind == other.Kind {
		return cmp.Compare(k.Name, other.Name)
	}
	return cmp.Compare(slices.Index(ItemKinds, k.Kind), slices.Index(ItemKinds, other.Kind))
}

// Route is the endpoint that the key names.
func (k ItemKey) Route() Route {
	method, path, _ := strings.Cut(k.Name, " ")
	return Route{method, path}
}

// Target names a script, workflow or endpoint.
func (k ItemKey) Target() Target {
	if k.Kind == ItemEndpoint {
		return k.Route().Target()
	}
	return Target{Kind: TargetKind(k.Kind), Name: k.Name}
}

// Key is the definition that the target names. A profile, which lives on hosts, has none.
func (t Target) Key() (ItemKey, bool) {
	if t.Kind == TargetEndpoint {
		return ItemKey{ItemEndpoint, strings.ToUpper(t.Method) + " " + t.Path}, true
	}
	return ItemKey{ItemKind(t.Kind), t.Name}, t.Kind != TargetProfile && t.Kind != TargetPing
}

// Item is one definition of any kind. Exactly one field is set.
type Item struct {
	Settings *Settings      `json:"settings,omitempty"`
	Script   *ScriptItem    `json:"script,omitempty"`
	Workflow *WorkflowItem  `json:"workflow,omitempty"`
	Endpoint *EndpointItem  `json:"endpoint,omitempty"`
	Schedule *ScheduleDraft `json:"schedule,omitempty"`
}

// ScriptItem is a script with its name.
type ScriptItem struct {
	Name   SourceName `json:"name"`
	Source string     `json:"source"`
}

// WorkflowItem is a workflow with its name.
type WorkflowItem struct {
	Name SourceName `json:"name"`
	WorkflowSpec
}

// EndpointItem is an endpoint, and whether it has a publication.
type EndpointItem struct {
	EndpointSpec
	Published bool `json:"published" required:"false" doc:"Publish it if it never was. An existing publication stays frozen until it is published again"`
}

// Key is zero unless exactly one field is set.
func (it Item) Key() ItemKey {
	switch it {
	case Item{}:
	case Item{Settings: it.Settings}:
		return ItemKey{Kind: ItemSettings}
	case Item{Script: it.Script}:
		return ItemKey{ItemScript, string(it.Script.Name)}
	case Item{Workflow: it.Workflow}:
		return ItemKey{ItemWorkflow, string(it.Workflow.Name)}
	case Item{Endpoint: it.Endpoint}:
		return ItemKey{ItemEndpoint, it.Endpoint.String()}
	case Item{Schedule: it.Schedule}:
		return ItemKey{ItemSchedule, string(it.Schedule.Name)}
	}
	return ItemKey{}
}

// Normalize checks the item by itself and fills in its defaults, so that equal items have equal versions.
func (it Item) Normalize(defaultZone string, now time.Time) (Item, error) {
	switch it.Key().Kind {
	case ItemSettings:
		settings, err := it.Settings.With(SettingsPatch{})
		return Item{Settings: &settings}, err
	case ItemScript:
		return it, first(Within("name", it.Script.Name.Check()), CheckScript(it.Script.Source))
	case ItemWorkflow:
		spec, err := it.Workflow.Normalize()
		return Item{Workflow: &WorkflowItem{it.Workflow.Name, spec}}, first(Within("name", it.Workflow.Name.Check()), err)
	case ItemEndpoint:
		spec, err := it.Endpoint.Normalize()
		return Item{Endpoint: &EndpointItem{spec, it.Endpoint.Published}}, err
	case ItemSchedule:
		spec, err := it.Schedule.Spec(defaultZone, now)
		return Item{Schedule: new(spec.Draft())}, err
	}
	return it, Problemf(Invalid, "", "an item is exactly one of settings, script, workflow, endpoint and schedule").Try("give one of them")
}

// Version is equal for normalized items that are equal.
func (it Item) Version() Digest {
	encoded, _ := Marshal(it) // A normalized item always encodes.
	return DigestOf(encoded)
}

// Reference is a definition that an item names, and the field that names it.
type Reference struct {
	Field string
	To    ItemKey
}

// References lists the definitions that the item cannot do without.
func (it Item) References() (all []Reference) {
	var target *Target
	switch {
	case it.Schedule != nil:
		target = &it.Schedule.Target
	case it.Endpoint != nil:
		target = &it.Endpoint.Target
	case it.Workflow != nil:
		for i, step := range it.Workflow.Steps {
			if step.Script != "" {
				all = append(all, Reference{"steps[" + strconv.Itoa(i) + "].script", ItemKey{ItemScript, string(step.Script)}})
			}
		}
	}
	if target != nil {
		if key, defined := target.Key(); defined {
			all = append(all, Reference{"target", key})
		}
	}
	return all
}
