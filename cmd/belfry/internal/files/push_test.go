package files

import (
	"fmt"
	"maps"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

const nightly = "trigger: {kind: cron, cron: '0 2 * * *'}\ntarget: {kind: script, name: db/dump}\n"

var small = files{"schedules/nightly.yaml": nightly, "scripts/db/dump": "#!/bin/sh\necho one\n"}

// everything sets each field that a file can hold.
var everything = files{
	"settings.yaml": `autonomy: {concurrency: 3, parked_concurrency: 0, no_host_ttl_hours: 0.5, claim_ttl_minutes: 2}
alerts: [{profile: page, on: [Failure, overdue]}, {webhook: slack}]
locks: {db: 2}`,
	"scripts/db/dump":      "#!/bin/sh\nprintf 'a\r\n<b>'",
	"scripts/db/README.md": "echo a script, whatever its name",
	"workflows/db/cycle.json": `{"steps": [{"id": "a", "script": "db/dump"}, {"id": "b", "needs": ["a"], "crew": "team", "repo": "acme/api",
		"runOn": "label:zone=eu", "runOnFallback": "any", "each_host": {"max_parallel": 2}, "timeout_secs": 5, "locks": ["db"]}, {"id": "c", "profile": "x:y"}]}`,
	"endpoints/cycle.yaml": "{method: post, path: /db/Cycle.v1, target: {kind: workflow, name: db/cycle}, roles: [scheduler], published: true}",
	"endpoints/root.yaml":  "{method: GET, path: /, target: {kind: script, name: db/dump}}",
	"schedules/team/all.yml": `trigger: {kind: cron, cron: "*/5 * * * *", timezone: asia/tokyo, repeat_hour: true}
target: {kind: endpoint, method: POST, path: /db/Cycle.v1}
inputs: {z: [1.50, null, "<&>\u2028", "007"], a: {big: 12345678901234567890, "": {}}}
enabled: false
on_overlap: Queue
queue_cap: 4
max_attempts: 3
retry_backoff_secs: 5
catch_up: true
description: "two\nlines"
repo: acme/api
runOn: host:db1
runOnFallback: none
each_host: {}
timeout_secs: 60
max_wait_secs: 30
locks: [db, a]
secrets: [DB_PASSWORD]
retry_lost: true
retry_backoff: exponential
no_retry_exit_codes: [3, 2]
pause_after_failures: 2
max_runs_per_day: 9
expect_success_within_secs: 3600
expect_duration_secs: 600
labels: {team: data, critical: ""}
jitter_secs: 10
blackouts: [{date: 2027-12-25}, {cron: "0 0 * * 6", duration_secs: 60}, {from: 2027-02-01T00:00:00+01:00, to: 2027-02-02T00:00:00Z}]
start_at: 2027-01-05T00:00:00.5Z
end_at: 2030-01-01T00:00:00Z
catch_up_window_secs: 100`,
}

func TestPullThenPushChangesNothing(t *testing.T) {
	s, pulled := newServer(t), t.TempDir()
	written := everything.into(t, t.TempDir())
	s.push(written, PlanOptions{})
	s.pull(pulled, PullOptions{})
	s.recordsNothing(func() {
		expect(t, s.push(pulled, PlanOptions{Prune: true, Publish: true}), "No changes: 7 unchanged.")
		expect(t, s.push(written, PlanOptions{Prune: true, Publish: true}), "No changes: 7 unchanged.")
	})
	s.pull(written, PullOptions{})
	if !maps.Equal(filesIn(t, written), everything) {
		t.Error("pull rewrote files that already said the same")
	}

	other := newServer(t)
	other.push(pulled, PlanOptions{})
	if !reflect.DeepEqual(other.export().Items, s.export().Items) {
		t.Error("the pulled files lost something")
	}
	options := reflect.ValueOf(s.project().Schedule("all").Spec().Options)
	for _, field := range reflect.VisibleFields(options.Type()) {
		if options.FieldByIndex(field.Index).IsZero() {
			t.Errorf("this test does not cover %s", field.Name)
		}
	}
}

func TestPlanShowsFieldsTimesAndHosts(t *testing.T) {
	s, dir := newServer(t), small.into(t, t.TempDir())
	s.push(dir, PlanOptions{})
	files{
		"scripts/db/dump":        "#!/bin/sh\necho \x1b[2Jtwo\n",
		"schedules/nightly.yaml": strings.Replace(nightly, "0 2", "0 3", 1) + "inputs: {full: true}",
		"schedules/late.yaml":    "trigger: {kind: once, at: 2020-01-01T00:00:00Z}\ntarget: {kind: profile, name: ping}",
	}.into(t, dir)
	s.recordsNothing(func() {
		plan, err := s.plan(dir, PlanOptions{})
		must(t, err)
		want := `~ script db/dump
    @@ -1,2 +1,2 @@
     #!/bin/sh
    -echo one
    +echo \x1b[2Jtwo
+ schedule late
    runs profile ping: once at 2020-01-01T00:00:00Z
    next: at once, as its time has passed
    no host can run it now: no machine that serves project default can run profile ping (runOn any)
~ schedule nightly
    inputs.full: (none) -> true
    trigger.cron: "0 2 * * *" -> "0 3 * * *"
    next: 2027-01-05 03:00:00 GMT, 2027-01-06 03:00:00 GMT, 2027-01-07 03:00:00 GMT
    no host can run it now: no machine that serves project default can run scripts (runOn any)
Plan ` + string(plan.ID) + ": 1 to create, 2 to update, 0 unchanged.\n"
		if got := plan.Text(false); got != want {
			t.Errorf("got:\n%s", got)
		}
	})
}

func TestPlannedTimesAreThoseThatFollow(t *testing.T) {
	s, dir := newServer(t), t.TempDir()
	rapid.Check(t, func(rt *rapid.T) {
		file := "target: {kind: profile, name: ping}\n"
		for _, choices := range [][]string{
			{"trigger: {kind: interval, every_secs: 70}", "trigger: {kind: cron, cron: '*/7 * * * *'}", "trigger: {kind: once, at: 2027-01-04T13:00:00Z}"},
			{"", "", "enabled: false"}, {"", "", "start_at: 2027-01-04T14:00:00Z"}, {"", "end_at: 2027-01-04T15:00:00Z"}, {"", "max_attempts: 2"},
		} {
			file += rapid.SampledFrom(choices).Draw(rt, "line") + "\n"
		}
		files{"schedules/a.yaml": file}.into(t, dir)
		s.round(time.Duration(rapid.IntRange(1, 200).Draw(rt, "wait"))*time.Second, func() {})
		plan, err := s.plan(dir, PlanOptions{})
		must(t, err)
		s.now = s.now.Add(-time.Second) // The push happens at the instant of the plan.
		must(t, plan.Apply(t.Context()))
		for _, change := range plan.Changes {
			schedule, planned := s.project().Schedule("a"), append(change.Next, time.Time{})[0]
			if schedule.Enabled() && !planned.Equal(schedule.NextDue) {
				rt.Fatalf("planned %v, but it is due at %v", planned, schedule.NextDue)
			}
		}
	})
}

func TestPlannedTimesLeaveOutBlackouts(t *testing.T) {
	s, dir := newServer(t), t.TempDir()
	for blackout, want := range map[string]string{
		"{from: 2027-01-04T13:00:10Z, to: 2027-03-01T00:00:00Z}": "next: 2027-01-04 13:00:00 UTC, 2027-03-01 00:00:00 UTC, 2027-03-01 00:00:10 UTC",
		"{cron: '0 * * * *', duration_secs: 3600}":               "next: none in sight, because of its blackouts",
	} {
		files{"schedules/a.yaml": "target: {kind: profile, name: ping}\ntrigger: {kind: interval, every_secs: 10}\n" +
			"start_at: 2027-01-04T13:00:00Z\nblackouts: [" + blackout + "]\n"}.into(t, dir)
		plan, err := s.plan(dir, PlanOptions{})
		must(t, err)
		expect(t, plan.Text(false), want)
	}
}

func TestPushIsAllOrNothing(t *testing.T) {
	s, dir := newServer(t), small.into(t, t.TempDir())
	files{"schedules/zz.yaml": strings.Replace(nightly, "db/dump", "db/gone", 1)}.into(t, dir)
	s.recordsNothing(func() {
		_, err := s.plan(dir, PlanOptions{})
		expect(t, err, "zz.yaml:2: target: project default has no script db/gone")
	})
}

func TestPushRefusesToOverwriteAnEditMadeSinceThePlan(t *testing.T) {
	ref := decide.ScheduleRef{Project: events.DefaultProject, Name: "nightly"}
	for happened, edit := range map[string]func(*server) error{
		"changed": func(s *server) error {
			draft := s.project().Schedule("nightly").Spec().Draft()
			draft.Enabled = new(false)
			return do(s, decide.ReplaceSchedule{ScheduleRef: ref, Draft: draft})
		},
		"deleted": func(s *server) error { return do(s, decide.DeleteSchedule{ScheduleRef: ref}) },
		"created": func(s *server) error {
			return do(s, decide.SaveScript{Project: events.DefaultProject, Name: "db/new", Source: "theirs"})
		},
	} {
		s, dir := newServer(t), small.into(t, t.TempDir())
		s.push(dir, PlanOptions{})
		files{"schedules/nightly.yaml": nightly + "max_attempts: 2", "scripts/db/new": "mine"}.into(t, dir)
		plan, err := s.plan(dir, PlanOptions{})
		must(t, err)
		must(t, edit(s))
		s.recordsNothing(func() { expect(t, plan.Apply(t.Context()), "it was "+happened+" on the server", "none of the push") })
		again, err := s.plan(dir, PlanOptions{})
		must(t, err)
		if again.ID == plan.ID {
			t.Errorf("%s: the plan kept its id", happened)
		}
		if happened == "changed" {
			expect(t, again.Text(true), "enabled: false -> true", "replaces an edit made on the server")
		}
	}
}

func TestOnlyPruneDeletes(t *testing.T) {
	s, dir := newServer(t), small.into(t, t.TempDir())
	s.push(dir, PlanOptions{})
	files{"scripts/db/dump": ""}.into(t, dir)
	s.recordsNothing(func() {
		expect(t, s.push(dir, PlanOptions{}), "script db/dump has no file, and stays")
		_, err := s.plan(dir, PlanOptions{Prune: true})
		expect(t, err, "script db/dump: cannot be deleted while schedule nightly uses it")
		_, err = s.plan(t.TempDir(), PlanOptions{Prune: true})
		expect(t, err, "give the directory that holds them")
	})
	files{"schedules/nightly.yaml": "", "scripts/db/other": "true"}.into(t, dir)
	expect(t, s.push(dir, PlanOptions{Prune: true}), "- schedule nightly", "- script db/dump")
	if p := s.project(); p.ScheduleCount() != 0 || len(p.Scripts) != 1 {
		t.Errorf("%d schedules and %d scripts remain", p.ScheduleCount(), len(p.Scripts))
	}
}

func TestAOnceThatFiredIsNotArmedAgain(t *testing.T) {
	const once = "trigger: {kind: once, at: 2027-01-04T13:00:00Z}\ntarget: {kind: profile, name: ping}\nenabled: true\n"
	s, dir := newServer(t), files{"schedules/once.yaml": once}.into(t, t.TempDir())
	s.push(dir, PlanOptions{})
	s.round(2*time.Hour, func() {})
	fired := s.project().Schedule("once").LastRun
	s.recordsNothing(func() { expect(t, s.push(dir, PlanOptions{}), "No changes") })

	files{"schedules/once.yaml": once + "description: edited"}.into(t, dir)
	expect(t, s.push(dir, PlanOptions{}), `description: (none) -> "edited"`, "next: never")
	s.round(time.Hour, func() {})
	if last := s.project().Schedule("once").LastRun; fired == "" || last != fired {
		t.Errorf("it fired as %q, then as %q", fired, last)
	}
	s.pull(dir, PullOptions{})
	expect(t, filesIn(t, dir)["schedules/once.yaml"], "enabled: false")

	// Someone moves it on, and then an old checkout is pushed.
	s.push(files{"schedules/once.yaml": strings.Replace(once, "T13", "T20", 1)}.into(t, dir), PlanOptions{})
	expect(t, s.push(files{"schedules/once.yaml": once}.into(t, dir), PlanOptions{}), "next: at once", "it already fired at 2027-01-04 13:00")
	if s.project().Schedule("once").LastRun == fired {
		t.Error("a new instant did not fire, as it does through PUT")
	}
}

func TestAPublicationStaysFrozenUntilAsked(t *testing.T) {
	s, dir := newServer(t), everything.into(t, t.TempDir())
	s.push(dir, PlanOptions{})
	published := func() string {
		return s.project().Endpoint(events.Route{Method: "POST", Path: "/db/Cycle.v1"}).Published.Plan.Scripts["db/dump"].Source
	}
	files{"scripts/db/dump": "second"}.into(t, dir)
	expect(t, s.push(dir, PlanOptions{}), "endpoint POST /db/Cycle.v1 keeps running its published copy")
	expect(t, published(), "printf")
	expect(t, s.push(dir, PlanOptions{Publish: true}), "^ endpoint POST /db/Cycle.v1", "1 to publish")
	expect(t, published(), "second")
	files{"scripts/db/dump": "third"}.into(t, dir)
	s.push(dir, PlanOptions{Publish: true})
	expect(t, published(), "third")
}

func TestMalformedChangesAreRefused(t *testing.T) {
	s := newServer(t)
	key := events.ItemKey{Kind: events.ItemScript, Name: "a/b"}
	script := &events.Item{Script: &events.ScriptItem{Name: "a/b", Source: "true"}}
	settings := s.export().Items[0]
	for want, changes := range map[string][]events.Change{
		"changed twice":          {{ItemKey: key, Save: script}, {ItemKey: key, Save: script}},
		"holds script a/b":       {{ItemKey: events.ItemKey{Kind: events.ItemSchedule, Name: "x"}, Save: script}},
		"limit of one push":      make([]events.Change, events.MaxPushChanges+1),
		"100001 blackouts":       {{Save: &events.Item{Schedule: &events.ScheduleDraft{Options: events.Options{Blackouts: make([]events.Window, events.MaxPushBlackouts+1)}}}}},
		"exactly one of":         {{ItemKey: key, Save: &events.Item{}}},
		"nothing here":           {{ItemKey: events.ItemKey{Kind: "other"}}},
		"settings: save: is req": {{ItemKey: settings.Key(), Was: settings.Version}},
	} {
		s.recordsNothing(func() { expect(t, s.Push(t.Context(), events.DefaultProject, changes), want) })
	}
}

func manySchedules(n int) files {
	many := files{"scripts/db/dump": "true"}
	for i := range n {
		many[fmt.Sprintf("schedules/s%d.yaml", i)] = strings.Replace(nightly, "0 2", fmt.Sprintf("%d %d", i%60, i%24), 1)
	}
	return many
}

func TestALongPlanCountsTheRestOfItsCreates(t *testing.T) {
	plan, err := newServer(t).plan(manySchedules(150).into(t, t.TempDir()), PlanOptions{})
	must(t, err)
	expect(t, plan.Text(false), "+ 51 more", "no host can run 51 of them now", "151 to create")
}

func BenchmarkPushOfTenThousand(b *testing.B) {
	dir := manySchedules(10000).into(b, b.TempDir())
	for b.Loop() {
		newServer(b).push(dir, PlanOptions{})
	}
}
