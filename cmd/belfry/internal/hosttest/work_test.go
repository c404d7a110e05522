package hosttest

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
)

func init() { os.Setenv("DAEMON_SECRET", "not for work") }

func TestWorkIsToldAboutItselfAndNothingElse(t *testing.T) {
	f := newFleet(t).host("allow_scripts: true\nscripts: {default: {dir: $DIR, env: {MODE: full}}}")
	const inputs = `{"name":"$(touch spliced)"}`
	id := f.script("#!/usr/bin/env sh\r\npwd\r\necho $MODE $BELFRY_PROJECT $BELFRY_ATTEMPT $BELFRY_RUN_ID \"$BELFRY_INPUTS\" $DAEMON_SECRET\r\n", inputs)
	f.ends(id, "", "")
	f.awaitLogs(id, fmt.Sprintf("$DIR\nfull default 1 %s %s\n", id, inputs))
	f.until("its files are gone", func() bool { return len(must(os.ReadDir(f.path("data/work")))) == 0 })
}

func TestFailuresSayWhy(t *testing.T) {
	f := newFleet(t).host(`profiles:
  code: {command: [sh, -c, "exit 3"]}
  signal: {command: [sh, -c, "kill -KILL $$"]}
  missing: {command: ["no-such-program --flag"]}
  nowhere: {command: ["true"], dir: $DIR/nowhere}
  secrets: {command: ["true"], env_file: nothing.env}
  garbage: {command: [sh, -c, 'echo "{oops" > $BELFRY_OUTPUT']}
  large: {command: [sh, -c, 'head -c 13000000 /dev/zero > $BELFRY_OUTPUT']}
  pipe: {command: [sh, -c, 'mkfifo $BELFRY_OUTPUT']}
  slow: {command: [sleep, "600"], timeout_secs: 1}`)
	slow := f.profile("slow")
	if code := f.ends(f.profile("code"), events.ExitCode, "status 3").Steps[0].ExitCode; code == nil || *code != 3 {
		t.Errorf("the exit code is %v", code)
	}
	f.ends(f.profile("signal"), events.Signalled, "SIGKILL")
	f.ends(f.profile("missing"), events.StartFailed, "is not on the PATH")
	f.ends(f.profile("nowhere"), events.StartFailed, "$DIR/nowhere")
	f.ends(f.profile("secrets"), events.StartFailed, "$DIR/nothing.env")
	f.ends(f.profile("garbage"), events.BadOutput, "is not valid JSON")
	f.ends(f.profile("large"), events.BadOutput, "over the limit")
	f.ends(f.profile("pipe"), events.BadOutput, "not a plain file")
	f.ends(slow, events.Timeout, "timeout")
}

func TestSecretsAreInNothingThatLeavesTheHost(t *testing.T) {
	f := newFleet(t)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = fmt.Fprintf(w, `{"saw":%q}`, r.URL.Path+" "+r.Header.Get("Authorization"))
	}))
	defer receiver.Close()
	f.write("job.env", "KEY=hunter2$x\n")
	f.host(`profiles:
  print: {command: [sh, -c, 'echo $KEY >&2; echo "{\"key\": \"$KEY\"}" > $BELFRY_OUTPUT'], env_file: job.env}
  peek: {command: [cat, $DIR/job.env]}
  call: {http: {url: "` + receiver.URL + `/${KEY}", headers: {Authorization: "Bearer ${KEY}"}}, env_file: job.env}`)
	printed, peeked, called := f.profile("print"), f.profile("peek"), f.profile("call")
	f.equal(string(f.ends(printed, "", "").Steps[0].Output), `{"key":"***"}`)
	f.equal(string(f.ends(called, "", "").Steps[0].Output), `{"saw":"/*** Bearer ***"}`)
	f.awaitLogs(printed, "***\n")
	f.awaitLogs(peeked, "KEY=***\n")
	f.stopHost()
	if found, _ := exec.Command("grep", "-rlF", "-D", "skip", "hunter2", f.path("data"), f.server.Config.Dir).Output(); len(found) > 0 || strings.Contains(f.hostLog.String(), "hunter2") {
		t.Errorf("the secret is in the log, or in %s", found)
	}
}

func TestACallCarriesTheWorkAndItsAnswerReachesLaterSteps(t *testing.T) {
	f := newFleet(t)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var work hostproto.Work
		if body, _ := io.ReadAll(r.Body); r.URL.Path == "/hang" {
			<-r.Context().Done()
		} else if json.Unmarshal(body, &work) != nil || r.Header.Get("Idempotency-Key") != string(work.Run)+"/call/1" {
			http.Error(w, "who are you?", http.StatusTeapot)
		} else {
			_, _ = io.WriteString(w, string(work.Steps))
		}
	}))
	defer receiver.Close()
	f.host(strings.ReplaceAll(`profiles:
  give: {command: [sh, -c, 'echo 42 > $BELFRY_OUTPUT']}
  call: {http: {url: "URL"}}
  hang: {http: {url: "URL/hang"}, timeout_secs: 1}
  show: {command: [printenv, BELFRY_STEPS]}`, "URL", receiver.URL))
	hung := f.profile("hang")
	id := f.workflow(events.Step{ID: "give", Profile: "give"}, events.Step{ID: "call", Profile: "call", Needs: []events.StepID{"give"}},
		events.Step{ID: "show", Profile: "show", Needs: []events.StepID{"call"}})
	f.ends(id, "", "")
	f.awaitLogs(id, `"call":{"give":42}`)
	refused := f.profile("call")
	f.ends(refused, events.CallFailed, "418")
	f.awaitLogs(refused, "who are you?")
	f.ends(hung, events.Timeout, "")
}

func TestHeavyOutputArrivesWholeUpToTheCap(t *testing.T) {
	f := newFleet(t).host("allow_scripts: true\nmax_output: 2MiB")
	id := f.script("seq 1 500000; echo the end", "{}")
	f.ends(id, "", "")
	f.awaitLogs(id, "500000\nthe end\n")
	head, _, marked := strings.Cut(f.logs(id), "\n[belfry: output truncated")
	if all := must(exec.Command("seq", "1", "500000").Output()); !marked || head != string(all[:2<<20]) {
		t.Errorf("%d bytes come before the mark (%v), and they are not the first 2 MiB", len(head), marked)
	}
}

func TestCancelEndsTheTreeBeforeTheSlotIsFree(t *testing.T) {
	f := newFleet(t).host(`max_workers: 1
stop_grace_secs: 0.2
profiles:
  long: {command: [sh, -c, "sh -c 'trap \"\" TERM; echo $$ > $DIR/pid; echo ready; exec sleep 600' & wait"]}
  next: {command: [sh, -c, "! kill -0 $(cat $DIR/pid)"]}`)
	long := f.profile("long")
	f.awaitLogs(long, "ready")
	next := f.profile("next")
	must(f.api.CancelRun(f.ctx, home, long))
	f.ends(long, events.Cancelled, "")
	f.ends(next, "", "")
}

func TestARestartedDaemonAdoptsItsWork(t *testing.T) {
	f := newFleet(t).host(`profiles:
  backup: {command: [sh, -c, "echo began >> $DIR/starts; echo one; ` + untilReleased + `echo two; echo 7 > $BELFRY_OUTPUT"]}`)
	id := f.profile("backup")
	f.awaitLogs(id, "one\n")
	f.stopHost()
	f.until("the run is unknown", func() bool { return must(f.api.Run(f.ctx, home, id)).Phase == events.PhaseUnknown })
	f.startHost()
	f.awaitHost()
	f.write("go", "")
	f.equal(string(f.ends(id, "", "").Steps[0].Output), "7")
	f.awaitLogs(id, "two")
	f.equal(f.logs(id), "one\ntwo\n")
	f.equal(f.read("starts"), "began\n")
}

func TestResultsWaitOutAnOutageAndARestart(t *testing.T) {
	f := newFleet(t).host(`profiles: {backup: {command: [sh, -c, "echo one; ` + untilReleased + `echo two"]}}`)
	id := f.profile("backup")
	f.awaitLogs(id, "one\n")
	f.stopServer()
	f.write("go", "")
	f.until("the result is in the outbox", func() bool { return f.status().Workers == 0 })
	f.stopHost()
	f.startHost()
	f.startServer()
	f.ends(id, "", "")
	f.awaitLogs(id, "two")
	f.equal(f.logs(id), "one\ntwo\n")
}

func TestTheFileIsReloadedWithoutStoppingWork(t *testing.T) {
	f := newFleet(t)
	f.write("job.env", "KEY=first")
	f.host(`profiles: {old: {command: [sh, -c, "echo ready; ` + untilReleased + `"]}}`)
	old := f.profile("old")
	f.awaitLogs(old, "ready")

	f.write("host.yaml", "id: db1\nprofils: {}")
	f.until("the fault shows", func() bool { return strings.Contains(fmt.Sprint(f.status().Faults), `did you mean "profiles"`) })
	if offered := must(f.api.Host(f.ctx, hostID)).Profiles; len(offered) != 1 {
		t.Errorf("with a broken file it offers %v", offered)
	}
	f.write("host.yaml", `{id: db1, profiles: {new: {command: [sh, -c, "test $KEY = second"], env_file: job.env}}}`)
	f.until("the new profile is offered", func() bool { return must(f.api.Host(f.ctx, hostID)).Profiles[0].Name == "new" })
	f.ends(f.profile("new"), events.ExitCode, "")
	f.write("job.env", "KEY=second")
	f.until("the new secret is used", func() bool { return must(f.api.AwaitRun(f.ctx, home, f.profile("new"))).Status == events.Succeeded })
	f.write("go", "")
	f.ends(old, "", "")
}

func TestACrewStartsTogether(t *testing.T) {
	f := newFleet(t).host(`profiles:
  meet: {command: [sh, -c, "touch $DIR/m$BELFRY_MEMBER; until [ -e $DIR/m1 -a -e $DIR/m2 ]; do sleep 0.02; done; echo met"]}
  sulk: {command: ["false"]}
crews:
  pair: {members: [{profile: meet, replicas: 2}]}
  trio: {members: [{profile: meet, replicas: 2}, {profile: sulk}]}`)
	id := f.workflow(events.Step{ID: "a", Crew: "pair"})
	f.ends(id, "", "")
	f.awaitLogs(id, "[meet #2]\nmet\n")
	f.ends(f.workflow(events.Step{ID: "a", Crew: "trio"}), events.ExitCode, "sulk #3")
}

func (f *fleet) git(args ...string) {
	f.Helper()
	git := exec.Command("git", append([]string{"-c", "user.name=test", "-c", "user.email=test@example.com"}, args...)...)
	git.Dir = f.dir
	if said, err := git.CombinedOutput(); err != nil {
		f.Fatalf("git %v: %v: %s", args, err, said)
	}
}

func TestRepositoriesAreClonedAndNoticed(t *testing.T) {
	f := newFleet(t)
	f.git("init", "origin")
	f.write("origin/README", "from git\n")
	f.git("-C", "origin", "add", ".")
	f.git("-C", "origin", "commit", "-m", "first")
	f.check(os.Mkdir(f.path("api"), 0o700))
	f.host(`repos:
  - {name: acme/api, path: api}
  - {name: acme/web, path: src/web, url: $DIR/origin, clone: on_demand}
  - {name: acme/gone, path: gone, url: $DIR/nothing, clone: on_demand}
profiles: {read: {command: [cat, README]}}`)
	in := func(id events.StepID, repo events.RepoName) events.Step {
		return events.Step{ID: id, Profile: "read", Execution: events.Execution{Repo: repo}}
	}
	id := f.workflow(in("a", "acme/web"), in("b", "acme/web"))
	f.ends(id, "", "")
	f.awaitLogs(id, "from git")
	f.ends(f.workflow(in("a", "acme/gone")), events.StartFailed, "git clone")

	id = f.workflow(in("a", "acme/api"))
	f.equal(string(must(f.api.Run(f.ctx, home, id)).Reason), string(events.RepoNotCloned))
	f.git("clone", "origin", "elsewhere")
	f.check(syscall.Rename(f.path("elsewhere"), f.path("api")))
	f.ends(id, "", "")
}

func TestWorkRunsAsAnotherUser(t *testing.T) {
	nobody, err := user.Lookup("nobody")
	if err != nil {
		t.Skip("there is no user nobody")
	}
	f := newFleet(t).host("allow_scripts: true\nscripts: {default: {user: nobody}}")
	id := f.script(`! cat $DIR/host.yaml 2>/dev/null && echo "[$(id -u), \"$USER\"]" > $BELFRY_OUTPUT`, "{}")
	if os.Geteuid() != 0 && strconv.Itoa(os.Geteuid()) != nobody.Uid {
		f.ends(id, events.StartFailed, "only root can")
	} else if os.Geteuid() == 0 {
		f.equal(string(f.ends(id, "", "").Steps[0].Output), "["+nobody.Uid+`,"nobody"]`)
	}
}

func TestARestoredJournalStartsNothingAgain(t *testing.T) {
	f := newFleet(t).host(`profiles: {pay: {command: [sh, -c, "echo paid >> $DIR/payments"]}}`)
	f.stopHost()
	draft := fmt.Appendf(nil, `{"name":"pay","trigger":{"kind":"once","at":%q},"target":{"kind":"profile","name":"pay"},"inputs":{}}`, time.Now().Format(time.RFC3339))
	var schedule events.ScheduleDraft
	f.check(json.Unmarshal(draft, &schedule))
	must(f.api.CreateSchedule(f.ctx, home, schedule))
	var runs []wire.Run
	f.until("it has fired", func() bool {
		runs = must(f.api.Runs(f.ctx, home, wire.RunQuery{})).Items
		return len(runs) == 1
	})
	// A plain copy opens no epoch, so the ledger is all that stands in the way.
	f.check(f.server.Stop())
	f.check(os.CopyFS(f.path("copy"), os.DirFS(f.server.Config.Dir)))
	f.startServer()
	f.startHost()
	f.ends(runs[0].ID, "", "")
	f.check(f.server.Stop())
	f.server.Config.Dir = f.path("copy")
	f.startServer()
	f.ends(runs[0].ID, "", "")
	f.equal(f.read("payments"), "paid\n")
}

func TestAHostSaysWhyItIsNotLetIn(t *testing.T) {
	f := newFleet(t)
	f.write("host.yaml", "id: db2")
	for token, want := range map[string]string{f.token: "the token is not host db2's", "bf_wrong": "the server refuses the token"} {
		f.token = token
		f.startHost()
		f.until("it says "+want, func() bool { return strings.Contains(f.status().Trouble, want) })
		f.stopHost()
	}
}
