package neighbour

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/server/servertest"
)

// That the calls also succeed is tested by running the benchmark, in testdata/script/bench.txtar of cmd/belfry.
func TestEveryRouteThatAProjectMayUseIsCalled(t *testing.T) {
	response, err := http.Get(servertest.Start(t).URL + "/openapi.json")
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	var document struct {
		Paths map[string]map[string]struct {
			Access string `json:"x-belfry-access"`
		} `json:"paths"`
	}
	if err := json.NewDecoder(response.Body).Decode(&document); err != nil || len(document.Paths) == 0 {
		t.Fatalf("the document has %d paths: %v", len(document.Paths), err)
	}
	routes, uncalled := http.NewServeMux(), map[string]bool{}
	for path, operations := range document.Paths {
		for method, operation := range operations {
			if pattern := strings.ToUpper(method) + " " + path; operation.Access != "server admin" {
				routes.Handle(pattern, http.NotFoundHandler())
				uncalled[pattern] = true
			}
		}
	}
	for _, c := range (&Neighbour{percent: 1}).calls() {
		method, path := c.methodAndPath()
		_, pattern := routes.Handler(httptest.NewRequest(method, path, nil))
		if pattern == "" {
			t.Errorf("%s is no route", c.request)
		}
		delete(uncalled, pattern)
	}
	for pattern := range uncalled {
		t.Errorf("the neighbour does not call %s; add it to calls.go, at its limits", pattern)
	}
}
