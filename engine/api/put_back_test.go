package api_test

import (
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/belfry/belfry/engine/api"
	"github.com/belfry/belfry/engine/api/op"
)

func TestEachOperationHasOneHandler(t *testing.T) {
	for _, route := range op.Routes {
		if n := api.HandlersOf(route); n != 1 {
			t.Errorf("%s has %d handlers", route.ID, n)
		}
	}
}

func TestWhatIsReadCanBeSentBack(t *testing.T) {
	c, _, _ := startWithReceiver(t)
	const p = "/projects/default"
	c.want(200, "PUT "+p+"/scripts/a/b", `{"source":"date"}`)
	c.want(200, "PUT "+p+"/workflows/a/b", `{"steps":[{"id":"a","script":"a/b","each_host":{}},{"id":"b","needs":["a"],"crew":"c","repo":"a/b","optional":true}]}`)
	c.want(200, "PUT "+p+"/endpoints", `{"method":"POST","path":"/draft","target":{"kind":"script","name":"a/b"}}`)
	c.want(200, "PUT "+p+"/endpoints", `{"method":"POST","path":"/live","target":{"kind":"workflow","name":"a/b"},"roles":["viewer","scheduler"]}`)
	c.want(200, "POST "+p+"/endpoints/publish", `{"method":"POST","path":"/live"}`)
	c.want(201, "POST "+schedules, draft("plain"))
	c.want(201, "POST "+schedules, draft("full", `"on_overlap":"queue","queue_cap":2,"jitter_secs":5,"locks":["db"],"retry_lost":true,
		"blackouts":[{"date":"2099-12-25"},{"cron":"0 22 * * 5","duration_secs":60}],"start_at":"2030-01-01t00:00:00z"`))
	c.want(200, "GET "+runs+"/"+c.want(200, "POST "+schedules+"/full/trigger").text("request_id")+"?wait_secs=60")
	c.want(200, "POST "+schedules+"/full/pause").has(`{"start_at":"2030-01-01T00:00:00Z"}`)
	c.want(201, "POST "+schedules, `{"name":"once","trigger":{"kind":"once","at":"`+strings.ToLower(time.Now().UTC().AddDate(1, 0, 0).Format(time.RFC3339))+`"},`+idle+`,"inputs":{"a":[null]}}`)
	c.want(201, "POST "+schedules, `{"name":"often","trigger":{"kind":"interval","every_secs":86400},"target":{"kind":"endpoint","method":"POST","path":"/live"},"inputs":{}}`)
	c.want(201, "POST /v1/sandboxes", `{"id":"box","launcher":"launch","maintenance":[{"date":"2099-12-25"}]}`)
	c.want(201, "POST /v1/hosts", `{"id":"h"}`)
	ofHost := "/v1/belai/hosts/h/schedules/" + c.want(201, "POST /v1/belai/hosts/h/schedules", `{"profile":"p","cron":"@daily","dir":"/d"}`).text("id")
	c.want(201, "POST /projects", `{"name":"tuned"}`)
	c.want(200, "PATCH /projects/tuned/settings", `{"alerts":[{"webhook":"ops","on":["failure"]}],"locks":{"db":2}}`)

	reads := map[*op.Route][]string{
		op.SaveScript.Route:        {p + "/scripts/a/b"},
		op.SaveWorkflow.Route:      {p + "/workflows/a/b"},
		op.SaveWorkflowText.Route:  {p + "/workflows/a/b/text"},
		op.SaveEndpoint.Route:      {p + "/endpoints/show?method=POST&path=/draft", p + "/endpoints/show?method=POST&path=/live"},
		op.ReplaceSchedule.Route:   {schedules + "/plain", schedules + "/full", schedules + "/once", schedules + "/often"},
		op.ReplaceSandbox.Route:    {"/v1/sandboxes/box"},
		op.PatchHostSchedule.Route: {ofHost},
		op.PatchSettings.Route:     {p + "/settings", "/projects/tuned/settings"},
	}
	const address = "file:///openapi.json"
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	if err := compiler.AddResource(address, must(jsonschema.UnmarshalJSON(strings.NewReader(c.want(200, "GET /openapi.json").body)))); err != nil {
		t.Fatal(err)
	}
	for _, route := range op.Routes {
		if route.Method != "PUT" && route.Method != "PATCH" || route == op.CallEndpoint[route.Method] || route == op.SetSecret.Route || route == op.GrantHost.Route {
			continue
		}
		if len(reads[route]) == 0 {
			t.Errorf("%s has no example", route.ID)
		}
		schema := must(compiler.Compile(address + "#/paths/" + url.PathEscape(strings.ReplaceAll(route.Pattern, "/", "~1")) + "/" +
			strings.ToLower(route.Method) + "/requestBody/content/application~1json/schema"))
		for _, path := range reads[route] {
			read := c.want(200, "GET "+path).body
			value := must(jsonschema.UnmarshalJSON(strings.NewReader(read))).(map[string]any)
			if err := schema.Validate(value); err != nil {
				t.Errorf("%s is not a valid body for %s: %v", path, route.ID, err)
			}
			value["misspelt"] = 1
			if schema.Validate(value) == nil {
				t.Errorf("the schema of %s takes unknown fields", route.ID)
			}
			target, _, _ := strings.Cut(path, "/show?")
			c.want(200, route.Method+" "+target, read)
		}
	}
	c.want(200, "GET /v1/events?since=2020-01-01t00:00:00z")
}
