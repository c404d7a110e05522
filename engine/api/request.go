package api

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/op"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

// strictly refuses unknown fields, and accepts RFC 3339's lowercase t and z.
var strictly = json.JoinOptions(json.RejectUnknownMembers(true), json.WithUnmarshalers(json.UnmarshalFunc(func(value []byte, into *time.Time) error {
	if json.Unmarshal(value, into) != nil && json.Unmarshal(bytes.ToUpper(value), into) != nil {
		return errors.New("not an instant")
	}
	return nil
})))

// readBody reads JSON whatever the Content-Type says, since curl -d calls it a form.
func (c *request) readBody() ([]byte, error) {
	if c.r.ContentLength == 0 {
		return nil, nil
	}
	limit := c.MaxBody
	if err := c.ReserveBody(c.r, c.Project, limit); err != nil {
		return nil, err
	}
	var body []byte
	var err error = &http.MaxBytesError{Limit: limit}
	switch size := c.r.ContentLength; {
	case size > limit:
	case size > 2*bytesPerShare:
		// Only a push is so large, and its memory is reserved. io.ReadAll would take twice as much.
		body = make([]byte, size)
		_, err = io.ReadFull(c.r.Body, body)
	default:
		body, err = io.ReadAll(http.MaxBytesReader(c.w, c.r.Body, limit))
	}
	if _, tooLarge := errors.AsType[*http.MaxBytesError](err); tooLarge {
		return nil, events.Problemf(events.Invalid, "body", "is larger than the limit of %g MiB", float64(limit>>15)/32).Try("send less; keep large data elsewhere and pass its name")
	}
	if err != nil {
		return nil, events.Problemf(events.Invalid, "body", "did not arrive whole: %v", err).Try("send it again")
	}
	return bytes.TrimPrefix(body, []byte("\ufeff")), nil
}

// decodeBody takes no body as an empty object.
func (c *request) decodeBody(into any) error {
	body, err := c.readBody()
	if err != nil || len(bytes.TrimSpace(body)) == 0 {
		return err
	}
	err = json.Unmarshal(body, into, strictly)
	if errors.Is(err, json.ErrUnknownName) {
		if settable, echoed := withoutReadOnly(c.Route, body); echoed {
			body, err = settable, json.Unmarshal(settable, into, strictly)
		}
	}
	if err != nil {
		return c.explainJSON(body, err)
	}
	if jsontext.Value(body).Kind() == 'n' {
		return events.Problemf(events.Invalid, "body", "must be an object, not null").Try("send an object")
	}
	switch into.(type) {
	case *events.ScheduleDraft, *wire.CronPreview:
		return checkBlanks(body)
	}
	return nil
}

// withoutReadOnly lets a caller read something, edit it and send it back. Only a body with updated_at, or
// a sandbox's state, counts as that: in any other, a field such as next_due_at is an attempt to set it.
func withoutReadOnly(r *op.Route, body []byte) (settable []byte, echoed bool) {
	var given map[string]jsontext.Value
	if json.Unmarshal(body, &given) != nil || given["updated_at"] == nil && given["state"] == nil {
		return nil, false
	}
	for name, field := range readOnlyFields(r) {
		// A value that no answer could hold, such as "paused":true, stays to be refused.
		if json.Unmarshal(given[name], reflect.New(field.Type).Interface()) == nil {
			delete(given, name)
		}
	}
	settable, err := json.Marshal(given, json.Deterministic(true))
	return settable, err == nil
}

// inputTypes are those of an operation's query and body.
func inputTypes(r *op.Route) (query, body reflect.Type) {
	q, b := r.Split(reflect.New(r.In).Interface())
	return reflect.TypeOf(q).Elem(), reflect.TypeOf(b).Elem()
}

// readOnlyFields are those that an operation's answer has and its body does not.
func readOnlyFields(r *op.Route) map[string]reflect.StructField {
	_, body := inputTypes(r)
	if r.Out.Kind() != reflect.Struct || body.Kind() != reflect.Struct {
		return nil
	}
	fields := taggedFields(r.Out, "json")
	for name := range taggedFields(body, "json") {
		delete(fields, name)
	}
	return fields
}

// checkBlanks refuses values that decode as if they had been left out, and that are more likely a mistake.
func checkBlanks(body []byte) error {
	if !bytes.Contains(body, []byte("null")) && !bytes.Contains(body, []byte(`""`)) {
		return nil
	}
	type zoned struct {
		Timezone jsontext.Value `json:"timezone"`
	}
	var given struct {
		Enabled  jsontext.Value `json:"enabled"`
		Timezone jsontext.Value `json:"timezone"`
		Trigger  zoned          `json:"trigger"`
	}
	emptyZone := func(field string) error {
		return events.Problemf(events.Invalid, field, "is empty").Try("name a zone such as Europe/London, or leave it out for the server's default")
	}
	switch err := json.Unmarshal(body, &given); {
	case err != nil:
		return err
	case string(given.Enabled) == "null":
		return events.Problemf(events.Invalid, "enabled", "must be true or false, not null").Try("leave it out for the default, which is true")
	case string(given.Timezone) == `""`:
		return emptyZone("timezone")
	case string(given.Trigger.Timezone) == `""`:
		return emptyZone("trigger.timezone")
	}
	return nil
}

func (c *request) explainJSON(body []byte, err error) error {
	if syntax, malformed := errors.AsType[*jsontext.SyntacticError](err); malformed {
		if errors.Is(syntax.Err, jsontext.ErrDuplicateName) {
			return events.Problemf(events.Invalid, fieldAt(syntax.JSONPointer), "is given twice").Try("give it once")
		}
		before := body[:min(int(syntax.ByteOffset), len(body))]
		line, column := bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n')
		return events.Problemf(events.Invalid, "body", "is not valid JSON at line %d, column %d: %v", line, column, syntax.Err).
			Try("check its quotes, commas and brackets, and that it is UTF-8")
	}
	wrong, understood := errors.AsType[*json.SemanticError](err)
	if !understood || wrong.GoType == nil {
		return events.Problemf(events.Invalid, "body", "%v", err).Try("compare it with /openapi.json")
	}
	field := fieldAt(wrong.JSONPointer)
	if errors.Is(wrong.Err, json.ErrUnknownName) {
		if _, readOnly := readOnlyFields(c.Route)[field]; readOnly {
			return events.Problemf(events.Invalid, field, "belongs to the answer, and cannot be set here").Try("remove it")
		}
		return unknownName("field", field, wrong.JSONPointer.LastToken(), taggedFields(wrong.GoType, "json"))
	}
	given := kindNames[wrong.JSONKind]
	value := wrong.JSONValue
	if wrong.JSONKind == '"' {
		value, _ = jsontext.NewDecoder(bytes.NewReader(body[min(int(wrong.ByteOffset), len(body)):])).ReadValue()
	}
	if len(value) > 0 {
		given = fmt.Sprintf("%.60s", value)
	}
	return wrongType(field, wrong.GoType, given)
}

var kindNames = map[jsontext.Kind]string{'n': "null", 'f': "false", 't': "true", '"': "a string", '0': "a number", '{': "an object", '[': "an array"}

// fieldAt turns /steps/2/needs into steps[2].needs.
func fieldAt(pointer jsontext.Pointer) string {
	var field strings.Builder
	for token := range pointer.Tokens() {
		if _, err := strconv.ParseUint(token, 10, 32); err == nil {
			field.WriteString("[" + token + "]")
		} else {
			fmt.Fprintf(&field, ".%.80s", token)
		}
	}
	if field.Len() == 0 {
		return "body"
	}
	return events.Clip(strings.TrimPrefix(field.String(), "."))
}

// taggedFields yields a struct's fields, and those that it embeds, by their names under a tag.
func taggedFields(t reflect.Type, tag string) map[string]reflect.StructField {
	fields := map[string]reflect.StructField{}
	for _, field := range reflect.VisibleFields(t) {
		if name, _, _ := strings.Cut(field.Tag.Get(tag), ","); name != "" && name != "-" {
			fields[name] = field
		}
	}
	return fields
}

func unknownName(noun, field, typed string, valid map[string]reflect.StructField) error {
	problem := events.Problemf(events.Invalid, field, "is not a known %s", noun)
	names := slices.Sorted(maps.Keys(valid))
	if nearest := userfile.Nearest(typed, names); nearest != "" {
		return problem.Try("did you mean %q?", nearest)
	}
	if len(names) == 0 {
		return problem.Try("remove it, as this route takes none")
	}
	return problem.Try("remove it, or use one of %s", strings.Join(names, ", "))
}

func wrongType(field string, t reflect.Type, given string) error {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	wanted, example := "an object", `{"name": "value"}`
	switch zero := reflect.Zero(t); {
	case t == reflect.TypeFor[time.Time]():
		wanted, example = "an RFC 3339 instant with its offset", "2030-01-31T09:00:00Z"
	case t.Kind() == reflect.String:
		wanted, example = "a string", `"text"`
	case t.Kind() == reflect.Bool:
		wanted, example = "true or false", "true"
	case t.Kind() == reflect.Slice:
		wanted, example = "an array", `["a", "b"]`
	case zero.CanFloat():
		wanted, example = "a number", "1.5"
	case zero.CanInt(), zero.CanUint():
		wanted, example = "a whole number in range", "10"
	}
	return events.Problemf(events.Invalid, field, "must be %s, not %s", wanted, given).Try("write it like %s", example)
}
