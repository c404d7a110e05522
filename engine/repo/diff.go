package repo

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"

	"github.com/belfry/belfry/events"
)

// FieldDiff is one field's old and new value. A side that lacks the field is left out.
type FieldDiff struct {
	Field string      `json:"field"`
	Old   events.JSON `json:"old,omitempty"`
	New   events.JSON `json:"new,omitempty"`
}

func diffItems(old, next events.Item) (fields []FieldDiff, unified string) {
	if old.Script != nil {
		_, hunks, _ := strings.Cut(string(diff.Diff("", []byte(old.Script.Source), "", []byte(next.Script.Source))), "\n@@")
		return nil, "@@" + hunks
	}
	return diffValues(nil, "", fieldsOf(old), fieldsOf(next)), ""
}

// fieldsOf is the item as JSON. A workflow's steps are keyed by id, so that adding one does not change all that follow.
func fieldsOf(item events.Item) json.RawMessage {
	if item.Workflow == nil {
		encoded, _ := events.Marshal(item) // A normalized item always encodes.
		return members(encoded)[string(item.Key().Kind)]
	}
	steps, order := map[events.StepID]events.Step{}, []events.StepID{}
	for _, step := range item.Workflow.Steps {
		steps[step.ID], order = step, append(order, step.ID)
	}
	encoded, _ := events.Marshal(struct {
		Steps map[events.StepID]events.Step `json:"steps"`
		Order []events.StepID               `json:"order"`
	}{steps, order})
	return encoded
}

// members is nil for anything but an object.
func members(value json.RawMessage) (object map[string]json.RawMessage) {
	_ = json.Unmarshal(value, &object)
	return object
}

func diffValues(found []FieldDiff, field string, old, next json.RawMessage) []FieldDiff {
	if string(old) == string(next) {
		return found
	}
	oldMembers, nextMembers := members(old), members(next)
	if oldMembers == nil || nextMembers == nil {
		return append(found, FieldDiff{field, events.JSON(old), events.JSON(next)})
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(oldMembers)), maps.Keys(nextMembers))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		found = diffValues(found, strings.TrimPrefix(field+"."+name, "."), oldMembers[name], nextMembers[name])
	}
	return found
}
