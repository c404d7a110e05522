package api_test

import (
	"net/http/httptest"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"

	"github.com/belfry/belfry/engine/api"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/engine/signin/signintest"
	"github.com/belfry/belfry/events"
)

var pathParameter = regexp.MustCompile(`\{(\w+)\}`)

// fill gives each parameter of a route its value, or one that names nothing.
func fill(pattern string, values map[string]string) string {
	return pathParameter.ReplaceAllStringFunc(pattern, func(parameter string) string {
		if value := values[strings.Trim(parameter, "{}")]; value != "" {
			return value
		}
		return "absent"
	})
}

func (c caller) journalSeq() uint64 {
	return decode[wire.Cluster](c.want(200, "GET /v1/cluster")).Journal.Seq
}

func TestEveryRouteNeedsAToken(t *testing.T) {
	c := start(t)
	host := c.with(c.want(201, "POST /v1/hosts", `{"id":"h"}`).text("token"))
	issued := c.want(201, "POST /v1/tokens", `{"name":"gone"}`)
	revoked := c.with(issued.text("token"))
	revoked.want(200, "GET /v1/whoami").has(`{"name":"gone","server_admin":true}`)
	c.want(204, "DELETE /v1/tokens/"+issued.text("id"))

	before := c.journalSeq()
	open := []string{"GET /healthz", "GET /metrics", "GET /openapi.json", "GET /readyz"}
	for _, pattern := range c.described().patterns() {
		request, op := fill(pattern, map[string]string{"project": "default", "hostId": "h"}), c.described().operations[pattern]
		if slices.Contains(open, pattern) {
			c.with("").want(200, request)
			continue
		}
		if strings.Contains(pattern, " /hooks/") || strings.Contains(pattern, " /ping/") || strings.Contains(pattern, " /v1/sign-in/") {
			c.with("").refused(404, "", request) // A signature, a key or the identity provider stands for the token.
			continue
		}
		if len(op.Security) == 0 {
			t.Errorf("%s is described as open", pattern)
		}
		for _, stranger := range []caller{c.with(""), c.with("guess"), revoked} {
			stranger.refused(401, "", request, `{"broken`)
		}
		host.refused(403, "", request)
	}
	same(t, "challenge", c.with("").send("GET /projects").Header.Get("WWW-Authenticate"), `Bearer realm="belfry"`)
	same(t, "journal after the refusals", c.journalSeq(), before)
}

// narrowed are the queries without which a route asks for every project.
var narrowed = map[string]string{"GET /v1/audit/export": "?project=default"}

// forBackup are the only operations that a token for the schedule backup may call, when each is about that schedule or its run.
var forBackup = []string{
	"whoAmI", "triggerSchedule", "listScheduleRuns", "getScheduleRun", "listRuns", "getRun", "getRunLogs", "listRunSteps", "listRunEvents", "listRunFiles", "downloadStepFiles",
}

func TestEveryRouteAgainstEveryRoleAndANarrowToken(t *testing.T) {
	t.Parallel()
	provider := signintest.Start(t)
	c := callerOf(t, servertest.StartWith(t, provider.Configure(servertest.Config(t, nil))))
	c.want(201, "POST /v1/sandboxes", `{"id":"box","launcher":"launch"}`)
	c.want(201, "POST "+schedules, draft("backup"))
	run := c.want(200, "POST "+schedules+"/backup/trigger").text("request_id")
	try := func(who string, holder caller, values map[string]string, allowed func(*op.Route) bool) {
		for _, route := range op.Routes {
			if route.Access == op.Anyone || route == op.SignOut.Route && strings.HasPrefix(who, "person") {
				continue
			}
			pattern := route.Method + " " + strings.ReplaceAll(route.Pattern, "...", "")
			a := holder.send(fill(pattern, values) + narrowed[pattern])
			if allowed(route) == (a.StatusCode == 403) || a.StatusCode == 401 || a.StatusCode >= 500 {
				t.Errorf("%s takes %s, and for %s answered %d: %s", pattern, route.Access, who, a.StatusCode, a.body)
			}
		}
	}
	real := map[string]string{"project": "default", "hostId": "box", "name": "backup", "run": run}
	for _, role := range []string{"member", "admin"} {
		narrow := c.with(c.want(201, "POST /projects/default/tokens", `{"name":"narrow `+role+`","role":"`+role+`","only":["schedule:backup"]}`).text("token"))
		try("a narrow "+role, narrow, real, func(r *op.Route) bool { return slices.Contains(forBackup, r.ID) })
		narrow.refused(403, "", "GET /metrics")
	}
	absent := map[string]string{"project": "default", "hostId": "box"}
	for _, role := range []events.Role{events.RoleViewer, events.RoleMember, events.RoleEditor, events.RoleAdmin} {
		allowed := func(r *op.Route) bool { return r.Access == op.AnyToken || role.Includes(events.Role(r.Access)) }
		try("a token of role "+string(role), c.as("default", role), absent, allowed)
		try("person of role "+string(role), c.with(provider.SignIn(c.server.URL, signintest.Person("ada", string(role)+"s"))), absent, allowed)
	}
}

// hiddenProject fills a project with things whose names all start with "hidden", and returns them by path parameter.
func hiddenProject(c caller) map[string]string {
	const p = "/projects/hiddenproject"
	c.want(201, "POST /projects", `{"name":"hiddenproject"}`)
	c.want(201, "POST /v1/hosts", `{"id":"hiddenhost","projects":["hiddenproject"]}`)
	c.want(201, "POST /v1/sandboxes", `{"id":"hiddenbox","projects":["hiddenproject"],"launcher":"hiddenlauncher"}`)
	c.want(200, "PUT "+p+"/scripts/hiddenfolder/hiddenname", `{"source":"hiddensource"}`)
	c.want(200, "PUT "+p+"/workflows/hiddenfolder/hiddenname", `{"steps":[{"id":"hiddenstep","profile":"hiddenprofile","runOn":"own"}]}`)
	c.want(200, "PUT "+p+"/endpoints", `{"method":"POST","path":"/hiddenpath","target":{"kind":"workflow","name":"hiddenfolder/hiddenname"},"roles":["viewer"]}`)
	c.want(200, "POST "+p+"/endpoints/publish", `{"method":"POST","path":"/hiddenpath"}`)
	c.want(201, "POST "+p+"/schedules", draft("hiddenname", `"expect_success_within_secs":3600`))
	return map[string]string{
		"project": "hiddenproject", "name": "hiddenname", "folder": "hiddenfolder", "path": "hiddenpath", "hostId": "hiddenhost",
		"run":   c.want(200, "POST "+p+"/schedules/hiddenname/trigger").text("request_id"),
		"card":  c.want(201, "POST "+p+"/cards", `{"title":"hiddencard"}`).text("id"),
		"token": c.want(201, "POST "+p+"/tokens", `{"name":"hiddentoken","role":"viewer"}`).text("id"),
		"sid":   c.want(201, "POST /v1/belai/hosts/hiddenhost/schedules", `{"profile":"hiddenprofile","cron":"@daily","dir":"/hidden"}`).text("id"),
	}
}

func TestATokenLearnsNothingOfAnotherProject(t *testing.T) {
	c := start(t)
	hidden := hiddenProject(c)
	c.want(201, "POST /v1/hosts", `{"id":"shared","projects":["hiddenproject","default"]}`)
	c.want(201, "POST /v1/sandboxes", `{"id":"sharedbox","projects":["hiddenproject","default"],"launcher":"launch","inputs":{"a":"hiddeninput"}}`)
	c.want(201, "POST /v1/belai/hosts/shared/schedules", `{"profile":"p","cron":"@daily","dir":"/d"}`)
	outsider := c.as("default", events.RoleAdmin)
	for _, path := range []string{"/projects", "/v1/hosts", "/v1/needs-you", "/v1/belai/schedules", "/v1/sandboxes", "/v1/factory/hosts/eligibility", "/metrics"} {
		c.until(path, "hidden")
	}

	for _, pattern := range c.described().patterns() {
		// Under the other project's name, and under the token's own with the other's ids.
		for _, project := range []string{"hiddenproject", "default"} {
			real, unreal, echo := map[string]string{}, map[string]string{}, []string{}
			for parameter, value := range hidden {
				real[parameter], unreal[parameter] = value, "absent"+strings.ToLower(parameter)
				echo = append(echo, value, unreal[parameter])
			}
			if project == "default" {
				real["project"], unreal["project"] = project, project
			}
			got := outsider.send(fill(pattern, real) + narrowed[pattern])
			told := strings.NewReplacer(echo...).Replace(got.body)
			if request := fill(pattern, unreal) + narrowed[pattern]; request != got.request {
				control := outsider.send(request)
				if got.StatusCode/100 != 4 || got.StatusCode != control.StatusCode || told != control.body {
					t.Errorf("%s answered %d %s, and for what does not exist, %d %s", got.request, got.StatusCode, got.body, control.StatusCode, control.body)
				}
			} else if told != got.body || strings.Contains(told, "hidden") {
				t.Errorf("%s told of the other project: %s", got.request, got.body)
			}
		}
		for _, host := range []string{"shared", "sharedbox"} {
			if a := outsider.send(fill(pattern, map[string]string{"hostId": host})); strings.Contains(pattern, "{hostId}") &&
				(strings.Contains(a.body, "hidden") || !strings.HasPrefix(pattern, "GET ") && a.StatusCode != 403) {
				t.Errorf("%s, on a shared host, answered %d %s", a.request, a.StatusCode, a.body)
			}
		}
	}
	outsider.refused(403, "", "GET /v1/audit/export")
	outsider.refused(403, "", "GET /v1/factory/hosts/eligibility?project=hiddenproject")
	outsider.refused(400, "before", "GET "+runs+"?before="+hidden["run"])
	outsider.refused(404, "", "GET "+runs+"/"+hidden["run"][:8])
	same(t, "runs of the other's host schedule", outsider.want(200, "GET "+runs+"?host=hiddenhost&host_schedule_id="+hidden["sid"]).body, "[]\n")
}

// The console makes its calls with no HTTP in front of them.
func TestCallsWithoutHTTPRefuseAnotherProject(t *testing.T) {
	c := start(t)
	hiddenProject(c)
	service := api.New(c.server.Node, api.Config{})
	insider := must(service.Open(t.Context(), c.token))
	must(client.Operations(insider.Perform).Runs(t.Context(), "hiddenproject", wire.RunQuery{}))
	outsider := must(service.Open(t.Context(), c.as("default", events.RoleAdmin).token))
	for _, route := range op.Routes {
		if !strings.Contains(route.Pattern, "{project}") {
			continue
		}
		call := op.Call{Route: route, Path: op.Path{Project: "hiddenproject"}, In: reflect.New(route.In).Interface(), Out: reflect.New(route.Out).Interface()}
		if err := outsider.Perform(t.Context(), call); !wire.Is(err, events.Forbidden) {
			t.Errorf("%s answered %v", route.ID, err)
		}
		if err := outsider.Stream(t.Context(), httptest.NewRecorder(), call); !wire.Is(err, events.Forbidden) {
			t.Errorf("%s, as a stream, answered %v", route.ID, err)
		}
	}
}

func TestTokensAreListedWithoutSecrets(t *testing.T) {
	c := start(t)
	c.refused(400, "role", "POST "+tokens, `{"name":"a","role":"scheduler"}`)
	c.refused(400, "role", "POST "+tokens, `{"name":"a"}`)
	c.refused(400, "name", "POST "+tokens, `{"role":"viewer"}`)
	names := []string{"Zoë & co", "cd", "ci"}
	var issued answer
	for _, name := range names {
		issued = c.want(201, "POST "+tokens, `{"name":"`+name+`","role":"member"}`)
	}
	same(t, "tokens", c.walk(tokens+"?limit=1", "name"), names)
	if listed := c.want(200, "GET "+tokens).body; strings.Contains(listed, issued.text("token")) || strings.Contains(listed, "hash") {
		t.Errorf("the list has a secret: %s", listed)
	}
	ci := c.with(issued.text("token"))
	ci.want(201, "POST "+schedules, draft("a")).has(`{"updated_by":"ci"}`)
	c.want(204, "DELETE "+tokens+"/"+issued.text("id"))
	ci.refused(401, "", "GET "+schedules)
	c.refused(404, "", "DELETE "+tokens+"/"+issued.text("id"))
}
