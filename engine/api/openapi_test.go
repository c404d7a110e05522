package api_test

import (
	"context"
	"encoding/json"
	"maps"
	"mime"
	"net/http"
	"net/http/httptest"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/danielgtaylor/huma/v2"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/events"
)

// description is the OpenAPI document as a server sends it.
type description struct {
	Paths      map[string]map[string]*operation
	Components struct{ Schemas map[string]*huma.Schema }

	// operations are by method and path.
	operations map[string]*operation
	router     *http.ServeMux
	registry   huma.Registry
}

type operation struct {
	Access    string `json:"x-belfry-access"`
	Security  []map[string][]string
	Responses map[string]struct {
		Content map[string]struct{ Schema *huma.Schema }
	}
}

var document struct {
	once sync.Once
	description
}

func (c caller) described() *description {
	d := &document.description
	document.once.Do(func() {
		response := c.with("").begin("GET /openapi.json", nil)
		defer response.Body.Close()
		if err := json.NewDecoder(response.Body).Decode(d); err != nil {
			c.t.Fatal(err)
		}
		d.operations, d.router = map[string]*operation{}, http.NewServeMux()
		d.registry = huma.NewMapRegistry("#/components/schemas/", huma.DefaultSchemaNamer)
		for name, schema := range d.Components.Schemas {
			d.registry.Map()[name] = schema
		}
		for path, byMethod := range d.Paths {
			for method, op := range byMethod {
				pattern := strings.ToUpper(method) + " " + path
				d.operations[pattern] = op
				d.router.Handle(pattern, http.NotFoundHandler())
			}
		}
	})
	return d
}

// check holds every answer in these tests to what the document says of it.
func (d *description) check(a answer) {
	a.t.Helper()
	_, pattern := d.router.Handler(a.Request)
	op := d.operations[pattern]
	if op == nil {
		return
	}
	response, described := op.Responses[strconv.Itoa(a.StatusCode)]
	if a.StatusCode >= 400 {
		response, described = op.Responses["default"]
	}
	contentType := a.Header.Get("Content-Type")
	mediaType, _, _ := mime.ParseMediaType(contentType)
	if !described {
		a.t.Errorf("%s: status %d is not in the OpenAPI document", a.request, a.StatusCode)
	} else if schema := response.Content[contentType].Schema; schema != nil && strings.HasSuffix(mediaType, "json") {
		var result huma.ValidateResult
		huma.Validate(d.registry, schema, huma.NewPathBuffer(nil, 0), huma.ModeReadFromServer, decode[any](a), &result)
		if len(result.Errors) > 0 {
			a.t.Errorf("%s: the answer breaks its schema: %v in %s", a.request, result.Errors, a.body)
		}
	}
}

func TestDocumentHasNoDanglingReference(t *testing.T) {
	c := start(t)
	text := c.with("").want(200, "GET /openapi.json").has(`{"openapi":"3.1.0"}`).body
	references := regexp.MustCompile(`"#/components/schemas/([^"]+)"`).FindAllStringSubmatch(text, -1)
	for _, reference := range references {
		if schema := c.described().Components.Schemas[reference[1]]; schema == nil || len(schema.Properties) == 0 {
			t.Errorf("%s is missing or empty", reference[1])
		}
	}
	same(t, "a schedule's required fields", c.described().Components.Schemas["ScheduleDraft"].Required, []string{"name", "trigger", "target", "inputs"})
}

func TestManualListsRealRoutesWithTheirRoles(t *testing.T) {
	c := start(t)
	manual := string(must(os.ReadFile("../../docs/api.md")))
	rows := regexp.MustCompile("(?m)^\\| `([A-Z, ]+) (/[^`?]*)[^`]*` \\| ([a-z ]+) \\|").FindAllStringSubmatch(manual, -1)
	if len(rows) < 50 {
		t.Fatalf("found %d routes in the manual", len(rows))
	}
	for _, row := range rows {
		for method := range strings.SplitSeq(row[1], ", ") {
			pattern := method + " " + strings.Replace(row[2], "{p}", "{project}", 1)
			if op := c.described().operations[pattern]; op == nil || op.Access != row[3] {
				t.Errorf("the manual has %s for %q, and the server has %+v", pattern, row[3], op)
			}
		}
	}
}

func (d *description) patterns() []string {
	return slices.Sorted(maps.Keys(d.operations))
}

func TestEachClientMethodCallsARoute(t *testing.T) {
	d := start(t).described()
	requests := make(chan string, 100)
	recorder := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, pattern := d.router.Handler(r)
		requests <- pattern
		http.NotFound(w, r)
	}))
	defer recorder.Close()
	api := must(client.New(client.Config{URL: recorder.URL}))
	defer api.Close()
	known := map[reflect.Type]reflect.Value{
		reflect.TypeFor[context.Context]():    reflect.ValueOf(t.Context()),
		reflect.TypeFor[events.SecretValue](): reflect.ValueOf(events.SecretValue("a secret value")),
		reflect.TypeFor[events.Route]():       reflect.ValueOf(events.Route{Method: "POST", Path: "/a"}),
	}
	for method, call := range reflect.ValueOf(api).Methods() {
		if method.Name == "Close" || method.Name == "TypeInputs" || method.Name == "TokenExpires" { // None stands for a route.
			continue
		}
		if result := callWith(call, known); result.Kind() == reflect.Func {
			for range result.Seq2() {
				break // An iterator makes its request when it is first asked.
			}
		}
		if len(requests) != 1 || <-requests == "" {
			t.Fatalf("%s did not make one request, of a route that exists", method.Name)
		}
	}
}

// callWith passes the known values, and zero for the rest. It returns the last result.
func callWith(call reflect.Value, known map[reflect.Type]reflect.Value) reflect.Value {
	var arguments []reflect.Value
	for parameter := range call.Type().Ins() {
		argument, given := known[parameter]
		if !given {
			argument = reflect.Zero(parameter)
		}
		arguments = append(arguments, argument)
	}
	results := call.Call(arguments)
	return results[len(results)-1]
}
