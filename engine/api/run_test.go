package api_test

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func targeting(profile, schedule string) string {
	return strings.Replace(schedule, `"idle"`, `"`+profile+`"`, 1)
}

func TestRunsOfASchedule(t *testing.T) {
	c := start(t)
	c.startHost()
	c.want(200, "PUT /projects/default/scripts/ops/fail", `{"source":"echo \"now $BELFRY_INPUTS\"; exit 3"}`)
	first := strings.Replace(targeting("quick", draft("a")), `"inputs":{}`, `"inputs":{"n":1}`, 1)
	schedule := c.want(201, "POST "+schedules, first).text("id")
	c.want(201, "POST "+schedules, draft("b"))

	id := c.want(200, "POST "+schedules+"/a/trigger").text("request_id")
	run := c.want(200, "GET "+runs+"/"+id+"?wait_secs=60").has(`{"id":"` + id + `","request_id":"` + id + `","schedule_id":"` + schedule + `",
		"target":{"kind":"profile","name":"quick"},"inputs":{"n":1},"status":"succeeded","phase":"done","attempt":1,"error_message":null}`)
	run.text("finished_at")
	same(t, "under its schedule", c.want(200, "GET "+schedules+"/a/runs/"+id).body, run.body)
	same(t, "by the start of its id", c.want(200, "GET "+runs+"/"+id[:8]).body, run.body)
	c.refused(404, "", "GET "+schedules+"/b/runs/"+id)
	c.refused(404, "", "POST "+schedules+"/b/runs/"+id+"/rerun")
	c.refused(409, "", "POST "+runs+"/"+id+"/cancel")
	types := c.walk(runs+"/"+id+"/events?limit=2", "type")
	same(t, "first and last events", []string{types[0], types[len(types)-1]}, []string{"run.created", "run.finished"})
	same(t, "events through the client", len(must(c.client().RunEvents(t.Context(), "default", events.RunID(id), wire.Paging{})).Items), len(types))

	c.want(200, "PUT "+schedules+"/a", strings.Replace(draft("a"), idle, `"target":{"kind":"script","name":"ops/fail"}`, 1))
	again := c.want(200, "POST "+schedules+"/a/runs/"+id+"/rerun").text("request_id")
	failed := c.want(200, "GET "+runs+"/"+again+"?wait_secs=60").has(`{"status":"failed","reason":"exit_code","cause":"rerun"}`)
	if !strings.Contains(failed.text("error_message"), "3") {
		t.Errorf("failed as %s", failed.body)
	}
	same(t, "old inputs with the new target", c.want(200, "GET "+runs+"/"+again+"/logs").body, `now {"n":1}`+"\n")
	same(t, "failed runs", c.walk(runs+"?status=failed", "id"), []string{again})
	if metrics := c.until("/metrics", `belfry_runs_finished_total{project="default",status="succeeded"} 1`).body; strings.Contains(metrics, `belfry_last_success_timestamp_seconds{project="default"} 0`) {
		t.Error("the metrics have no last success")
	}

	c.want(204, "DELETE "+schedules+"/a")
	c.want(201, "POST "+schedules, first)
	same(t, "runs of a new schedule of the same name", c.want(200, "GET "+schedules+"/a/runs").body, "[]\n")
	c.refused(409, "", "POST "+runs+"/"+id+"/rerun")
}

func TestRunListIsClampedAndPaged(t *testing.T) {
	c := start(t)
	const list = schedules + "/a/runs"
	c.want(201, "POST "+schedules, strings.Replace(draft("a", `"enabled":false`), "0 0 1 1 * 2099", "@daily", 1))
	// These all start at one instant, which a cursor must not skip.
	ids := decode[struct {
		IDs []string `json:"request_ids"`
	}](c.want(200, "POST "+schedules+"/a/backfill", `{"from":"2020-01-01T00:00:00Z","to":"2020-07-31T00:00:00Z","max_runs":300}`)).IDs
	c.until(runs+"?status=running", "[]\n")
	ids = append(ids, c.want(200, "POST "+schedules+"/a/trigger").text("request_id"))
	slices.Reverse(ids)

	for query, count := range map[string]int{"": 50, "limit=0": 1, "limit=-5": 1, "limit=200": 200, "limit=201": 200, "limit=99999999999999999999": 200} {
		same(t, query, c.want(200, "GET "+list+"?"+query).column("id"), ids[:count])
	}
	same(t, "all pages", c.walk(list+"?limit=70", "id"), ids)
	same(t, "before a run", c.walk(list+"?before="+ids[100], "id"), ids[101:])
	newest := c.want(200, "GET "+list+"?limit=1").column("started_at")[0]
	same(t, "before an instant", c.walk(list+"?before="+newest, "id"), ids[1:])
	same(t, "with an offset that is not escaped", c.walk(list+"?before="+strings.Replace(newest, "Z", "+00:00", 1), "id"), ids[1:])
	for before, want := range map[string][]string{"0001-01-01T00:00:00Z": nil, "1960-01-01T00:00:00Z": nil, "9999-01-01T00:00:00Z": ids} {
		same(t, "before "+before, c.walk(list+"?before="+before, "id"), want)
	}
}

func TestABusyScheduleRefusesAndARunCanBeCancelled(t *testing.T) {
	c := start(t)
	c.startHost()
	c.want(201, "POST "+schedules, targeting("gated", draft("a", `"on_overlap":"queue","queue_cap":1,"locks":["db"]`)))
	going := c.want(200, "POST "+schedules+"/a/trigger").text("request_id")
	queued := c.want(200, "POST "+schedules+"/a/trigger").text("request_id")
	c.refused(409, "", "POST "+schedules+"/a/trigger")
	c.until(runs+"/"+going, `"phase":"running"`).has(`{"status":"running","finished_at":null}`)
	c.want(200, "GET "+runs+"/"+queued+"?wait_secs=1").has(`{"status":"running","phase":"queued","reason":"overlap"}`)
	c.want(200, "GET "+schedules+"/a").has(`{"active_runs":1,"queued_runs":1}`)
	c.until("/projects/default/locks", `"holders":[{"run_id":"`+going)
	c.refused(409, "", "DELETE /v1/hosts/h")
	for _, id := range []string{queued, going} {
		c.want(200, "POST "+runs+"/"+id+"/cancel")
		c.want(200, "GET "+runs+"/"+id+"?wait_secs=60").has(`{"status":"failed","reason":"cancelled"}`)
	}
}

func TestLogsAreFollowedUntilTheEndOrARevocation(t *testing.T) {
	c := start(t)
	host := c.startHost()
	id := c.want(200, "POST "+runs, `{"target":{"kind":"profile","name":"gated"}}`).text("request_id")
	logs := "GET " + runs + "/" + id + "/logs"
	c.refused(404, "step", logs+"?follow&step=absent")
	c.refused(404, "", "GET "+runs+"/absent/logs?follow=true")
	issued := c.want(201, "POST /projects/default/tokens", `{"name":"leaver","role":"viewer"}`)
	follow := func(who caller) *bufio.Reader {
		response := who.begin(logs+"?follow", nil)
		t.Cleanup(func() { response.Body.Close() })
		same(t, "headers", []string{response.Header.Get("Content-Type"), response.Header.Get("X-Content-Type-Options")}, []string{"text/plain; charset=utf-8", "nosniff"})
		reader := bufio.NewReader(response.Body)
		same(t, "output while the work goes on", must(reader.ReadString('\n')), "<b>first\n")
		return reader
	}
	stayer, leaver := follow(c), follow(c.with(issued.text("token")))

	c.want(204, "DELETE /projects/default/tokens/"+issued.text("id"))
	rest, err := io.ReadAll(leaver)
	if !errors.Is(err, io.ErrUnexpectedEOF) || len(rest) > 0 {
		t.Errorf("after the revocation came %q, %v", rest, err)
	}
	host.openGate(t)
	same(t, "the rest", string(must(io.ReadAll(stayer))), "second\n")
	same(t, "from an offset", c.want(200, logs+"?offset=3").body, "first\nsecond\n")
}
