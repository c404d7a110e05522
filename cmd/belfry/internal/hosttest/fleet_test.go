// Package hosttest tries the host daemon against the real server, both in the test's process.
package hosttest

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd"
	"github.com/belfry/belfry/hostd/control"
)

const (
	home   = events.DefaultProject
	hostID = events.HostID("db1")
	// untilReleased holds a shell until the test writes the file "go".
	untilReleased = "until [ -e $DIR/go ]; do sleep 0.02; done; "
)

// fleet is a server and one host. In the texts that it takes, $DIR stands for its directory.
type fleet struct {
	testing.TB
	ctx    context.Context
	dir    string
	server *servertest.Server
	api    *client.Client
	local  control.Client
	token  string
	// through, if set, is the address that the host connects to in place of the server's.
	through string

	zone *time.Location
	// endHost stops the daemon if it still runs, and returns its error.
	endHost func() error
	exited  chan struct{}
	daemon  *hostd.Daemon
	ahead   atomic.Int64 // the host's clock less the real one
	hostLog lockedText
}

type lockedText struct {
	sync.Mutex
	text strings.Builder
}

func (l *lockedText) Write(p []byte) (int, error) {
	l.Lock()
	defer l.Unlock()
	return l.text.Write(p)
}

func (l *lockedText) String() string {
	l.Lock()
	defer l.Unlock()
	return l.text.String()
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// newFleet starts nothing on the host yet.
func newFleet(t *testing.T) *fleet {
	t.Parallel()
	return fleetOf(t)
}

func fleetOf(t testing.TB) *fleet {
	f := &fleet{TB: t, ctx: t.Context(), dir: must(filepath.EvalSymlinks(t.TempDir())), server: servertest.Start(t)}
	f.api = must(client.New(client.Config{URL: f.server.URL, Token: f.server.Token}))
	t.Cleanup(f.api.Close)
	f.local, f.token = control.Host(f.path("data")), must(f.api.JoinHost(f.ctx, wire.NewHost{ID: hostID})).Token
	t.Cleanup(func() {
		if t.Failed() {
			t.Log("the host said:\n", f.hostLog.String())
		}
	})
	return f
}

func (f *fleet) check(err error) {
	f.Helper()
	if err != nil {
		f.Fatal(err)
	}
}

func (f *fleet) path(name string) string   { return filepath.Join(f.dir, name) }
func (f *fleet) expand(text string) string { return strings.ReplaceAll(text, "$DIR", f.dir) }

func (f *fleet) write(name, text string) {
	f.check(os.WriteFile(f.path(name+".new"), []byte(f.expand(text)), 0o600))
	f.check(os.Rename(f.path(name+".new"), f.path(name)))
}

func (f *fleet) read(name string) string {
	text, _ := os.ReadFile(f.path(name))
	return string(text)
}

// host writes the host's file, less its id, and starts it.
func (f *fleet) host(file string) *fleet {
	f.write("host.yaml", "id: db1\n"+file)
	f.startHost()
	f.awaitHost()
	return f
}

func (f *fleet) now() time.Time { return time.Now().Add(time.Duration(f.ahead.Load())) }

func (f *fleet) startHost() {
	f.Helper()
	daemon, err := hostd.Open(hostd.Options{
		Dir: f.path("data"), ConfigPath: f.path("host.yaml"), Now: f.now, Zone: f.zone,
		Connection: hostd.Connection{Servers: cmp.Or(f.through, f.server.NATS), Token: f.token},
		Log:        slog.New(slog.NewTextHandler(&f.hostLog, &slog.HandlerOptions{Level: slog.LevelDebug})),
	})
	f.check(err)
	ctx, cancel := context.WithCancel(context.Background())
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		err = daemon.Run(ctx)
	}()
	f.daemon, f.exited, f.endHost = daemon, exited, func() error {
		cancel()
		<-exited
		taken := err
		err = nil
		return taken
	}
	f.Cleanup(f.stopHost)
}

func (f *fleet) stopHost() {
	if err := f.endHost(); err != nil {
		f.Error("the daemon ended with", err)
	}
}

func (f *fleet) awaitHost() {
	f.Helper()
	f.until("the host is connected", func() bool { return f.status().Connected })
}

func (f *fleet) status() *control.Status { return must(f.local.Status(f.ctx)) }

func (f *fleet) stopServer() {
	f.check(f.server.Stop())
	f.until("the host has noticed", func() bool { return !f.status().Connected })
}

func (f *fleet) startServer() { f.server = servertest.StartWith(f.TB, f.server.Config) }

func (f *fleet) until(what string, holds func() bool) {
	f.Helper()
	harness.Eventually(f.TB, func() error {
		if !holds() {
			return fmt.Errorf("it never happened that %s", what)
		}
		return nil
	})
}

func (f *fleet) start(kind events.TargetKind, name string, inputs events.JSON) events.RunID {
	f.Helper()
	run, err := f.api.StartRun(f.ctx, home, wire.NewRun{Target: events.Target{Kind: kind, Name: name}, RunOptions: wire.RunOptions{Inputs: inputs}})
	f.check(err)
	return run.Request
}

func (f *fleet) profile(name string) events.RunID { return f.start(events.TargetProfile, name, "{}") }

func (f *fleet) script(source string, inputs events.JSON) events.RunID {
	must(f.api.SaveScript(f.ctx, home, "test/script", f.expand(source)))
	return f.start(events.TargetScript, "test/script", inputs)
}

func (f *fleet) workflow(steps ...events.Step) events.RunID {
	must(f.api.SaveWorkflow(f.ctx, home, "test/flow", events.WorkflowSpec{Steps: steps}))
	return f.start(events.TargetWorkflow, "test/flow", "{}")
}

func (f *fleet) logs(id events.RunID) string {
	var text strings.Builder
	_ = f.api.CopyLogs(f.ctx, &text, home, id, wire.LogQuery{})
	return text.String()
}

func (f *fleet) awaitLogs(id events.RunID, text string) {
	f.Helper()
	harness.Eventually(f.TB, func() error {
		if logs := f.logs(id); !strings.Contains(logs, f.expand(text)) {
			return fmt.Errorf("the output is %.2000q, which lacks %q", logs, text)
		}
		return nil
	})
}

// ends waits for a run, which must succeed if reason is empty and else fail for that reason.
func (f *fleet) ends(id events.RunID, reason events.Reason, message string) (run wire.Run) {
	f.Helper()
	f.until("the run is over", func() bool {
		run, _ = f.api.Run(f.ctx, home, id)
		return run.FinishedAt != nil
	})
	if (run.Status == events.Succeeded) != (reason == "") || run.Reason != reason || !strings.Contains(run.Message, f.expand(message)) {
		f.Fatalf("the run %s with reason %q and message %q; want %q and %q\noutput: %.2000s", run.Status, run.Reason, run.Message, reason, message, f.logs(id))
	}
	return run
}

func (f *fleet) equal(got, want string) {
	f.Helper()
	want = f.expand(want)
	if got != want {
		f.Errorf("got  %q\nwant %q", got, want)
	}
}
