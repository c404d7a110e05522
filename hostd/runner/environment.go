package runner

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/control"
)

func environment(job *Job, task *catalogue.Task, index int, files scratch, dir string) map[string]string {
	work := &job.Work
	variables := maps.Clone(task.Variables)
	maps.Copy(variables, job.Extra)
	set := func(name, value string) {
		if value != "" {
			variables[name] = value
		}
	}
	set("PWD", dir)
	set("BELFRY_RUN_ID", string(work.Run))
	set("BELFRY_REQUEST_ID", string(work.Request))
	set("BELFRY_PROJECT", string(work.Project))
	variables["BELFRY_SCHEDULE"] = string(work.Schedule)
	set("BELFRY_STEP", string(work.Step))
	set("BELFRY_DUE_AT", work.DueAt.UTC().Format(time.RFC3339Nano))
	set("BELFRY_DUE_LOCAL", work.DueLocal)
	set("BELFRY_ATTEMPT", strconv.Itoa(work.Attempt))
	set("BELFRY_INPUTS", string(cmp.Or(work.Inputs, events.EmptyObject)))
	if work.Inputs != events.EmptyObject {
		maps.Copy(variables, inputVariables(work.Inputs))
	}
	if work.ItemIndex != nil {
		variables["BELFRY_ITEM"], variables["BELFRY_ITEM_INDEX"] = work.Item.Text(), strconv.Itoa(*work.ItemIndex)
	}
	variables["BELFRY_STEPS"] = string(events.EmptyObject)
	for _, document := range documentsOf(work) {
		variables[document.variable+"_FILE"], variables[document.variable] = files.root()+document.file, string(document.value)
		if len(document.value) > maxVariable {
			delete(variables, document.variable)
		}
	}
	set("BELFRY_OUTPUT", files.output())
	set("BELFRY_HOST", string(job.Catalogue.ID))
	set("BELFRY_PROFILE", string(task.Name))
	if job.Kind == events.WorkCrew {
		set("BELFRY_CREW", string(job.Name))
		set("BELFRY_MEMBER", strconv.Itoa(index+1))
	}
	if job.Checkout != nil {
		set("BELFRY_REPO", string(job.Checkout.Name))
		set("BELFRY_REPO_PATH", job.Checkout.Path)
	}
	if card := job.Card; card != nil {
		set("BELFRY_CARD_ID", string(card.ID))
		set("BELFRY_CARD_ATTEMPT", strconv.Itoa(card.Attempt))
		set("BELFRY_CARD_FILE", files.root()+cardFile)
		// No variable can hold a NUL.
		variables["BELFRY_CARD_TITLE"], variables["BELFRY_CARD_BODY"] = strings.ReplaceAll(card.Title, "\x00", ""), strings.ReplaceAll(card.Body, "\x00", "")
	}
	if task.Board {
		set(control.WorkerVariable, files.socket())
	}
	return variables
}

// cardText is laid out like a commit message, and can be given to an agent as its prompt.
func cardText(card *hostproto.ClaimedCard) string {
	if card.Body == "" {
		return card.Title + "\n"
	}
	return card.Title + "\n\n" + strings.TrimSuffix(card.Body, "\n") + "\n"
}

// maxVariable is under the 128 KiB that Linux allows one variable.
const maxVariable = 120 << 10

// document is JSON that a process gets in a file, and in a variable too if it fits.
type document struct {
	variable, file string
	value          events.JSON
}

func documentsOf(work *hostproto.Work) []document {
	all := []document{{"BELFRY_STEPS", "steps.json", work.Steps}, {"BELFRY_RESULTS", "results.json", work.Results}}
	return slices.DeleteFunc(all, func(d document) bool { return d.value == "" })
}

// inputVariables leaves out what no variable can hold, and names that would share one.
func inputVariables(inputs events.JSON) map[string]string {
	variables, seen := map[string]string{}, map[string]bool{"": true}
	for name, value := range inputs.Members() {
		switch variable := events.InputVariable(name); {
		case seen[variable]:
			delete(variables, variable)
		case events.Scalar(value).Type() != "" && !strings.Contains(value.Text(), "\x00"):
			variables[variable], seen[variable] = value.Text(), true
		}
	}
	return variables
}
