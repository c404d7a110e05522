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

	"github.com/belfry/belfry/engine/api/op"

	"github.com/danielgtaylor/huma/v2"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

// accessExtension is where an operation says who may use it.
const accessExtension = "x-belfry-access"

// describe builds the OpenAPI document from the same table that serves requests.
func describe(version string) ([]byte, error) {
	registry := huma.NewMapRegistry("#/components/schemas/", schemaNamer())
	registry.RegisterTypeAlias(reflect.TypeFor[events.JSON](), reflect.TypeFor[json.RawMessage]())
	registry.RegisterTypeAlias(reflect.TypeFor[wire.RunEvent](), reflect.TypeFor[journalEvent]())
	registry.RegisterTypeAlias(reflect.TypeFor[events.Scalar](), reflect.TypeFor[oneOf[events.Scalar]]())
	registry.RegisterTypeAlias(reflect.TypeFor[events.ForEach](), reflect.TypeFor[oneOf[events.ForEach]]())
	document := &huma.OpenAPI{
		OpenAPI: "3.1.0",
		Info:    &huma.Info{Title: "Belfry", Version: version, Description: "Cron for a fleet of machines."},
		Components: &huma.Components{
			Schemas:         registry,
			SecuritySchemes: map[string]*huma.SecurityScheme{"token": {Type: "http", Scheme: "bearer"}},
		},
	}
	for _, r := range op.Routes {
		describeBody(r, registry)
	}
	allowNulls(registry.Schema(reflect.TypeFor[events.ScheduleDraft](), false, ""), "on_overlap", "queue_cap", "max_attempts", "retry_backoff_secs", "catch_up")
	ofRequests := maps.Clone(registry.Map())
	for _, r := range op.Routes {
		document.AddOperation(describeOperation(r, registry))
	}
	for name, schema := range registry.Map() {
		// Only requests refuse unknown fields; an answer may gain some.
		if ofRequests[name] == nil {
			schema.AdditionalProperties = nil
		}
	}
	return json.Marshal(document)
}

// oneOf describes a value that may be of several JSON types.
type oneOf[T userfile.Union] string

func (oneOf[T]) Schema(huma.Registry) *huma.Schema {
	var union T
	schema := &huma.Schema{}
	for _, name := range union.JSONTypes() {
		option := &huma.Schema{Type: name}
		if name == huma.TypeArray {
			option.Items = &huma.Schema{}
		}
		schema.OneOf = append(schema.OneOf, option)
	}
	return schema
}

// journalEvent describes the fields that every event has.
type journalEvent struct {
	Type   events.Type `json:"type"`
	Commit uint64      `json:"commit"`
	At     string      `json:"committed_at" format:"date-time"`
	events.About
}

func allowNulls(object *huma.Schema, names ...string) {
	for _, name := range names {
		property := object.Properties[name]
		property.Nullable = true
		if property.Enum != nil {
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

func describeOperation(r *op.Route, registry huma.Registry) *huma.Operation {
	content := func(mediaType string, t reflect.Type) map[string]*huma.MediaType {
		return map[string]*huma.MediaType{mediaType: {Schema: registry.Schema(t, true, r.ID)}}
	}
	success := &huma.Response{Description: http.StatusText(r.Status)}
	described := &huma.Operation{
		OperationID: r.ID, Method: r.Method, Path: strings.ReplaceAll(r.Pattern, "...}", "}"), Summary: r.Summary, Tags: []string{r.Group},
		Description: "Access: " + string(r.Access) + ".", Extensions: map[string]any{accessExtension: r.Access},
		Parameters: describeParameters(r, registry), RequestBody: describeBody(r, registry),
		Responses: map[string]*huma.Response{
			strconv.Itoa(r.Status): success,
			"default":              {Description: "A refusal", Content: content(wire.ProblemContentType, reflect.TypeFor[wire.Problem]())},
		},
	}
	switch {
	case r.Status == http.StatusNoContent:
	case r.ContentType == op.Text:
		success.Content = content(r.ContentType, reflect.TypeFor[string]())
	case r.Out == reflect.TypeFor[none]():
		success.Content = map[string]*huma.MediaType{r.ContentType: {}}
	case r.Paged:
		items, _ := r.Out.FieldByName("Items")
		success.Content = content(r.ContentType, items.Type)
		success.Headers = map[string]*huma.Param{
			wire.NextCursorHeader: {Description: "Pass it as cursor for the next page. The last page has none.", Schema: &huma.Schema{Type: huma.TypeString}},
		}
	default:
		success.Content = content(r.ContentType, r.Out)
	}
	if r.Out.Kind() == reflect.Pointer {
		described.Responses["204"] = &huma.Response{Description: "There is none"}
	}
	if r == op.CallEndpoint[r.Method] {
		described.Responses["200"] = &huma.Response{Description: "The run finished within wait_secs", Content: content(op.JSON, reflect.TypeFor[wire.Run]())}
	}
	if r.Access != op.Anyone {
		described.Security = []map[string][]string{{"token": {}}}
	}
	return described
}

// describeBody lets the body of a PUT or PATCH have the answer's fields too, so that what was read can be sent back.
func describeBody(r *op.Route, registry huma.Registry) *huma.RequestBody {
	_, body := inputTypes(r)
	if body == reflect.TypeFor[none]() {
		return nil
	}
	schema, whole := registry.Schema(body, true, r.ID), *registry.Schema(body, false, r.ID)
	if readOnly := readOnlyFields(r); len(readOnly) > 0 && r.Method != http.MethodPost {
		schema, whole.Properties = &whole, maps.Clone(whole.Properties)
		for name := range readOnly {
			whole.Properties[name] = &huma.Schema{Description: "Ignored, in a body that was read"}
		}
	}
	return &huma.RequestBody{Content: map[string]*huma.MediaType{op.JSON: {Schema: schema}}, Required: len(whole.Required) > 0}
}

func describeParameters(r *op.Route, registry huma.Registry) (parameters []*huma.Param) {
	for segment := range strings.SplitSeq(r.Pattern, "/") {
		if strings.HasPrefix(segment, "{") {
			parameters = append(parameters, &huma.Param{Name: strings.Trim(segment, "{.}"), In: "path", Required: true, Schema: &huma.Schema{Type: huma.TypeString}})
		}
	}
	query, _ := inputTypes(r)
	fields := taggedFields(query, "query")
	if r.Slow {
		maps.Copy(fields, taggedFields(reflect.TypeFor[progressQuery](), "query"))
	}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		field := fields[name]
		parameters = append(parameters, &huma.Param{
			Name: name, In: "query", Description: field.Tag.Get("doc"), Required: !strings.HasSuffix(field.Tag.Get("query"), ",omitempty"),
			Schema: huma.SchemaFromField(registry, field, r.ID),
		})
	}
	return parameters
}
