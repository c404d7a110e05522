package neighbour

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
)

// call is one request, or a few of the same.
type call struct {
	// request is a method and a path, in which ~ is the project's.
	request, body string
	note          string
	times         int
	// keep is the placeholder for the id in the answer.
	keep string
	// unread leaves the answer open and unread, until a call that has closeUnread.
	unread, closeUnread bool
	// mayRefuse marks a call that a limit may refuse, or that races with the work that it is about.
	mayRefuse bool
	// then is the time given to the work that the call starts.
	then time.Duration
}

func (c call) methodAndPath() (method, path string) {
	method, path, _ = strings.Cut(c.request, " ")
	return method, strings.Replace(path, "~", "/projects/"+string(Project), 1)
}

// calls are in an order that has the reads come when the project is at its largest.
func (n *Neighbour) calls() []call {
	stalled := call{request: "GET /v1/events/follow?after=1", note: "by readers that stop reading", times: n.scaled(100), unread: true, mayRefuse: true}
	return slices.Concat(n.projectCalls(), n.outputCalls(), n.definitionCalls(), n.workflowCalls(), n.scheduleCalls(), []call{stalled}, n.pushCalls(),
		n.cardCalls(), n.hostCalls(), n.backfillCalls(), n.readCalls(), deleteCalls)
}

func (n *Neighbour) projectCalls() []call {
	settings := fmt.Sprintf(`{"autonomy":{"parked_concurrency":1000000},"locks":{%s}}`, list(n.scaled(10*events.MaxListItems), `"lock-%d":1`))
	return []call{
		{request: "PATCH ~/settings", body: settings},
		{request: "POST ~/pause"},
		{request: "POST ~/resume"},
		{request: "POST ~/tokens", body: fmt.Sprintf(`{"name":"spare %d","role":"viewer"}`, n.rounds), keep: "{token}"},
		{request: "DELETE ~/tokens/{token}"},
		{request: "PUT ~/secrets/SPARE", body: fmt.Sprintf(`{"value":%q}`, strings.Repeat("s", events.MaxSecretBytes))},
		{request: "GET ~/secrets"},
		{request: "DELETE ~/secrets/SPARE"},
		{request: "DELETE ~/alerts/sinks?sink=profile:work", mayRefuse: true},
		{request: "POST ~/alerts/test", body: "{}"},
		{request: "POST ~/alerts/sinks", body: `{"profile":"work","remind_every_secs":60}`, mayRefuse: true},
		{request: "GET ~/alerts/sinks"},
		{request: "POST /v1/sign-in/start", note: "with no identity provider", body: "{}", mayRefuse: true},
		{request: "POST /v1/sign-in/finish", note: "with no identity provider", body: "{}", mayRefuse: true},
		{request: "POST /v1/sign-out", note: "with a token, which is no session", mayRefuse: true},
		{request: "POST ~/alerts/silences", body: `{"for_secs":60,"reason":"noise"}`, keep: "{silence}"},
		{request: "GET ~/alerts/silences"},
		{request: "DELETE ~/alerts/silences/{silence}"},
	}
}

func (n *Neighbour) outputCalls() []call {
	return []call{
		{request: "POST ~/runs", note: "that each print 4 MiB", body: `{"target":{"kind":"profile","name":"print"}}`, times: n.scaled(100), keep: "{run}"},
		{request: "GET ~/runs/{run}?wait_secs=60", note: "while they print"},
		{request: "GET ~/runs/{run}/logs"},
		{request: "GET ~/runs/{run}/logs?follow", note: "by readers that stop reading", times: n.scaled(100), unread: true, mayRefuse: true},
		{request: "POST ~/runs/{run}/rerun"},
		{request: "POST ~/runs", note: "that leaves 16 MiB of files", body: `{"target":{"kind":"profile","name":"leave"}}`, keep: "{run}"},
		{request: "GET ~/runs/{run}?wait_secs=60", note: "while it stores them"},
		{request: "GET ~/runs/{run}/files"},
		{request: "GET ~/runs/{run}/steps/main/files"},
		{request: "POST ~/runs/{run}/erase"},
		{request: "GET ~/logs?grep=(a|b)*c{100}$"},
		{request: "POST ~/runs", body: `{"target":{"kind":"profile","name":"wait"}}`, keep: "{run}"},
		{request: "POST ~/runs/{run}/cancel", closeUnread: true},
	}
}

func (n *Neighbour) definitionCalls() []call {
	inputs := `{"inputs":` + n.inputs() + `}`
	calls := []call{
		{request: "PUT ~/scripts/n/large", body: fmt.Sprintf(`{"source":%q}`, n.script(0))},
		{request: "POST ~/scripts/n/large/run", body: inputs},
		{request: "PUT ~/workflows/n/hundred", body: `{"steps":` + n.wideSteps(100) + `}`},
		{request: "PUT ~/workflows/n/dense", note: "where each of 1,000 steps needs all before it", body: `{"steps":` + n.denseSteps(events.MaxSteps, "s%d") + `}`, mayRefuse: true},
		{request: "PUT ~/workflows/n/dense", note: "of 300 such steps", body: `{"steps":` + n.denseSteps(300, "s%d") + `}`},
		{request: "POST ~/workflows/n/dense/run", body: inputs, then: time.Second},
		{request: "PUT ~/workflows/n/text/text", note: "of 1,000 steps", body: `{"text":` + strconv.Quote(`steps: `+n.wideSteps(events.MaxSteps)) + `}`},
		{request: "PUT ~/workflows/n/wide", body: `{"steps":` + n.wideSteps(events.MaxSteps) + `}`},
		{request: "POST ~/workflows/n/wide/run", body: inputs, keep: "{run}"},
		{request: "GET ~/runs/{run}?wait_secs=60"},
		{request: "GET ~/runs/{run}/events?limit=1000"},
		{request: "GET ~/why?name={run}"},
	}
	for _, method := range []string{"GET", "POST", "PUT", "PATCH", "DELETE"} {
		route, body := fmt.Sprintf(`{"method":%q,"path":"/large"`, method), n.inputs()
		if method == "GET" {
			body = ""
		}
		calls = append(calls,
			call{request: "PUT ~/endpoints", body: route + `,"roles":["admin"],"target":{"kind":"script","name":"n/large"}}`},
			call{request: "POST ~/endpoints/publish", body: route + "}"},
			call{request: method + " ~/call/large?wait_secs=10", body: body})
	}
	return calls
}

func (n *Neighbour) workflowCalls() []call {
	conditions := list(n.scaled(events.MaxSteps), `{"id":"s%d","profile":"work","if":"[1, 2, 3].exists(x, x > %[1]d && due_at.getHours() > x)"}`)
	items := fmt.Sprintf(`{"steps":[{"id":"each","profile":"work","for_each":"lists.range(%d)"},{"id":"yes","approval":{}},{"id":"no","approval":{}}]}`, n.scaled(events.MaxItems))
	comment := fmt.Sprintf(`{"comment":%q}`, n.text(events.MaxTextBytes))
	return []call{
		{request: "PUT ~/workflows/n/conditions", note: "of 1,000 expressions", body: `{"steps":[` + conditions + `]}`},
		{request: "POST ~/workflows/n/conditions/run", then: time.Second},
		{request: "PUT ~/workflows/n/items", body: items},
		{request: "POST ~/workflows/n/items/run", note: "of 10,000 items", keep: "{run}", then: time.Second},
		{request: "GET ~/runs/{run}/steps?step=each"},
		{request: "POST ~/runs/{run}/steps/yes/approve", body: comment},
		{request: "POST ~/runs/{run}/steps/no/reject", body: comment},
		{request: "GET ~/runs/{run}?wait_secs=60", note: "of 10,000 items"},
		{request: "POST ~/runs/{run}/rerun", note: "of what failed", body: `{"failed_only":true}`, then: time.Second},
	}
}

func (n *Neighbour) scheduleCalls() []call {
	cron := fmt.Sprintf(`{"cron":"%s 0 29 2 *","timezone":"Europe/London","count":20}`, strings.Repeat("1,", 500)+"2")
	return []call{
		{request: "POST ~/cron/preview", body: cron},
		{request: "POST ~/schedules", body: n.blackedOut("large", n.inputs())},
		{request: "PUT ~/schedules/large", body: n.blackedOut("large", `{}`)},
		{request: "POST ~/schedules/large/pause"},
		{request: "POST ~/schedules/large/resume"},
		{request: "POST ~/schedules/large/trigger", body: `{"inputs":` + n.inputs() + `}`, keep: "{run}"},
		{request: "GET ~/runs/{run}?wait_secs=60"},
		{request: "GET ~/schedules/large/runs/{run}"},
		{request: "POST ~/schedules/large/runs/{run}/rerun"},
		{request: "POST ~/schedules", body: `{"name":"watch","trigger":{"kind":"cron","cron":"@yearly"},"target":{"kind":"ping"},"inputs":{}}`},
		{request: "GET ~/schedules/watch/ping"},
		{request: "POST ~/schedules/watch/ping", keep: "{key}"},
		{request: "GET /ping/{key}/start"},
		{request: "POST /ping/{key}/log", body: n.text(100_000)},
		{request: "POST /ping/{key}", body: n.text(100_000)},
		{request: "GET /ping/{key}"},
		{request: "POST /hooks/" + string(Project) + "/watch", note: "that is no webhook", times: n.scaled(1000), mayRefuse: true},
	}
}

func (n *Neighbour) pushCalls() (calls []call) {
	for _, p := range []struct {
		note, kind string
		count      int
		mayRefuse  bool
		item       func(name string, i int) string
	}{
		{"of 40 schedules with 1,000 blackouts each", "schedule", n.scaled(40), false, func(name string, _ int) string { return n.blackedOut(name, `{}`) }},
		{"of 10,000 schedules", "schedule", n.scaled(10_000), false, func(name string, i int) string {
			return schedule(name, fmt.Sprintf("%d %d * * *", i%60, i/60%24), `"inputs":{}`)
		}},
		{"of an 11 MB workflow", "workflow", 1, true, func(name string, _ int) string {
			return fmt.Sprintf(`{"name":%q,"steps":%s}`, name, n.denseSteps(600, "s%060d"))
		}},
		{"of 16 MiB of scripts", "script", n.scaled(events.MaxPushBytes/events.MaxScriptBytes - 1), true, func(name string, i int) string {
			return fmt.Sprintf(`{"name":%q,"source":%q}`, name, n.script(i))
		}},
	} {
		changes := make([]string, p.count)
		for i := range changes {
			name := fmt.Sprintf("pushed-%d-%d-%d", n.rounds, len(calls), i)
			if p.kind != "schedule" {
				name = "n/" + name
			}
			changes[i] = fmt.Sprintf(`{"kind":%q,"name":%q,"save":{%[1]q:%[3]s}}`, p.kind, name, p.item(name, i))
		}
		body := `{"changes":[` + strings.Join(changes, ",") + `]}`
		calls = append(calls,
			call{request: "POST ~/push/preview", note: p.note, body: body, mayRefuse: p.mayRefuse},
			call{request: "POST ~/push", note: p.note, body: body, mayRefuse: p.mayRefuse})
	}
	return calls
}

func (n *Neighbour) cardCalls() (calls []call) {
	add := call{request: "POST ~/cards", keep: "{card}", body: fmt.Sprintf(`{"title":"large","body":%q}`, n.text(events.MaxCardBodyBytes))}
	claim := call{request: "POST ~/cards/claim", keep: "{card}"}
	result := fmt.Sprintf(`{"message":%q,"output":%q}`, n.text(events.MaxTextBytes), n.text(events.SmallOutputBytes-2))
	many := add
	many.times = n.scaled(200)
	return []call{
		many, {request: "GET ~/cards/{card}"}, {request: "DELETE ~/cards/{card}"},
		add, claim, {request: "POST ~/cards/{card}/done", body: result},
		add, claim, {request: "POST ~/cards/{card}/fail", body: result},
		{request: "GET ~/cards/{card}/logs"}, {request: "POST ~/cards/{card}/retry"}, {request: "POST ~/cards/{card}/cancel"},
	}
}

func (n *Neighbour) hostCalls() []call {
	const host, schedules = "/v1/hosts/" + string(Host), "/v1/belai/hosts/" + string(Host) + "/schedules"
	return []call{
		{request: "POST " + host + "/drain"},
		{request: "POST " + host + "/undrain"},
		{request: "POST " + schedules, body: `{"profile":"work","cron":"0 0 29 2 *","dir":"/","enabled":true}`, times: n.scaled(1000), keep: "{schedule}"},
		{request: "PATCH " + schedules + "/{schedule}", body: `{"cron":"1 0 29 2 *"}`},
		{request: "GET " + schedules + "/{schedule}"},
		{request: "POST " + schedules + "/{schedule}/run"},
		{request: "DELETE " + schedules + "/{schedule}"},
		{request: "GET " + schedules},
		{request: "GET " + host},
		{request: "PUT /v1/sandboxes/box", body: fmt.Sprintf(`{"id":"box","launcher":"work","projects":[%q],"inputs":%s}`, Project, n.inputs())},
		{request: "POST /v1/sandboxes/box/stop", mayRefuse: true},
		{request: "POST /v1/sandboxes/box/start", mayRefuse: true},
	}
}

func (n *Neighbour) backfillCalls() []call {
	runs, to := n.scaled(10_000), time.Now().UTC().Add(-time.Hour).Truncate(time.Minute)
	from := to.Add(-time.Duration(runs-1) * time.Minute)
	return []call{
		{request: "POST ~/schedules", body: `{"name":"backfilled","trigger":{"kind":"cron","cron":"* * * * *"},"enabled":false,
			"on_overlap":"parallel","target":{"kind":"workflow","name":"n/hundred"},"inputs":{}}`},
		{request: "POST ~/schedules/backfilled/backfill", note: "of 10,000 parallel runs of 100 steps", then: 3 * time.Second,
			body: fmt.Sprintf(`{"from":%q,"to":%q,"max_runs":%d}`, from.Format(time.RFC3339), to.Format(time.RFC3339), runs)},
	}
}

func (n *Neighbour) readCalls() (calls []call) {
	for path := range strings.FieldsSeq(fmt.Sprintf(`/projects ~ ~/settings ~/locks ~/tokens ~/cards ~/export
		~/scripts ~/scripts/n/large ~/workflows ~/workflows/n/dense ~/workflows/n/dense/text ~/endpoints ~/endpoints/show?method=GET&path=/large
		~/schedules ~/schedules?search=absent ~/schedules/large ~/schedules/large/history ~/schedules/backfilled/runs?limit=200
		~/runs?limit=200 ~/runs?limit=200&phase=unknown ~/runs?host=absent ~/runs?search=absent ~/stats?sort=duration&bucket_secs=3600 ~/why?name=large ~/why?name=backfilled
		~/forecast?for_secs=%d ~/replay ~/replay/diff?seq=1 ~/replay/definition?kind=settings
		/v1/events?limit=1000 /v1/events?actor=absent /v1/audit/export?project=%s&format=csv
		/v1/hosts /v1/sandboxes /v1/sandboxes/box /v1/belai/schedules /v1/factory/hosts/eligibility?profile=work
		/v1/needs-you /v1/whoami /v1/cluster /metrics /healthz /readyz /openapi.json`, n.scaled(366*24*3600), Project)) {
		calls = append(calls, call{request: "GET " + path, closeUnread: true})
	}
	return calls
}

var deleteCalls = []call{
	{request: "DELETE ~/schedules/backfilled", note: "with its backfill unfinished", then: time.Second},
	{request: "POST ~/schedules/large/rename", body: `{"name":"renamed"}`},
	{request: "DELETE ~/schedules/renamed"},
	{request: "DELETE ~/endpoints?method=GET&path=/large"},
	{request: "DELETE ~/workflows/n/dense?force"},
	{request: "DELETE ~/scripts/n/large?force"},
}
