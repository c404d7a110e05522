package chaos

import (
	"crypto/ecdsa"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/cmd/belfry/internal/launch"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/trust"
)

// writeCertificate leaves ca.pem, and server.pem with a certificate for loopback and its key.
func writeCertificate(dir string) {
	authority := must(trust.Derive("a stock NATS", trust.ForClients))
	certificate := must(must(authority.Server([]string{"127.0.0.1"}, nil)).GetCertificate(nil))
	text := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Leaf.Raw})
	text = append(text, pem.EncodeToMemory(&pem.Block{Type: "EC PRIVATE KEY", Bytes: must(x509.MarshalECPrivateKey(certificate.PrivateKey.(*ecdsa.PrivateKey)))})...)
	check(os.WriteFile(filepath.Join(dir, "ca.pem"), authority.PEM(), 0o600))
	check(os.WriteFile(filepath.Join(dir, "server.pem"), text, 0o600))
}

// startStockNATS runs three unchanged nats-server processes with the documented settings, and returns their addresses.
func startStockNATS(t *testing.T, site *harness.Site) (addresses []string) {
	stock := launch.NewSite(filepath.Join(site.Dir, "nats-server"), site.Dir)
	if output, err := exec.Command("go", "build", "-ldflags=-s", "-o", stock.Binary, "github.com/nats-io/nats-server/v2").CombinedOutput(); err != nil {
		t.Fatalf("build nats-server: %v\n%s", err, output)
	}
	writeCertificate(site.Dir)
	check(os.WriteFile(filepath.Join(site.Dir, "belfry.conf"), must(os.ReadFile("../../../../docs/examples/nats-server.conf")), 0o600))
	routes := []string{servertest.FreeAddress(), servertest.FreeAddress(), servertest.FreeAddress()}
	for i, route := range routes {
		name := fmt.Sprint("nats", i)
		addresses = append(addresses, servertest.FreeAddress())
		check(os.WriteFile(filepath.Join(site.Dir, name+".conf"), fmt.Appendf(nil,
			"server_name: %s\nlisten: %q\ntls {cert_file: server.pem, key_file: server.pem, timeout: 30}\ncluster {name: stock, listen: %q, routes: [\"nats://%s\"]}\ninclude belfry.conf\n",
			name, addresses[i], route, strings.Join(routes, `", "nats://`)), 0o600))
		env := []string{"STORE_DIR=" + name, "BELFRY_PASSWORD=engine-password", "DB1_PASSWORD=host-password", "READER_PASSWORD=reader-password"}
		site.Keep(must(stock.Start(t.Context(), name, env, "-c", name+".conf")))
	}
	return addresses
}

func fireOnce(t *testing.T, api *client.Client, r *receiver, name events.ScheduleName) {
	t.Helper()
	want := r.count() + 1
	must(api.CreateSchedule(t.Context(), events.DefaultProject, calling(name, trigger.Trigger{Kind: trigger.Once, At: time.Now()}, events.OverlapSkip)))
	harness.Eventually(t, func() error {
		if got := r.count(); got != want {
			return fmt.Errorf("%d calls have arrived, want %d", got, want)
		}
		return nil
	})
}

func TestEnginesRunOnAStockNATSClusterWithCredentialsAndTLS(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	addresses := startStockNATS(t, site)
	as := func(login string) string {
		return "tls://" + login + "@" + strings.Join(addresses, ",tls://"+login+"@")
	}
	var reader *nats.Conn
	secure := must(trust.Client("", filepath.Join(site.Dir, "ca.pem")))
	harness.Eventually(t, func() (err error) {
		reader, err = nats.Connect(as("reader:reader-password"), nats.Secure(secure))
		return err
	})
	defer reader.Close()
	feed := must(reader.SubscribeSync("belfry.events.default.run.finished"))

	site.Env = append(site.Env, "BELFRY_CLUSTER_SECRET="+events.NewTokenSecret(), "BELFRY_NATS_URL="+as("belfry:engine-password"))
	if _, err := site.Try("belfry", "server", "--data", "refused", "--http", "127.0.0.1:0", "--nats-ca", "ca.pem", "--nats-url", as("belfry:wrong-password")); err == nil ||
		!strings.Contains(err.Error(), "Authorization") {
		t.Errorf("with a wrong password: %v", err)
	}
	servers := []*launch.Server{site.NewServer("x", "server", "--nats-ca", "ca.pem"), site.NewServer("y", "server", "--nats-ca", "ca.pem")}
	api, r := startAll(t, site, servers), newReceiver(t)
	startHost(t, site, api, wire.NewHost{ID: "db1"}, r.hostConfig(), as("db1:host-password"), "BELFRY_CA=ca.pem")

	fireOnce(t, api, r, "first")
	must(feed.NextMsg(harness.Timeout))
	if report := site.Run("belfry", "doctor"); !strings.Contains(report, "sync_interval") || !strings.Contains(report, "3 replicas") {
		t.Errorf("doctor says:\n%s", report)
	}
	leader := leaderOf(t, servers)
	leader.Kill()
	if leader == servers[0] {
		leaderOf(t, servers[1:])
	} else {
		leaderOf(t, servers[:1])
	}
	fireOnce(t, api, r, "second")
	joined := site.Run("belfry", "hosts", "join", "db2", "--json")
	if !strings.Contains(joined, "external_nats") {
		t.Errorf("nothing says that the host needs a NATS user:\n%s", joined)
	}
	for _, said := range []string{servers[0].Log(), servers[1].Log(), joined} {
		if strings.Contains(said, "engine-password") {
			t.Errorf("the password is in:\n%s", said)
		}
	}
}
