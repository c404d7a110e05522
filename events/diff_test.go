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

func TestDiffShowsInputsFailFastAndTheLinesOfAScript(t *testing.T) {
	old := WorkflowSpec{Steps: []Step{{ID: "a", Inline: "one\ntwo\n"}}}
	next := WorkflowSpec{Inputs: InputSpecs{"n": {Type: InputNumber}}, FailFast: new(false), Steps: []Step{{ID: "a", Inline: "one\n2\n"}}}
	fields, unified := DiffItems(Item{Workflow: &WorkflowItem{"a/b", old}}, Item{Workflow: &WorkflowItem{"a/b", next}})
	const want = `[fail_fast: true -> false inputs: (none) -> {"n":{"type":"number"}}]` + "steps.a.run:\n@@ -1,2 +1,2 @@\n one\n-two\n+2\n"
	if got := fmt.Sprint(fields) + unified; got != want {
		t.Errorf("got %s", got)
	}
}
