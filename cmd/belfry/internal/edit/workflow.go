package edit

import (
	"errors"
	"strings"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

// Workflow reads a workflow's file.
func Workflow(path string, data []byte) (events.WorkflowSpec, *userfile.File, error) {
	if path == "-" {
		path = "standard input"
	}
	// A name is allowed, so that a file written for belfry push serves too.
	var item events.WorkflowItem
	file, err := userfile.Parse(path, data, &item)
	return item.WorkflowSpec, file, err
}

// BlameLine makes a refusal of a workflow's step or input name its line.
func BlameLine(file *userfile.File, err error) error {
	problem, refused := errors.AsType[*events.Problem](err)
	if !refused || !strings.HasPrefix(problem.Field, "steps") && !strings.HasPrefix(problem.Field, "inputs") {
		return err
	}
	return file.ErrorAt(problem.Field, strings.TrimPrefix(problem.Error(), problem.Field+": "))
}
