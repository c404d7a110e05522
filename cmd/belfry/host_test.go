package main

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/control"
)

// zoneWithMinuteAt is a zone file whose minutes begin when that instant does, so that a test need not wait for one.
func zoneWithMinuteAt(at time.Time) []byte {
	file := append([]byte("TZif"), make([]byte, 16)...)
	for _, field := range []int{0, 0, 0, 0, 1, 4, 60 - at.Second()} { // The counts of RFC 8536, then the one offset.
		file = binary.BigEndian.AppendUint32(file, uint32(field))
	}
	return append(file, "\x00\x00ODD\x00"...)
}

func TestAHostScheduleFiresOnceWithTheServerAndThenTheHostKilled(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	zone, ticks, data := filepath.Join(site.Dir, "zone"), filepath.Join(site.Dir, "ticks"), filepath.Join(site.Dir, "laptop")
	server := site.Server()
	site.Env = append(site.Env, "TZ="+zone)
	host := site.Host(server, "laptop", `{id: laptop, directories: [.], profiles: {backup: {command:
  [sh, -c, 'echo $BELFRY_RUN_ID >> ticks; echo began; until [ -e go ]; do sleep 0.02; done; echo ended']}}}`)
	created, err := server.API.CreateHostSchedule(t.Context(), "laptop", wire.NewHostSchedule{Profile: "backup", Cron: "* * * * *", Dir: site.Dir})
	succeed(t, err)
	harness.Eventually(t, func() error {
		if held, err := control.Host(data).Schedules(t.Context()); len(held) == 0 {
			return fmt.Errorf("the host lacks the schedule (%w)", err)
		}
		return nil
	})
	server.Kill()

	// A tick that comes before the daemon is up is missed, as it should be, and then there is another try.
	var tick time.Time
	harness.Eventually(t, func() error {
		fired, _ := os.ReadFile(ticks)
		if len(fired) > 0 {
			return nil
		} else if time.Since(tick) > 3*time.Second {
			host.Kill()
			tick = time.Now().Add(2 * time.Second)
			succeed(t, os.WriteFile(zone, zoneWithMinuteAt(tick), 0o600))
			succeed(t, host.Spawn())
		}
		return fmt.Errorf("nothing has fired")
	})
	host.Kill()
	succeed(t, host.Spawn())
	succeed(t, os.WriteFile(filepath.Join(site.Dir, "go"), nil, 0o600))
	site.Restart(server.Process)

	fired, _ := os.ReadFile(ticks)
	run := strings.Fields(string(fired))[0]
	harness.Eventually(t, func() error {
		seen, err := server.API.Run(t.Context(), events.DefaultProject, events.RunID(run))
		if logs, _ := site.Try("belfry", "logs", run); seen.Status != events.Succeeded || seen.HostSchedule != created.ID || logs != "began\nended\n" {
			return fmt.Errorf("the run is %+v with output %q (%w)", seen, logs, err)
		}
		return nil
	})
	fired, _ = os.ReadFile(ticks)
	if later := strings.Fields(string(fired))[1:]; slices.Contains(later, run) {
		t.Error("the tick fired twice")
	}
}

func TestTheExampleBoardWorkerDrainsTheBoard(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	worker, _ := filepath.Abs("../../docs/examples/board-worker.sh")
	server := site.Server()
	site.Host(server, "h", fmt.Sprintf(`{id: h, directories: [.], profiles: {count: {command: [sh, %q], board: true}},
  crews: {pair: {members: [{profile: count, replicas: 2}]}}}`, worker))
	for i := range 3 {
		site.Run("belfry", "card", "add", fmt.Sprint("card ", i))
	}
	if _, err := server.API.SaveWorkflow(t.Context(), events.DefaultProject, "ops/count", events.WorkflowSpec{Steps: []events.Step{{ID: "count", Crew: "pair"}}}); err != nil {
		t.Fatal(err)
	}
	if run := site.Run("belfry", "workflow", "run", "ops/count", "--wait", "--json"); !strings.Contains(run, `"words"`) {
		t.Errorf("the step has no output: %s", run)
	}
	await := func(want string, args ...string) {
		t.Helper()
		harness.Eventually(t, func() error {
			if got := site.Run("belfry", append(args, "--json")...); !strings.Contains(strings.Join(strings.Fields(got), ""), want) {
				return fmt.Errorf("belfry %v lacks %s: %s", args, want, got)
			}
			return nil
		})
	}
	await(`"workers":0`, "hosts", "show", "h")
	if cards := site.Run("belfry", "card", "list"); strings.Count(cards, " done ") != 4 {
		t.Errorf("not every card is done: %s", cards)
	}

	site.Run("belfry", "host-schedule", "create", "--host", "h", "--profile", "count", "--cron", "0 0 31 2 *", "--dir", site.Dir)
	site.Run("belfry", "card", "add", "one more")
	for _, outcome := range []string{"worked", "drained"} {
		site.Run("belfry", "host-schedule", "run", "h/count")
		await(`"last_outcome":"`+outcome+`"`, "host-schedule", "list")
	}
}

func TestASandboxKeepsItsTokenFromWorkAndExitsWhenStopped(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	succeed(t, os.WriteFile(filepath.Join(site.Dir, "sandbox.yaml"), []byte("profiles: {env: {command: [env]}}"), 0o600))
	// With TLS on, the launcher has to pass on the pin too.
	site.Host(site.Server("--tls", "on"), "base", "{id: base, profiles: {launch: {command: [belfry, host, launch, sandbox.yaml, --root, boxes], dir: .}}}")
	box := control.Host(filepath.Join(site.Dir, "boxes", "box", "data"))
	t.Cleanup(func() { _ = box.Kill(context.Background()) })
	site.Run("belfry", "sandbox", "create", "box", "--launcher", "launch", "--profile", "env")
	if output := site.Run("belfry", "run", "start", "--profile", "env", "-f"); !strings.Contains(output, "BELFRY_HOST=box") || strings.Contains(output, "TOKEN") {
		t.Errorf("the environment is %s", output)
	}
	site.Run("belfry", "sandbox", "stop", "box")
	harness.Eventually(t, func() error {
		if _, err := box.Status(t.Context()); !errors.Is(err, control.ErrNoDaemon) {
			return errors.New("the sandbox's host still runs")
		}
		return nil
	})
}

func TestAHungDaemonCanBeKilledByItsDirectory(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	host := site.Host(site.Server(), "h", "id: h")
	host.Signal(syscall.SIGSTOP)
	daemon := control.Host(filepath.Join(site.Dir, "h"))
	succeed(t, daemon.Kill(t.Context()))
	if _, err := daemon.Status(t.Context()); err == nil {
		t.Error("it still answers")
	}
}

func TestAfterARestoreTheHostReportsWhatItRan(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	site.Env = append(site.Env, "BELFRY_ADMIN_TOKEN="+events.NewTokenSecret())
	server := site.Server()
	site.Host(server, "h", "{id: h, profiles: {pay: {command: [sh, -c, 'echo paid >> payments'], dir: .}}}")
	site.Run("belfry", "firing", "hold")
	site.Run("belfry", "schedule", "create", "pay", "--at", time.Now().Add(-time.Second).Format(time.RFC3339), "--profile", "pay")
	site.Run("belfry", "backup", "before.backup")
	site.Run("belfry", "firing", "release")
	awaitOutput(t, site, "succeeded", "runs")
	server.Stop()

	succeed(t, os.Rename(server.Data, server.Data+".lost"))
	site.Run("belfry", "restore", "before.backup", "--data", server.Data)
	site.Restart(server.Process)
	// Without --force, a release is refused until the host has reported.
	harness.Eventually(t, func() error {
		_, err := site.Try("belfry", "firing", "release")
		return err
	})
	awaitOutput(t, site, string(events.SkipAlreadyStarted), "runs", "--json")
	if paid, _ := os.ReadFile(filepath.Join(site.Dir, "payments")); string(paid) != "paid\n" {
		t.Errorf("the payments are %q", paid)
	}
}

func TestACallIsInterruptedByACrashAndNotMadeAgain(t *testing.T) {
	t.Parallel()
	arrived := make(chan bool, 2)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.ReadAll(r.Body)
		arrived <- true
		<-r.Context().Done()
	}))
	t.Cleanup(receiver.Close)
	site := harness.NewSite(t)
	server := site.Server()
	host := site.Host(server, "h", fmt.Sprintf("{id: h, profiles: {pay: {http: {url: %q}}}}", receiver.URL))
	started, err := server.API.StartRun(t.Context(), events.DefaultProject, wire.NewRun{Target: events.Target{Kind: events.TargetProfile, Name: "pay"}})
	if err != nil {
		t.Fatal(err)
	}
	<-arrived
	host.Kill()
	site.Restart(host)
	if run, err := server.API.AwaitRun(t.Context(), events.DefaultProject, started.Request); run.Reason != events.Interrupted || len(arrived) > 0 {
		t.Errorf("the run ended as %q (%v), after %d more calls", run.Reason, err, len(arrived))
	}
}

// BenchmarkIdleHost reports what a connected daemon with 1,000 schedules takes while none is due.
func BenchmarkIdleHost(b *testing.B) {
	site := harness.NewSite(b)
	server := site.Server()
	host := site.Host(server, "h", "{id: h, directories: [.], profiles: {job: {command: [date]}}}")
	for i := range 1000 {
		cron := fmt.Sprintf("%d %d 29 2 *", i%60, i/60)
		if _, err := server.API.CreateHostSchedule(b.Context(), "h", wire.NewHostSchedule{Profile: "job", Cron: cron, Dir: site.Dir}); err != nil {
			b.Fatal(err)
		}
	}
	// sum adds up the number that follows a label in some of the daemon's files under /proc.
	sum := func(pattern, label string) (total float64) {
		files, _ := filepath.Glob(fmt.Sprintf("/proc/%d/%s", host.PID(), pattern))
		if len(files) == 0 {
			b.Skip("this needs /proc")
		}
		for _, file := range files {
			text, _ := os.ReadFile(file)
			_, rest, _ := strings.Cut(string(text), label)
			var number float64
			_, _ = fmt.Sscan(rest, &number)
			total += number
		}
		return total
	}
	time.Sleep(5 * time.Second)
	before := sum("task/*/schedstat", "")
	for b.Loop() {
		time.Sleep(10 * time.Second)
	}
	b.ReportMetric(100*(sum("task/*/schedstat", "")-before)/float64(b.Elapsed()), "%core")
	b.ReportMetric(sum("status", "VmRSS:")/1024, "MiB")
	b.ReportMetric(sum("status", "RssAnon:")/1024, "private-MiB")
}
