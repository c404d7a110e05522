package userfile

import (
	"encoding"
	"encoding/json"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"
	"unicode"
)

// schema is the part of JSON Schema draft 7 that files need.
type schema struct {
	Dialect     string             `json:"$schema,omitempty"`
	Title       string             `json:"title,omitempty"`
	Description string             `json:"description,omitempty"`
	Type        []string           `json:"type,omitempty"`
	Pattern     string             `json:"pattern,omitempty"`
	Examples    []string           `json:"examples,omitempty"`
	Minimum     json.Number        `json:"minimum,omitempty"`
	Maximum     json.Number        `json:"maximum,omitempty"`
	Items       *schema            `json:"items,omitempty"`
	Properties  map[string]*schema `json:"properties,omitempty"`
	OtherKeys   map[string]bool    `json:"patternProperties,omitempty"`
	// Additional is false or a *schema.
	Additional any       `json:"additionalProperties,omitempty"`
	Required   []string  `json:"required,omitempty"`
	AllOf      []*schema `json:"allOf,omitempty"`
	If         *schema   `json:"if,omitempty"`
	Then       *schema   `json:"then,omitempty"`
	Not        *schema   `json:"not,omitempty"`
	Keys       *schema   `json:"propertyNames,omitempty"`
}

// Schema describes, for editors, the files that Decode reads into a T. It is as lenient as Decode about
// letter case, quotes and blanks. The optional fields may be left out although their tags do not say so.
func Schema[T any](title string, optional ...string) []byte {
	s := structSchema(reflect.TypeFor[T](), optional)
	s.Dialect, s.Title, s.OtherKeys[`^(x-|\$schema$)`] = "http://json-schema.org/draft-07/schema#", title, true
	encoded, _ := json.MarshalIndent(s, "", "  ") // It holds only strings, numbers and other schemas.
	return append(encoded, '\n')
}

// schemaOf follows the cases of decode.
func schemaOf(t reflect.Type, choices []string) *schema {
	orNull := func(types ...string) []string { return append(types, "null") }
	switch target := reflect.New(t).Interface().(type) {
	case *time.Time:
		return &schema{Type: orNull("string"), Examples: []string{"2030-01-31T09:00:00Z"}}
	case Union:
		return &schema{Type: orNull(target.JSONTypes()...)}
	case json.Unmarshaler:
		return &schema{Type: orNull("object")}
	case encoding.TextUnmarshaler:
		return &schema{Type: orNull("string", "number")}
	}
	switch t.Kind() {
	case reflect.Pointer:
		s := schemaOf(t.Elem(), choices)
		if !slices.Contains(s.Type, "null") {
			s.Type = orNull(s.Type...)
		}
		return s
	case reflect.Struct:
		return structSchema(t, nil)
	case reflect.Map:
		return &schema{Type: orNull("object"), Additional: schemaOf(t.Elem(), nil)}
	case reflect.Slice:
		return &schema{Type: orNull("array"), Items: schemaOf(t.Elem(), choices)}
	case reflect.Bool:
		return &schema{Type: []string{"boolean", "string"}, Pattern: `^\s*` + anyCase("true", "false", "yes", "no", "on", "off") + `\s*$`}
	case reflect.Float64:
		return &schema{Type: orNull("number", "string"), Pattern: `^\s*[-+]?[0-9.]`}
	case reflect.String:
		if len(choices) > 0 {
			return &schema{Type: orNull("string"), Pattern: `^\s*` + anyCase(choices...) + `?\s*$`, Examples: choices}
		}
		return &schema{Type: orNull("string", "number", "boolean")}
	}
	return &schema{Type: orNull("integer", "string"), Pattern: `^\s*[-+]?[0-9_]+(\.0)?\s*$`}
}

func structSchema(t reflect.Type, optional []string) *schema {
	s := &schema{Type: []string{"object", "null"}, Properties: map[string]*schema{}, Additional: false}
	var names []string
	for _, f := range fieldsOf(t) {
		tag := t.FieldByIndex(f.index).Tag
		property := schemaOf(t.FieldByIndex(f.index).Type, f.choices)
		property.Description, property.Minimum, property.Maximum = tag.Get("doc"), json.Number(tag.Get("minimum")), json.Number(tag.Get("maximum"))
		s.Properties[f.name], names = property, append(names, f.name)
		if !strings.Contains(tag.Get("json"), ",omit") && tag.Get("required") != "false" && !slices.Contains(optional, f.name) {
			lacksIt := &schema{Keys: &schema{Not: &schema{Pattern: "^" + anyCase(f.name) + "$"}}}
			s.AllOf = append(s.AllOf, &schema{If: lacksIt, Then: &schema{Required: []string{f.name}}})
		}
	}
	s.OtherKeys = map[string]bool{"^" + anyCase(names...) + "$": true}
	return s
}

// anyCase is a pattern for one of the words. JSON Schema's patterns have no flag to ignore case.
func anyCase(words ...string) string {
	patterns := make([]string, len(words))
	for i, word := range words {
		for _, r := range word {
			if unicode.IsLetter(r) {
				patterns[i] += "[" + string(unicode.ToLower(r)) + string(unicode.ToUpper(r)) + "]"
			} else {
				patterns[i] += regexp.QuoteMeta(string(r))
			}
		}
	}
	return "(" + strings.Join(patterns, "|") + ")"
}
