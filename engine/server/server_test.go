package server_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/notify"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing/timingtest"
	"github.com/belfry/belfry/projections"
)

func TestAFireReachesTheHostTheFeedAndTheHistory(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	host := withHost(t, s)
	watcher := must(nats.Connect(s.NATS, nats.Token(s.Token)))
	defer watcher.Close()
	feed := must(watcher.SubscribeSync("belfry.events.default.run.finished"))
	check(watcher.Flush())

	due := time.Now().Add(200 * time.Millisecond)
	do(t, s, once("soon", due))
	run := finishedRun(t, s, "soon")
	if run.Status != events.Succeeded || run.CreatedAt.Before(run.DueAt) || logOf(t, s, run) != "hello\n" || len(host.received()) != 1 {
		t.Errorf("the run %s, was created at %s for %s, and printed %q", run.Status, run.CreatedAt, run.DueAt, logOf(t, s, run))
	}
	if m := must(feed.NextMsg(time.Minute)); !strings.Contains(string(m.Data), string(run.ID)) {
		t.Errorf("the feed has %s", m.Data)
	}
	for _, found := range s.Node.Diagnose(t.Context()) {
		if found.Verdict == doctor.Failed {
			t.Errorf("doctor finds %+v", found)
		}
	}
}

func TestEveryEventHasItsSubjectInTheFeed(t *testing.T) {
	for _, kind := range events.Catalogue {
		for _, project := range []events.ProjectName{"", "shop"} {
			event := kind.New()
			event.Concerns().Project = project
			if got, want := events.FeedSubject(project, kind.Type), node.FeedSubject(must(events.AppendLine(nil, event))); got != want {
				t.Errorf("got %s, want %s", got, want)
			}
		}
	}
}

func TestADataDirectoryHasOneServer(t *testing.T) {
	t.Parallel()
	config := servertest.Config(t, nil)
	servertest.StartWith(t, config)
	_, err := servertest.TryStart(t, config)
	wantError(t, err, "in use", config.Dir)
}

func TestSettingsThatCannotWorkAreRefused(t *testing.T) {
	t.Parallel()
	taken := servertest.Start(t)
	three := []string{"127.0.0.1:1", "127.0.0.1:2", "127.0.0.1:3"}
	for want, change := range map[string]func(*server.Config){
		"needs three":          func(c *server.Config) { c.Peers = three[:2] },
		server.SecretVariable:  func(c *server.Config) { c.Peers = three },
		"needs --peers":        func(c *server.Config) { c.Cluster = three[0] },
		"one or the other":     func(c *server.Config) { c.Peers, c.External.URL = three, "nats://127.0.0.1:1" },
		"not a valid name":     func(c *server.Config) { c.Name = "a.>" },
		"HOST:PORT":            func(c *server.Config) { c.NATS = "4222" },
		"another address with": func(c *server.Config) { c.HTTP = taken.Config.HTTP },
		"choose another with":  func(c *server.Config) { c.NATS = taken.Config.NATS },
		"go together":          func(c *server.Config) { c.TLS.Cert = "cert.pem" },
		server.DefaultZoneVariable: func(c *server.Config) {
			c.Getenv = servertest.Config(t, map[string]string{server.DefaultZoneVariable: "Mars/Olympus"}).Getenv
		},
	} {
		config := servertest.Config(t, nil)
		change(&config)
		_, err := servertest.TryStart(t, config)
		wantError(t, err, want)
	}
}

func TestALeapOfTheClockHoldsFiringAndASuspendDoesNot(t *testing.T) {
	t.Parallel()
	const twoDays = int64(48 * time.Hour)
	clock := new(steppedClock)
	config := servertest.Config(t, nil)
	config.Clock = clock
	s := servertest.StartWith(t, config)
	withHost(t, s)
	do(t, s, once("tomorrow", time.Now().Add(24*time.Hour)))
	do(t, s, once("later", time.Now().Add(72*time.Hour)))

	// Under a read, no round can see the one change without the other.
	read(t, s, func(*projections.State) int64 { return clock.wall.Add(twoDays) + clock.asleep.Add(twoDays) })
	if run := finishedRun(t, s, "tomorrow"); run.Status != events.Succeeded || hold(t, s) != "" {
		t.Fatalf("after a suspend the run %s, and the hold is %q", run.Status, hold(t, s))
	}

	clock.wall.Add(twoDays)
	timingtest.Eventually(t, "firing is held", func() bool { return hold(t, s) == events.HoldClockLeap })
	if fired := read(t, s, func(state *projections.State) time.Time { return state.Projects["default"].Schedule("later").LastDue }); !fired.IsZero() {
		t.Fatal("a schedule fired by the wrong clock")
	}
	do(t, s, decide.ReleaseFiring{})
	finishedRun(t, s, "later")
}

func TestWebhooksAndTheMonitorAreCalledAtAddressesThatStayOutOfTheJournal(t *testing.T) {
	t.Parallel()
	calls := make(chan string, 100)
	receiver := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		calls <- r.Method + " " + r.URL.Path + " " + string(must(io.ReadAll(r.Body)))
		if r.URL.Path == "/hook-secret" {
			http.Redirect(w, r, "/elsewhere", http.StatusFound)
		}
	}))
	defer receiver.Close()
	clock := new(steppedClock)
	config := servertest.Config(t, map[string]string{"BELFRY_WEBHOOK_OPS": receiver.URL + "/hook-secret", notify.MonitorVariable: receiver.URL + "/alive"})
	config.Clock = clock
	s := servertest.StartWith(t, config)
	if first := <-calls; first != "GET /alive " {
		t.Errorf("the monitor got %q", first)
	}
	withHost(t, s)
	do(t, s, decide.ConfigureProject{Project: "default", Patch: events.SettingsPatch{Alerts: &[]events.AlertSink{{Webhook: "ops"}}}})
	fire(t, s, "failing")
	clock.wall.Add(int64(time.Minute))
	if notice := <-calls; !strings.HasPrefix(notice, `POST /hook-secret {"text":`) || !strings.Contains(notice, "failing") {
		t.Errorf("the webhook got %q", notice)
	}
	timingtest.Eventually(t, "the redirect counts as a failure", func() bool {
		return strings.Contains(read(t, s, func(state *projections.State) string { return state.Projects["default"].Alerts.Trouble }), "302")
	})
	assertNowhere(t, s, "hook-secret")
}
