package files

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/danielgtaylor/huma/v2"

	"github.com/belfry/belfry/events"
)

// SchemaKinds are the kinds whose files are YAML or JSON.
var SchemaKinds = []events.ItemKind{events.ItemSchedule, events.ItemWorkflow, events.ItemEndpoint, events.ItemSettings}

func schemaPath(kind events.ItemKind) string { return ".belfry-schemas/" + string(kind) + ".json" }

// Schema is the JSON Schema of one of the SchemaKinds.
func Schema(kind events.ItemKind) []byte {
	switch kind {
	case events.ItemSchedule:
		return SchemaOf[events.ScheduleDraft](string(kind), "name", "inputs")
	case events.ItemWorkflow:
		return SchemaOf[events.WorkflowSpec](string(kind))
	case events.ItemEndpoint:
		return SchemaOf[events.EndpointItem](string(kind))
	}
	return SchemaOf[events.SettingsPatch](string(kind))
}

// SchemaOf describes, for editors, the files that are read into a T. They may leave out the optional fields.
func SchemaOf[T any](title string, optional ...string) []byte {
	registry := huma.NewMapRegistry("#/definitions/", huma.DefaultSchemaNamer)
	registry.RegisterTypeAlias(reflect.TypeFor[events.JSON](), reflect.TypeFor[map[string]any]())
	schema := huma.SchemaFromType(registry, reflect.TypeFor[T]())
	schema.Title = "Belfry " + title
	schema.Required = slices.DeleteFunc(schema.Required, func(name string) bool { return slices.Contains(optional, name) })
	schema.Extensions = map[string]any{
		"$schema":           "http://json-schema.org/draft-07/schema#",
		"definitions":       registry.Map(),
		"patternProperties": map[string]bool{`^(x-|\$schema$)`: true},
	}
	encoded, _ := json.MarshalIndent(schema, "", "  ") // It holds only strings, numbers and other schemas.
	return append(encoded, '\n')
}

func schemaOutputs() (outputs []output) {
	for _, kind := range SchemaKinds {
		outputs = append(outputs, output{path: schemaPath(kind), data: Schema(kind)})
	}
	return outputs
}
