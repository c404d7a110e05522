package main

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"regexp"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

func succeed(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// awaitOutput runs belfry until its output matches.
func awaitOutput(t *testing.T, site *harness.Site, pattern string, args ...string) {
	t.Helper()
	harness.Eventually(t, func() error {
		output, err := site.Try("belfry", args...)
		if err == nil && !regexp.MustCompile("(?m)"+pattern).MatchString(output) {
			err = fmt.Errorf("belfry %v does not show %s:\n%s", args, pattern, output)
		}
		return err
	})
}

// watchOutput starts a program that keeps running, and returns a function that reads on to a line that matches.
func watchOutput(t *testing.T, site *harness.Site, program string, args ...string) func(pattern string) string {
	ctx, cancel := context.WithTimeout(t.Context(), 2*harness.Timeout)
	cmd := site.Command(ctx, program, args...)
	output, err := cmd.StdoutPipe()
	cmd.Stderr = cmd.Stdout
	succeed(t, err)
	succeed(t, cmd.Start())
	t.Cleanup(func() {
		cancel()
		_ = cmd.Wait()
	})
	lines := bufio.NewScanner(output)
	return func(pattern string) string {
		t.Helper()
		var passed strings.Builder
		for want := regexp.MustCompile(pattern); lines.Scan(); {
			if want.MatchString(lines.Text()) {
				return lines.Text()
			}
			fmt.Fprintln(&passed, lines.Text())
		}
		t.Fatalf("%s never wrote %s:\n%s", program, pattern, &passed)
		return ""
	}
}

func TestTheFirstExampleFiresAndSurvivesAKill(t *testing.T) {
	t.Parallel()
	const create = "belfry schedule create hello --every 10s -- date"
	site := harness.NewSite(t)
	dev := site.Dev()
	harness.Eventually(t, func() error {
		if !strings.Contains(dev.Log(), create) {
			return fmt.Errorf("belfry dev does not suggest the example:\n%s", dev.Log())
		}
		return nil
	})
	site.Run("sh", "-c", create)
	followed := watchOutput(t, site, "belfry", "logs", "-f")
	const dated = `^hello \w{8} \| \w{3} \w{3} +\d+ [\d:]{8} UTC \d{4}$`
	first := strings.Fields(followed(dated))[1]
	awaitOutput(t, site, first+" +hello +succeeded", "runs")

	dev.Kill()
	site.Restart(dev.Process)
	if second := strings.Fields(followed(dated))[1]; second == first {
		t.Errorf("run %s was shown twice", first)
	}
	awaitOutput(t, site, `(?s)hello +succeeded.*`+first+" +hello +succeeded", "runs")
	awaitOutput(t, site, `UTC \d{4}$`, "logs", first)
}

func TestTheNATSCommandLineShowsEvents(t *testing.T) {
	t.Parallel()
	nats, err := exec.LookPath("nats")
	if err != nil {
		t.Skip("the nats command is not on PATH; go install github.com/nats-io/natscli/nats@v0.5.0")
	}
	site := harness.NewSite(t)
	dev := site.Dev()
	token := strings.TrimSpace(site.Run("belfry", "token", "create", "watcher", "--role", "viewer"))
	heard := watchOutput(t, site, nats, "--server", dev.NATS, "--token", token, "sub", "belfry.events.default.>")
	heard("Subscribing on")
	site.Run("belfry", "schedule", "create", "hello", "--every", "10s", "--", "date")
	// The command says that it is subscribing before it has, so the first run may go unheard; the next tick will not.
	site.Run("belfry", "schedule", "trigger", "hello")
	heard(`Received on "belfry\.events\.default\.run\.finished"`)
	heard(`"schedule":"hello".*"status":"succeeded"`)
}

func TestAKillAmidAThousandFiresMissesAndRepeatsNone(t *testing.T) {
	t.Parallel()
	const fires = 1000
	for name, c := range map[string]struct{ workers, killAt int }{
		"while most wait for room": {100, 300},
		"at the first arrival":     {fires, 1},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			site := harness.NewSite(t)
			server := site.Server()
			var mu sync.Mutex
			calls, killed := map[events.ScheduleName]int{}, make(chan struct{})
			kill := sync.OnceFunc(func() {
				server.Kill()
				close(killed)
			})
			receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
				var fire struct{ Schedule events.ScheduleName }
				body, _ := io.ReadAll(r.Body)
				_ = json.Unmarshal(body, &fire)
				mu.Lock()
				defer mu.Unlock()
				// No call is answered until the server is dead, so it dies with work in flight.
				calls[fire.Schedule]++
				if len(calls) == c.killAt {
					kill()
				}
			}))
			t.Cleanup(receiver.Close)
			site.Host(server, "h1", fmt.Sprintf("id: h1\nmax_workers: %d\nprofiles: {fire: {http: {url: %q}}}", c.workers, receiver.URL))

			changes, due := make([]events.Change, fires), time.Now().Add(time.Second)
			for i := range changes {
				item := events.Item{Schedule: &events.ScheduleDraft{
					Name: events.ScheduleName(fmt.Sprint("s", i)), Trigger: trigger.Trigger{Kind: trigger.Once, At: due},
					Target: events.Target{Kind: events.TargetProfile, Name: "fire"}, Inputs: events.EmptyObject,
				}}
				changes[i] = events.Change{ItemKey: item.Key(), Save: &item}
			}
			if err := server.API.Push(t.Context(), events.DefaultProject, changes); !wire.Is(err, wire.OutcomeUnknown) {
				succeed(t, err)
			}
			select {
			case <-killed:
			case <-time.After(harness.Timeout):
				t.Fatal("too few calls arrived")
			}
			site.Restart(server.Process)

			harness.Eventually(t, func() error {
				var runs []wire.Run
				succeed(t, json.Unmarshal([]byte(site.Run("belfry", "runs", "--json", "--limit", "0")), &runs))
				for _, run := range runs {
					if run.Status != events.Succeeded {
						return fmt.Errorf("%s is %s, %s: %s", run.Schedule, run.Status, run.Phase, run.Message)
					}
				}
				if len(runs) != fires {
					return fmt.Errorf("there are %d runs", len(runs))
				}
				return nil
			})
			site.Run("belfry", "audit", "verify")
			mu.Lock()
			defer mu.Unlock()
			for _, change := range changes {
				if n := calls[events.ScheduleName(change.Name)]; n != 1 {
					t.Errorf("%s was called %d times", change.Name, n)
				}
			}
		})
	}
}

func TestConcurrentUpdatesAreAllKept(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	site.Server()
	site.Run("belfry", "schedule", "create", "shared", "--every", "1h", "--profile", "p")
	var editors sync.WaitGroup
	for i := range 7 {
		args := []string{"schedule", "update", "shared", "--input", fmt.Sprintf("k%d=v", i)}
		if i == 3 {
			args = []string{"schedule", "pause", "shared"}
		}
		editors.Go(func() {
			if _, err := site.Try("belfry", args...); err != nil {
				t.Error(err)
			}
		})
	}
	editors.Wait()
	shown := site.Run("belfry", "schedule", "show", "shared")
	if !strings.Contains(shown, `{"k0":"v","k1":"v","k2":"v","k4":"v","k5":"v","k6":"v"}`) || !strings.Contains(shown, "paused") {
		t.Errorf("an edit was lost:\n%s", shown)
	}
}
