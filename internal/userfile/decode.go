package userfile

import (
	"encoding"
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"go.yaml.in/yaml/v3"
)

// Union is a value that may be of several JSON types.
type Union interface{ JSONTypes() []string }

// A textSetter is a scalar whose type depends on another field. The struct that holds both is an afterDecoder.
type (
	textSetter   interface{ SetText(string) }
	afterDecoder interface{ AfterDecode() }
)

// decode lets the Go type say what a value is, so `id: 007` is the text 007 and `max: "3"` the number 3.
func decode(node *yaml.Node, into reflect.Value, path string) *Error {
	node = resolve(node)
	if isNull(node) {
		return decodeNull(node, into, path)
	}
	switch target := into.Addr().Interface().(type) {
	case *time.Time:
		at, ok := Instant(node.Value)
		if !ok {
			return mismatch(node, path, "a date and time with its offset, such as 2030-01-31T09:00:00Z or 2030-01-31T09:00:00+01:00")
		}
		*target = at
		return nil
	case textSetter:
		var text string
		fault := decodeScalar(node, reflect.ValueOf(&text).Elem(), path)
		target.SetText(text)
		return fault
	case json.Unmarshaler, *any:
		return decodeThroughJSON(node, target, path)
	case encoding.TextUnmarshaler:
		if node.Kind != yaml.ScalarNode {
			return mismatch(node, path, "text")
		}
		return faultFrom(target.UnmarshalText([]byte(node.Value)), node, path)
	}
	switch into.Kind() {
	case reflect.Pointer:
		if into.IsNil() {
			into.Set(reflect.New(into.Type().Elem()))
		}
		return decode(node, into.Elem(), path)
	case reflect.Struct:
		return decodeStruct(node, into, path)
	case reflect.Map:
		return decodeMap(node, into, path)
	case reflect.Slice:
		return decodeSlice(node, into, path)
	}
	return decodeScalar(node, into, path)
}

// decodeNull leaves the default in place, except for a switch, where a blank could mean either position.
func decodeNull(node *yaml.Node, into reflect.Value, path string) *Error {
	if into.Kind() == reflect.Bool {
		return mismatch(node, path, "true or false")
	}
	return nil
}

func faultFrom(err error, node *yaml.Node, path string) *Error {
	if err == nil {
		return nil
	}
	return faultAt(node.Line, path, "%v", err)
}

func decodeThroughJSON(node *yaml.Node, target any, path string) *Error {
	text, fault := appendJSON(nil, node, path)
	if fault != nil {
		return fault
	}
	return faultFrom(json.Unmarshal(text, target), node, path)
}

// Instant reads RFC 3339 in either letter case, and its usual variations, into UTC.
func Instant(text string) (time.Time, bool) {
	text = strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05Z0700", "2006-01-02T15:04:05 Z07:00", "2006-01-02T15:04:05 Z0700"} {
		if at, err := time.Parse(layout, text); err == nil {
			return at.UTC(), true
		}
	}
	return time.Time{}, false
}

func decodeScalar(node *yaml.Node, into reflect.Value, path string) *Error {
	text := strings.TrimSpace(node.Value)
	switch {
	case into.Kind() == reflect.String:
		if node.Kind != yaml.ScalarNode {
			return mismatch(node, path, "text")
		}
		if fault := checkTag(node, path); fault != nil {
			return fault
		}
		into.SetString(node.Value)
	case into.Kind() == reflect.Bool:
		switch strings.ToLower(text) {
		case "true", "yes", "on":
			into.SetBool(true)
		case "false", "no", "off":
			into.SetBool(false)
		default:
			return mismatch(node, path, "true or false")
		}
	case into.CanFloat():
		number, err := strconv.ParseFloat(text, 64)
		if err != nil || math.IsInf(number, 0) || math.IsNaN(number) {
			return mismatch(node, path, "a number such as 1.5")
		}
		into.SetFloat(number)
	default:
		// Always base ten: nobody who writes 010 seconds means eight. "1.000" is refused, as it may mean a thousand.
		number, err := strconv.ParseInt(strings.TrimSuffix(strings.ReplaceAll(text, "_", ""), ".0"), 10, 64)
		switch {
		case err == nil && into.CanInt() && !into.OverflowInt(number):
			into.SetInt(number)
		case err == nil && into.CanUint() && number >= 0 && !into.OverflowUint(uint64(number)):
			into.SetUint(uint64(number))
		default:
			return mismatch(node, path, "a whole number in range, with no unit")
		}
	}
	return nil
}

// checkTag refuses text such as "!important note", whose first word YAML would drop.
func checkTag(node *yaml.Node, path string) *Error {
	if node.Style&yaml.TaggedStyle != 0 && !strings.HasPrefix(node.Tag, "!!") {
		return faultAt(node.Line, path, "YAML reads %q as a tag; put the value in quotes", node.Tag)
	}
	return nil
}

func decodeSlice(node *yaml.Node, into reflect.Value, path string) *Error {
	if node.Kind != yaml.SequenceNode {
		return mismatch(node, path, "a list such as [a, b]")
	}
	into.Set(reflect.MakeSlice(into.Type(), len(node.Content), len(node.Content)))
	for i, item := range node.Content {
		if isNull(resolve(item)) {
			return faultAt(item.Line, index(path, i), "the item is empty; remove it, or put it in quotes")
		}
		if fault := decode(item, into.Index(i), index(path, i)); fault != nil {
			return fault
		}
	}
	return nil
}

func decodeMap(node *yaml.Node, into reflect.Value, path string) *Error {
	all, fault := entries(node, path)
	if fault != nil {
		return fault
	}
	into.Set(reflect.MakeMapWithSize(into.Type(), len(all)))
	for _, e := range all {
		value := reflect.New(into.Type().Elem()).Elem()
		if fault := decode(e.value, value, join(path, e.key)); fault != nil {
			return fault
		}
		into.SetMapIndex(reflect.ValueOf(e.key).Convert(into.Type().Key()), value)
	}
	return nil
}

func decodeStruct(node *yaml.Node, into reflect.Value, path string) *Error {
	all, fault := entries(node, path)
	if fault != nil {
		return fault
	}
	fields := fieldsOf(into.Type())
	lines := make([]int, len(fields))
	for _, e := range all {
		i := slices.IndexFunc(fields, func(f structField) bool { return strings.EqualFold(f.name, e.key) })
		switch {
		case i < 0 && path == "" && (e.key == "$schema" || strings.HasPrefix(e.key, "x-")):
			continue // For editors, and a place to define anchors.
		case i < 0:
			return unknownKey(e, fields, path)
		case lines[i] > 0 && e.merged:
			continue
		case lines[i] > 0:
			return repeated(e.line, join(path, e.key), lines[i])
		}
		lines[i] = e.line
		field := into.FieldByIndex(fields[i].index)
		if fault := decode(e.value, field, join(path, fields[i].name)); fault != nil {
			return fault
		}
		respell(reflect.Indirect(field), fields[i].choices)
	}
	if target, wants := into.Addr().Interface().(afterDecoder); wants {
		target.AfterDecode()
	}
	return nil
}

// respell gives a choice its proper letter case. What is no choice at all is left for validation.
func respell(field reflect.Value, choices []string) {
	if field.Kind() == reflect.Slice && len(choices) > 0 {
		for _, item := range field.Seq2() {
			respell(item, choices)
		}
	}
	for _, choice := range choices {
		if field.Kind() == reflect.String && strings.EqualFold(strings.TrimSpace(field.String()), choice) {
			field.SetString(choice)
		}
	}
}

func unknownKey(e entry, fields []structField, path string) *Error {
	names := make([]string, len(fields))
	for i, field := range fields {
		names[i] = field.name
	}
	if nearest := Nearest(e.key, names); nearest != "" {
		return faultAt(e.line, join(path, e.key), "unknown key; did you mean %q?", nearest)
	}
	return faultAt(e.line, join(path, e.key), "unknown key; the keys here are %s", strings.Join(names, ", "))
}

type structField struct {
	name    string
	index   []int
	choices []string // from the enum tag
}

var structFields sync.Map // reflect.Type to []structField

func fieldsOf(t reflect.Type) []structField {
	if known, ok := structFields.Load(t); ok {
		return known.([]structField)
	}
	var own, promoted []structField
	for field := range t.Fields() {
		name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
		switch {
		case field.Anonymous && name == "" && field.Type.Kind() == reflect.Struct:
			for _, inner := range fieldsOf(field.Type) {
				inner.index = slices.Concat(field.Index, inner.index)
				promoted = append(promoted, inner)
			}
		case field.IsExported() && name != "" && name != "-":
			own = append(own, structField{name, field.Index, strings.Fields(strings.ReplaceAll(field.Tag.Get("enum"), ",", " "))})
		}
	}
	fields := append(own, promoted...)
	structFields.Store(t, fields)
	return fields
}
