package metrics_test

import (
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus/testutil/promlint"
	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/metrics"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T) (*servertest.Server, *client.Client) {
	t.Parallel()
	server := servertest.Start(t)
	api := must(client.New(client.Config{URL: server.URL, Token: server.Token}))
	t.Cleanup(api.Close)
	return server, api
}

// scrape returns the metrics once they have each of the lines.
func scrape(t *testing.T, server *servertest.Server, token string, lines ...string) string {
	t.Helper()
	request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, server.URL+"/metrics", nil))
	request.Close = true
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(10 * time.Millisecond) {
		response := must(http.DefaultClient.Do(request))
		text := string(must(io.ReadAll(response.Body)))
		response.Body.Close()
		missing := slices.DeleteFunc(slices.Clone(lines), func(line string) bool { return strings.Contains(text, "\n"+line+"\n") })
		if len(missing) == 0 {
			return text
		}
		if time.Now().After(deadline) {
			t.Fatalf("no %q in\n%s", missing, text)
		}
	}
}

// dueNow is a schedule that fires at once, and that no host can run.
func dueNow(name string, options events.Options) events.ScheduleDraft {
	return events.ScheduleDraft{
		Name: events.ScheduleName(name), Trigger: trigger.Trigger{Kind: trigger.Once, At: time.Now().Add(-10 * time.Minute)},
		Target: events.Target{Kind: events.TargetProfile, Name: "work"}, Inputs: events.EmptyObject, Options: options,
	}
}

func TestMetricsCountWhatHappensAndAreDocumented(t *testing.T) {
	server, api := start(t)
	scrape(t, server, server.Token, `belfry_runs_finished_total{project="default",status="failed"} 0`, "belfry_leader 1", "belfry_ready 1")
	must(api.CreateSchedule(t.Context(), "default", dueNow("skips", events.Options{ExpectSuccessWithinSecs: 1})))
	must(api.CreateSchedule(t.Context(), "default", dueNow("fails", events.Options{Execution: events.Execution{RunOn: "own", RunOnFallback: "none"}})))
	text := scrape(t, server, server.Token,
		`belfry_schedules{project="default"} 2`,
		`belfry_runs_finished_total{project="default",status="failed"} 1`,
		`belfry_runs_unsuccessful_total{project="default",reason="no_host",status="failed"} 1`,
		`belfry_runs_unsuccessful_total{project="default",reason="no_machine",status="skipped"} 1`,
		`belfry_fire_lateness_seconds_count{project="default"} 0`, // No work started.
		`belfry_last_success_timestamp_seconds{project="default"} 0`,
		`belfry_schedule_last_success_timestamp_seconds{project="default",schedule="skips"} 0`,
		`belfry_schedule_overdue{project="default",schedule="skips"} 1`,
		`belfry_alerts_raised_total{kind="overdue",project="default"} 1`,
	)
	if strings.Contains(text, `belfry_last_failure_timestamp_seconds{project="default"} 0`) {
		t.Error("the failure has no time")
	}
	for _, problem := range must(promlint.New(strings.NewReader(text)).Lint()) {
		t.Errorf("%s: %s", problem.Metric, problem.Text)
	}

	names := func(text, pattern string) (found []string) {
		for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
			found = append(found, match[1])
		}
		slices.Sort(found)
		return found
	}
	served := names(text, `# TYPE (belfry_\w+)`)
	if documented := names(string(must(os.ReadFile("../../docs/metrics.md"))), "(?m)^\\| `(belfry_\\w+)`"); !slices.Equal(served, documented) {
		t.Errorf("served %v\ndocumented %v", served, documented)
	}
	for _, used := range names(string(must(os.ReadFile("../../docs/prometheus-rules.yaml"))), `(belfry_\w+)`) {
		if !strings.Contains(text, "\n"+used) {
			t.Errorf("an alert rule uses %s, which is not served", used)
		}
	}
}

func TestAlertRules(t *testing.T) {
	t.Parallel()
	if _, err := exec.LookPath("promtool"); err != nil {
		t.Skip("promtool is not installed; .ci/run installs it")
	}
	if output, err := exec.Command("promtool", "test", "rules", "testdata/rules_test.yaml").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	cases := string(must(os.ReadFile("testdata/rules_test.yaml")))
	for _, rule := range regexp.MustCompile(`alert: (\w+)`).FindAllStringSubmatch(string(must(os.ReadFile("../../docs/prometheus-rules.yaml"))), -1) {
		if !strings.Contains(cases, `alertname="`+rule[1]+`"`) {
			t.Errorf("no case makes %s fire", rule[1])
		}
	}
}

// The first round after an outage records what was missed, before anything can scrape.
func TestFirstScrapeAfterAnOutageHasWhatWasMissed(t *testing.T) {
	server, api := start(t)
	draft := dueNow("tick", events.Options{})
	draft.Trigger = trigger.Trigger{Kind: trigger.Interval, EverySecs: 600}
	must(api.CreateSchedule(t.Context(), "default", draft))
	if err := server.Stop(); err != nil {
		t.Fatal(err)
	}
	server.Config.HTTP, server.Config.NATS, server.Config.Clock = "127.0.0.1:0", "127.0.0.1:0", laterClock{by: 65 * time.Minute}
	server = servertest.StartWith(t, server.Config)
	text := scrape(t, server, server.Token, `belfry_occurrences_missed_total{project="default"} 5`)
	if strings.Contains(text, `belfry_last_missed_timestamp_seconds{project="default"} 0`) {
		t.Error("what was missed has no time")
	}
}

func TestEachTokenSeesItsOwn(t *testing.T) {
	server, api := start(t)
	must(api.CreateProject(t.Context(), "hidden"))
	must(api.CreateSchedule(t.Context(), "hidden", dueNow("a", events.Options{ExpectSuccessWithinSecs: 3600})))
	scrape(t, server, server.Token, `belfry_runs_finished_total{project="hidden",status="skipped"} 1`)
	viewer := must(api.CreateToken(t.Context(), "default", wire.NewToken{Name: "prometheus", Role: events.RoleViewer})).Secret
	if text := scrape(t, server, viewer, `belfry_schedules{project="default"} 0`); strings.Contains(text, "hidden") || strings.Contains(text, "go_memstats") {
		t.Errorf("a viewer sees\n%s", text)
	}
	if text := scrape(t, server, "", "belfry_ready 1"); strings.Contains(text, "project=") || strings.Contains(text, "version=") {
		t.Errorf("a stranger sees\n%s", text)
	}
	if text := scrape(t, server, "wrong"); !strings.Contains(text, `"status":401`) {
		t.Errorf("a wrong token gets\n%s", text)
	}
}

func TestSeriesAreBoundedAndSurviveARestart(t *testing.T) {
	server, api := start(t)
	const count = metrics.MaxWatched + 20
	var creates errgroup.Group
	creates.SetLimit(16)
	for i := range count {
		creates.Go(func() error {
			_, err := api.CreateSchedule(t.Context(), "default", dueNow(fmt.Sprint("s", i), events.Options{ExpectSuccessWithinSecs: 3600}))
			return err
		})
	}
	if err := creates.Wait(); err != nil {
		t.Fatal(err)
	}
	check := func(server *servertest.Server, lines ...string) {
		t.Helper()
		if text := scrape(t, server, server.Token, lines...); strings.Count(text, `schedule="`) != 2*metrics.MaxWatched {
			t.Errorf("%d series name a schedule", strings.Count(text, `schedule="`))
		}
	}
	check(server, fmt.Sprint(`belfry_runs_finished_total{project="default",status="skipped"} `, count))
	if err := server.Stop(); err != nil {
		t.Fatal(err)
	}
	server.Config.HTTP, server.Config.NATS = "127.0.0.1:0", "127.0.0.1:0"
	check(servertest.StartWith(t, server.Config))
}

// laterClock runs ahead of the system's.
type laterClock struct{ by time.Duration }

var testsBegan = time.Now()

func (c laterClock) Now() time.Time        { return time.Now().Add(c.by).UTC() }
func (c laterClock) Uptime() time.Duration { return time.Since(testsBegan) }
