package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/cmd/belfry/internal/launch"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// The subtests share podman and the binary, which are slow to set up.
func TestContainers(t *testing.T) {
	t.Parallel()
	site := podmanSite(t)
	t.Run("ServerImage", func(t *testing.T) { testServerImage(t, site) })
	for name, test := range map[string]func(*containerHost){
		"Variables": testContainerVariables, "Files": testContainerFiles, "Worktree": testContainerWorktree, "Failures": testContainerFailures,
		"Stopping": testContainerStopping, "Restart": testContainerRestart, "Crash": testContainerCrash, "User": testContainerUser,
		"Limits": testContainerLimits,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			h := &containerHost{T: t, site: harness.NewSite(t), id: events.HostID(strings.ToLower(name))}
			h.site.Binary, h.site.Env = site.Binary, append(append([]string{}, site.Env...), "HOME="+h.site.Dir)
			h.server = h.site.Server()
			test(h)
			h.noContainers()
		})
	}
}

// containerHost is a server and a host. In the texts that it takes, $DIR is its directory and $IMAGE a container's keys.
type containerHost struct {
	*testing.T
	site   *harness.Site
	server *launch.Server
	daemon *launch.Process
	id     events.HostID
}

func (h *containerHost) expand(text string) string {
	return strings.NewReplacer("$DIR", h.site.Dir, "$IMAGE", "image: "+testImage+", pull: never, network: none").Replace(text)
}

func (h *containerHost) sh(commands string) string {
	h.Helper()
	return h.site.Run("sh", "-ec", h.expand(commands))
}

func (h *containerHost) check(err error) {
	h.Helper()
	if err != nil {
		h.Fatal(err)
	}
}

func (h *containerHost) needRoot() {
	if os.Geteuid() != 0 {
		h.Skip("podman needs root for the rest of this test, which uses cgroups or another user")
	}
}

func (h *containerHost) host(file string) {
	h.daemon = h.site.Host(h.server, h.id, h.expand("id: "+string(h.id)+"\nallow_scripts: true\n"+file))
}

func (h *containerHost) start(kind events.TargetKind, name string) events.RunID {
	started, err := h.server.API.StartRun(h.Context(), events.DefaultProject, wire.NewRun{Target: events.Target{Kind: kind, Name: name}})
	h.check(err)
	return started.Request
}

func (h *containerHost) save(name, source string) events.SourceName {
	_, err := h.server.API.SaveScript(h.Context(), events.DefaultProject, events.SourceName("test/"+name), h.expand(source))
	h.check(err)
	return events.SourceName("test/" + name)
}

func (h *containerHost) script(source string) events.RunID {
	return h.start(events.TargetScript, string(h.save("script", source)))
}

func (h *containerHost) workflow(steps ...events.Step) events.RunID {
	_, err := h.server.API.SaveWorkflow(h.Context(), events.DefaultProject, "test/flow", events.WorkflowSpec{Steps: steps})
	h.check(err)
	return h.start(events.TargetWorkflow, "test/flow")
}

func (h *containerHost) logs(id events.RunID) string {
	var text strings.Builder
	h.check(h.server.API.CopyLogs(h.Context(), &text, events.DefaultProject, id, wire.LogQuery{}))
	return text.String()
}

func (h *containerHost) awaitLogs(id events.RunID, want string) {
	h.Helper()
	harness.Eventually(h, func() error {
		if logs := h.logs(id); !strings.Contains(logs, h.expand(want)) {
			return fmt.Errorf("the output is %.2000q, which lacks %q", logs, want)
		}
		return nil
	})
}

// ends waits for a run, which must succeed if reason is empty.
func (h *containerHost) ends(id events.RunID, reason events.Reason, message string) (run wire.Run) {
	h.Helper()
	harness.Eventually(h, func() (err error) {
		run, err = h.server.API.Run(h.Context(), events.DefaultProject, id)
		if err == nil && run.FinishedAt == nil {
			err = fmt.Errorf("the run is still %s: %s\n%s", run.Phase, run.Message, h.logs(id))
		}
		return err
	})
	if (run.Status == events.Succeeded) != (reason == "") || run.Reason != reason || !strings.Contains(run.Message, message) {
		h.Fatalf("the run %s with %q and %q; want %q and %q\n%.2000s", run.Status, run.Reason, run.Message, reason, message, h.logs(id))
	}
	return run
}

func (h *containerHost) containers() []string {
	return strings.Fields(h.site.Run("podman", "ps", "--all", "--quiet", "--filter=label=belfry.host="+string(h.id)))
}

func (h *containerHost) noContainers() {
	h.Helper()
	if left := h.containers(); len(left) > 0 {
		h.Errorf("the containers %v are left", left)
	}
}

func (h *containerHost) awaitNoContainers() {
	h.Helper()
	harness.Eventually(h, func() error {
		if left := h.containers(); len(left) > 0 {
			return fmt.Errorf("the containers %v are left", left)
		}
		return nil
	})
}

// client is the podman that runs the host's only container, and the keeper that started it.
func (h *containerHost) client() (pid, keeper int) {
	h.Helper()
	commands, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range commands {
		command, _ := os.ReadFile(path)
		if !strings.Contains(string(command), "--label=belfry.host="+string(h.id)+"\x00") || !strings.Contains(string(command), h.site.Dir) {
			continue
		}
		stat, _ := os.ReadFile(filepath.Join(filepath.Dir(path), "stat"))
		parent := strings.Fields(string(stat))[3]
		if name, _ := os.ReadFile("/proc/" + parent + "/cmdline"); strings.HasPrefix(string(name), "belfry-keeper\x00") {
			pid, _ = strconv.Atoi(filepath.Base(filepath.Dir(path)))
			keeper, _ = strconv.Atoi(parent)
			return pid, keeper
		}
	}
	h.Fatal("no podman runs the host's container")
	return 0, 0
}

// untilReleased holds a container that mounts $DIR/shared, until the test makes the file "go" there.
const untilReleased = "echo waiting; until [ -e $DIR/shared/go ]; do sleep 0.1; done; "

func testContainerVariables(h *containerHost) {
	h.site.Env = append(h.site.Env, "OF_DAEMON=leaked", "HTTP_PROXY=leaked", "NO_PROXY=*")
	h.sh(`mkdir shared; umask 077; printf 'PRIVATE_KEY="first-s3cret-line\nsecond-s3cret-line"\n' >job.env`)
	// Given to podman, either of these variables would keep it from starting the container.
	h.host(`scripts: {default: {env_file: job.env, env: {CONTAINERS_CONF: /missing, CONTAINERS_STORAGE_CONF: /missing},
  container: {$IMAGE, mounts: [shared]}}}`)
	h.sh(`printf 'third-s3cret-line\nfourth-s3cret-line' | belfry secret set OF_PROJECT`)
	script := h.save("script", `echo "$FROM_IMAGE $PATH $CONTAINERS_CONF [$OF_DAEMON$HTTP_PROXY] $BELFRY_HOST $PWD"; echo "$PRIVATE_KEY$OF_PROJECT" | wc -lc | xargs
echo one; echo two >&2; echo three; echo "$PRIVATE_KEY $OF_PROJECT"; `+untilReleased)
	run := h.workflow(events.Step{ID: "print", Script: script, Execution: events.Execution{Secrets: []events.SecretName{"OF_PROJECT"}}})
	h.awaitLogs(run, "waiting")
	if logs := h.logs(run); !strings.Contains(logs, "yes /.belfry/bin:/bin /missing [] variables /\n3 73\none\ntwo\nthree\n") || strings.Contains(logs, "s3cret") {
		h.Errorf("the output is %q", logs)
	}
	client, _ := h.client()
	found, _ := h.site.Try("sh", "-c", fmt.Sprintf(
		`grep -rlsa -D skip s3cret-line "$(dirname "$CONTAINERS_CONF")/podman" variables server /proc/%d/cmdline /proc/%[1]d/environ`, client))
	if found != "" {
		h.Errorf("the secret is in %s", found)
	}
	h.sh("touch shared/go")
	h.ends(run, "", "")
}

func testContainerFiles(h *containerHost) {
	h.sh(`mkdir 'a, b=c'; echo mounted >'a, b=c/file'; touch unmounted`)
	h.host(`scripts: {default: {container: {$IMAGE, mounts: ["a, b=c:/data:ro"]}}}`)
	run := h.workflow(
		events.Step{ID: "first", Script: h.save("first", `set -e; cp /data/file "$BELFRY_FILES_OUT"; echo '{"n":7}' >"$BELFRY_OUTPUT"
if touch /data/new || touch "$0" || ls $DIR/unmounted; then exit 1; fi 2>/dev/null`)},
		events.Step{ID: "second", Needs: []events.StepID{"first"}, Script: h.save("second", `cat "$BELFRY_FILES_IN/first/file" "$BELFRY_STEPS_FILE"; seq 100000`)})
	h.ends(run, "", "")
	h.awaitLogs(run, "mounted\n"+`{"first":{"n":7}}`)
	h.awaitLogs(run, "99999\n100000\n")
}

func testContainerWorktree(h *containerHost) {
	h.sh(`git init -q -b main origin; cd origin; echo tracked >file; git add file; git -c user.name=t -c user.email=t@example.com commit -qm first; cd ..
git clone -q origin fresh; git clone -q origin plain; git -C plain worktree add -q ../linked`)
	h.host(`repos: [{name: a/fresh, path: fresh, checkout: worktree, ref: main}, {name: a/plain, path: plain}, {name: a/linked, path: linked}]
scripts: {default: {container: {$IMAGE}}}`)
	// The image has no git, so this follows the links as git would.
	script := h.save("tree", `set -e; [ "$PWD" = "$BELFRY_REPO_PATH" ]; cat file; touch changed; git=.git
if [ -f .git ]; then git=$(cut -d' ' -f2 .git); touch "$git/index"; git=$git/$(cat "$git/commondir"); fi; touch "$git/objects"; cat "$git/HEAD"
if [ "$BELFRY_REPO" = a/fresh ] && touch "$git/config"; then exit 1; fi`)
	for _, repo := range []events.RepoName{"a/fresh", "a/plain", "a/linked"} {
		run := h.workflow(events.Step{ID: "tree", Script: script, Execution: events.Execution{Repo: repo}})
		h.ends(run, "", "")
		h.awaitLogs(run, "tracked\nref: refs/heads/main\n")
	}
	h.sh("test -e plain/changed; test -e linked/changed; test ! -e fresh/changed")

	h.sh(`echo "gitdir: $DIR/fresh/.git/worktrees/linked" >linked/.git; mkdir -p fresh/.git/worktrees/linked`)
	h.ends(h.workflow(events.Step{ID: "tree", Script: h.save("other", "test ! -e $DIR/fresh/.git"), Execution: events.Execution{Repo: "a/linked"}}), "", "")
}

func testContainerFailures(h *containerHost) {
	h.host(`scripts: {default: {container: {$IMAGE}}}
profiles:
  no-image: {command: ["true"], container: {image: localhost/missing, pull: never, network: none}}
  no-mount: {command: ["true"], container: {$IMAGE, mounts: [missing]}}
  no-program: {command: [missing], container: {$IMAGE}}`)
	h.ends(h.start(events.TargetProfile, "no-image"), events.StartFailed, "podman could not start the container: Error: localhost/missing: image not known")
	h.ends(h.start(events.TargetProfile, "no-mount"), events.StartFailed, "missing: no such file")
	h.ends(h.start(events.TargetProfile, "no-program"), events.StartFailed, "cannot start missing in the container")
	h.ends(h.script("exit 125"), events.ExitCode, "status 125") // That of podman's own failures.
	h.ends(h.script("kill -KILL $$"), events.Signalled, "killed by SIGKILL")
}

func testContainerLimits(h *containerHost) {
	h.needRoot()
	h.host("scripts: {default: {max_memory: 64MiB, container: {$IMAGE, cpus: 0.5}}}")
	h.ends(h.script("cat /sys/fs/cgroup/cpu.max /sys/fs/cgroup/cpu/cpu.cfs_quota_us | grep -q ^50000"), "", "")
	h.ends(h.script("dd if=/dev/zero of=/dev/null bs=100M count=1"), events.Signalled, "max_memory")
}

func testContainerStopping(h *containerHost) {
	h.host("stop_grace_secs: 2\nscripts: {default: {container: {$IMAGE}}}")
	for _, c := range []struct {
		onTerm, signal string
	}{{"echo cleaning up; exit 3", ""}, {"", "SIGKILL"}} {
		run := h.script(`trap '` + c.onTerm + `' TERM; setsid sleep 600 & echo waiting; sleep 600 & wait`)
		h.awaitLogs(run, "waiting")
		h.site.Run("belfry", "cancel", string(run))
		if ended := h.ends(run, events.Cancelled, ""); ended.Steps[0].Signal != c.signal {
			h.Errorf("with the trap %q, it ended as %+v", c.onTerm, ended.Steps[0].Try)
		}
		h.noContainers()
		if c.onTerm != "" {
			h.awaitLogs(run, "cleaning up")
		}
	}
	// Sooner or later, this cancel meets a container at each point of its start.
	run := h.script("sleep 600")
	h.site.Run("belfry", "cancel", string(run))
	h.ends(run, events.Cancelled, "")
	h.noContainers()

	run = h.workflow(events.Step{ID: "slow", Script: h.save("slow", "sleep 600"), Execution: events.Execution{TimeoutSecs: 3}})
	harness.Eventually(h, func() error {
		if current, err := h.server.API.Run(h.Context(), events.DefaultProject, run); err != nil || !current.Began() {
			return errors.Join(errors.New("the run has not begun"), err)
		}
		return nil
	})
	h.server.Stop()
	h.daemon.Kill()
	h.sh(`while [ -n "$(ls stopping/keeper/containers)" ]; do sleep 0.1; done`)
	h.noContainers()
	h.site.Restart(h.server.Process)
	h.site.Restart(h.daemon)
	h.ends(run, events.Timeout, "")
}

func testContainerRestart(h *containerHost) {
	h.sh("mkdir shared")
	h.host(`profiles:
  worker:
    command: [sh, -ec, 'belfry card claim; ` + untilReleased + `belfry card done --output "{\"n\":7}"; echo closed']
    board: true
    container: {$IMAGE, mounts: [shared]}`)
	run := h.start(events.TargetProfile, "worker")
	h.awaitLogs(run, "waiting")
	h.daemon.Kill()
	h.site.Restart(h.daemon)
	harness.Eventually(h, func() error {
		_, err := h.site.Try("belfry", "host", "status", "--data", string(h.id))
		return err
	})
	h.sh("touch shared/go")
	if ended := h.ends(run, "", ""); ended.Steps[0].Output != `{"n":7}` {
		h.Errorf("the step is %+v", ended.Steps[0])
	}
	h.awaitLogs(run, "waiting\nclosed\n")
}

func testContainerCrash(h *containerHost) {
	h.host("stop_grace_secs: 1\nscripts: {default: {container: {$IMAGE}}}")
	start := func() (run events.RunID, client, keeper int) {
		run = h.script("trap '' TERM; echo waiting; sleep 600")
		h.awaitLogs(run, "waiting")
		client, keeper = h.client()
		return run, client, keeper
	}
	run, client, _ := start()
	h.check(syscall.Kill(client, syscall.SIGKILL))
	h.ends(run, events.Interrupted, "podman lost the container")
	h.noContainers()

	run, _, keeper := start()
	h.daemon.Kill()
	h.check(syscall.Kill(keeper, syscall.SIGKILL))
	h.awaitNoContainers()
	h.site.Restart(h.daemon)
	h.ends(run, events.Interrupted, "")

	// After a reboot the engine may still list the container. A paused one is as unable to end by itself.
	h.needRoot()
	run, client, keeper = start()
	h.site.Run("podman", "pause", h.containers()[0])
	h.daemon.Kill()
	h.check(syscall.Kill(keeper, syscall.SIGSTOP))
	h.check(syscall.Kill(client, syscall.SIGKILL))
	h.check(syscall.Kill(keeper, syscall.SIGKILL))
	h.site.Restart(h.daemon)
	h.ends(run, events.Interrupted, "")
}

func testContainerUser(h *containerHost) {
	h.needRoot()
	h.host("scripts: {default: {user: nobody, container: {$IMAGE}}}")
	run := h.ends(h.script(`id -u >"$BELFRY_OUTPUT"; echo by name >/dev/stderr`), "", "")
	if want := strings.TrimSpace(h.sh("id -u nobody")); string(run.Steps[0].Output) != want {
		h.Errorf("it ran as %s, not %s", run.Steps[0].Output, want)
	}
	h.awaitLogs(run.ID, "by name")
}

func TestHostCheckNamesAMissingEngineAndMount(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	site.Run("sh", "-c", `echo '{id: h, container_engine: bin/docker, scripts: {default: {container: {image: x, mounts: [absent]}}},
  profiles: {p: {command: [only-in-the-image], container: {image: x}}}}' >host.yaml`)
	_, err := site.Try("belfry", "host", "check", "host.yaml")
	said := fmt.Sprint(err)
	for _, want := range []string{"profiles.p.container: " + site.Dir + "/bin/docker is not installed", "scripts.default.container.mounts[0]"} {
		if !strings.Contains(said, want) || strings.Contains(said, "only-in-the-image") {
			t.Errorf("host check said %s\nwant %s", said, want)
		}
	}
}
