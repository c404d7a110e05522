package api_test

import (
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func TestProjectsAndSettings(t *testing.T) {
	c, _, _ := startWithReceiver(t)
	c.refused(409, "name", "POST /projects", `{"name":"default"}`)
	c.refused(400, "name", "POST /projects", `{"name":"a.b"}`)
	c.want(201, "POST /projects", `{"name":"alpha"}`)
	same(t, "projects", c.walk("/projects?limit=1", "name"), []string{"alpha", "default"})
	for _, name := range []string{"zeta", "beta", "gamma"} {
		c.want(201, "POST /projects", `{"name":"`+name+`"}`)
	}
	same(t, "several pages of projects", c.walk("/projects?limit=2", "name"), []string{"alpha", "beta", "default", "gamma", "zeta"})

	const settings = "/projects/alpha/settings"
	c.want(200, "GET "+settings).has(`{"autonomy":{"concurrency":0,"parked_concurrency":50,"no_host_ttl_hours":6,"claim_ttl_minutes":60}}`)
	c.want(200, "PATCH "+settings, `{"autonomy":{"no_host_ttl_hours":0.001}}`)
	c.want(200, "PATCH "+settings, `{"alerts":[{"webhook":"ops"}],"locks":{"db":2},"autonomy":{"concurrency":3,"parked_concurrency":null}}`).
		has(`{"alerts":[{"webhook":"ops"}],"autonomy":{"concurrency":3,"parked_concurrency":50,"no_host_ttl_hours":0.001,"claim_ttl_minutes":60}}`)
	c.refused(400, "autonomy.concurrency", "PATCH "+settings, `{"autonomy":{"concurrency":-1}}`)
	c.refused(400, "autonomy.concurency", "PATCH "+settings, `{"autonomy":{"concurency":1}}`)
	if p := c.refused(400, "alerts[0].webhook", "PATCH "+settings, `{"alerts":[{"webhook":"https://hooks.example/private"}]}`); strings.Contains(p.Detail, "private") {
		t.Errorf("the refusal repeats the address: %s", p.Detail)
	}
	same(t, "locks", must(c.client().Locks(t.Context(), "alpha", wire.Paging{})).Items, []wire.Lock{{Name: "db", Count: 2, Holders: []wire.LockUser{}, Waiters: []wire.LockUser{}}})
	cleared := must(c.client().PatchSettings(t.Context(), "alpha", events.SettingsPatch{Alerts: &[]events.AlertSink{}}))
	same(t, "alerts and locks once alerts are cleared", []int{len(cleared.Alerts), len(cleared.Locks)}, []int{0, 1})

	same(t, "who paused", must(c.client().PauseProject(t.Context(), "alpha")).Paused.By, "admin")
	same(t, "pause after resuming", must(c.client().ResumeProject(t.Context(), "alpha")).Paused, nil)
}

func TestScriptsAndWorkflows(t *testing.T) {
	c := start(t)
	const script, workflow = "/projects/default/scripts/ops/build", "/projects/default/workflows/ops/all"
	const steps = `{"steps":[{"id":"a","script":"ops/build"},{"id":"b","needs":["a"],"crew":"delivery","repo":"acme/api","runOn":"sandbox","runOnFallback":"none"}]}`
	c.refused(400, "steps[0].script", "PUT "+workflow, steps)
	c.refused(400, "source", "PUT "+script, `{}`)
	c.refused(400, "name", "PUT /projects/default/scripts/ops/a%2Fb", `{"source":"make"}`)
	c.want(200, "PUT "+script, `{"source":"make"}`)
	c.want(200, "GET "+script).has(`{"name":"ops/build","source":"make"}`)
	c.want(200, "PUT /projects/default/scripts/a/largest", `{"source":"`+strings.Repeat(`\u003c`, events.MaxScriptBytes-2)+`"}`)
	same(t, "scripts", c.walk("/projects/default/scripts?limit=1", "name"), []string{"a/largest", "ops/build"})
	same(t, "their text in a list", c.walk("/projects/default/scripts", "source"), []string{"", ""})

	c.refused(400, "steps[0].needs", "PUT "+workflow, `{"steps":[{"id":"a","profile":"p","needs":["a"]}]}`)
	c.want(200, "PUT "+workflow, steps)
	c.want(200, "GET "+workflow).has(steps)
	same(t, "workflows", c.walk("/projects/default/workflows", "name"), []string{"ops/all"})
	run := c.want(200, "POST "+workflow+"/run", `{"inputs":{"n":1}}`).text("request_id")
	c.want(200, "GET "+runs+"/"+run+"?wait_secs=60").has(`{"status":"skipped","inputs":{"n":1},"schedule_id":null,"unplaced_steps":1}`)

	c.refused(409, "", "DELETE "+script)
	c.want(204, "DELETE "+script+"?force")
	c.want(204, "DELETE "+workflow)
	c.refused(404, "", "GET "+workflow)
	c.refused(404, "", "POST "+workflow+"/run")
}

func TestEndpoints(t *testing.T) {
	c := start(t)
	const endpoints, call = "/projects/default/endpoints", "/projects/default/call/reports/daily"
	api, viewer, member := c.client(), c.as("default", events.RoleViewer), c.as("default", events.RoleMember)
	route, script := events.Route{Method: "POST", Path: "/reports/daily"}, events.Target{Kind: events.TargetScript, Name: "ops/report"}
	must(api.SaveScript(t.Context(), "default", "ops/report", "first"))
	must(api.SaveEndpoint(t.Context(), "default", events.EndpointSpec{Route: route, Target: script, Roles: []events.Role{events.RoleMember}}))
	scheduled := strings.Replace(draft("a"), idle, `"target":{"kind":"endpoint","method":"POST","path":"/reports/daily"}`, 1)
	c.refused(400, "target", "POST "+schedules, scheduled)
	member.refused(404, "", "POST "+call)

	published := must(api.PublishEndpoint(t.Context(), "default", route)).Published.Version
	must(api.SaveScript(t.Context(), "default", "ops/report", "second"))
	shown := must(api.Endpoint(t.Context(), "default", route))
	if shown.DraftVersion == published || shown.Published.Plan.Scripts["ops/report"].Source != "first" {
		t.Errorf("the publication follows the draft: %+v", shown)
	}

	c.want(201, "POST "+schedules, scheduled)
	c.refused(403, "target", "POST "+schedules+"/a/trigger")
	c.want(200, "PUT "+endpoints, `{"method":"POST","path":"/reports/daily","target":{"kind":"script","name":"ops/report"},"roles":["member","scheduler"]}`)
	c.want(200, "POST "+schedules+"/a/trigger")

	viewer.refused(403, "", "POST "+call)
	member.refused(404, "", "GET "+call)
	member.refused(400, "inputs", "POST "+call, `[1]`)
	member.refused(400, "inputs", "POST "+call, `a=1`)
	member.refused(400, "inputs", "POST "+call+"?a=1", `{"b":2}`)
	location := member.want(202, "POST "+call, `{"day":3}`).Header.Get("Location")
	c.want(200, "GET "+location).has(`{"inputs":{"day":3},"cause":"endpoint","by":"a member","version":"` + string(published) + `"}`)
	member.want(200, "POST "+call+"?wait_secs=60&day=4").has(`{"inputs":{"day":"4"},"phase":"done"}`)
	viewer.refused(403, "", "POST "+location+"/rerun")

	reading := events.Route{Method: "GET", Path: "/"}
	must(api.SaveEndpoint(t.Context(), "default", events.EndpointSpec{Route: reading, Target: script}))
	must(api.PublishEndpoint(t.Context(), "default", reading))
	called := must(api.CallEndpoint(t.Context(), "default", reading, `{"a":1}`))
	same(t, "inputs of a GET", must(api.Run(t.Context(), "default", called.Request)).Inputs, `{"a":1}`)
	head := c.begin("HEAD /projects/default/call/", nil)
	head.Body.Close()
	same(t, "status of a HEAD, which must start nothing", head.StatusCode, 400)

	same(t, "endpoints", c.walk(endpoints+"?limit=1", "path"), []string{"/", "/reports/daily"})
	c.refused(409, "", "DELETE "+endpoints+"?method=POST&path=/reports/daily")
	if err := api.DeleteEndpoint(t.Context(), "default", route, true); err != nil {
		t.Fatal(err)
	}
	member.refused(404, "", "POST "+call)
}

func TestBoard(t *testing.T) {
	c := start(t)
	const cards = "/projects/default/cards"
	worker := c.as("default", events.RoleMember)
	c.refused(400, "title", "POST "+cards, `{"body":"b"}`)
	const spec = `{"title":"first","body":"b","profile":"builder","repo":"acme/api"}`
	first := c.want(201, "POST "+cards, spec).has(spec).has(`{"status":"open"}`).text("id")
	second := c.want(201, "POST "+cards, `{"title":"second"}`).text("id")

	worker.want(200, "POST "+cards+"/claim", `{"profile":"other"}`).has(`{"id":"` + second + `","status":"claimed"}`)
	same(t, "a claim when nothing fits", must(worker.client().ClaimCard(t.Context(), "default", wire.CardClaim{Profile: "other"})), nil)
	worker.want(200, "POST "+cards+"/claim", `{"card_id":"`+second+`","renew":true,"lease_secs":60}`)
	c.refused(409, "", "POST "+cards+"/"+second+"/fail")
	worker.want(200, "POST "+cards+"/"+second+"/done", `{"output":{"ok":true}}`)
	c.want(200, "GET "+cards+"/"+second).has(`{"status":"done","output":{"ok":true}}`)
	same(t, "cards", c.walk(cards+"?limit=1", "title"), []string{"second", "first"})
	same(t, "open cards", c.walk(cards+"?status=open", "id"), []string{first})
	c.want(204, "DELETE "+cards+"/"+first)
	c.want(200, "GET "+cards+"/"+first).has(`{"status":"dropped"}`)
}

func TestFiringCanBeHeldAndReleased(t *testing.T) {
	c := start(t)
	api := c.client()
	if cluster := must(api.Cluster(t.Context())); !cluster.Ready || cluster.Leader.Node != cluster.Node || len(cluster.Members) != 1 || cluster.DefaultZone != "UTC" {
		t.Errorf("cluster: %+v", cluster)
	}
	c.want(200, "POST /v1/firing/hold", `{"detail":"moving the database"}`).has(`{"held":true}`)
	c.want(201, "POST "+schedules, strings.Replace(draft("a"), yearly, `"trigger":{"kind":"once","at":"2020-01-01T00:00:00Z"}`, 1))
	c.want(200, "GET /v1/firing").has(`{"overdue":1,"catch_up":[{"project":"default","schedule":"a","due_at":"2020-01-01T00:00:00Z","missed":0}]}`)
	c.until("/v1/needs-you", "moving the database")
	same(t, "runs during the hold", c.want(200, "GET "+runs).body, "[]\n")
	same(t, "held after the release", must(api.ReleaseFiring(t.Context(), wire.FiringRelease{})).Held, false)
	c.until(runs, `"schedule":"a"`)
}
