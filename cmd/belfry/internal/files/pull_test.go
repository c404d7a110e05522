package files

import (
	"maps"
	"strings"
	"testing"

	"github.com/belfry/belfry/events"
)

// twoCheckouts are in step with one server.
func twoCheckouts(t *testing.T) (s *server, mine, theirs string) {
	s, mine, theirs = newServer(t), small.into(t, t.TempDir()), small.into(t, t.TempDir())
	s.push(theirs, PlanOptions{})
	s.pull(mine, PullOptions{})
	return s, mine, theirs
}

func TestPullWritesEveryPolicy(t *testing.T) {
	s, _, _ := twoCheckouts(t)
	dir := t.TempDir() + "/new"
	s.pull(dir, PullOptions{})
	const want = `# yaml-language-server: $schema=../.belfry-schemas/schedule.json
name: nightly
trigger:
  kind: cron
  cron: "0 2 * * *"
  timezone: Europe/London
target:
  kind: script
  name: db/dump
inputs: {}
enabled: true
on_overlap: skip
max_attempts: 1
retry_backoff_secs: 60
catch_up: true
`
	if got := filesIn(t, dir)["schedules/nightly.yaml"]; got != want {
		t.Errorf("got:\n%s", got)
	}
}

func TestPullTakesTheServersEditAndKeepsComments(t *testing.T) {
	s, mine, theirs := twoCheckouts(t)
	files{"schedules/nightly.yaml": "# Why it exists\n" + nightly}.into(t, mine)
	s.push(files{"schedules/nightly.yaml": nightly + "max_attempts: 2"}.into(t, theirs), PlanOptions{})
	expect(t, s.pull(mine, PullOptions{}), "wrote schedules/nightly.yaml")
	expect(t, filesIn(t, mine)["schedules/nightly.yaml"], "# Why it exists\n", "max_attempts: 2")
}

func TestPullLosesNoLocalEdit(t *testing.T) {
	s, mine, theirs := twoCheckouts(t)
	files{"schedules/nightly.yaml": nightly + "max_attempts: 3", "scripts/db/dump": "mine", "scripts/db/new": "mine"}.into(t, mine)
	s.push(files{"scripts/db/dump": "theirs"}.into(t, theirs), PlanOptions{})
	before := filesIn(t, mine)
	for range 2 {
		expect(t, s.pull(mine, PullOptions{Prune: true}), "kept schedules/nightly.yaml: edited here", "kept scripts/db/new", "conflict in scripts/db/dump")
	}
	if !maps.Equal(filesIn(t, mine), before) {
		t.Error("pull changed a file that was edited here")
	}
	expect(t, s.pull(mine, PullOptions{Force: true, Prune: true}), "2 written, 1 removed")
	expect(t, s.push(mine, PlanOptions{Prune: true}), "No changes")
}

func TestWithNoRecordOfTheLastPullAnyDifferenceIsAConflict(t *testing.T) {
	s, _, _ := twoCheckouts(t)
	expect(t, s.pull(files{"scripts/db/dump": "mine"}.into(t, t.TempDir()), PullOptions{}), "conflict in scripts/db/dump")
}

func TestPullFromAnotherServerRemovesNothing(t *testing.T) {
	s, mine, _ := twoCheckouts(t)
	export := newServer(t).export()
	export.CreatedAt = s.now
	report, err := Pull(mine, export, s.now, PullOptions{Prune: true})
	must(t, err)
	expect(t, report.Text(), "0 removed")
}

func TestPullRemovesWhatTheServerDeletedOnlyWithPrune(t *testing.T) {
	s, mine, theirs := twoCheckouts(t)
	s.push(files{"schedules/nightly.yaml": ""}.into(t, theirs), PlanOptions{Prune: true})
	expect(t, s.pull(mine, PullOptions{}), "kept schedules/nightly.yaml: deleted on the server")
	expect(t, s.pull(mine, PullOptions{Prune: true}), "removed schedules/nightly.yaml")
}

func TestPullStopsAtAFileItCannotRead(t *testing.T) {
	s, mine, _ := twoCheckouts(t)
	files{"schedules/nightly.yaml": "trigger: [half typed"}.into(t, mine)
	_, err := Pull(mine, s.export(), s.now, PullOptions{})
	expect(t, err, "nightly.yaml:1")
	expect(t, s.pull(mine, PullOptions{Force: true}), "wrote schedules/nightly.yaml")
	expect(t, s.push(mine, PlanOptions{}), "No changes")
}

func TestPullRefusesWhatItDoesNotUnderstand(t *testing.T) {
	s, mine, _ := twoCheckouts(t)
	for _, spoil := range []func(*events.StoredItem){
		func(item *events.StoredItem) { item.Version = "of more fields" },
		func(item *events.StoredItem) { item.Script.Name = "../out"; item.Version = item.Item.Version() },
	} {
		export := s.export()
		spoil(&export.Items[1])
		_, err := Pull(mine, export, s.now, PullOptions{})
		expect(t, err, "use the server's version of belfry")
	}
	files{syncedFile: `{"format":2}`}.into(t, mine)
	_, err := Pull(mine, s.export(), s.now, PullOptions{})
	expect(t, err, "has format 2")
}

func TestEndpointsGetFilesOfTheirOwn(t *testing.T) {
	taken := map[string]bool{}
	for route := range strings.FieldsSeq("/ /a /A /a/b /a.b /a-b /a_b /a:b /a~") {
		path := strings.ToLower(pathFor(events.ItemKey{Kind: events.ItemEndpoint, Name: "GET " + route}))
		if taken[path] || ignored(events.ItemEndpoint, path) {
			t.Errorf("%s has the path %s", route, path)
		}
		taken[path] = true
	}
}
