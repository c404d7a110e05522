package main

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strings"
	"time"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"
	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// workFeatures are the ways to start work, to cope with its failure, and to look into it afterwards.
var workFeatures = []feature{
	{"runs by host", usualRuns, "runs", getting("/projects/default/runs?host=host-7")},
	{"runs by target", usualRuns, "runs", getting("/projects/default/runs?target=all/s998")},
	{"runs by label", usualRuns, "runs", getting("/projects/default/runs?label=team=t3")},
	{"runs by cause", usualRuns, "runs", getting("/projects/default/runs?cause=launch")},
	{"runs by search", usualRuns, "runs", getting("/projects/default/runs?search=job-")},
	{"runs by several", usualRuns, "runs", running("runs --since 2h --host worker --cause backfill --label tier")},
	{"schedules by label", usualItems, "schedules", running("schedule list --label team=t3 --label tier")},
	{"stats", usualRuns, "runs", running("stats --sort duration")},
	{"stats by hour", usualRuns, "runs", running("stats busy --by 1h")},
	{"grep of a project", usualRuns, "runs", getting("/projects/default/logs?grep=timeout|refused&cause=backfill")},
	{"grep of runs that printed together", 500, "runs", searchingAnswers},
	{"grep of a run", 4, "MiB", afterOutput(running(`logs RUN -i --grep refused|/4242\.CSV`))},
	{"erase", 1, "MiB", erasing},
	{"mcp session", usualRuns, "runs", askingOverMCP},
	{"console runs by label", usualRuns, "runs", viewing("runs?label=team=t3")},
	{"console schedules by label", usualItems, "schedules", viewing("schedules?label=team=t3")},
	{"console search output", usualRuns, "runs", viewing("search-output?find=refused&cause=backfill")},
	{"console edit schedule", usualItems, "scripts", viewing("schedules/job-7/edit")},
	{"console edit endpoint", usualItems, "scripts", viewing("new/endpoint")},
	{"console eligibility", usualHosts, "hosts", viewing("eligibility?profile=ping")},
	{"console tokens", usualItems, "tokens", viewing("tokens")},
	{"console server tokens", usualHosts, "hosts", viewing("server-tokens")},
	{"console people", usualItems, "tokens", viewing("people")},
	{"console projects", usualItems, "schedules", viewing("projects")},
	{"console settings", usualItems, "schedules", viewing("settings")},

	{"items", 1000, "items", flowing(manyItems)},
	{"items four at a time", 200, "items", flowing(fewItemsAtATime)},
	{"items run show", 1000, "items", afterFlow(manyItems, running("run RUN"))},
	{"items run steps", 1000, "items", afterFlow(manyItems, running("run steps RUN"))},
	{"items run why", 1000, "items", afterFlow(manyItems, running("why RUN"))},
	{"items run logs", 1000, "items", afterFlow(manyItems, running("logs RUN"))},
	{"console run of items", 1000, "items", afterFlow(manyItems, viewing("runs/RUN"))},
	{"console steps", 1000, "items", afterFlow(manyItems, viewing("runs/RUN/steps?step=part"))},
	{"step retries", 500, "items", flowing(failingItems)},
	{"step retries why", 500, "items", afterFlow(failingItems, running("why RUN"))},
	{"rerun failed", 1000, "items", rerunningWhatFailed},
	{"approvals", 20, "steps", approving},
	{"step files", 300, "files", flowing(manyFiles)},
	{"step files large", 4, "MiB", flowing(largeFile)},
	{"step files list", 300, "files", afterFlow(manyFiles, running("files RUN"))},
	{"step files download", 300, "files", afterFlow(manyFiles, downloading)},
	{"console run files", 300, "files", afterFlow(manyFiles, viewing("runs/RUN/files"))},
	{"card attempts", 50, "cards", attemptingCards},

	{"webhooks in turn", 200, "events", sendingWebhooks("queue")},
	{"webhooks at once", 1000, "events", sendingWebhooks("parallel")},
	{"messages", 1000, "events", publishingMessages},
	{"pings", 200, "monitors", pinging("/start", "")},
	{"after side by side", 10, "followers", following(wide)},
	{"after in a chain", 9, "followers", following(chained)},

	{"secrets set", 20, "secrets", settingSecrets},
	{"secrets in a step", 2, "secrets", usingSecrets},
	{"console secrets", 20, "secrets", withSecrets(viewing("secrets"))},
	{"alert test", 2, "sinks", withAlerts(running("alert test"))},
	{"alert silences", 2, "sinks", withAlerts(running("alert silences"))},
	{"console alerts", 2, "sinks", withAlerts(viewing("alerts"))},
	{"alerts raised and cleared", 200, "monitors", withAlerts(pinging("/fail", ""))},
	{"alerts standing status", 200, "monitors", withAlerts(whileFailing(running("status")))},
	{"alerts standing console", 200, "monitors", withAlerts(whileFailing(viewing("")))},
	{"narrow token", 10, "scopes", triggeringNarrowly},
	{"rename", usualRuns, "runs", renaming},
	{"push with vars", usualItems, "files", pushingVars},
	{"project delete", usualItems, "files", deletingAProject},
}

// A flow gives the YAML of a workflow's steps for a size.
type flow func(size int) string

func manyItems(items int) string {
	return fmt.Sprintf(`[{id: part, profile: answer, for_each: "lists.range(%d)"}, {id: sum, needs: [part], profile: ping, if: "size(steps.part) > 0"}]`, items)
}

func fewItemsAtATime(items int) string {
	return fmt.Sprintf(`[{id: part, profile: answer, max_parallel: 4, for_each: "lists.range(%d)"}]`, items)
}

func failingItems(items int) string {
	return fmt.Sprintf(`[{id: part, profile: refuse, optional: true, max_attempts: 2, retry_backoff_secs: 1, for_each: "lists.range(%d)"}]`, items)
}

func manyFiles(files int) string {
	return passingFiles(fmt.Sprintf("seq %d | split -l 100 -a 4", 100*files))
}

func largeFile(mebibytes int) string {
	return passingFiles(fmt.Sprintf("head -c %d /dev/urandom > blob", mebibytes<<20))
}

func passingFiles(leave string) string {
	return fmt.Sprintf(`[{id: leave, run: 'cd "$BELFRY_FILES_OUT"; %s'}, {id: take, needs: [leave], run: 'cat "$BELFRY_FILES_IN"/leave/* | wc'}]`, leave)
}

func (i *installation) saveFlow(steps string) {
	i.request("PUT", "/projects/default/workflows/flow/one/text", fmt.Sprintf(`{"text":%q}`, "steps: "+steps))
}

func (i *installation) startFlow() events.RunID {
	started, err := i.server.API.RunWorkflow(i.b.Context(), events.DefaultProject, "flow/one", wire.RunOptions{})
	i.must(err)
	return started.Request
}

func flowing(steps flow) preparation {
	return func(i *installation, size int) func() {
		i.saveFlow(steps(size))
		return func() {
			i.await(wire.Started{Request: i.startFlow()}, nil)
			i.flowRuns[steps(size)] = i.run
		}
	}
}

// afterFlow shares one run among the rows that only read it.
func afterFlow(steps flow, then preparation) preparation {
	return func(i *installation, size int) func() {
		text := steps(size)
		if i.flowRuns[text] == "" {
			flowing(steps)(i, size)()
		}
		i.run = i.flowRuns[text]
		return then(i, size)
	}
}

func downloading(i *installation, _ int) func() {
	return func() { i.belfry("download %s --to %s", i.run, i.freshName()) }
}

func rerunningWhatFailed(i *installation, items int) func() {
	i.saveFlow(fmt.Sprintf(`[{id: part, profile: answer, for_each: "lists.range(%d)"}, {id: load, needs: [part], profile: refuse}]`, items))
	ctx, api := i.b.Context(), i.server.API
	failed, err := api.AwaitRun(ctx, events.DefaultProject, i.startFlow())
	i.must(err)
	return func() {
		started, err := client.Do(ctx, api.Operations, op.Rerun, op.Path{Project: events.DefaultProject, Run: failed.ID}, wire.RerunOptions{FailedOnly: true})
		i.must(err)
		_, err = api.AwaitRun(ctx, events.DefaultProject, started.Request)
		i.must(err)
	}
}

// each joins the format's text for every number below count.
func each(count int, format string) string {
	texts := make([]string, count)
	for n := range texts {
		texts[n] = fmt.Sprintf(format, n)
	}
	return strings.Join(texts, ",")
}

// approving answers the gates of a chain. An answer holds the whole run, so each costs more in a longer one.
func approving(i *installation, steps int) func() {
	gates := "{id: gate-0, approval: {}}"
	for n := 1; n < steps; n++ {
		gates += fmt.Sprintf(", {id: gate-%d, needs: [gate-%d], approval: {}}", n, n-1)
	}
	i.saveFlow("[" + gates + "]")
	return func() {
		run := i.startFlow()
		for n := range steps {
			i.request("POST", fmt.Sprintf("/projects/default/runs/%s/steps/gate-%d/approve", run, n), `{"comment":"fine"}`)
		}
		i.await(wire.Started{Request: run}, nil)
	}
}

func attemptingCards(i *installation, cards int) func() {
	const attempts = 2
	return func() {
		for range cards {
			i.request("POST", "/projects/default/cards", fmt.Sprintf(`{"title":"Try","profile":"tell-and-refuse","start":true,"max_attempts":%d,"retry_backoff_secs":1}`, attempts))
		}
		i.hear(cards * attempts)
	}
}

func searchingAnswers(i *installation, runs int) func() {
	name := i.freshName()
	i.belfry("schedule create %s --every 1m --disabled --profile answer --on-overlap parallel", name)
	i.await(i.backfill(events.ScheduleName(name), runs), nil)
	return func() { i.belfry("logs %s --grep rows --limit 0", name) }
}

func erasing(i *installation, mebibytes int) func() {
	i.saveLoudScript(mebibytes)
	return func() {
		i.untimed(func() { i.runToItsEnd(events.TargetScript, "loud/one", "") })
		i.belfry("run erase %s", i.run)
	}
}

func askingOverMCP(i *installation, _ int) func() {
	return func() {
		ctx := i.b.Context()
		cmd := i.Command(ctx, "belfry", "mcp")
		session, err := sdk.NewClient(&sdk.Implementation{Name: "bench"}, nil).Connect(ctx, &sdk.CommandTransport{Command: cmd}, nil)
		i.must(err)
		for tool, arguments := range map[string]string{
			"status": `{}`, "why": `{"name":"busy"}`, "logs": `{"name":"busy"}`, "list_schedules": `{"limit":200}`, "list_runs": `{"limit":200}`, "list_cards": `{"limit":200}`,
		} {
			result, err := session.CallTool(ctx, &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
			i.must(err)
			if result.IsError {
				i.b.Fatalf("%s: %v", tool, result.Content[0])
			}
		}
		i.must(session.Close())
		i.commandCPU += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
	}
}

const (
	tell   = `"target":{"kind":"profile","name":"tell"}`
	yearly = `"trigger":{"kind":"cron","cron":"@yearly"}`
)

// createSchedule gives a schedule with these JSON fields a fresh name.
func (i *installation) createSchedule(format string, args ...any) string {
	name := i.freshName()
	i.request("POST", "/projects/default/schedules", fmt.Sprintf(`{"name":%q,"inputs":{},%s}`, name, fmt.Sprintf(format, args...)))
	return name
}

func (i *installation) setSecret(name, value string) {
	i.must(i.server.API.SetSecret(i.b.Context(), events.DefaultProject, events.SecretName(name), events.SecretValue(value)))
}

// hear waits for that many calls of the profiles that tell.
func (i *installation) hear(calls int) {
	timeout := time.After(harness.Timeout)
	for n := range calls {
		select {
		case <-i.told:
		case <-timeout:
			i.b.Fatalf("%d of %d calls arrived", n, calls)
		}
	}
}

func order(n int) string {
	return fmt.Sprintf(`{"order":%d,"paid":true,"lines":[%s]}`, n, each(1+n%40, `{"sku":"A-%d","title":"Zoë's \"best\""}`))
}

// postAsStranger sends a request that has no token of Belfry's.
func (i *installation) postAsStranger(path, body string, header http.Header) error {
	request, err := http.NewRequest(http.MethodPost, i.server.URL+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	request.Header = header
	response, err := i.browser.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if response.StatusCode >= http.StatusMultipleChoices {
		return fmt.Errorf("%s answered %s: %s", path, response.Status, answer)
	}
	return err
}

func sendingWebhooks(overlap events.Overlap) preparation {
	return func(i *installation, count int) func() {
		secret := events.NewTokenSecret()
		i.setSecret("HOOK", secret)
		name := i.createSchedule(`"trigger":{"kind":"webhook","verify":"token","secret":"HOOK","if":"event.body.paid"},"on_overlap":%q,%s`, overlap, tell)
		return func() {
			round := i.freshName()
			i.inParallel(count, func(n int) error {
				return i.postAsStranger("/hooks/default/"+name, order(n), http.Header{"Authorization": {"Bearer " + secret}, "Idempotency-Key": {fmt.Sprint(round, "/", n)}})
			})
			i.hear(count)
		}
	}
}

func publishingMessages(i *installation, count int) func() {
	source, err := server.NewServer(&server.Options{
		Host: "127.0.0.1", Port: server.RANDOM_PORT, JetStream: true, StoreDir: filepath.Join(i.Dir, i.freshName()), NoSigs: true, NoLog: true,
	})
	i.must(err)
	source.Start()
	i.b.Cleanup(source.Shutdown)
	source.ReadyForConnections(harness.Timeout) // Connect fails if it is not.
	conn, err := nats.Connect(source.ClientURL())
	i.must(err)
	i.b.Cleanup(conn.Close)
	js, err := jetstream.New(conn)
	i.must(err)
	_, err = js.CreateStream(i.b.Context(), jetstream.StreamConfig{Name: "orders", Storage: jetstream.MemoryStorage})
	i.must(err)
	i.setSecret("ORDERS", source.ClientURL())
	name := i.createSchedule(`"trigger":{"kind":"nats","url_secret":"ORDERS","stream":"orders","if":"event.body.paid"},"on_overlap":"parallel",%s`, tell)
	i.b.Cleanup(func() { i.request("DELETE", "/projects/default/schedules/"+name, "") })
	return func() {
		for n := range count {
			i.must(conn.Publish("orders", []byte(order(n))))
		}
		i.hear(count)
	}
}

// pingAll sends each signal to every monitor. It creates those that are not there yet.
func (i *installation) pingAll(monitors int, signals ...string) {
	for n := len(i.pingKeys); n < monitors; n++ {
		name := i.createSchedule(`%s,"target":{"kind":"ping"},"labels":{"team":"t%d"}`, yearly, n%20)
		key, err := i.server.API.PingKey(i.b.Context(), events.DefaultProject, events.ScheduleName(name))
		i.must(err)
		i.pingKeys = append(i.pingKeys, key.Key)
	}
	for _, signal := range signals {
		i.inParallel(monitors, func(n int) error {
			return i.postAsStranger(wire.PingPath(i.pingKeys[n])+signal, order(n), http.Header{})
		})
	}
}

func pinging(signals ...string) preparation {
	return func(i *installation, monitors int) func() {
		i.pingAll(monitors)
		return func() { i.pingAll(monitors, signals...) }
	}
}

func whileFailing(then preparation) preparation {
	return func(i *installation, monitors int) func() {
		i.pingAll(monitors, "/fail")
		i.b.Cleanup(func() { i.pingAll(monitors, "") })
		return then(i, monitors)
	}
}

func following(leaders shape) preparation {
	return func(i *installation, followers int) func() {
		names := []string{i.createSchedule("%s,%s", yearly, tell)}
		for n := range followers {
			leader, _ := leaders(n + 1)
			names = append(names, i.createSchedule(`"trigger":{"kind":"after","schedule":%q},%s`, names[leader], tell))
		}
		return func() {
			i.request("POST", "/projects/default/schedules/"+names[0]+"/trigger", "")
			i.hear(len(names))
		}
	}
}

func settingSecrets(i *installation, secrets int) func() {
	return func() {
		for n := range secrets {
			i.setSecret(fmt.Sprint("KEY_", n), events.NewTokenSecret())
		}
	}
}

func withSecrets(then preparation) preparation {
	return func(i *installation, secrets int) func() {
		settingSecrets(i, secrets)()
		return then(i, secrets)
	}
}

var usingSecrets = withSecrets(flowing(func(secrets int) string {
	return fmt.Sprintf(`[{id: print, run: "env; seq 500000", secrets: [%s]}]`, each(secrets, "KEY_%d"))
}))

// withAlerts gives the project two sinks and ten silences, times the scale.
func withAlerts(then preparation) preparation {
	return func(i *installation, size int) func() {
		for ; i.sinks < 2*i.scale; i.sinks++ {
			i.setSecret(fmt.Sprint("SINK_", i.sinks), fmt.Sprint(i.receiver, "/sink/", i.sinks))
			i.request("POST", "/projects/default/alerts/sinks", fmt.Sprintf(`{"slack":"SINK_%d","labels":{"team":"t%[1]d"},"log_lines":20}`, i.sinks))
			for n := range 5 {
				i.request("POST", "/projects/default/alerts/silences", fmt.Sprintf(`{"labels":{"team":"t%d"},"for_secs":3600,"reason":"moving"}`, 15+5*i.sinks+n))
			}
		}
		return then(i, size)
	}
}

func triggeringNarrowly(i *installation, scopes int) func() {
	only := make([]events.Scope, scopes)
	for n := range only {
		only[n] = events.Scope(fmt.Sprint("schedule:job-", 3*n))
	}
	ctx := i.b.Context()
	token, err := i.server.API.CreateToken(ctx, events.DefaultProject, wire.NewToken{Name: events.Actor(i.freshName()), Only: &only})
	i.must(err)
	api, err := client.New(client.Config{URL: i.server.URL, Token: token.Secret})
	i.must(err)
	i.b.Cleanup(api.Close)
	return func() {
		started, err := api.TriggerSchedule(ctx, events.DefaultProject, events.ScheduleName(fmt.Sprint("job-", 3*(scopes-1))), wire.RunOptions{})
		i.must(err)
		_, err = api.AwaitRun(ctx, events.DefaultProject, started.Request)
		i.must(err)
	}
}

func renaming(i *installation, _ int) func() {
	return func() {
		i.belfry("schedule rename busy renamed")
		i.belfry("schedule rename renamed busy")
	}
}

func pushingVars(i *installation, files int) func() {
	i.write("vars.yaml", "{env: prod, live: false, regions: [eu, us]}")
	for n := range files {
		cron, zone := mixedCron(n)
		i.write(fmt.Sprintf("templates/schedules/job-%d.yaml", n), fmt.Sprintf(
			"trigger: {kind: cron, cron: %q, timezone: %s}\ntarget: {kind: profile, name: ping}\nenabled: ${vars.live}\ninputs:\n  bucket: s3://${vars.env}/%d\n  regions: ${vars.regions}\n", cron, zone, n))
	}
	return func() { i.belfry("push templates --vars vars.yaml --project %s", i.freshProject()) }
}

func deletingAProject(i *installation, _ int) func() {
	return func() {
		var project string
		i.untimed(func() {
			project = i.freshProject()
			i.belfry("push jobs --project %s", project)
		})
		i.request("DELETE", "/projects/"+project+"?force", "")
	}
}
