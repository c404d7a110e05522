package events

import (
	"fmt"
	"testing"
)

func TestAddingAStepChangesNoOther(t *testing.T) {
	workflow := func(steps ...Step) Item { return Item{Workflow: &WorkflowItem{"a/b", WorkflowSpec{Steps: steps}}} }
	test := Step{ID: "test", Profile: "test"}
	fields, _ := DiffItems(workflow(test), workflow(Step{ID: "build", Profile: "make"}, test))
	const want = `[order: ["test"] -> ["build","test"] steps.build: (none) -> {"id":"build","profile":"make"}]`
	if got := fmt.Sprint(fields); got != want {
		t.Errorf("got %s", got)
	}
}
