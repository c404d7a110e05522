package op

import "github.com/belfry/belfry/engine/api/wire"

// Definitions as text.
var (
	GetWorkflowText = declare[None, wire.WorkflowText]("Scripts and workflows", "getWorkflowText",
		"GET /projects/{project}/workflows/{folder}/{name}/text", Viewer, "Read a workflow as YAML, with its comments", large)
	SaveWorkflowText = declare[With[wire.SavePrecondition, wire.WorkflowText], wire.Workflow]("Scripts and workflows", "saveWorkflowText",
		"PUT /projects/{project}/workflows/{folder}/{name}/text", Editor, "Create or replace a workflow from YAML, and keep its comments", large)
	PastDefinition = declare[wire.DefinitionQuery, wire.PastDefinition]("Audit", "pastDefinition",
		"GET /projects/{project}/replay/definition", Viewer, "Read a whole definition as a commit found it and left it", slow)
)
