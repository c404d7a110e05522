package api_test

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd"
	"github.com/belfry/belfry/projections"
)

// realHost is a daemon with the id h. Its profile gated prints a line, and another once the gate is open.
type realHost struct {
	dir  string
	stop func()
}

func (c caller) startHost() realHost {
	c.t.Helper()
	dir := must(filepath.EvalSymlinks(c.t.TempDir()))
	file := filepath.Join(dir, "host.yaml")
	if err := os.WriteFile(file, []byte(`
id: h
max_workers: 8
allow_scripts: true
labels: {zone: eu}
directories: [`+dir+`]
profiles:
  quick: {command: [sh, -c, 'echo "$BELFRY_INPUTS"']}
  gated: {command: [sh, -c, 'echo "<b>first"; while [ -e host.yaml ] && [ ! -e gate ]; do sleep 0.02; done; echo second'], dir: `+dir+`}
`), 0o600); err != nil {
		c.t.Fatal(err)
	}
	joined := must(c.client().JoinHost(c.t.Context(), wire.NewHost{ID: "h"}))
	daemon := must(hostd.Open(hostd.Options{
		Dir: filepath.Join(dir, "data"), ConfigPath: file, Connection: hostd.Connection{Servers: joined.Servers[0], Token: joined.Token},
		Log: slog.New(slog.DiscardHandler),
	}))
	ctx, cancel := context.WithCancel(context.Background())
	ended := make(chan error, 1)
	go func() { ended <- daemon.Run(ctx) }()
	host := realHost{dir, sync.OnceFunc(func() {
		cancel()
		if err := <-ended; err != nil {
			c.t.Errorf("the host failed: %v", err)
		}
	})}
	c.t.Cleanup(host.stop)
	select {
	case <-daemon.Ready():
	case <-time.After(time.Minute):
		c.t.Fatal("the host did not connect")
	}
	return host
}

func (h realHost) openGate(t *testing.T) {
	if err := os.WriteFile(filepath.Join(h.dir, "gate"), nil, 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestHostsAndEligibility(t *testing.T) {
	c := start(t)
	c.refused(400, "id", "POST /v1/hosts", `{"id":"a.b"}`)
	c.refused(400, "projects[0]", "POST /v1/hosts", `{"id":"away","projects":["absent"]}`)
	c.want(201, "POST /v1/hosts", `{"id":"away"}`).has(`{"projects":["default"]}`)
	c.refused(409, "id", "POST /v1/hosts", `{"id":"away"}`)
	c.want(201, "POST /v1/hosts", `{"id":"away","rejoin":true}`)
	c.startHost()
	same(t, "states", c.walk("/v1/hosts?limit=1", "state"), []string{"joined", "online"})
	c.want(200, "GET /v1/hosts/h").has(`{"labels":{"zone":"eu"},"max_workers":8,"workers":0,"projects":["default"],"editable":true}`)
	same(t, "projects through the client", must(c.client().Host(t.Context(), "h")).Projects, []events.ProjectName{"default"})

	const eligibility = "/v1/factory/hosts/eligibility?limit=1&"
	for query, want := range map[string]string{
		"profile=quick&kind=profile": "ready", "kind=script": "ready", "profile=quick&kind=crew": "no_profile",
		"repo=acme/api&profile=quick&kind=profile": "no_repo", "repo=acme/api": "no_repo",
	} {
		same(t, query, c.walk(eligibility+query, "state"), []string{want, "offline"})
	}
	c.refused(400, "kind", "GET "+eligibility+"profile=quick&kind=agent")
	c.refused(400, "profile", "GET "+eligibility+"kind=crew")

	c.want(200, "POST /v1/hosts/h/drain").has(`{"state":"draining"}`)
	run := c.want(200, "POST "+runs, `{"target":{"kind":"profile","name":"quick"},"runOn":"label:zone=eu"}`).text("request_id")
	c.want(200, "GET "+runs+"/"+run).has(`{"status":"running","phase":"waiting","reason":"draining"}`)
	c.until(runs+"/"+run+"/events", `"type":"crew.waiting"`)
	c.until("/projects/default/cards?status=waiting", `"reason":"draining"`)
	c.until("/metrics", `belfry_steps_waiting{project="default",reason="draining"} 1`)
	c.want(200, "POST /v1/hosts/h/undrain").has(`{"state":"online"}`)
	c.want(200, "GET "+runs+"/"+run+"?wait_secs=60").has(`{"status":"succeeded","host":"h"}`)
	again := must(c.client().Rerun(t.Context(), "default", events.RunID(run))).Request
	same(t, "runOn of a rerun", must(c.client().AwaitRun(t.Context(), "default", again)).Steps[0].RunOn, "label:zone=eu")

	c.want(204, "DELETE /v1/hosts/away")
	c.refused(404, "", "GET /v1/hosts/away")
}

func TestHostSchedules(t *testing.T) {
	c := start(t)
	host := c.startHost()
	const all = "/v1/belai/hosts/h/schedules"
	spec := func(profile, cron, dir string) string {
		return `{"profile":"` + profile + `","cron":"` + cron + `","dir":"` + dir + `"}`
	}
	c.refused(400, "profile", "POST "+all, spec("absent", "@daily", host.dir))
	c.refused(400, "cron", "POST "+all, spec("quick", "often", host.dir))
	c.refused(400, "dir", "POST "+all, spec("quick", "@daily", host.dir+"/data"))
	c.refused(404, "", "POST /v1/belai/hosts/absent/schedules", spec("quick", "@daily", host.dir))
	good := spec("quick", "0 0 1 1 *", host.dir)
	id := c.as("default", events.RoleMember).want(201, "POST "+all, good).has(good).
		has(`{"host_id":"h","enabled":true,"last_run_at":null,"last_outcome":null}`).text("id")
	one := all + "/" + id
	c.until(one, `"heard":true`).text("next_run_at")

	run := c.want(200, "POST "+one+"/run").text("run_id")
	c.until(one, `"last_outcome":"worked"`).has(`{"last_run_id":"` + run + `"}`)
	same(t, "its runs", c.walk(runs+"?host=h&host_schedule_id="+id, "id"), []string{run})
	c.refused(409, "", "POST "+runs+"/"+run+"/rerun")

	host.stop()
	c.until("/v1/hosts/h", `"state":"offline"`)
	c.want(200, "PATCH "+one, `{"enabled":false}`).has(good).has(`{"enabled":false,"heard":false,"last_outcome":"worked"}`)
	c.refused(409, "", "POST "+one+"/run")

	c.want(201, "POST /v1/hosts", `{"id":"z"}`)
	ids := []string{id, c.want(201, "POST "+all, good).text("id"), c.want(201, "POST /v1/belai/hosts/z/schedules", good).text("id")}
	same(t, "every host's", c.walk("/v1/belai/schedules?limit=1", "id"), ids)
	c.want(204, "DELETE "+one)
	c.refused(404, "", "PATCH "+one, `{"enabled":true}`)
	same(t, "this host's", c.walk(all+"?limit=1", "id"), ids[1:2])
}

func TestSandboxes(t *testing.T) {
	c := start(t)
	c.want(201, "POST /projects", `{"name":"other"}`)
	c.want(201, "POST /v1/hosts", `{"id":"own"}`)
	member := c.as("default", events.RoleMember)
	api := member.client()
	c.refused(400, "launcher", "POST /v1/sandboxes", `{"id":"box"}`)
	c.want(201, "POST /v1/sandboxes", `{"id":"box","launcher":"launch","repos":["acme/api"]}`).has(`{"projects":["default"],"repos":["acme/api"]}`)
	same(t, "sandboxes", member.walk("/v1/sandboxes", "id"), []string{"box"})
	member.refused(404, "", "GET /v1/sandboxes/own")
	member.refused(404, "", "POST /v1/sandboxes/own/stop")
	c.refused(404, "", "DELETE /v1/sandboxes/own")

	stopped := must(api.StopSandbox(t.Context(), "box"))
	if stopped.State != projections.SandboxStopped || stopped.StoppedBy != "a member" {
		t.Errorf("stopped: %+v", stopped)
	}
	stopped.Profiles = []events.ProfileName{"builder"}
	same(t, "profiles", must(api.ReplaceSandbox(t.Context(), stopped.SandboxSpec)).Profiles, stopped.Profiles)
	member.refused(403, "", "PUT /v1/sandboxes/box", `{"launcher":"launch","projects":["default","other"]}`)
	member.refused(400, "id", "PUT /v1/sandboxes/box", `{"id":"own","launcher":"launch"}`)
	if started := must(api.StartSandbox(t.Context(), "box")); started.State == projections.SandboxStopped || started.LauncherRun == stopped.LauncherRun {
		t.Errorf("started: %+v", started)
	}
	c.want(204, "DELETE /v1/sandboxes/box")
	same(t, "sandboxes afterwards", c.want(200, "GET /v1/sandboxes").body, "[]\n")
}
