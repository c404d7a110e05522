package server_test

import (
	"bytes"
	"crypto/tls"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/auth"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing/timingtest"
	"github.com/belfry/belfry/internal/trust"
)

// guest is a NATS connection that keeps the server's complaints.
type guest struct {
	*nats.Conn
	complaints chan error
	closed     chan struct{}
}

func visit(t *testing.T, url string, options ...nats.Option) *guest {
	g := &guest{complaints: make(chan error, 100), closed: make(chan struct{})}
	g.Conn = must(nats.Connect(url, append(options, nats.NoReconnect(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) { g.complaints <- err }),
		nats.ClosedHandler(func(*nats.Conn) { close(g.closed) }))...))
	t.Cleanup(g.Close)
	return g
}

func (g *guest) wantDenied(t *testing.T, what string) {
	t.Helper()
	select {
	case err := <-g.complaints:
		if !errors.Is(err, nats.ErrPermissionViolation) {
			t.Errorf("%s: %v", what, err)
		}
	case <-time.After(time.Minute):
		t.Fatalf("%s was allowed", what)
	}
}

// wantConfined tries everything that neither a host nor a project's token may do.
func (g *guest) wantConfined(t *testing.T) {
	t.Helper()
	for _, subject := range []string{
		">", "belfry.>", "belfry.events.>", "belfry.events.default.>", "belfry.events._.>", "belfry.host.*.down", "belfry.host.db1.down",
		"belfry.host.db1.up", "belfry.journal.stored", "belfry.output.append", "belfry.inbox.>", "belfry.node.>", "belfry.secrets.>", "_INBOX.>", "$SYS.>",
	} {
		must(g.SubscribeSync(subject))
		g.wantDenied(t, "a subscription to "+subject)
	}
	for _, subject := range []string{
		"belfry.host.db1.up", "belfry.host.db1.down", "belfry.journal.append", "belfry.journal.stored", "belfry.output.append",
		"belfry.events.default.run.finished", "belfry.events.shop.run.finished", "belfry.node.beat", "belfry.node.command.a",
		"$JS.API.STREAM.INFO.BELFRY_JOURNAL", "$JS.API.DIRECT.GET.BELFRY_JOURNAL", "$JS.API.CONSUMER.CREATE.BELFRY_EVENTS", "$O.BELFRY_BASE.M.x",
	} {
		check(g.Publish(subject, []byte("{}")))
		g.wantDenied(t, "publishing on "+subject)
	}
}

func assertNowhere(t *testing.T, s running, secrets ...string) {
	t.Helper()
	// Blocks this small are not compressed yet, so the stores can be searched as they are.
	for _, path := range filesUnder(filepath.Join(s.Data, "nats")) {
		contents, _ := os.ReadFile(path)
		for _, secret := range secrets {
			if bytes.Contains(contents, []byte(secret)) {
				t.Errorf("%s holds %q", path, secret)
			}
		}
	}
}

func TestAHostCanUseOnlyItsOwnSubjects(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	withHost(t, s)
	run := fire(t, s, "theirs")
	rogue := visit(t, s.NATS, nats.Token(join(t, s, "rogue")))
	rogue.wantConfined(t)

	// On its own subject it may say anything, and ask for the answer to go anywhere.
	orders := must(rogue.SubscribeSync("belfry.host.rogue.down"))
	dispatch := run.Steps[0].Dispatch
	forged := must(events.Marshal(hostproto.HostMessage{
		Protocol: 1, Ledger: "x", Boot: 1, Batch: 1, Offer: &events.Offer{MaxWorkers: 1},
		Logs:    []hostproto.LogChunk{{Dispatch: dispatch, Offset: 6, Data: []byte("forged")}},
		Reports: []hostproto.Report{{Dispatch: dispatch, Ended: &hostproto.WorkEnded{Ending: events.Ending{Status: events.Failed}}}},
	}))
	for _, reply := range []string{"belfry.journal.append", "belfry.output.append", "belfry.events.default.run.finished"} {
		check(rogue.PublishMsg(&nats.Msg{Subject: "belfry.host.rogue.up", Reply: reply, Data: []byte("not JSON")}))
		check(rogue.PublishMsg(&nats.Msg{Subject: "belfry.host.rogue.up", Reply: reply, Data: forged}))
		must(orders.NextMsg(time.Minute))
	}
	check(rogue.PublishMsg(&nats.Msg{Subject: "belfry.host.rogue.up", Header: nats.Header{"Nats-Trace-Dest": {"belfry.journal.append"}}, Data: forged}))
	rogue.wantDenied(t, "a trace into the journal")

	fire(t, s, "after")
	if after := finishedRun(t, s, "theirs"); after.Status != events.Succeeded || logOf(t, s, after) != "hello\n" {
		t.Errorf("the other host's run %s, and printed %q", after.Status, logOf(t, s, after))
	}
	for _, err := range s.Node.Journal().Commits(t.Context(), events.Head{}) {
		check(err)
	}
	for _, err := range s.Node.Output().Between(t.Context(), 0, must(s.Node.Output().Last(t.Context()))) {
		check(err)
	}
	timingtest.Eventually(t, "the feed has caught up", func() bool { return s.Node.Status().FeedLag == 0 })
}

func TestAProjectsTokenSeesOnlyItsFeedUntilItIsRevoked(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	do(t, s, decide.CreateProject{Name: "shop"})
	secret := events.NewTokenSecret()
	token := do(t, s, decide.CreateToken{Project: "shop", Name: "clerk", Role: events.RoleAdmin, Hash: events.HashToken(secret)})
	clerk, admin := visit(t, s.NATS, nats.Token(secret)), visit(t, s.NATS, nats.Token(s.Token))
	clerk.wantConfined(t)
	own := must(clerk.SubscribeSync("belfry.events.shop.script.>"))
	check(clerk.Flush())
	do(t, s, decide.SaveScript{Project: "shop", Name: "a/b", Source: "true"})
	must(own.NextMsg(time.Minute))

	issued := must(clerk.SubscribeSync("belfry.events.shop.token.created"))
	check(clerk.Flush())
	hash := events.HashToken(events.NewTokenSecret())
	do(t, s, decide.CreateToken{Project: "shop", Name: "other", Role: events.RoleViewer, Hash: hash})
	if text := string(must(issued.NextMsg(time.Minute)).Data); strings.Contains(text, string(hash)) || !strings.Contains(text, `"name":"other"`) {
		t.Errorf("the feed says %s", text)
	}

	check(admin.Publish("belfry.journal.append", nil))
	admin.wantDenied(t, "an admin's write to the journal")

	do(t, s, decide.RevokeToken{ID: token.ID})
	<-clerk.closed
	for _, refused := range []string{secret, "", "bf_made_up"} {
		if _, err := nats.Connect(s.NATS, nats.Token(refused)); !errors.Is(err, nats.ErrAuthorization) {
			t.Errorf("connecting with %q: %v", refused, err)
		}
	}
	check(admin.Flush())
}

func TestNoTokenOrSecretIsStoredOrLogged(t *testing.T) {
	t.Parallel()
	env := map[string]string{server.AdminTokenVariable: "chosen-admin-token", server.SecretVariable: "chosen-cluster-secret"}
	logFile := must(os.Create(filepath.Join(t.TempDir(), "log")))
	config := servertest.Config(t, env)
	config.Log = slog.New(slog.NewTextHandler(logFile, &slog.HandlerOptions{Level: slog.LevelDebug}))
	s := servertest.StartWith(t, config)
	hostToken := join(t, s, "db1")
	host := startHost(t, "db1", s.NATS, nats.Token(hostToken))
	do(t, s, decide.SaveSandbox{Spec: events.SandboxSpec{ID: "box", Launcher: "work"}})
	do(t, s, decide.StartSandbox{ID: "box"})
	timingtest.Eventually(t, "the launcher has run", func() bool { return len(host.received()) > 0 })
	launchToken := host.received()[0].Launch.Token
	if holder := must(s.Node.Authenticate(t.Context(), launchToken)); holder.Host != "box" {
		t.Errorf("the launch token is %+v", holder)
	}
	_, err := nats.Connect(s.NATS, nats.UserInfo(hostToken, "misplaced"))
	wantError(t, err, "uthorization")
	timingtest.Eventually(t, "the feed has caught up", func() bool { return s.Node.Status().FeedLag == 0 })
	check(s.Stop())

	secrets := []string{env[server.AdminTokenVariable], string(events.HashToken(env[server.AdminTokenVariable])), env[server.SecretVariable], hostToken, launchToken}
	for _, path := range append(filesUnder(s.Data), logFile.Name()) {
		for _, secret := range secrets {
			if bytes.Contains(must(os.ReadFile(path)), []byte(secret)) {
				t.Errorf("%s holds %q", path, secret)
			}
		}
	}
}

func TestALostAdminTokenIsReplacedFromTheDataDirectory(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	if mode := must(os.Stat(s.TokenFile)).Mode().Perm(); mode != 0o600 {
		t.Errorf("the token's file has mode %o", mode)
	}
	old := visit(t, s.NATS, nats.Token(s.Token))
	fresh := must(server.ReplaceAdminToken(s.Data))
	if holder := must(s.Node.Authenticate(t.Context(), fresh)); holder.Name != auth.FirstAdmin || holder.Role != events.RoleAdmin || holder.Project != "" {
		t.Errorf("the new token is %+v", holder)
	}
	<-old.closed
	if _, err := s.Node.Authenticate(t.Context(), s.Token); !errors.Is(err, auth.ErrBadToken) {
		t.Errorf("the old token: %v", err)
	}
}

func pinnedTo(token string) *tls.Config {
	_, pin := trust.SplitToken(token)
	return must(trust.Client(pin, ""))
}

func TestOffLoopbackBothListenersUseTLSThatTokensPin(t *testing.T) {
	t.Parallel()
	env := map[string]string{server.SecretVariable: "the first secret"}
	config := servertest.Config(t, env)
	config.HTTP, config.NATS = ":0", ":0"
	s := servertest.StartWith(t, config)
	hostToken := join(t, s, "db1")
	reach := func(s running, token string, settings *tls.Config) {
		t.Helper()
		visit(t, s.NATS, nats.Token(token), nats.Secure(settings)).Close()
		web := &http.Transport{TLSClientConfig: settings}
		defer web.CloseIdleConnections()
		check(must((&http.Client{Transport: web}).Get(s.URL + "/healthz")).Body.Close())
	}
	if !strings.HasPrefix(s.URL, "https://") || !strings.HasPrefix(s.NATS, "tls://") {
		t.Fatalf("it listens at %s and %s", s.URL, s.NATS)
	}
	reach(s, hostToken, pinnedTo(hostToken))
	reach(s, s.Token, pinnedTo(s.Token))
	reach(s, s.Token, must(trust.Client("", s.Authority)))
	_, err := nats.Connect(s.NATS, nats.Token(hostToken), nats.Secure(must(trust.Client(strings.Repeat("0", 32), ""))))
	wantError(t, err, "not from the expected authority")

	// A token from before a rotation still works after the old secret has been forgotten.
	check(s.Stop())
	env[server.SecretVariable], env[server.PreviousSecretVariable] = "the second secret", "the first secret"
	check(servertest.StartWith(t, config).Stop())
	delete(env, server.PreviousSecretVariable)
	rotated := servertest.StartWith(t, config)
	if rotated.Pin == s.Pin {
		t.Error("the authority has not changed")
	}
	reach(rotated, hostToken, pinnedTo(hostToken))
	reach(rotated, rotated.Token, pinnedTo(rotated.Token))
}
