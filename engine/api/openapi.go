package api

import (
	"encoding/json"
	"maps"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// accessExtension is where an operation says who may use it.
const accessExtension = "x-belfry-access"

// describe builds the OpenAPI document from the same table that serves requests.
func describe(version string) ([]byte, error) {
	registry := huma.NewMapRegistry("#/components/schemas/", schemaNamer())
	registry.RegisterTypeAlias(reflect.TypeFor[events.JSON](), reflect.TypeFor[json.RawMessage]())
	registry.RegisterTypeAlias(reflect.TypeFor[wire.RunEvent](), reflect.TypeFor[journalEvent]())
	document := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Belfry", Version: version, Description: "Cron for a fleet of machines."},
		Components: &huma.Components{
			Schemas:         registry,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
	}
	routes := allRoutes()
	for _, r := range routes {
		if r.takesBody() {
			registry.Schema(r.body, true, r.id)
		}
	}
	allowNulls(registry.Schema(reflect.TypeFor[events.ScheduleDraft](), false, ""), "on_overlap", "queue_cap", "max_attempts", "retry_backoff_secs", "catch_up")
	ofRequests := maps.Clone(registry.Map())
	for _, r := range routes {
		document.AddOperation(r.operation(registry))
	}
	for name, schema := range registry.Map() {
		// Only requests refuse unknown fields; an answer may gain some.
		if ofRequests[name] == nil {
			schema.AdditionalProperties = nil
		}
	}
	return json.Marshal(document)
}

// journalEvent describes the fields that every event has.
type journalEvent struct {
	Type   events.Type `json:"type"`
	Commit uint64      `json:"commit"`
	At     string      `json:"committed_at" format:"date-time"`
	events.About
}

func (r route) takesBody() bool { return r.body != nil && r.body != reflect.TypeFor[none]() }

func allowNulls(object *huma.Schema, names ...string) {
	for _, name := range names {
		property := object.Properties[name]
		if property.Nullable = true; property.Enum != nil {
			property.Enum = append(property.Enum, nil)
		}
	}
}

// schemaNamer adds its package to the name of a type whose bare name is taken.
func schemaNamer() func(reflect.Type, string) string {
	owners := map[string]reflect.Type{}
	return func(t reflect.Type, hint string) string {
		for t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		name := huma.DefaultSchemaNamer(t, hint)
		if owners[name] == nil && t.Kind() == reflect.Struct {
			owners[name] = t
		}
		if owners[name] != t {
			return path.Base(t.PkgPath()) + "." + name
		}
		return name
	}
}

func (r route) operation(registry huma.Registry) *huma.Operation {
	method, pattern, _ := strings.Cut(r.pattern, " ")
	content := func(mediaType string, t reflect.Type) map[string]*huma.MediaType {
		if t == nil {
			return nil
		}
		return map[string]*huma.MediaType{mediaType: {Schema: registry.Schema(t, true, r.id)}}
	}
	success := &huma.Response{Description: http.StatusText(r.status), Content: content(r.contentType, r.answer)}
	if r.answer == nil && r.status != http.StatusNoContent {
		success.Content = map[string]*huma.MediaType{r.contentType: {}}
	}
	if strings.HasPrefix(r.contentType, "text/") {
		success.Content = content(r.contentType, reflect.TypeFor[string]())
	}
	if r.paged {
		success.Headers = map[string]*huma.Param{
			wire.NextCursorHeader: {Description: "Pass it as cursor for the next page. The last page has none.", Schema: &huma.Schema{Type: huma.TypeString}},
		}
	}
	op := &huma.Operation{
		OperationID: r.id, Method: method, Path: strings.ReplaceAll(pattern, "...}", "}"), Summary: r.summary, Tags: []string{r.tag},
		Description: "Access: " + string(r.needs) + ".", Extensions: map[string]any{accessExtension: r.needs},
		Parameters: r.parameters(registry),
		Responses: map[string]*huma.Response{
			strconv.Itoa(r.status): success,
			"default":              {Description: "A refusal", Content: content(wire.ProblemContentType, reflect.TypeFor[wire.Problem]())},
		},
	}
	for _, other := range r.others {
		op.Responses[strconv.Itoa(other.status)] = &huma.Response{Description: other.meaning, Content: content(jsonContentType, other.body)}
	}
	if r.needs != anyone {
		op.Security = []map[string][]string{{"token": {}}}
	}
	if r.takesBody() {
		op.RequestBody = &huma.RequestBody{Content: content(jsonContentType, r.body), Required: len(registry.Schema(r.body, false, r.id).Required) > 0}
	}
	return op
}

func (r route) parameters(registry huma.Registry) (parameters []*huma.Param) {
	for segment := range strings.SplitSeq(r.pattern, "/") {
		if strings.HasPrefix(segment, "{") {
			parameters = append(parameters, &huma.Param{Name: strings.Trim(segment, "{.}"), In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}})
		}
	}
	if r.query == nil {
		return parameters
	}
	fields := taggedFields(r.query, "query")
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		field := fields[name]
		parameters = append(parameters, &huma.Param{
			Name: name, In: "query", Description: field.Tag.Get("doc"), Required: !strings.HasSuffix(field.Tag.Get("query"), ",omitempty"),
			Schema: huma.SchemaFromField(registry, field, r.id),
		})
	}
	return parameters
}
