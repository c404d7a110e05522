package view

import (
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
	"github.com/belfry/belfry/projections"
)

// WorkflowText is a workflow as it was written. If its steps were saved in another way since, it is those steps with that text's comments.
func WorkflowText(w *projections.Workflow) (string, error) {
	var written events.WorkflowSpec
	if userfile.Decode("", []byte(w.Text), &written) == nil {
		if normal, err := written.Normalize(); err == nil && projections.WorkflowVersion(normal) == w.Version {
			return w.Text, nil
		}
	}
	text, err := userfile.Rewrite("", []byte(w.Text), w.WorkflowSpec)
	return string(text), err
}
