package console

import (
	"maps"
	"slices"
	"strings"

	"github.com/belfry/belfry/events"
)

const inputPrefix = "inputs."

// inputFields has a control for each of a workflow's typed inputs. One that is left empty takes its default.
func inputFields(specs events.InputSpecs) (fields []*field) {
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		spec := specs[name]
		f := &field{Name: inputPrefix + name, Label: name, Hint: spec.Description, Example: events.JSON(spec.Default).Text(), Full: true}
		if spec.Required && spec.Default == "" {
			f.Label += " (required)"
		}
		choices := spec.Enum
		if len(choices) == 0 && spec.Type == events.InputBoolean {
			choices = []events.Scalar{"true", "false"}
		}
		if len(choices) > 0 {
			f.Value = f.Example
			if spec.Default == "" {
				f.Options = []option{{}}
			}
		}
		for _, choice := range choices {
			text := events.JSON(choice).Text()
			f.Options = append(f.Options, option{text, text})
		}
		fields = append(fields, f)
	}
	return fields
}

// inputs reads the controls of inputFields as strings, or else a field of JSON.
func (f *form) inputs() events.JSON {
	given := map[string]string{}
	for key := range f.values {
		if name, isInput := strings.CutPrefix(key, inputPrefix); isInput && f.values.Get(key) != "" {
			given[name] = f.values.Get(key)
		}
	}
	if len(given) == 0 {
		return f.object("inputs")
	}
	encoded, _ := events.Marshal(given) // Strings always encode.
	return events.JSON(encoded)
}
