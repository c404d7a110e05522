package files

import (
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

// SchemaKinds are the kinds whose files are YAML or JSON.
var SchemaKinds = []events.ItemKind{events.ItemSchedule, events.ItemWorkflow, events.ItemEndpoint, events.ItemSettings}

func schemaPath(kind events.ItemKind) string { return ".belfry-schemas/" + string(kind) + ".json" }

// Schema is the JSON Schema of one of the SchemaKinds.
func Schema(kind events.ItemKind) []byte {
	title := "Belfry " + string(kind)
	switch kind {
	case events.ItemSchedule:
		return userfile.Schema[scheduleFile](title, "name", "inputs")
	case events.ItemWorkflow:
		return userfile.Schema[events.WorkflowSpec](title)
	case events.ItemEndpoint:
		return userfile.Schema[events.EndpointItem](title)
	}
	return userfile.Schema[events.SettingsPatch](title)
}

func schemaOutputs() (outputs []output) {
	for _, kind := range SchemaKinds {
		outputs = append(outputs, output{path: schemaPath(kind), data: Schema(kind)})
	}
	return outputs
}
