package events

import (
	"bytes"
	"encoding/json"
	"strings"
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
	var value any
	decoder := json.NewDecoder(strings.NewReader(string(j)))
	decoder.UseNumber()
	if err := decoder.Decode(&value); err != nil || !json.Valid([]byte(j)) {
		return "", Problemf(Invalid, "", "is not valid JSON").Try("check its quotes, commas and brackets")
	}
	if err := checkLength("", depth(value), MaxJSONDepth, "levels of nesting"); err != nil || value == nil {
		return "", err
	}
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(value); err != nil {
		return "", err
	}
	canonical := JSON(bytes.TrimSpace(text.Bytes()))
	return canonical, checkLength("", len(canonical), mostBytes, "bytes")
}

func depth(value any) (deepest int) {
	switch value := value.(type) {
	case map[string]any:
		for _, inner := range value {
			deepest = max(deepest, depth(inner))
		}
	case []any:
		for _, inner := range value {
			deepest = max(deepest, depth(inner))
		}
	default:
		return 0
	}
	return deepest + 1
}

// AsInputs returns j in canonical form if it can be a run's inputs.
func (j JSON) AsInputs() (JSON, error) {
	inputs, err := j.Canonical(MaxInputsBytes)
	if err == nil && !strings.HasPrefix(string(inputs), "{") {
		err = Problemf(Invalid, "", "must be a JSON object").Try("send {} if there are none")
	}
	return inputs, Within("inputs", err)
}
