package repo

import (
	"encoding/json"
	"reflect"

	"github.com/danielgtaylor/huma/v2"

	"github.com/belfry/belfry/events"
)

// SchemaKinds are the kinds whose files are YAML or JSON.
var SchemaKinds = []events.ItemKind{events.ItemSchedule, events.ItemWorkflow, events.ItemEndpoint, events.ItemSettings}

func schemaPath(kind events.ItemKind) string { return ".belfry-schemas/" + string(kind) + ".json" }

// Schema is the JSON Schema of one of the SchemaKinds, for editors. It comes from the types that read the files.
func Schema(kind events.ItemKind) []byte {
	registry := huma.NewMapRegistry("#/definitions/", huma.DefaultSchemaNamer)
	registry.RegisterTypeAlias(reflect.TypeFor[events.JSON](), reflect.TypeFor[map[string]any]())
	var schema *huma.Schema
	switch kind {
	case events.ItemSchedule:
		schema = huma.SchemaFromType(registry, reflect.TypeFor[events.ScheduleDraft]())
		schema.Required = []string{"trigger", "target"}
	case events.ItemWorkflow:
		schema = huma.SchemaFromType(registry, reflect.TypeFor[events.WorkflowSpec]())
	case events.ItemEndpoint:
		schema = huma.SchemaFromType(registry, reflect.TypeFor[events.EndpointItem]())
	case events.ItemSettings:
		schema = huma.SchemaFromType(registry, reflect.TypeFor[events.Settings]())
		schema.Required, registry.SchemaFromRef(schema.Properties["autonomy"].Ref).Required = nil, nil
	}
	schema.Title = "Belfry " + string(kind)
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
