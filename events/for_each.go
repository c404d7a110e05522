package events

import (
	"encoding/json"
	"strconv"
	"strings"
)

// ForEach is a JSON list, or a JSON string that holds an Expression.
type ForEach JSON

// MarshalJSON writes the value itself.
func (f ForEach) MarshalJSON() ([]byte, error) { return JSON(f).MarshalJSON() }

// UnmarshalJSON keeps the text.
func (f *ForEach) UnmarshalJSON(data []byte) error { return (*JSON)(f).UnmarshalJSON(data) }

// JSONTypes lists what it may be.
func (ForEach) JSONTypes() []string { return []string{"array", "string"} }

// Expression is empty for a list.
func (f ForEach) Expression() (source Expression) {
	if strings.HasPrefix(string(f), `"`) {
		_ = json.Unmarshal([]byte(f), &source) // It was checked when it was saved.
	}
	return source
}

func (f ForEach) normalize() (ForEach, error) {
	value, err := JSON(f).Canonical(MaxItemsBytes)
	f = ForEach(value)
	switch source := f.Expression(); {
	case err != nil || f == "":
	case source != "":
		err = checkLength("", len(source), MaxTextBytes, "bytes")
	default:
		_, err = value.Items()
	}
	return f, err
}

// Items splits a list that a step can run over.
func (j JSON) Items() ([]JSON, error) {
	var raw []json.RawMessage
	if !strings.HasPrefix(string(j), "[") || json.Unmarshal([]byte(j), &raw) != nil {
		return nil, Problemf(Invalid, "", "must be a list, or CEL that gives one").Try("write it like [a, b] or steps.extract.parts")
	}
	items := make([]JSON, len(raw))
	for i, item := range raw {
		items[i] = JSON(item)
	}
	return items, checkEach("", items, MaxItems, func(item JSON) error {
		if strings.HasPrefix(string(item), `"`) && strings.Contains(item.Text(), "\x00") {
			return Problemf(Invalid, "", "holds a NUL, which no variable can").Try("remove it")
		}
		return checkLength("", len(item), MaxInputsBytes, "bytes")
	})
}

// ItemID names the step that runs one item of a list. Items count from zero.
func ItemID(step StepID, index int) StepID { return step + "." + StepID(strconv.Itoa(index)) }
