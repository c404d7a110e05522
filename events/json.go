package events

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"
)

// JSON is a user's JSON value, kept as text so that it is immutable, compares
// with ==, and keeps every digit. The empty string is no value.
type JSON string

// EmptyObject is the inputs of work that takes none.
const EmptyObject JSON = "{}"

// MarshalJSON writes the value itself.
func (j JSON) MarshalJSON() ([]byte, error) {
	if j == "" {
		return []byte("null"), nil
	}
	return []byte(j), nil
}

// UnmarshalJSON keeps the text.
func (j *JSON) UnmarshalJSON(data []byte) error {
	switch string(data) {
	case "null":
		*j = ""
	case "{}":
		*j = EmptyObject
	default:
		*j = JSON(data)
	}
	return nil
}

// Canonical sorts keys and drops spaces, so that equal values are equal text.
func (j JSON) Canonical(mostBytes int) (JSON, error) {
	if j == "" || j == EmptyObject {
		return j, nil
	}
	value := jsontext.Value(j)
	// Numbers keep their spelling: as floats, long ones would lose digits.
	if err := value.Canonicalize(jsontext.CanonicalizeRawInts(false), jsontext.CanonicalizeRawFloats(false)); err != nil {
		return "", Problemf(Invalid, "", "is not valid JSON: %s", strings.TrimPrefix(err.Error(), "jsontext: ")).Try("check its keys, quotes, commas and brackets")
	}
	if value.Kind() == 'n' {
		return "", nil
	}
	return JSON(value), first(checkLength("", len(value), mostBytes, "bytes"), checkLength("", depth(value), MaxJSONDepth, "levels of nesting"))
}

// depth is exact only past MaxJSONDepth, which spares most values a second reading.
func depth(valid jsontext.Value) (deepest int) {
	if opened := bytes.Count(valid, []byte("{")) + bytes.Count(valid, []byte("[")); opened <= MaxJSONDepth {
		return opened
	}
	for tokens := jsontext.NewDecoder(bytes.NewBuffer(valid)); ; deepest = max(deepest, tokens.StackDepth()) {
		if _, err := tokens.ReadToken(); err != nil {
			return deepest
		}
	}
}

// AsInputs returns j in canonical form if it can be a run's inputs.
func (j JSON) AsInputs() (JSON, error) {
	inputs, err := j.Canonical(MaxInputsBytes)
	if err == nil && !strings.HasPrefix(string(inputs), "{") {
		err = Problemf(Invalid, "", "must be a JSON object").Try("send {} if there are none")
	}
	return inputs, Within("inputs", err)
}

// Text is a string as it is, and any other value as JSON.
func (j JSON) Text() (text string) {
	if !strings.HasPrefix(string(j), `"`) || Unmarshal([]byte(j), &text) != nil {
		return string(j)
	}
	return text
}

// Members splits an object that has been checked.
func (j JSON) Members() map[string]JSON {
	object := map[string]JSON{}
	for name, value := range members([]byte(j)) {
		object[name] = JSON(value)
	}
	return object
}

// ObjectOf joins values that have been checked, which an encoder would check again. Its keys are sorted.
func ObjectOf[Key ~string](values map[Key]JSON) JSON {
	object := []byte{'{'}
	for i, name := range slices.Sorted(maps.Keys(values)) {
		if i > 0 {
			object = append(object, ',')
		}
		object, _ = jsontext.AppendQuote(object, name) // It fails only for text that is not UTF-8, which it mends.
		object = append(append(object, ':'), cmp.Or(values[name], "null")...)
	}
	return JSON(append(object, '}'))
}

// ReportedCost is the member "cost" of a checked output, if that is an object with one.
func (j JSON) ReportedCost() JSON {
	if !strings.HasPrefix(string(j), "{") || !strings.Contains(string(j), `"cost"`) {
		return ""
	}
	return j.Members()["cost"]
}
