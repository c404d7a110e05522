package projections_test

import (
	"bytes"
	"slices"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func TestDefinitionsAreListedAlikeAfterALoad(t *testing.T) {
	about, state := events.About{Project: "p"}, projections.New()
	endpoint := func(method, path string) events.Event {
		return &events.EndpointSaved{About: about, EndpointSpec: events.EndpointSpec{Route: events.Route{Method: method, Path: path}}}
	}
	for _, e := range []events.Event{
		&events.ProjectCreated{About: about},
		&events.ScriptSaved{About: about, Name: "s/c"}, &events.ScriptSaved{About: about, Name: "s/b"}, &events.ScriptSaved{About: about, Name: "s/a"},
		&events.ScriptDeleted{About: about, Name: "s/b"}, &events.ScriptSaved{About: about, Name: "s/c", Source: " edited"},
		&events.WorkflowSaved{About: about, Name: "w/b"}, &events.WorkflowSaved{About: about, Name: "w/a"}, &events.WorkflowDeleted{About: about, Name: "w/a"},
		endpoint("GET", "/a/b"), endpoint("POST", "/a"), endpoint("GET", "/a"), endpoint("PUT", "/a"),
		&events.EndpointDeleted{About: about, Route: events.Route{Method: "PUT", Path: "/a"}},
	} {
		if err := state.Apply(time.Now(), e); err != nil {
			t.Fatal(err)
		}
	}
	snapshot, _, _ := state.StartSnapshot().Next()
	loaded, err := projections.Load(bytes.NewReader(snapshot))
	if err != nil {
		t.Fatal(err)
	}
	for _, p := range []*projections.Project{state.Projects["p"], loaded.Projects["p"]} {
		var got []string
		for script := range p.ScriptsAfter("") {
			got = append(got, string(script.Name)+script.Source)
		}
		for workflow := range p.WorkflowsAfter("") {
			got = append(got, string(workflow.Name))
		}
		for endpoint := range p.EndpointsAfter("") {
			got = append(got, endpoint.Spec.String())
		}
		if !slices.Equal(got, []string{"s/a", "s/c edited", "w/b", "GET /a", "POST /a", "GET /a/b"}) {
			t.Errorf("got %q", got)
		}
	}
}
