package wire

import "github.com/belfry/belfry/events"

// Kinds of definition that belong to a host, beside those of a project.
const (
	ItemHostSchedule events.ItemKind = "host_schedule"
	ItemSandbox      events.ItemKind = "sandbox"
)

// DefinitionQuery names a definition and a commit.
type DefinitionQuery struct {
	Seq  uint64          `query:"seq,omitempty" doc:"Default the latest commit"`
	Kind events.ItemKind `query:"kind" enum:"settings,script,workflow,endpoint,schedule,host_schedule,sandbox"`
	Name string          `query:"name,omitempty" doc:"For an endpoint, its method, a space and its path; for a host schedule, HOST/ID"`
}

// PastDefinition is a definition on each side of a commit: a script's source, or else YAML.
type PastDefinition struct {
	Moment
	Before string `json:"before,omitempty" doc:"Left out if it did not exist"`
	After  string `json:"after,omitempty" doc:"Left out if it did not exist"`
}
