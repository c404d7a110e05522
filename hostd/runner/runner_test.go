package runner_test

import (
	"cmp"
	"context"
	"encoding/json"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/hostd/catalogue"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/control"
	"github.com/belfry/belfry/hostd/ledger"
	"github.com/belfry/belfry/hostd/runner"
	"github.com/belfry/belfry/hostd/uplink"
	"github.com/belfry/belfry/internal/async"
)

// host is a daemon's loop around a real runner, ledger, link and keeper. The test plays the server.
type host struct {
	*testing.T
	*runner.Runner
	dir       string
	catalogue *catalogue.Catalogue
	ledger    *ledger.State
	link      *uplink.Link
	inbox     *async.Mailbox[func()]
	output    string
	reports   []hostproto.Report
	// card answers every claim.
	card       *hostproto.ClaimedCard
	dispatches int
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newHost takes the host's file, less its id, with $DIR for a directory that any user may enter.
func newHost(t *testing.T, file string) *host {
	h := &host{T: t, dir: must(filepath.EvalSymlinks(must(os.MkdirTemp("/tmp", "runner")))), ledger: ledger.New(time.UTC), inbox: async.NewMailbox[func()]()}
	t.Cleanup(func() { os.RemoveAll(h.dir) })
	h.shell("chmod 755 .")
	h.write("host.yaml", "id: h\nallow_scripts: true\n"+file)
	h.catalogue = catalogue.New(must(config.Load(h.dir+"/host.yaml")), nil)
	output := must(uplink.OpenSpool(h.dir + "/spool"))
	h.link = uplink.New("ledger", 1, h.ledger, output)
	h.open()
	t.Cleanup(func() {
		h.Close()
		output.Close()
	})
	return h
}

func (h *host) open() {
	h.Runner = must(runner.New(h.dir+"/data", h, h.ledger, h.link, h.catalogue.Masker, slog.New(slog.DiscardHandler)))
}

func (h *host) Post(f func())                   { h.inbox.Put(f) }
func (h *host) AfterCommit(f func())            { f() }
func (h *host) Catalogue() *catalogue.Catalogue { return h.catalogue }
func (h *host) Spool(chunk hostproto.LogChunk)  { h.output += string(chunk.Data) }

func (h *host) write(name, text string) {
	if err := os.WriteFile(filepath.Join(h.dir, name), []byte(strings.ReplaceAll(text, "$DIR", h.dir)), 0o755); err != nil {
		h.Fatal(err)
	}
}

func (h *host) shell(script string) {
	h.Helper()
	sh := exec.Command("sh", "-ec", script)
	sh.Dir = h.dir
	if output, err := sh.CombinedOutput(); err != nil {
		h.Fatalf("%s: %v: %s", script, err, output)
	}
}

func (h *host) start(d hostproto.Dispatch) events.DispatchID {
	h.dispatches++
	d.ID, d.Deadline, h.output = events.DispatchID("run/main/1/"+strconv.Itoa(h.dispatches)), time.Now().Add(time.Hour), ""
	d.Work.Project, d.Work.DueAt, d.Work.Inputs = "a", time.Date(2026, 12, 27, 16, 0, 0, 0, time.UTC), cmp.Or(d.Work.Inputs, events.EmptyObject)
	work, checkout, err := h.catalogue.Find(&d)
	if err != nil {
		h.Fatal(err)
	}
	h.ledger.Admit(&d, ledger.Plan{Members: h.Members(work), MaxWorkers: 99}, time.Now())
	h.Start(&runner.Job{Dispatch: &d, Catalogue: h.catalogue, Tasks: work.Tasks, Checkout: checkout})
	return d.ID
}

func script(source string) hostproto.Dispatch {
	return hostproto.Dispatch{Kind: events.WorkScript, Source: source}
}

func profile(name events.ProfileName) hostproto.Dispatch {
	return hostproto.Dispatch{Kind: events.WorkProfile, Name: name}
}

// until runs the loop.
func (h *host) until(holds func() bool) {
	h.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); {
		if time.Now().After(deadline) {
			h.Fatalf("it never happened; the output is %q", h.output)
		}
		select {
		case <-h.inbox.Ready():
		case <-h.Answered():
		case <-time.After(10 * time.Millisecond):
		}
		for _, f := range h.inbox.Take() {
			f()
		}
		h.TakeAnswers()
		h.acknowledge()
	}
}

func (h *host) acknowledge() {
	message := h.link.Next(time.Now(), false)
	if message == nil {
		return
	}
	order := &hostproto.HostOrder{Ack: message.Batch}
	for _, report := range message.Reports {
		if report.Card == nil {
			continue
		}
		answer := hostproto.CardAnswer{Ticket: report.Card.Ticket}
		if report.Card.Action == hostproto.ActionClaim {
			answer.Card = new(*h.card)
		}
		order.CardAnswers = append(order.CardAnswers, answer)
	}
	h.reports = append(h.reports, message.Reports...)
	h.link.Heard(order, time.Now())
}

func (h *host) awaitReport(fits func(hostproto.Report) bool) hostproto.Report {
	h.Helper()
	h.until(func() bool { return slices.ContainsFunc(h.reports, fits) })
	return h.reports[slices.IndexFunc(h.reports, fits)]
}

func (h *host) awaitStart(id events.DispatchID) time.Time {
	h.Helper()
	return h.awaitReport(func(r hostproto.Report) bool { return r.Dispatch == id && !r.Started.IsZero() }).Started
}

func (h *host) awaitEnd(id events.DispatchID) *hostproto.WorkEnded {
	h.Helper()
	return h.awaitReport(func(r hostproto.Report) bool { return r.Dispatch == id && r.Ended != nil }).Ended
}

// prints runs work that is to succeed with that output.
func (h *host) prints(d hostproto.Dispatch, want string) *hostproto.WorkEnded {
	h.Helper()
	ended := h.awaitEnd(h.start(d))
	if ended.Status != events.Succeeded || h.output != strings.ReplaceAll(want, "$DIR", h.dir) {
		h.Errorf("it ended as %+v with output %q, want %q", ended.Ending, h.output, want)
	}
	return ended
}

func needRoot(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run work as another user")
	}
}

const untilReleased = "until [ -e $DIR/go ]; do sleep 0.02; done"

func TestAProcessStartsAfterItsClone(t *testing.T) {
	h := newHost(t, "repos: [{name: api, path: api, url: origin, clone: on_demand}]\nprofiles: {wait: {command: [sh, -c, 'rm $DIR/go; "+untilReleased+"']}}")
	h.write("git", "#!/bin/sh\n[ $1 = clone ] || exit 0\n"+untilReleased+"\nmkdir -p $6/.git; touch $6/.git/HEAD")
	t.Setenv("PATH", h.dir+":"+os.Getenv("PATH"))
	work := profile("wait")
	work.Repo = "api"
	id := h.start(work)
	if at, begun := h.StartedAt(id); begun {
		t.Errorf("during its clone it has started, at %v", at)
	}
	released := time.Now()
	h.write("go", "")
	started := h.awaitStart(id)
	h.Cancel(id)
	if ended := h.awaitEnd(id); started.Before(released) || !ended.StartedAt.Equal(started) {
		t.Errorf("cloned from %v, it started at %v, and by its result at %v", released, started, ended.StartedAt)
	}
}

func TestWorkThatNeverBeganHasNoStart(t *testing.T) {
	untrusted := httptest.NewTLSServer(http.NotFoundHandler())
	defer untrusted.Close()
	h := newHost(t, `profiles:
  missing: {command: [/no/such/program]}
  crlf: {command: [$DIR/crlf]}
  nowhere: {command: ["true"], dir: nowhere}
  call: {http: {url: "`+untrusted.URL+`"}}`)
	h.write("crlf", "#!/bin/sh\r\ntrue\r\n")
	for name, want := range map[events.ProfileName]string{"missing": "no such file", "crlf": "CRLF", "nowhere": "working directory", "call": "certificate"} {
		if ended := h.awaitEnd(h.start(profile(name))); !ended.StartedAt.IsZero() || !strings.Contains(ended.Message, want) {
			t.Errorf("%s ended as %+v", name, ended)
		}
	}
	if slices.ContainsFunc(h.reports, func(r hostproto.Report) bool { return !r.Started.IsZero() }) {
		t.Errorf("a start is among %+v", h.reports)
	}
}

func TestAnAdoptedProcessKeepsItsStart(t *testing.T) {
	h := newHost(t, "profiles: {wait: {command: [sh, -c, '"+untilReleased+"; echo 7 >$BELFRY_OUTPUT']}}")
	id := h.start(profile("wait"))
	started := h.awaitStart(id)
	h.restart()
	if at, _ := h.StartedAt(id); !at.Equal(started) {
		t.Errorf("it started at %v, and once adopted at %v", started, at)
	}
	h.write("go", "")
	if ended := h.awaitEnd(id); !ended.StartedAt.Equal(started) || ended.Output != "7" {
		t.Errorf("it started at %v, and ended as %+v", started, ended)
	}
}

// Released ledgers hold a prefix in the data directory, or a directory of /tmp with only the output file in it.
func TestAProcessWithAnEarlierScratchLayoutIsAdopted(t *testing.T) {
	for _, layout := range []string{"/data/work/OLD.", "/belfry-OLD/"} {
		h := newHost(t, "profiles: {wait: {command: [sh, -c, '"+untilReleased+"']}}")
		id := h.start(profile("wait"))
		h.awaitStart(id)
		h.Close()
		h.inbox.Take()
		recorded := *h.ledger.Entry(id).Members[0].Process
		recorded.Scratch = h.dir + layout
		h.ledger.Note(ledger.Progress{ID: id, Process: &recorded})
		h.shell("mkdir belfry-OLD; echo 7 >" + recorded.Scratch + "output")
		h.open()
		h.write("go", "")
		if ended := h.awaitEnd(id); ended.Output != "7" {
			t.Errorf("with %s it ended as %+v", layout, ended)
		}
	}
}

func TestACallIsToldItsLocalDueTimeAndReportsItsStart(t *testing.T) {
	release := make(chan bool, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var work hostproto.Work
		_ = json.NewDecoder(r.Body).Decode(&work)
		select {
		case <-release:
		case <-r.Context().Done():
		}
		_, _ = io.WriteString(w, work.DueLocal)
	}))
	t.Cleanup(receiver.Close)
	h := newHost(t, `profiles: {call: {http: {url: "`+receiver.URL+`"}}}`)
	work := profile("call")
	work.Work.DueLocal = "2026-12-28T01:00:00+09:00"
	id := h.start(work)
	started := h.awaitStart(id)
	release <- true
	if ended := h.awaitEnd(id); !ended.StartedAt.Equal(started) || h.output != work.Work.DueLocal {
		t.Errorf("it started at %v, and ended as %+v with %q", started, ended, h.output)
	}
}

func TestAProcessIsToldItsLocalDueTime(t *testing.T) {
	h, work := newHost(t, ""), script("echo $BELFRY_DUE_LOCAL")
	h.prints(work, "2026-12-27T16:00:00Z\n")
	work.Work.DueLocal = "2026-12-28T01:00:00+09:00"
	h.prints(work, "2026-12-28T01:00:00+09:00\n")
}

func TestAJobInheritsNothingOfTheDaemon(t *testing.T) {
	t.Setenv("DAEMON_SECRET", "hunter2")
	defer syscall.Umask(syscall.Umask(0))
	inherited := must(syscall.Open(os.DevNull, syscall.O_RDONLY, 0)) // Without O_CLOEXEC, as a shell would leave it.
	defer syscall.Close(inherited)
	probe := "echo $DAEMON_SECRET; umask; [ -c /dev/fd/" + strconv.Itoa(inherited) + " ] && echo open; ls $(dirname $BELFRY_OUTPUT)"
	newHost(t, "").prints(script(probe), "\n0022\nout\nscript\n")
}

func TestWhatWorksUnderCronWorks(t *testing.T) {
	for _, user := range []string{"", "nobody"} {
		t.Run("user "+user, func(t *testing.T) {
			if user != "" {
				needRoot(t)
			}
			h := newHost(t, "scripts: {a: {user: '"+user+"'}}\nprofiles: {plain: {command: [$DIR/plain, arg], user: '"+user+"'}}")
			h.prints(script(`[ -n "$AGAIN" ] || AGAIN=1 exec env "$0"; echo again`), "again\n")
			h.prints(script("echo x >/dev/stderr; echo y >/dev/stdout"), "x\ny\n")
			if ended := h.prints(script("echo 7 >$BELFRY_OUTPUT.tmp && mv $BELFRY_OUTPUT.tmp $BELFRY_OUTPUT"), ""); ended.Output != "7" {
				t.Errorf("the output is %q", ended.Output)
			}
			h.write("plain", "echo $0 $1")
			h.prints(profile("plain"), "$DIR/plain arg\n")
			h.prints(script(`echo "\"$(dirname $0)\"" >$BELFRY_OUTPUT`), "")
			scratch := strings.Trim(string(h.reports[len(h.reports)-1].Ended.Output), `"`)
			h.until(func() bool { _, err := os.Stat(scratch); return os.IsNotExist(err) })
		})
	}
}

func TestAnotherUserClonesIntoAnEmptyDirectoryWithItsOwnVariables(t *testing.T) {
	needRoot(t)
	t.Setenv("DAEMON_SECRET", "hunter2")
	h := newHost(t, `repos: [{name: api, path: api, url: origin, clone: on_demand}]
profiles: {status: {command: [sh, -c, "ls -A; git status --short"], user: nobody, env: {PATH: "$DIR:`+os.Getenv("PATH")+`"}}}`)
	// The checkout holds what an interrupted clone left.
	h.shell(`git init -q origin; echo hello >origin/README; git -C origin add .; git -C origin -c user.name=t -c user.email=t@example.com commit -qm first
		mkdir -p api/.belfry-clone/.git; echo hel >api/README; chown -R nobody api origin`)
	h.write("git", "#!/bin/sh\n[ -z \"$DAEMON_SECRET\" ] && exec "+must(exec.LookPath("git"))+` "$@"`)
	work := profile("status")
	work.Repo = "api"
	h.prints(work, "[belfry: cloning api]\n.git\nREADME\n")
}

func TestACardOfAnotherProjectIsReturned(t *testing.T) {
	h := newHost(t, "profiles: {worker: {board: true, projects: [a], command: [sh, -c, 'echo $BELFRY_WORKER_SOCKET; "+untilReleased+"']}}")
	id := h.start(profile("worker"))
	h.until(func() bool { return h.output != "" })
	t.Setenv(control.WorkerVariable, strings.TrimSpace(h.output))
	board, _ := control.Worker()
	for _, project := range []events.ProjectName{"a", "b"} {
		h.card = &hostproto.ClaimedCard{ID: "card", Project: project}
		got := make(chan bool, 1)
		go func() {
			card, _ := board.Claim(context.Background())
			got <- card != nil
		}()
		h.until(func() bool { return len(got) > 0 })
		if <-got != (project == "a") {
			t.Errorf("the claim of a card of %s went wrong", project)
		}
	}
	h.awaitReport(func(r hostproto.Report) bool { return r.Card != nil && r.Card.Action == hostproto.ActionLeave })
	h.write("go", "")
	h.awaitEnd(id)
}
