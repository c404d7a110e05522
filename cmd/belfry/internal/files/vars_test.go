package files

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/userfile"
)

func varsOf(t *testing.T, text string) userfile.Vars {
	vars, err := userfile.ParseVars("prod.yaml", []byte(text))
	must(t, err)
	return vars
}

const job = "target: {kind: profile, name: job}\n"

var templated = files{
	"scripts/db/dump": "echo ${vars.env}\n",
	"workflows/db/all.yaml": `x-text: &text echo ${vars.env}
steps: [{id: a, run: *text, inputs: {said: *text, kept: "$${vars.env}"}}]
`,
	"schedules/nightly.yaml": `trigger: {kind: cron, cron: "0 ${vars.hour} * * *"}
target: {kind: script, name: db/dump}
max_attempts: ${vars.hour}
inputs: {bucket: "dumps-${vars.env}/${vars.hour}", hour: "${vars.hour}", regions: "${vars.regions}"}
`,
}

func TestVariablesFillValuesAndNeverScripts(t *testing.T) {
	s, dir := newServer(t), templated.into(t, t.TempDir())
	prod := varsOf(t, "\ufeffenv: 'p: \"x\"'\r\nhour: 2\r\nregions: [eu, us]\r\n")
	s.push(dir, PlanOptions{Vars: prod})
	stored, _ := events.Marshal(s.export().Items)
	expect(t, string(stored), `"cron":"0 2 * * *"`, `"max_attempts":2`, `"bucket":"dumps-p: \"x\"/2","hour":2,"regions":["eu","us"]`,
		`"source":"echo ${vars.env}\n"`, `"run":"echo ${vars.env}"`, `"kept":"${vars.env}"`, `"said":"echo p: \"x\""`)

	// Text that looks like a variable survives a pull and a push.
	fresh := t.TempDir()
	s.pull(fresh, PullOptions{})
	s.recordsNothing(func() { s.push(fresh, PlanOptions{}) })

	files{"schedules/nightly.yaml": strings.Replace(filesIn(t, fresh)["schedules/nightly.yaml"], "0 2 ", "0 5 ", 1)}.into(t, fresh)
	s.push(fresh, PlanOptions{})
	expect(t, s.pull(dir, PullOptions{Vars: prod}), "conflict in schedules/nightly.yaml")
	expect(t, filesIn(t, dir)["schedules/nightly.yaml"], "${vars.hour}")
}

func TestAFaultWithAVariableHasItsLine(t *testing.T) {
	vars := varsOf(t, "hour: 2\nregions: [eu]\nbig: "+strings.Repeat("x", 1<<20))
	for value, want := range map[string]string{
		"${vars.huor}":                   `inputs.a: there is no variable "huor" in prod.yaml; did you mean "hour"?`,
		"in ${vars.regions}":             "must be the whole value",
		"${{ vars.hour }}":               "write ${vars.NAME}",
		"${vars.hour":                    "write ${vars.NAME}",
		strings.Repeat("${vars.big}", 5): "more than 4 MiB",
	} {
		dir := files{"schedules/a.yaml": "trigger: {kind: interval, every_secs: 60}\n" + job + fmt.Sprintf("inputs:\n  a: %q\n", value)}.into(t, t.TempDir())
		_, err := newServer(t).plan(dir, PlanOptions{Vars: vars})
		expect(t, err, "a.yaml:4: ", want)
	}
	_, err := newServer(t).plan(templated.into(t, t.TempDir()), PlanOptions{})
	expect(t, err, "nightly.yaml:1: trigger.cron: ${vars.hour} needs a value; give a file of them with --vars")
	for text, want := range map[string]string{"A=1\nB=2": ":1: expected names with values", "a: 1\nb:": ":2: b: has no value", "a: 1\na: 2": ":2: a: is already set", "a: ${vars.b}": "from another"} {
		_, err := userfile.ParseVars("prod.yaml", []byte(text))
		expect(t, err, want)
	}
}

func TestAPushRenamesASchedule(t *testing.T) {
	const hourly = "trigger: {kind: interval, every_secs: 3600}\n" + job
	follower := func(of string) string { return "trigger: {kind: after, schedule: " + of + "}\n" + job }
	s, dir := newServer(t), files{"schedules/a.yaml": hourly, "schedules/next.yaml": follower("a")}.into(t, t.TempDir())
	s.push(dir, PlanOptions{})
	was := s.project().Schedule("a").Copy()
	isKept := func(name events.ScheduleName) {
		t.Helper()
		if now := s.project().Schedule(name); now == nil || now.ID != was.ID || !now.NextDue.Equal(was.NextDue) || s.project().ScheduleCount() != 2 || len(s.project().Followers(name)) != 1 {
			t.Fatalf("%s is %+v", name, now)
		}
	}
	s.round(time.Minute, func() {})

	files{"schedules/a.yaml": "", "schedules/b.yaml": hourly + "renamed_from: a\nmax_attempts: 2\n"}.into(t, dir)
	_, err := s.plan(dir, PlanOptions{})
	expect(t, err, "next.yaml:1: trigger.schedule: this push renames a")
	files{"schedules/next.yaml": follower("b")}.into(t, dir)
	expect(t, s.push(dir, PlanOptions{}), "~ schedule b\n    is renamed from a", "max_attempts: 1 -> 2", "1 to rename")
	isKept("b")
	s.recordsNothing(func() { s.push(dir, PlanOptions{Prune: true}) })

	must(t, do(s, decide.PauseSchedule{ScheduleRef: decide.ScheduleRef{Project: events.DefaultProject, Name: "b"}}))
	files{"schedules/b.yaml": "", "schedules/c.yaml": hourly + "max_attempts: 2\n", "schedules/next.yaml": follower("c")}.into(t, dir)
	expect(t, s.push(dir, PlanOptions{Prune: true}), "is renamed from b", "schedule c stays paused")
	isKept("c")

	files{"schedules/c.yaml": "", "schedules/d.yaml": hourly + "renamed_from: c\n", "schedules/e.yaml": hourly + "renamed_from: c\n"}.into(t, dir)
	_, err = s.plan(dir, PlanOptions{})
	expect(t, err, "e.yaml:3: renamed_from: d is renamed from c too")
}
