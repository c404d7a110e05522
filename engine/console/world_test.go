package console_test

import (
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/cookiejar"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/hostd"
	"github.com/belfry/belfry/hostd/config"
)

const (
	project = events.DefaultProject
	pages   = "/console/p/default/"
	// timeout is generous, for a loaded machine.
	timeout = time.Minute
)

// world is a real server, and an admin's client of its API.
type world struct {
	*servertest.Server
	t   testing.TB
	ctx context.Context
	api *client.Client
}

func newWorld(t testing.TB) *world { return worldOf(t, servertest.Start(t)) }

func worldOf(t testing.TB, server *servertest.Server) *world {
	w := &world{Server: server, t: t, ctx: t.Context()}
	w.api = must(client.New(client.Config{URL: server.URL, Token: server.Token}))
	t.Cleanup(w.api.Close)
	return w
}

// must is for setting a scene, where an error is no finding.
func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func (w *world) eventually(what string, holds func() bool) {
	w.t.Helper()
	for deadline := time.Now().Add(timeout); !holds(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			w.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (w *world) token(role events.Role) wire.IssuedToken {
	return must(w.api.CreateToken(w.ctx, project, wire.NewToken{Name: events.Actor("a-" + role), Role: role}))
}

// yearly is a schedule that fires only when a test asks.
func yearly(name events.ScheduleName, target events.Target) events.ScheduleDraft {
	return events.ScheduleDraft{Name: name, Target: target, Inputs: events.EmptyObject, Trigger: trigger.Trigger{Kind: trigger.Cron, Cron: "0 0 29 2 *"}}
}

func profile(name string) events.Target { return events.Target{Kind: events.TargetProfile, Name: name} }
func script(name string) events.Target  { return events.Target{Kind: events.TargetScript, Name: name} }

// machine is a real host daemon, which can be stopped and started again.
type machine struct {
	*world
	options hostd.Options
	// dir is the one directory that it offers.
	dir  string
	stop func()
}

func (w *world) join(id events.HostID, profiles map[events.ProfileName]config.Profile) *machine {
	m := &machine{world: w, dir: w.t.TempDir()}
	file := config.Builtin()
	file.ID, file.Profiles, file.Directories = id, profiles, []string{m.dir}
	m.options = hostd.Options{
		Dir: w.t.TempDir(), Config: file, Log: slog.New(slog.DiscardHandler),
		Connection: hostd.Connection{Servers: w.NATS, Token: must(w.api.JoinHost(w.ctx, wire.NewHost{ID: id})).Token},
	}
	w.t.Cleanup(func() { m.stop() })
	m.start()
	return m
}

func (m *machine) start() {
	daemon := must(hostd.Open(m.options))
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := daemon.Run(ctx); err != nil {
			m.t.Errorf("the host failed: %v", err)
		}
	})
	m.stop = func() { cancel(); running.Wait() }
	m.await(true)
}

func (m *machine) await(online bool) {
	m.eventually("the host comes or goes", func() bool {
		host := must(m.api.Host(m.ctx, m.options.Config.ID))
		return host.Online == online && host.MaxWorkers > 0
	})
}

func (m *machine) switchOff() {
	m.stop()
	m.await(false)
}

func commands(names ...events.ProfileName) map[events.ProfileName]config.Profile {
	profiles := map[events.ProfileName]config.Profile{}
	for _, name := range names {
		profiles[name] = config.Profile{Command: []string{"echo", string(name) + " ran"}}
	}
	return profiles
}

// visitor speaks HTTP to the console, keeps cookies and follows no redirect.
type visitor struct {
	*world
	http *http.Client
}

func (w *world) stranger() *visitor {
	return &visitor{w, &http.Client{
		Jar: must(cookiejar.New(nil)), Timeout: timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}}
}

func (w *world) signedIn(token string) *visitor {
	v := w.stranger()
	if answer := v.post("/console/sign-in", url.Values{"token": {token}}); answer.Problem != nil {
		w.t.Fatalf("sign in: %v", answer.Problem)
	}
	return v
}

type answer struct {
	status   int
	header   http.Header
	body     string
	Location string
	HTML     string
	Problem  *events.Problem
}

// send takes headers as names and values in turn.
func (v *visitor) send(method, path string, form url.Values, headers ...string) answer {
	request := must(http.NewRequestWithContext(v.ctx, method, v.URL+path, strings.NewReader(form.Encode())))
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response := must(v.http.Do(request))
	defer response.Body.Close()
	got := answer{status: response.StatusCode, header: response.Header, body: string(must(io.ReadAll(response.Body)))}
	if response.Header.Get("Content-Type") == "application/json" {
		must(0, json.Unmarshal([]byte(got.body), &got))
	}
	return got
}

func (v *visitor) get(path string, headers ...string) answer {
	return v.send(http.MethodGet, path, nil, headers...)
}

func (v *visitor) post(path string, form url.Values, headers ...string) answer {
	return v.send(http.MethodPost, path, form, append(headers, "Accept", "application/json", "Content-Type", "application/x-www-form-urlencoded")...)
}

// page returns one of the project's pages, which must be there.
func (v *visitor) page(path string) string {
	v.t.Helper()
	got := v.get(pages + path)
	if got.status != http.StatusOK {
		v.t.Fatalf("%s answered %d:\n%s", path, got.status, got.body)
	}
	return got.body
}

func expectText(t testing.TB, text string, wanted ...string) {
	t.Helper()
	for _, part := range wanted {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

// markup would run, or break out of an attribute or a textarea, if a page took it for HTML.
const markup = `"'></textarea><img src=x onerror=alert(1)>`

// furnish gives the project one of everything, with markup wherever users may write freely, and returns every page's path.
func (w *world) furnish() []string {
	host := w.join("db1", commands("backup"))
	w.join("away", commands("train")).switchOff()
	inputs := events.JSON(must(json.Marshal(map[string]string{"note": markup})))
	source := "cat <<'END'\n" + markup + "\nEND\n"
	must(w.api.SaveScript(w.ctx, project, "ops/say", source))
	must(w.api.SaveWorkflow(w.ctx, project, "ops/flow", events.WorkflowSpec{Steps: []events.Step{
		{ID: "each", Inline: source, ForEach: events.ForEach("[" + inputs + "]")},
		{ID: "say", Script: "ops/say"}, {ID: "backup", Profile: "backup"}, {ID: "train", Profile: "train", Needs: []events.StepID{"each", "say", "backup"}},
	}}))
	route := events.Route{Method: "POST", Path: "/say"}
	must(w.api.SaveEndpoint(w.ctx, project, events.EndpointSpec{Route: route, Target: script("ops/say")}))
	must(w.api.PublishEndpoint(w.ctx, project, route))
	must(w.api.SaveScript(w.ctx, project, "ops/say", source+"# "+markup+"\n"))
	must(w.api.AddCard(w.ctx, project, events.CardSpec{Title: markup, Body: markup, Profile: "train"}))
	must(w.api.CreateSandbox(w.ctx, events.SandboxSpec{ID: "box", Launcher: "backup", Profiles: []events.ProfileName{"e2e"}}))
	own := must(w.api.CreateHostSchedule(w.ctx, "db1", wire.NewHostSchedule{Profile: "backup", Cron: "0 0 29 2 *", Dir: host.dir}))

	author := must(w.api.CreateToken(w.ctx, project, wire.NewToken{Name: markup, Role: events.RoleMember}))
	as := must(client.New(client.Config{URL: w.URL, Token: author.Secret}))
	defer as.Close()
	draft := yearly("flow", events.Target{Kind: events.TargetWorkflow, Name: "ops/flow"})
	draft.Trigger, draft.Description, draft.Inputs = trigger.Trigger{Kind: trigger.Once, At: time.Now().Add(-time.Second)}, markup, inputs
	must(as.CreateSchedule(w.ctx, project, draft))
	must(as.CreateSchedule(w.ctx, project, yearly("nightly", profile("backup"))))
	var run wire.Run
	w.eventually("the workflow waits for its last step", func() bool {
		if runs := must(w.api.Runs(w.ctx, project, wire.RunQuery{Schedule: "flow"})).Items; len(runs) > 0 {
			run = runs[0]
		}
		return run.Phase == events.PhaseWaiting || run.Phase == events.PhaseDone
	})
	if run.Reason != events.HostIsOffline {
		w.t.Fatalf("the workflow does not wait for its offline host: %+v", run)
	}
	return []string{
		"", "schedules", "schedules/flow", "schedules/nightly", "runs", "runs/" + string(run.ID),
		"hosts", "hosts/db1", "hosts/away", "hosts/box", "hosts/db1/schedules/" + string(own.ID), "eligibility?profile=train",
		"workflows", "workflows/ops/flow", "scripts", "scripts/ops/say", "endpoints", "endpoint?method=POST&path=/say", "all-schedules",
		"board", "audit", "audit?scope=all&actor=" + url.QueryEscape(markup), "replay", "replay?at=" + time.Now().UTC().Add(36*time.Hour).Format("2006-01-02T15:04"),
		"new/schedule", "schedules/flow/edit", "hosts/db1/new-schedule", "hosts/db1/schedules/" + string(own.ID) + "/edit",
		"new/script", "scripts/ops/say/edit", "new/workflow", "workflows/ops/flow/edit", "new/endpoint", "endpoint/edit?method=POST&path=/say",
		"runs/" + string(run.ID) + "/steps",
	}
}

// isForm tells the pages that only some roles may open.
func isForm(path string) bool {
	return strings.Contains(path, "new") || strings.Contains(path, "/edit")
}
