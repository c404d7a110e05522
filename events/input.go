package events

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
)

// InputType is what a typed input holds.
type InputType string

const (
	InputString  InputType = "string"
	InputNumber  InputType = "number"
	InputBoolean InputType = "boolean"
)

// InputSpec declares one of a workflow's inputs.
type InputSpec struct {
	Type        InputType `json:"type" enum:"string,number,boolean"`
	Required    bool      `json:"required,omitempty"`
	Default     Scalar    `json:"default,omitempty"`
	Enum        []Scalar  `json:"enum,omitempty" doc:"The only values allowed"`
	Description string    `json:"description,omitempty"`
}

// Scalar is a JSON string, number or boolean.
type Scalar JSON

// MarshalJSON writes the value itself.
func (s Scalar) MarshalJSON() ([]byte, error) { return JSON(s).MarshalJSON() }

// UnmarshalJSON keeps the text.
func (s *Scalar) UnmarshalJSON(data []byte) error { return (*JSON)(s).UnmarshalJSON(data) }

// JSONTypes lists what it may be.
func (Scalar) JSONTypes() []string { return []string{"string", "number", "boolean"} }

// SetText takes a value as it is spelt in a file, where 1.10 may be a number or a string. InputSpec.AfterDecode settles which.
func (s *Scalar) SetText(text string) {
	quoted, _ := Marshal(text) // A string always encodes.
	*s = Scalar(quoted)
}

// AfterDecode gives the values in a file the input's type.
func (spec *InputSpec) AfterDecode() {
	spec.Default = spec.Type.fromText(spec.Default)
	for i, value := range spec.Enum {
		spec.Enum[i] = spec.Type.fromText(value)
	}
}

// fromText reads a string as a value of this type. It leaves any other value as it is, for a later check to refuse.
func (t InputType) fromText(value Scalar) Scalar {
	text := strings.TrimSpace(JSON(value).Text())
	switch word := strings.ToLower(text); {
	case t == InputBoolean && (word == "true" || word == "yes" || word == "on"):
		return "true"
	case t == InputBoolean && (word == "false" || word == "no" || word == "off"):
		return "false"
	case t == InputNumber && Scalar(text).Type() == InputNumber && json.Valid([]byte(text)):
		return Scalar(text)
	}
	return value
}

// FromText gives their declared types to inputs from a command line, a query or a form, which has only strings.
func (specs InputSpecs) FromText(inputs JSON) JSON {
	given := inputs.Members()
	if len(specs) == 0 || len(given) == 0 {
		return inputs
	}
	for name, value := range given {
		given[name] = JSON(specs[name].Type.fromText(Scalar(value)))
	}
	return ObjectOf(given)
}

// Type is empty for anything but a scalar.
func (s Scalar) Type() InputType {
	switch {
	case s == "true" || s == "false":
		return InputBoolean
	case s == "":
		return ""
	case s[0] == '"':
		return InputString
	case strings.Contains("-"+digits, string(s[:1])):
		return InputNumber
	}
	return ""
}

// equals takes 1 and 1.0 for the same number.
func (s Scalar) equals(other Scalar) bool {
	a, notA := strconv.ParseFloat(string(s), 64)
	b, notB := strconv.ParseFloat(string(other), 64)
	return s == other || notA == nil && notB == nil && a == b
}

// InputSpecs are a workflow's typed inputs, by name. A workflow that has none takes any inputs.
type InputSpecs map[string]InputSpec

var inputName = spelling{lower + upper + "_", lower + upper + digits + "_-", 63, "1-63 letters, digits, _ or -, starting with a letter or _"}

// InputVariable is the variable in which a process finds a scalar input. It is empty for a name that no variable can have.
func InputVariable(name string) string {
	if word.check(name) != nil && inputName.check(name) != nil {
		return ""
	}
	return "BELFRY_INPUT_" + strings.ToUpper(strings.ReplaceAll(name, "-", "_"))
}

func (specs InputSpecs) normalize() (InputSpecs, error) {
	if len(specs) == 0 {
		return nil, nil
	}
	normal, byVariable := InputSpecs{}, map[string]string{}
	err := checkLength("", len(specs), MaxListItems, "items")
	for _, name := range slices.Sorted(maps.Keys(specs)) {
		spec, badSpec := specs[name].normalize()
		err = first(err, inputName.check(name), Within(name, badSpec))
		if other, taken := byVariable[InputVariable(name)]; taken {
			err = first(err, Problemf(Invalid, name, "would share %s with %s", InputVariable(name), other).Try("rename one"))
		}
		normal[name], byVariable[InputVariable(name)] = spec, name
	}
	return normal, err
}

func (spec InputSpec) normalize() (InputSpec, error) {
	given, err := spec.Enum, checkOneOf("type", spec.Type, InputString, InputNumber, InputBoolean)
	canonical := func(value Scalar) (Scalar, error) {
		text, err := JSON(value).Canonical(MaxTextBytes)
		return Scalar(text), first(err, spec.checkType(Scalar(text)))
	}
	spec.Enum = nil
	err = first(err, checkEach("enum", given, 10*MaxListItems, func(value Scalar) error {
		value, err := canonical(value)
		spec.Enum = append(spec.Enum, value)
		return err
	}), checkLength("description", len(spec.Description), MaxTextBytes, "bytes"))
	if spec.Default != "" {
		var badDefault error
		spec.Default, badDefault = canonical(spec.Default)
		err = first(err, Within("default", first(badDefault, spec.check(spec.Default))))
	}
	return spec, err
}

var inputExamples = map[InputType]string{InputString: `"text", in quotes`, InputNumber: "3 or 1.5, with no quotes", InputBoolean: "true or false, with no quotes"}

func (spec InputSpec) checkType(value Scalar) error {
	if value.Type() != spec.Type {
		return Problemf(Invalid, "", "%.80s is not a %s", cmp.Or(value, "null"), spec.Type).Try("write it like %s", inputExamples[spec.Type])
	}
	return nil
}

func (spec InputSpec) check(value Scalar) error {
	err := spec.checkType(value)
	if err == nil && len(spec.Enum) > 0 && !slices.ContainsFunc(spec.Enum, value.equals) {
		return Problemf(Invalid, "", "%.80s is not allowed", value).Try("use one of %.500s", fmt.Sprint(spec.Enum))
	}
	return err
}

// Fill checks canonical inputs, and adds the defaults of those left out.
func (specs InputSpecs) Fill(inputs JSON) (JSON, error) {
	if len(specs) == 0 {
		return inputs, nil
	}
	given, names := inputs.Members(), slices.Sorted(maps.Keys(specs))
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if _, declared := specs[name]; !declared {
			return inputs, Problemf(Invalid, "inputs", "the workflow has no input %.80q", name).Try("use %.500s", strings.Join(names, ", "))
		}
	}
	for _, name := range names {
		spec := specs[name]
		if given[name] == "null" {
			delete(given, name)
		}
		switch value := cmp.Or(Scalar(given[name]), spec.Default); {
		case value != "":
			given[name] = JSON(value)
			if err := spec.check(value); err != nil {
				return inputs, Within("inputs."+name, err)
			}
		case spec.Required:
			return inputs, Problemf(Invalid, "inputs."+name, "is required").Try("give a %s", spec.Type)
		}
	}
	filled := ObjectOf(given)
	return filled, checkLength("inputs", len(filled), MaxInputsBytes, "bytes")
}
