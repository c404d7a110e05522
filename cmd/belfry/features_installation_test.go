package main

import (
	"bytes"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/cookiejar"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/cmd/belfry/internal/launch"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/trust"
)

const (
	// usualItems counts each of schedules, scripts, workflows, endpoints, tokens and open cards.
	usualItems = 1000
	// usualHosts counts each of hosts and host schedules. One host is connected.
	usualHosts = 100
	usualRuns  = 10_000
)

// installation is a server and a host that have been in use for a while.
type installation struct {
	*harness.Site
	server  *launch.Server
	browser *http.Client
	scale   int
	// receiver is the address that profiles and sinks call. It passes calls of /tell on to told.
	receiver string
	told     chan struct{}
	// b is the benchmark that is running.
	b *testing.B
	// run is the latest that the benchmark made.
	run        events.RunID
	names      int
	commandCPU time.Duration
	// untimedCPU is what the server spent while the timer was stopped.
	untimedCPU time.Duration
	// Rows share these, which are slow to make.
	flowRuns map[string]events.RunID
	pingKeys []string
	sinks    int
}

// mixedCron gives the nth of a mix of shapes and zones, from every minute to monthly.
func mixedCron(n int) (cron, zone string) {
	shapes := []string{
		"M H * * *", "M * * * *", "M H * * mon-fri", "M H D * *", "*/15 * * * *", "M H * * *", "M 9-17 * * 1-5",
		"M H,23 * * sun", "M */6 * * *", "M H D jan,jul *", "M H * * *", "*/5 8-18 * * *", "M H 1,15 * fri",
	}
	zones := []string{"UTC", "Europe/London", "America/New_York", "Asia/Kolkata", "Australia/Lord_Howe", "America/Santiago", "Asia/Tokyo"}
	cron = strings.NewReplacer("M", fmt.Sprint(n%60), "H", fmt.Sprint(n%23), "D", fmt.Sprint(1+n%28)).Replace(shapes[n%len(shapes)])
	if n%100 == 99 {
		cron = "* * * * *"
	}
	return cron, zones[n%len(zones)]
}

// install fills an installation for the benchmark that first needs it. It lasts as long as owner.
func install(owner, first *testing.B, scale int) *installation {
	site := harness.NewSite(owner)
	jar, _ := cookiejar.New(nil) // It fails only for bad options.
	site.Env = append(site.Env, "BELFRY_ALLOW_NETWORKS=loopback")
	i := &installation{Site: site, server: site.Server(tlsArgs()...), b: first, scale: scale, told: make(chan struct{}, usualRuns*scale), flowRuns: map[string]events.RunID{}}
	i.browser = &http.Client{Jar: jar, Transport: &http.Transport{TLSClientConfig: i.trust(), ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 32}}
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if strings.HasPrefix(r.URL.Path, "/tell") {
			i.told <- struct{}{}
		}
		if strings.HasSuffix(r.URL.Path, "/refuse") {
			http.Error(w, "the database is locked", http.StatusInternalServerError)
		}
		if r.URL.Path == "/answer" {
			_, _ = io.WriteString(w, `{"rows":12345,"path":"/srv/data/part.csv"}`)
		}
	}))
	owner.Cleanup(receiver.Close)
	i.receiver = receiver.URL
	site.Host(i.server, "worker", fmt.Sprintf(`{id: worker, max_workers: 256, max_output: 64MiB, allow_scripts: true, directories: [.],
  profiles: {ping: {http: {url: %[1]s}}, answer: {http: {url: %[1]s/answer}},
    tell: {http: {url: %[1]s/tell}}, refuse: {http: {url: %[1]s/refuse}}, tell-and-refuse: {http: {url: %[1]s/tell/refuse}},
    job: {command: [date]}, endless: {command: [tail, -f, /dev/null]}}}`, receiver.URL))
	i.request("POST", "/console/sign-in", "token="+i.server.Token)

	// Nothing is due while the benchmark runs, and nearly all of a day's forecast is.
	start := time.Now().Add(time.Hour).UTC().Format(time.RFC3339)
	// One push cannot hold them all.
	folders := []string{"jobs", "jobs-b", "jobs-c", "jobs-d"}
	for n := range usualItems * scale {
		folder := folders[n%len(folders)]
		cron, zone := mixedCron(n)
		target := []string{"profile, name: ping", fmt.Sprint("script, name: all/s", n), fmt.Sprint("workflow, name: all/w", n)}[n%3]
		i.write(fmt.Sprintf("%s/schedules/job-%d.yaml", folder, n), fmt.Sprintf(
			"trigger:\n  kind: cron\n  cron: %q\n  timezone: %s\ntarget: {kind: %s}\nstart_at: %s\ninputs:\n  customer: %d\nlabels: {team: t%d, tier: low}\n", cron, zone, target, start, n, n%20))
		i.write(fmt.Sprint(folder, "/scripts/all/s", n), fmt.Sprintf("#!/bin/sh\nset -eu\necho customer %d\n", n))
		i.write(fmt.Sprintf("%s/workflows/all/w%d.yaml", folder, n), fmt.Sprintf(
			"steps:\n  - {id: fetch, profile: answer}\n  - {id: load, needs: [fetch], script: all/s%d}\n", n))
		i.write(fmt.Sprintf("%s/endpoints/e%d.yaml", folder, n), fmt.Sprintf(
			"method: POST\npath: /hooks/%d\ntarget: {kind: script, name: all/s%[1]d}\nroles: [member]\npublished: true\n", n))
	}
	i.write("jobs/endpoints/ping.yaml", "method: POST\npath: /ping\ntarget: {kind: workflow, name: all/ping}\nroles: [member]\npublished: true\n")
	i.write("jobs/workflows/all/ping.yaml", "steps: [{id: ping, profile: ping}]\n")
	for _, folder := range folders {
		i.belfry("push %s", folder)
	}
	i.belfry("pull pulled")
	ctx, api := owner.Context(), i.server.API
	i.inParallel(usualItems*scale, func(n int) error {
		if _, err := api.CreateToken(ctx, events.DefaultProject, wire.NewToken{Name: events.Actor(fmt.Sprint("user ", n)), Role: events.RoleViewer}); err != nil {
			return err
		}
		_, err := api.AddCard(ctx, events.DefaultProject, events.CardSpec{Title: fmt.Sprint("Look into ticket ", n), Profile: "triage"})
		return err
	})
	i.inParallel(usualHosts*scale, func(n int) error {
		if _, err := api.JoinHost(ctx, wire.NewHost{ID: events.HostID(fmt.Sprint("host-", n))}); err != nil {
			return err
		}
		_, err := api.CreateHostSchedule(ctx, "worker", wire.NewHostSchedule{Profile: "job", Cron: fmt.Sprintf("%d %d 29 2 *", n%60, n/60), Dir: site.Dir})
		return err
	})
	i.belfry("schedule create busy --every 1m --disabled --profile ping --on-overlap parallel --label tier=high")
	for range usualRuns * scale / 1000 {
		i.await(i.backfill("busy", 1000), nil)
	}
	return i
}

func tlsArgs() []string {
	if *withTLS {
		return []string{"--tls", "on"}
	}
	return nil
}

// trust accepts the authority that the admin's token pins.
func (i *installation) trust() *tls.Config {
	_, pin := trust.SplitToken(i.server.Token)
	config, err := trust.Client(pin, "")
	i.must(err)
	return config
}

// untimed leaves some work out of a row's figures.
func (i *installation) untimed(work func()) {
	i.b.StopTimer()
	server, commands := i.serverCPU(), i.commandCPU
	work()
	i.settle()
	i.untimedCPU += i.serverCPU() - server
	i.commandCPU = commands
	i.b.StartTimer()
}

func (i *installation) must(err error) {
	i.b.Helper()
	if err != nil {
		i.b.Fatal(err)
	}
}

func (i *installation) inParallel(count int, work func(n int) error) {
	var group errgroup.Group
	group.SetLimit(32)
	for n := range count {
		group.Go(func() error { return work(n) })
	}
	i.must(group.Wait())
}

// freshName has not been given before.
func (i *installation) freshName() string {
	i.names++
	return fmt.Sprint("fresh-", i.names)
}

func (i *installation) freshProject() string {
	project := i.freshName()
	_, err := i.server.API.CreateProject(i.b.Context(), events.ProjectName(project))
	i.must(err)
	return project
}

func (i *installation) write(name, content string) {
	path := filepath.Join(i.Dir, name)
	i.must(os.MkdirAll(filepath.Dir(path), 0o777))
	i.must(os.WriteFile(path, []byte(content), 0o666))
}

// belfry runs a command whose arguments have no spaces, and discards what it prints.
func (i *installation) belfry(format string, args ...any) {
	i.b.Helper()
	var stderr bytes.Buffer
	cmd := i.Command(i.b.Context(), "belfry", strings.Fields(fmt.Sprintf(format, args...))...)
	cmd.Stdout, cmd.Stderr = io.Discard, &stderr
	if err := cmd.Run(); err != nil {
		i.b.Fatalf("%s: %v\n%.2000s", cmd, err, &stderr)
	}
	i.commandCPU += cmd.ProcessState.UserTime() + cmd.ProcessState.SystemTime()
}

// request suits both the API and the console.
func (i *installation) request(method, path, body string) {
	i.b.Helper()
	i.requestInto(io.Discard, method, path, body)
}

func (i *installation) requestInto(answer io.Writer, method, path, body string) {
	i.b.Helper()
	// The benchmark's context has ended by the time of its cleanups.
	request, err := http.NewRequest(method, i.server.URL+path, strings.NewReader(body))
	i.must(err)
	request.Header.Set("Authorization", "Bearer "+i.server.Token)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	response, err := i.browser.Do(request)
	i.must(err)
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices || method == "GET" && response.Request.URL.Path != request.URL.Path {
		text, _ := io.ReadAll(response.Body)
		i.b.Fatalf("%s ended at %s with %s: %.2000s", path, response.Request.URL, response.Status, text)
	}
	_, err = io.Copy(answer, response.Body)
	i.must(err)
}

// await waits for a run that must succeed.
func (i *installation) await(started wire.Started, err error) {
	i.b.Helper()
	i.must(err)
	run, err := i.server.API.AwaitRun(i.b.Context(), events.DefaultProject, started.Request)
	i.must(err)
	i.run = run.ID
	if run.Status != events.Succeeded {
		i.b.Fatalf("the run ended as %s: %s", run.Reason, run.Message)
	}
}

// backfill makes that many runs of a schedule that is due each minute, and returns the last.
func (i *installation) backfill(name events.ScheduleName, runs int) wire.Started {
	to := time.Now().Add(-time.Minute)
	made, err := i.server.API.Backfill(i.b.Context(), events.DefaultProject, name, wire.Backfill{From: to.Add(1 - time.Duration(runs)*time.Minute), To: to, MaxRuns: runs})
	i.must(err)
	return wire.Started{Request: made.Runs[runs-1]}
}

// settle waits for the feed and the history, so that one benchmark does not pay for what came before it.
func (i *installation) settle() {
	harness.Eventually(i.b, func() error {
		var metrics strings.Builder
		i.requestInto(&metrics, "GET", "/metrics", "")
		if lag := behind.FindString(metrics.String()); lag != "" {
			return errors.New(lag)
		}
		return nil
	})
}

var behind = regexp.MustCompile(`_lag_commits [1-9].*`)

// serverCPU moves in steps of 10 ms, and is zero where there is no /proc.
func (i *installation) serverCPU() time.Duration {
	process, err := procfs.NewProc(i.server.PID())
	if err != nil {
		return 0
	}
	stat, _ := process.Stat()
	return time.Duration(stat.CPUTime()*float64(time.Second)) - i.untimedCPU
}
