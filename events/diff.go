package events

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/rogpeppe/go-internal/diff"
)

// FieldDiff is one field's old and new value. A side that lacks the field is left out.
type FieldDiff struct {
	Field string `json:"field"`
	Old   JSON   `json:"old,omitempty"`
	New   JSON   `json:"new,omitempty"`
}

func (d FieldDiff) String() string {
	return d.Field + ": " + Clip(cmp.Or(string(d.Old), "(none)")) + " -> " + Clip(cmp.Or(string(d.New), "(none)"))
}

// DiffJSON compares two objects, written by the same encoder, down to the fields that differ.
func DiffJSON(old, next []byte) []FieldDiff { return diffValues(nil, "", old, next) }

// DiffItems compares two items of one kind: scripts, and steps' scripts of several lines, as a unified diff, and the rest by field.
func DiffItems(old, next Item) (fields []FieldDiff, unified string) {
	if old.Script != nil {
		return nil, diffText(old.Script.Source, next.Script.Source)
	}
	for _, field := range DiffJSON(fieldsOf(old), fieldsOf(next)) {
		inline := old.Workflow != nil && strings.HasPrefix(field.Field, "steps.") && strings.Count(field.Field, ".") == 2 && strings.HasSuffix(field.Field, ".run")
		if inline && strings.Contains(field.Old.Text()+field.New.Text(), "\n") {
			unified += field.Field + ":\n" + diffText(field.Old.Text(), field.New.Text())
		} else {
			fields = append(fields, field)
		}
	}
	return fields, unified
}

func diffText(old, next string) string {
	if _, hunks, differ := strings.Cut(string(diff.Diff("", []byte(old), "", []byte(next))), "\n@@"); differ {
		return "@@" + hunks
	}
	return ""
}

// fieldsOf is the item as JSON. A workflow's steps are keyed by id, so that adding one does not change all that follow.
func fieldsOf(item Item) json.RawMessage {
	if item.Workflow == nil {
		encoded, _ := Marshal(item) // A normalized item always encodes.
		return members(encoded)[string(item.Key().Kind)]
	}
	steps, order := map[StepID]Step{}, []StepID{}
	for _, step := range item.Workflow.Steps {
		steps[step.ID], order = step, append(order, step.ID)
	}
	encoded, _ := Marshal(struct {
		Inputs   InputSpecs      `json:"inputs,omitempty"`
		FailFast bool            `json:"fail_fast"`
		Steps    map[StepID]Step `json:"steps"`
		Order    []StepID        `json:"order"`
	}{item.Workflow.Inputs, orDefault(item.Workflow.FailFast, true), steps, order})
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
		return append(found, FieldDiff{field, JSON(old), JSON(next)})
	}
	names := slices.AppendSeq(slices.Collect(maps.Keys(oldMembers)), maps.Keys(nextMembers))
	slices.Sort(names)
	for _, name := range slices.Compact(names) {
		found = diffValues(found, strings.TrimPrefix(field+"."+name, "."), oldMembers[name], nextMembers[name])
	}
	return found
}
