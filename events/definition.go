package events

// ScriptSaved creates or replaces a script's draft.
type ScriptSaved struct {
	About
	Name   SourceName `json:"name"`
	Source string     `json:"source"`
}

// ScriptDeleted leaves runs and publications with the copy they have.
type ScriptDeleted struct {
	About
	Name SourceName `json:"name"`
}

// WorkflowSaved creates or replaces a workflow's draft.
type WorkflowSaved struct {
	About
	Name SourceName `json:"name"`
	WorkflowSpec
	// Text is what the steps were read from, comments and all. Without it, the earlier text stays for its comments.
	Text string `json:"text,omitempty"`
}

// WorkflowDeleted leaves runs and publications with the copy they have.
type WorkflowDeleted struct {
	About
	Name SourceName `json:"name"`
}

// EndpointSaved creates or replaces an endpoint. Its roles apply at once, and
// its target at the next publication.
type EndpointSaved struct {
	About
	EndpointSpec
}

// EndpointPublished freezes the drafts that the endpoint's target then names.
type EndpointPublished struct {
	About
	Route
	Version Digest `json:"version"`
}

// EndpointDeleted removes the draft and the publication.
type EndpointDeleted struct {
	About
	Route
}
