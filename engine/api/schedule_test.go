package api_test

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

func TestScheduleLifecycle(t *testing.T) {
	c := start(t)
	project := c.want(201, "POST /projects", `{"name":"demo"}`).text("id")
	c.want(200, "PUT /projects/demo/scripts/reports/nightly", `{"source":"date"}`)
	const all, one = "/projects/demo/schedules", "/projects/demo/schedules/nightly"
	const required = `"name":"nightly","trigger":{"kind":"cron","cron":"0 2 * * *","timezone":"Asia/Shanghai"},"target":{"kind":"script","name":"reports/nightly"},"inputs":{}`
	same(t, "an empty list", c.want(200, "GET "+all).body, "[]\n")

	created := c.want(201, "POST "+all, `{`+required+`,"enabled":false,"on_overlap":"queue","queue_cap":2,"max_attempts":3,"retry_backoff_secs":5,"catch_up":false}`).
		has(`{` + required + `,"project_id":"` + project + `","enabled":false,"last_fired_at":null,"last_run_id":null,"retry_attempt":0,
		"on_overlap":"queue","queue_cap":2,"max_attempts":3,"retry_backoff_secs":5,"catch_up":false}`)
	if due := created.text("next_due_at"); !strings.HasSuffix(due, "T18:00:00Z") || created.text("created_at") != created.text("updated_at") {
		t.Errorf("created %s", created.body)
	}
	same(t, "read back", c.want(200, "GET "+one).body, created.body)
	c.refused(409, "name", "POST "+all, `{`+required+`}`)

	const defaults = `{"enabled":true,"on_overlap":"skip","queue_cap":null,"max_attempts":1,"retry_backoff_secs":60,"catch_up":true}`
	replaced := c.want(200, "PUT "+one, `{`+required+`}`).has(defaults).has(`{"id":"` + created.text("id") + `"}`)
	nulls := `{` + required + `,"on_overlap":null,"queue_cap":null,"max_attempts":null,"retry_backoff_secs":null,"catch_up":null}`
	same(t, "null is the same as left out", c.want(200, "PUT "+one, nulls).body, replaced.body)
	c.refused(400, "name", "PUT "+one, strings.Replace(nulls, `"nightly"`, `"other"`, 1))
	c.refused(409, "", "PUT "+one+"?if_updated_at="+created.text("updated_at"), nulls)

	c.want(200, "POST "+one+"/pause").has(`{"enabled":false,"name":"nightly"}`)
	c.want(200, "POST "+one+"/resume").has(`{"enabled":true}`)
	same(t, "a delete's body", c.want(204, "DELETE "+one).body, "")
	for _, request := range []string{"GET ", "DELETE ", "PUT "} {
		c.refused(404, "", request+one)
	}
	for _, action := range []string{"POST /pause", "POST /resume", "POST /trigger"} {
		c.refused(404, "", strings.Replace(action, " ", " "+one, 1))
	}
	c.want(200, "GET "+one+"/runs")
	c.refused(404, "", "GET "+one+"-never/runs")
	c.refused(404, "", "GET /projects/absent/schedules")
	c.refused(404, "", "POST /projects/absent/schedules", draft("a"))
}

func TestAnAnswerCanBeEditedAndSentBack(t *testing.T) {
	c := start(t)
	const one = schedules + "/a"
	read := c.want(201, "POST "+schedules, draft("a", `"enabled":false,"max_attempts":3,"jitter_secs":5`)).body
	same(t, "sent back as it was", c.want(200, "PUT "+one, read).body, read)
	with := func(part, edit string) string { return strings.Replace(read, part, edit, 1) }
	c.want(200, "PUT "+one, with(`"catch_up":true`, `"catch_up":false`)).has(`{"catch_up":false,"enabled":false,"max_attempts":3,"jitter_secs":5}`)
	c.refused(400, "catchup", "PUT "+one, with(`"catch_up"`, `"catchup"`))
	c.refused(400, "enabled", "PUT "+one, with(`"enabled":false`, `"enabled":null`))
	c.refused(400, "paused", "PUT "+one, draft("a", `"updated_at":"2030-01-01T00:00:00Z","paused":true`))

	const script = "PUT /projects/default/scripts/a/b"
	saved := c.want(200, script, `{"source":"date"}`).body
	c.want(200, script, strings.Replace(saved, `"source":"date"`, `"source":"id"`, 1)).has(`{"source":"id","bytes":2}`)
}

func TestBadSchedulesAreRefusedByField(t *testing.T) {
	c := start(t)
	without := func(part string) string { return strings.Replace(draft("a"), ","+part, "", 1) }
	swap := func(part, with string) string { return strings.Replace(draft("a"), part, with, 1) }
	for _, bad := range []struct{ field, body, says string }{
		{"name", ``, "is required"},
		{"name", draft("Nightly"), "lowercase"},
		{"name", draft(strings.Repeat("a", 64)), "1-63"},
		{"name", swap(`"a"`, "7"), "must be a string"},
		{"name", draft("a", `"name":"b"`), "twice"},
		{"trigger.kind", without(yearly), "is required"},
		{"trigger.kind", swap(yearly, `"trigger":null`), "is required"},
		{"trigger", swap(yearly, `"trigger":"@daily"`), "must be an object"},
		{"trigger.cron", swap(yearly, `"trigger":{"kind":"cron","cron":"CRON_TZ=UTC"}`), ""},
		{"trigger.timezone", swap(yearly, `"trigger":{"kind":"cron","cron":"@daily","timezone":"Mars/Base"}`), "Mars/Base"},
		{"trigger.timezone", swap(yearly, `"trigger":{"kind":"cron","cron":"@daily","timezone": ""}`), "is empty"},
		{"next_due_at", draft("a", `"next_due_at":null`), "cannot be set"},
		{"trigger.timezon", swap(yearly, `"trigger":{"kind":"cron","cron":"@daily","timezon":"UTC"}`), `did you mean "timezone"`},
		{"trigger.every_secs", swap(yearly, `"trigger":{"kind":"interval","every_secs":9}`), "10-86400"},
		{"trigger.every_secs", swap(yearly, `"trigger":{"kind":"interval","every_secs":86401}`), "10-86400"},
		{"trigger.every_secs", swap(yearly, `"trigger":{"kind":"interval","every_secs":10.5}`), "whole number"},
		{"trigger.every_secs", swap(yearly, `"trigger":{"kind":"interval","every_secs":1e99}`), "whole number"},
		{"trigger.at", swap(yearly, `"trigger":{"kind":"once","at": "2030-01-01 09:00"}`), `with its offset, not "2030-01-01 09:00"`},
		{"trigger.at", swap(yearly, `"trigger":{"kind":"once","at":"2999-01-01T00:00:00Z"}`), "ten years"},
		{"target.kind", without(idle), "script"},
		{"target", swap(idle, `"target":{"kind":"script","name":"no/such"}`), "no/such"},
		{"target.path", swap(idle, `"target":{"kind":"endpoint","method":"POST","path":"/a?b"}`), "query"},
		{"inputs", without(`"inputs":{}`), "send {}"},
		{"inputs", swap(`"inputs":{}`, `"inputs":null`), "send {}"},
		{"inputs", swap(`"inputs":{}`, `"inputs":[]`), "object"},
		{"enabled", draft("a", `"enabled":null`), "not null"},
		{"enabled", draft("a", `"enabled":"yes"`), "true or false"},
		{"on_overlap", draft("a", `"on_overlap":"wait"`), "parallel"},
		{"queue_cap", draft("a", `"queue_cap":1`), "only when"},
		{"queue_cap", draft("a", `"on_overlap":"queue","queue_cap":0`), "outside"},
		{"max_attempts", draft("a", `"max_attempts":0`), "1 to 10"},
		{"max_attempts", draft("a", `"max_attempts":11`), "1 to 10"},
		{"retry_backoff_secs", draft("a", `"retry_backoff_secs":0`), "86400"},
		{"max_atempts", draft("a", `"max_atempts":2`), `did you mean "max_attempts"`},
		{"run_on", draft("a", `"run_on":"any"`), `did you mean "runOn"`},
		{"Enabled", draft("a", `"Enabled":false`), `did you mean "enabled"`},
		{"blackouts[1].dat", draft("a", `"blackouts":[{},{"dat":"2030-01-01"}]`), `did you mean "date"`},
		{"zzzzzz", draft("a", `"zzzzzz":1`), "use one of"},
		{"body", "{\n  \"name\": \"a\",,", "line 2, column 15"},
		{"body", draft("a") + "{}", "not valid JSON"},
		{"body", draft("a", "\"description\":\"\xff\""), "UTF-8"},
		{"body", `[]`, "must be an object"},
		{"body", `null`, "must be an object"},
		{"body", swap(`"inputs":{}`, `"inputs":`+strings.Repeat("[", 100000)), "depth"},
		{"body", draft("a", `"description":"`+strings.Repeat("x", 4<<20)+`"`), "4 MiB"},
	} {
		if p := c.refused(400, bad.field, "POST "+schedules, bad.body); !strings.Contains(p.Detail, bad.says) {
			t.Errorf("%.200s: %q does not say %q", bad.body, p.Detail, bad.says)
		}
	}
	unsized := c.begin("POST "+schedules, io.MultiReader(strings.NewReader(strings.Repeat(" ", 4<<20)), strings.NewReader(draft("a"))))
	unsized.Body.Close()
	same(t, "status of an oversized body with no length", unsized.StatusCode, 400)
	same(t, "schedules after the refusals", c.want(200, "GET "+schedules).body, "[]\n")

	c.want(201, "POST "+schedules, "\ufeff"+swap(`"inputs":{}`, "\r\n"+`"inputs":{"big":12345678901234567890,"tag":"<b>"}`)+"\r\n")
	c.until(schedules+"/a", `{"big":12345678901234567890,"tag":"<b>"}`)
}

func TestUnknownRoutesAndQueries(t *testing.T) {
	c := start(t)
	c.refused(404, "", "GET /projects/default/nothing")
	c.refused(404, "", "GET /project/default/schedules")
	if remedy := c.refused(404, "", "GET "+schedules+"/").Remedy; !strings.Contains(remedy, "slash") {
		t.Errorf("the remedy for a slash at the end is %q", remedy)
	}
	c.refused(405, "", "PATCH "+schedules+"/a")
	same(t, "Allow", c.send("PATCH "+schedules+"/a").Header.Get("Allow"), "GET, PUT, DELETE")
	same(t, "remedy", c.refused(400, "stauts", "GET "+runs+"?stauts=failed").Remedy, `did you mean "status"?`)
	for field, query := range map[string]string{"status": "broken", "limit": "many", "before": "yesterday", "cursor": "!", "phase": "a&phase=b", "query": "%zz"} {
		c.refused(400, field, "GET "+runs+"?"+field+"="+query)
	}
	c.want(200, "GET "+runs+"?before=&limit=&status=")
}

func TestCronPreview(t *testing.T) {
	t.Parallel()
	c := callerOf(t, servertest.StartWith(t, servertest.Config(t, map[string]string{"BELFRY_DEFAULT_SCHEDULE_TZ": "Asia/Tokyo"})))
	const preview = "POST /projects/default/cron/preview"
	c.want(200, preview, `{"cron":"30 1 * * *","timezone":"Europe/London","count":2,"after":"2030-03-30T12:00:00Z"}`).
		has(`{"upcoming":["2030-03-31T01:00:00Z","2030-04-01T00:30:00Z"],"timezone":"Europe/London"}`)
	c.want(200, preview, `{"cron":"0 0 31 2 *"}`).has(`{"upcoming":[],"timezone":"Asia/Tokyo"}`)
	for count, want := range map[string]int{"null": 5, "0": 1, "-3": 1, "20": 20, "1000": 20} {
		same(t, "fires for a count of "+count, len(decode[wire.Upcoming](c.want(200, preview, `{"cron":"@daily","count":`+count+`}`)).Upcoming), want)
	}
	c.refused(400, "cron", preview, `{"cron":"0 25 * * *"}`)
	c.refused(400, "timezone", preview, `{"cron":"@daily","timezone":"Local"}`)
	c.refused(400, "timezone", preview, `{"cron":"@daily","timezone":""}`)
	c.want(200, preview, `{"cron":"@daily","timezone":null}`).has(`{"timezone":"Asia/Tokyo"}`)
	c.want(201, "POST "+schedules, draft("a")).has(`{"trigger":{"kind":"cron","cron":"0 0 1 1 * 2099","timezone":"Asia/Tokyo"}}`)
	c.want(201, "POST "+schedules, strings.Replace(draft("never"), "0 0 1 1 * 2099", "0 0 31 2 *", 1)).has(`{"next_due_at":null}`)
}

func TestPreviewAgreesWithTheCronVectors(t *testing.T) {
	c := start(t)
	for line := range strings.Lines(string(must(os.ReadFile("../../events/trigger/testdata/cron.jsonl")))) {
		vector := decode[struct {
			wire.CronPreview
			Upcoming []time.Time
			Invalid  bool
		}](answer{t: t, body: line})
		vector.Count = new(len(vector.Upcoming))
		body := string(must(json.Marshal(vector.CronPreview)))
		if vector.Invalid || trigger.CheckDialect(vector.Cron) != nil {
			c.want(400, "POST /projects/default/cron/preview", body)
		} else {
			same(t, body, decode[wire.Upcoming](c.want(200, "POST /projects/default/cron/preview", body)).Upcoming, vector.Upcoming)
		}
	}
}

func TestOnceFiresAndDisablesItself(t *testing.T) {
	c := start(t)
	once := strings.Replace(draft("a"), yearly, `"trigger":{"kind":"once","at":"2020-01-01T00:00:00Z"}`, 1)
	c.want(201, "POST "+schedules, once)
	first := c.until(schedules+"/a", `"enabled":false`).has(`{"next_due_at":null}`).text("last_run_id")
	c.want(200, "PUT "+schedules+"/a", once).has(`{"enabled":false,"last_run_id":"` + first + `"}`)
	c.want(200, "POST "+schedules+"/a/resume")
	c.until(schedules+"/a/runs", `},{"id"`)
}

func TestSchedulesArePagedAndFiltered(t *testing.T) {
	c := start(t)
	names := []string{"a", "b", "b-1", "b_2", "bz", "c"}
	for i, name := range names {
		c.want(201, "POST "+schedules, draft(name, fmt.Sprint(`"enabled":`, i%2 == 0)))
	}
	same(t, "a limit of zero", c.want(200, "GET "+schedules+"?limit=0").column("name"), names[:1])
	same(t, "cursor of an exactly full list", c.want(200, "GET "+schedules+"?limit=6").Header.Get(wire.NextCursorHeader), "")
	for query, want := range map[string][]string{
		"": names, "prefix=b": names[1:5], "prefix=b-1": {"b-1"}, "prefix=d": nil, "search=IDLE": names, "search=_": {"b_2"},
		"enabled=false": {"b", "b_2", "c"}, "enabled=true&prefix=b": {"b-1", "bz"}, "troubled": nil,
	} {
		same(t, query, c.walk(schedules+"?limit=2&"+query, "name"), want)
	}
}

func TestConcurrentEditsAreAllKept(t *testing.T) {
	c := start(t)
	c.want(201, "POST "+schedules, draft("a", `"on_overlap":"queue","queue_cap":4,"jitter_secs":5,"locks":["db"]`))
	api := c.client()
	var editors sync.WaitGroup
	for range 6 {
		editors.Go(func() {
			if _, err := api.EditSchedule(t.Context(), "default", "a", func(d *events.ScheduleDraft) error { *d.MaxAttempts++; return nil }); err != nil {
				t.Error(err)
			}
		})
	}
	editors.Wait()
	c.want(200, "GET "+schedules+"/a").has(`{"max_attempts":7,"on_overlap":"queue","queue_cap":4,"jitter_secs":5,"locks":["db"]}`)

	paused := false
	must(api.EditSchedule(t.Context(), "default", "a", func(d *events.ScheduleDraft) error {
		d.Description = "edited"
		if !paused {
			paused = c.want(200, "POST "+schedules+"/a/pause").StatusCode == 200
		}
		return nil
	}))
	c.want(200, "GET "+schedules+"/a").has(`{"enabled":false,"description":"edited"}`)
}

func TestBackfill(t *testing.T) {
	c := start(t)
	c.want(201, "POST "+schedules, strings.Replace(draft("a", `"enabled":false`), "0 0 1 1 * 2099", "@daily", 1))
	api, from := c.client(), time.Date(2020, 1, 1, 0, 0, 0, 0, time.UTC)
	asked := wire.Backfill{From: from, To: from.AddDate(0, 0, 1), Preview: true}
	same(t, "preview", must(api.Backfill(t.Context(), "default", "a", asked)), wire.Backfilled{Due: []time.Time{from, asked.To}, Runs: []events.RunID{}})
	same(t, "runs after a preview", c.want(200, "GET "+runs).body, "[]\n")
	c.refused(400, "to", "POST "+schedules+"/a/backfill", `{"from":"2020-01-01T00:00:00Z","to":"2020-01-05T00:00:00Z","max_runs":2}`)
	asked.Preview = false
	done := must(api.Backfill(t.Context(), "default", "a", asked))
	c.want(200, "GET "+runs+"/"+string(done.Runs[1])).has(`{"cause":"backfill","due_at":"2020-01-02T00:00:00Z"}`)
}
