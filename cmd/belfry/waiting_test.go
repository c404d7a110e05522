package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/control"
)

// showsTheRepository is a host's profile that proves where it ran.
const showsTheRepository = "profiles: {builder: {command: [git, log, --format=%s]}}\n"

func gitRepository(site *harness.Site) string {
	path := filepath.Join(site.Dir, "origin")
	site.Run("git", "init", "-q", path)
	site.Run("git", "-C", path, "-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-q", "--allow-empty", "-m", "the first commit")
	return path
}

func readJSON[T any](t *testing.T, site *harness.Site, args ...string) (value T) {
	t.Helper()
	succeed(t, json.Unmarshal([]byte(site.Run("belfry", append(args, "--json")...)), &value))
	return value
}

func startBuild(t *testing.T, site *harness.Site, flags ...string) string {
	site.Run("belfry", append([]string{"schedule", "create", "build", "--cron", "@yearly", "--profile", "builder", "--repo", "acme/api"}, flags...)...)
	return string(readJSON[wire.Started](t, site, "schedule", "trigger", "build").Request)
}

func TestAStepWaitsForAnOfflineHostAndStartsOnItsReturn(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	server := site.Server()
	laptop := site.Host(server, "laptop", fmt.Sprintf("id: laptop\nrepos: [{name: acme/api, path: %s}]\n%s", gitRepository(site), showsTheRepository))
	site.Host(server, "other", "id: other\n"+showsTheRepository)
	laptop.Stop()
	awaitOutput(t, site, "^laptop +offline", "hosts")

	id := startBuild(t, site)
	awaitOutput(t, site, `(?s)^main +waiting .*host_offline.*^laptop +offline.*^other +no_repo`, "run", "show", id)
	awaitOutput(t, site, "1 step waits for profile builder", "status")
	awaitOutput(t, site, "waiting .*host_offline", "card", "list")
	followed := watchOutput(t, site, "belfry", "logs", "-f", id)
	followed("is waiting")

	site.Restart(laptop)
	followed("^the first commit$")
	followed("succeeded on laptop")
	// Both times are the journal's, so a slow machine cannot come between them.
	run, host := readJSON[wire.Run](t, site, "run", "show", id), readJSON[wire.Host](t, site, "hosts", "show", "laptop")
	if gap := run.Steps[0].DispatchedAt.Sub(host.Since); gap < 0 || gap > time.Second {
		t.Errorf("the step was dispatched %s after the host returned", gap)
	}
}

func TestAStepRelaunchesItsKilledSandbox(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	server := site.Server()
	template, boxData := filepath.Join(site.Dir, "sandbox.yaml"), filepath.Join(site.Dir, "boxes", "box", "data")
	succeed(t, os.WriteFile(template, fmt.Appendf(nil, "repos: [{name: acme/api, url: %s}]\n%s", gitRepository(site), showsTheRepository), 0o600))
	// A sandbox outlives its launcher.
	t.Cleanup(func() { _, _ = site.Try("belfry", "host", "stop", "--data", boxData) })
	site.Host(server, "metal", fmt.Sprintf("id: metal\nprofiles: {launch: {command: [%s, host, launch, %s, --root, %s/boxes]}}", site.Binary, template, site.Dir))

	site.Run("belfry", "sandbox", "create", "box", "--launcher", "launch", "--repo", "acme/api", "--profile", "builder")
	awaitOutput(t, site, "^box +running", "sandbox", "list")
	awaitOutput(t, site, "is connected", "logs")
	first := readJSON[control.Status](t, site, "host", "status", "--data", boxData).PID
	succeed(t, syscall.Kill(first, syscall.SIGKILL))
	awaitOutput(t, site, `^box \(sandbox\) +offline`, "hosts")

	id := startBuild(t, site, "--run-on", "sandbox")
	if output := site.Run("belfry", "logs", "-f", id); output != "the first commit\n" {
		t.Errorf("the step wrote %q", output)
	}
	if run := readJSON[wire.Run](t, site, "run", "show", id); run.Status != events.Succeeded || run.Host != "box" {
		t.Errorf("the run %s on %q", run.Status, run.Host)
	}
	if second := readJSON[control.Status](t, site, "host", "status", "--data", boxData).PID; second == first {
		t.Error("the sandbox is the process that was killed")
	}

	site.Run("belfry", "sandbox", "update", "box", "--maintenance", "2099-01-01")
	site.Run("belfry", "sandbox", "stop", "box")
	shown := site.Run("belfry", "sandbox", "show", "box")
	for _, want := range []string{"stopped by admin", "acme/api", "2099-01-01 in UTC", "Relaunched"} {
		if !strings.Contains(shown, want) {
			t.Errorf("the sandbox lacks %q:\n%s", want, shown)
		}
	}
}
