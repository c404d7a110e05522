package console

import (
	"cmp"
	"fmt"
	"html/template"
	"reflect"
	"slices"
	"strings"
	"time"
)

// field describes a control. Its name is the API's name for the value, which is how a refusal finds it.
type field struct {
	Name, Label, Value string
	Hint, Example      string
	// List is the id of a list of suggestions.
	List    string
	Options []option
	Rows    int
	// Exact is the instant that Value shows, which may be rounded or fall in a repeated hour.
	Exact             string
	Code, Full, Fixed bool
}

// HasLines reports a value that a one-line control would change.
func (f *field) HasLines() bool { return strings.ContainsAny(f.Value, "\r\n") }

type option struct{ Value, Label string }

// fieldFuncs build a field in a pipeline: field "name" "Label" .Value | hint "...".
func fieldFuncs() template.FuncMap {
	return template.FuncMap{
		"field": func(name, label string, value any) *field {
			return &field{Name: name, Label: label, Value: typed(value)}
		},
		"hint":         func(text string, f *field) *field { f.Hint = text; return f },
		"example":      func(text string, f *field) *field { f.Example = text; return f },
		"suggest":      func(list string, f *field) *field { f.List = list; return f },
		"rows":         func(n int, f *field) *field { f.Rows = max(n, min(strings.Count(f.Value, "\n")+1, 24)); return f },
		"fixed":        func(fixed bool, f *field) *field { f.Fixed = fixed; return f },
		"code":         func(f *field) *field { f.Code = true; return f },
		"full":         func(f *field) *field { f.Full = true; return f },
		"optionFields": optionFields,
		"among":        among,
		"options":      options,
		// An action is a form of one button. Its hint, if it has one, is a question to answer first.
		"action":  func(path, label string) *field { return &field{Name: path, Label: label} },
		"confirm": func(text string, f *field) *field { f.Hint = text; return f },
	}
}

// typed is a value as one would type it: nothing for zero, false and nil.
func typed(value any) string {
	held := reflect.Indirect(reflect.ValueOf(value))
	if !held.IsValid() || held.IsZero() {
		return ""
	}
	return fmt.Sprint(held)
}

// options takes "value" or "value=Label" for each option, and last the field.
func options(args ...any) *field {
	f := args[len(args)-1].(*field)
	for _, arg := range args[:len(args)-1] {
		value, label, _ := strings.Cut(arg.(string), "=")
		f.Options = append(f.Options, option{value, cmp.Or(label, value)})
	}
	return f
}

// among keeps the present value as an option, so that saving a form never changes it unasked.
func among(values []string, f *field) *field {
	if f.Value != "" && !slices.Contains(values, f.Value) {
		f.Options = []option{{f.Value, f.Value + " (not offered)"}}
	}
	for _, value := range values {
		f.Options = append(f.Options, option{value, value})
	}
	return f
}

// Instant is a field for a time, which is typed in the viewer's zone.
func (f *frame) Instant(name, label string, t time.Time) *field {
	control := &field{Name: name, Label: label + " (" + f.Zone.String() + ")"}
	if !t.IsZero() {
		control.Value, control.Exact = t.In(f.Zone).Format(localLayout), instant(t)
	}
	return control
}
