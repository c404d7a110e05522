package server_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	stock "github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/natscheck"
	"github.com/belfry/belfry/engine/server"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/hostd"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/internal/timing/timingtest"
)

const withJetStream = "jetstream {store_dir: DIR}\n"

// startNATS runs a NATS server from the text of its file, in which DIR stands for a directory.
func startNATS(t *testing.T, settings string) *stock.Server {
	dir := t.TempDir()
	file := filepath.Join(dir, "nats.conf")
	check(os.WriteFile(file, []byte("listen: \"127.0.0.1:-1\"\n"+strings.ReplaceAll(settings, "DIR", strconv.Quote(dir))), 0o600))
	options := must(stock.ProcessConfigFile(file))
	options.NoSigs, options.NoLog = true, true
	options.LameDuckGracePeriod, options.LameDuckDuration = 500*time.Millisecond, time.Second
	s := must(stock.NewServer(options))
	s.Start()
	t.Cleanup(func() { s.Shutdown(); s.WaitForShutdown() })
	if !s.ReadyForConnections(time.Minute) {
		t.Fatal("NATS does not start")
	}
	return s
}

func startNATSCluster(t *testing.T, size int, settings string) (members []*stock.Server) {
	var routes []string
	for range size {
		routes = append(routes, servertest.FreeAddress())
	}
	for i, route := range routes {
		members = append(members, startNATS(t, fmt.Sprintf("server_name: n%d\ncluster {name: stock, listen: %q, routes: [\"nats://%s\"]}\n%s",
			i, route, strings.Join(routes, `", "nats://`), settings)))
	}
	return members
}

func onNATS(t *testing.T, url string) server.Config {
	c := servertest.Config(t, map[string]string{server.SecretVariable: "the secret of these servers"})
	c.External.URL = url
	return c
}

// account has Belfry's user, to which a client with no login is mapped.
func account(jetStream, user string) string {
	return fmt.Sprintf("%saccounts {B {%s\nusers: [{user: b, password: b, %s}]}}\nno_auth_user: b\n", withJetStream, jetStream, user)
}

// withDaemon runs a real host, whose profile "work" prints more than a message holds.
func withDaemon(t *testing.T, s running, connection hostd.Connection) {
	host := config.Defaults()
	host.ID, host.Profiles = "db1", map[events.ProfileName]config.Profile{"work": {Command: []string{"head", "-c", "1500000", "/dev/urandom"}}}
	connection.Token = join(t, s, host.ID)
	daemon := must(hostd.Open(hostd.Options{Dir: t.TempDir(), Config: host, Connection: connection, Log: s.Config.Log}))
	ended := make(chan error)
	go func() { ended <- daemon.Run(t.Context()) }()
	t.Cleanup(func() { check(<-ended) })
	select {
	case <-daemon.Ready():
	case <-servertest.Context(t).Done():
		t.Fatal("the host does not connect")
	}
}

func fireWhole(t *testing.T, s running, name events.ScheduleName) {
	t.Helper()
	if run := fire(t, s, name); run.Status != events.Succeeded || len(logOf(t, s, run)) != 1500000 {
		t.Errorf("the run %s, with %d bytes of output", run.Status, len(logOf(t, s, run)))
	}
}

func natsChecks(t *testing.T, s running, verdict doctor.Verdict) (details string) {
	for _, c := range s.Node.Diagnose(t.Context()) {
		if c.Topic == natscheck.Topic && c.Verdict == verdict {
			details += c.Detail + "\n"
		}
	}
	return details
}

func jetStreamOf(t *testing.T, s *stock.Server) jetstream.JetStream {
	conn := must(nats.Connect(s.ClientURL()))
	t.Cleanup(conn.Close)
	return must(jetstream.New(conn))
}

func TestANATSThatCannotServeIsRefusedWithTheRemedy(t *testing.T) {
	t.Parallel()
	for remedy, settings := range map[string]string{
		"max_payload":         withJetStream + "max_payload: 256KB",
		"-js":                 "",
		"jetstream: enabled":  account("", ""),
		"max_streams":         account("jetstream {max_streams: 3}", ""),
		"max_bytes_required":  account("jetstream {max_bytes_required: true}", ""),
		"raise its max_file,": account("jetstream {max_file: 0}", ""),
		"max_file_store":      "jetstream {store_dir: DIR, max_file_store: 10MB}",
		"$JS.>":               account("jetstream: enabled", `permissions: {publish: ["belfry.>"]}`),
	} {
		t.Run(remedy, func(t *testing.T) {
			t.Parallel()
			_, err := servertest.TryStart(t, onNATS(t, startNATS(t, settings).ClientURL()))
			wantError(t, err, remedy)
		})
	}
}

func TestStreamsFitTheRoomThatNATSHasAndLeaveSomeForTheJournal(t *testing.T) {
	t.Parallel()
	const room = 512 << 20
	for name, start := range map[string]func(*testing.T) *stock.Server{
		"server": func(t *testing.T) *stock.Server {
			return startNATS(t, "jetstream {store_dir: DIR, max_file_store: 512MB}")
		},
		"account": func(t *testing.T) *stock.Server { return startNATS(t, account("jetstream {max_file: 512MB}", "")) },
		"stream": func(t *testing.T) *stock.Server {
			return startNATS(t, account("jetstream {disk_max_stream_bytes: 256MB}", ""))
		},
		"cluster": func(t *testing.T) *stock.Server {
			return startNATSCluster(t, 3, "jetstream {store_dir: DIR, max_file_store: 512MB}")[0]
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			broker := start(t)
			s, js := servertest.StartWith(t, onNATS(t, broker.ClientURL())), jetStreamOf(t, broker)
			withDaemon(t, s, hostd.Connection{Servers: strings.Replace(broker.ClientURL(), "//", "//b:b@", 1)})
			fireWhole(t, s, "first")
			timingtest.Eventually(t, "the streams take their share", func() bool {
				total := must(s.Node.Transfers().Stream.Size(t.Context())).Limit + must(s.Node.Output().Size(t.Context())).Limit
				feed, err := js.Stream(t.Context(), journal.FeedStream)
				return err == nil && total+feed.CachedInfo().Config.MaxBytes <= room*2/3
			})
		})
	}
}

func TestALoneLeafNodeIsNoCluster(t *testing.T) {
	t.Parallel()
	hub := servertest.FreeAddress()
	startNATS(t, fmt.Sprintf("leafnodes {listen: %q}", hub))
	leaf := startNATS(t, fmt.Sprintf("server_name: edge\njetstream {store_dir: DIR, domain: edge}\nleafnodes {remotes: [{url: \"nats://%s\"}]}", hub))
	c := onNATS(t, leaf.ClientURL())
	c.External.Replicas = 3
	_, err := servertest.TryStart(t, c)
	wantError(t, err, "--replicas", "single server")
	c.External.Replicas = 0
	if info := must(servertest.StartWith(t, c).Node.Journal().Info(t.Context())); info.Replicas != 1 {
		t.Errorf("the journal has %d replicas", info.Replicas)
	}
}

func TestDoctorSeesWhatIsChangedInNATSAfterTheStart(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, account("jetstream {max_streams: 4}", ""))
	s, js := servertest.StartWith(t, onNATS(t, broker.ClientURL())), jetStreamOf(t, broker)
	if failed, warned := natsChecks(t, s, doctor.Failed), natsChecks(t, s, doctor.Warning); failed != "" || !strings.Contains(warned, "of its 4 streams") {
		t.Errorf("doctor fails on %q and warns of %q", failed, warned)
	}
	changed := must(js.Stream(t.Context(), journal.Stream)).CachedInfo().Config
	changed.MaxAge = 1000 * time.Hour
	must(js.UpdateStream(t.Context(), changed))
	timingtest.Eventually(t, "doctor fails", func() bool { return strings.Contains(natsChecks(t, s, doctor.Failed), "drops its oldest") })
}

// logLines passes on each line of a log that someone is waiting for.
type logLines chan string

func (l logLines) Write(line []byte) (int, error) {
	select {
	case l <- string(line):
	default:
	}
	return len(line), nil
}

func TestAStartThatWaitsForNATSSaysWhy(t *testing.T) {
	t.Parallel()
	c, said := onNATS(t, startNATSCluster(t, 2, withJetStream)[0].ClientURL()), make(logLines, 100)
	c.Log = slog.New(slog.NewTextHandler(said, nil))
	ctx, giveUp := context.WithCancel(servertest.Context(t))
	defer giveUp()
	go func() {
		defer close(said)
		if s, err := server.Start(ctx, c); err == nil {
			check(s.Stop())
		}
	}()
	explained := false
	for line := range said {
		if strings.Contains(line, "--replicas") && strings.Contains(line, "replicas=3") {
			explained = true
			giveUp()
		}
	}
	if !explained {
		t.Error("the log does not say that two servers cannot hold three replicas")
	}
}

// withOperator returns the settings of a NATS that trusts an operator, and a maker of .creds files for its one account.
func withOperator(t *testing.T) (settings string, credentials func(jwt.Permissions) string) {
	operator, account, system := must(nkeys.CreateOperator()), must(nkeys.CreateAccount()), must(nkeys.CreateAccount())
	claims := jwt.NewAccountClaims(must(account.PublicKey()))
	claims.Limits.JetStreamTieredLimits = jwt.JetStreamTieredLimits{"R3": {DiskStorage: 1 << 30, Streams: -1, Consumer: -1}}
	settings = fmt.Sprintf("%soperator: %s\nsystem_account: %s\nresolver: MEMORY\nresolver_preload {%[3]s: %s, %s: %s}\n", withJetStream,
		must(jwt.NewOperatorClaims(must(operator.PublicKey())).Encode(operator)),
		must(system.PublicKey()), must(jwt.NewAccountClaims(must(system.PublicKey())).Encode(operator)), claims.Subject, must(claims.Encode(operator)))
	return settings, func(may jwt.Permissions) string {
		user, file := must(nkeys.CreateUser()), filepath.Join(t.TempDir(), "user.creds")
		claims := jwt.NewUserClaims(must(user.PublicKey()))
		claims.Permissions = may
		check(os.WriteFile(file, must(jwt.FormatUserConfig(must(claims.Encode(account)), must(user.Seed()))), 0o600))
		return file
	}
}

func TestWorkGoesOnWithCredentialsFilesThroughALameDuckShutdown(t *testing.T) {
	t.Parallel()
	settings, credentials := withOperator(t)
	members := startNATSCluster(t, 3, settings)
	// Both connect to the first member, and learn of the others from it.
	c := onNATS(t, members[0].ClientURL())
	_, err := servertest.TryStart(t, c)
	wantError(t, err, "Authorization")
	own := jwt.Permission{Allow: jwt.StringList{"belfry.>", "$JS.>", "$O.BELFRY_BASE.>"}}
	c.External.Credentials = credentials(jwt.Permissions{Pub: own, Sub: own})
	s := servertest.StartWith(t, c)
	withDaemon(t, s, hostd.Connection{Servers: members[0].ClientURL() + "," + members[1].ClientURL(), Credentials: credentials(jwt.Permissions{
		Pub: jwt.Permission{Allow: jwt.StringList{hostproto.MessageSubject("db1")}}, Sub: jwt.Permission{Allow: jwt.StringList{hostproto.OrderSubject("db1")}},
	})})
	fireWhole(t, s, "before")
	go members[0].LameDuckShutdown()
	fireWhole(t, s, "during")
	members[0].WaitForShutdown()
	fireWhole(t, s, "after")
	timingtest.Eventually(t, "doctor sees the account", func() bool { return strings.Contains(natsChecks(t, s, doctor.OK), "of its 1") })
}

func TestOnlyARemovedLedgerIsToldSoAndItGetsNoRights(t *testing.T) {
	t.Parallel()
	s := servertest.Start(t)
	withHost(t, s)
	ask := nats.Token(hostproto.RemovalQuery + "db1")
	_, err := nats.Connect(s.NATS, ask)
	wantError(t, err, "Authorization")
	do(t, s, decide.RemoveHost{ID: "db1"})
	conn := must(nats.Connect(s.NATS, ask, nats.ErrorHandler(func(*nats.Conn, *nats.Subscription, error) {})))
	defer conn.Close()
	must(conn.SubscribeSync(hostproto.OrderSubject("db1")))
	timingtest.Eventually(t, "it is refused the subject", func() bool { return errors.Is(conn.LastError(), nats.ErrPermissionViolation) })
}

func TestAHostOnAnExistingNATSHearsOfARemovalThatItMissed(t *testing.T) {
	t.Parallel()
	broker := startNATS(t, withJetStream)
	s := servertest.StartWith(t, onNATS(t, broker.ClientURL()))
	check(s.Node.AwaitReady(servertest.Context(t)))
	join(t, s, "db1")
	startHost(t, "db1", broker.ClientURL())
	do(t, s, decide.RemoveHost{ID: "db1"})
	orders := must(jetStreamOf(t, broker).Conn().SubscribeSync(hostproto.OrderSubject("db1")))
	for told := 0; told < 2; { // The first may be the order that went with the removal.
		if strings.Contains(string(must(orders.NextMsg(time.Minute)).Data), `"removed":true`) {
			told++
		}
	}
}

func TestServersThatFirstStartTogetherAgreeOnTheirStreams(t *testing.T) {
	t.Parallel()
	var configs []server.Config
	for _, member := range startNATSCluster(t, 3, "jetstream {store_dir: DIR, max_file_store: 512MB}") {
		configs = append(configs, onNATS(t, member.ClientURL()))
	}
	for _, s := range servertest.StartAll(t, configs) {
		if size := must(s.Node.Output().Size(t.Context())).Limit; size > 128<<20 {
			t.Errorf("output may take %d bytes", size)
		}
	}
}
