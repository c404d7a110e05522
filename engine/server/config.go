package server

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/egress"
	"github.com/belfry/belfry/internal/trust"
)

// The variables that a server reads. Secrets come this way so that no process list shows them.
const (
	AdminTokenVariable     = "BELFRY_ADMIN_TOKEN"
	SecretVariable         = "BELFRY_CLUSTER_SECRET"
	NextSecretVariable     = "BELFRY_CLUSTER_SECRET_NEXT"
	PreviousSecretVariable = "BELFRY_CLUSTER_SECRET_PREVIOUS"
	DefaultZoneVariable    = "BELFRY_DEFAULT_SCHEDULE_TZ"
)

// Config describes a server. Its zero values are right wherever a field does not say otherwise.
type Config struct {
	Dir     string
	Name    events.NodeName
	Version string
	HTTP    string // the address to listen on
	NATS    string // the address of the embedded NATS

	// Peers are the route addresses of all the members of a cluster, and Cluster is this one's.
	Peers            []string
	Cluster          string
	ClusterAdvertise string

	External External
	TLS      TLS
	Retain   time.Duration
	Quota    doctor.Size
	// Archive is the URL of one, or empty.
	Archive string

	// OIDC is the file that describes the identity provider, if people sign in through one.
	OIDC string

	// AllowLoopback lets projects' NATS triggers and sinks reach this machine.
	AllowLoopback bool
	allowed       egress.Allowed
	// PublicURL is where people reach the server, if that is not its own name and port.
	PublicURL string
	// KeepAdminToken puts an admin token in the data directory even if the environment has one.
	KeepAdminToken bool
	// Unannounced is for a caller with more to start. Until it calls Announce, requests are told to wait.
	Unannounced bool

	Getenv func(string) string
	Log    *slog.Logger
	// These are for tests; see node.Config.
	Clock      node.Clock
	Generation int
}

// External is an existing NATS cluster to run on, in place of an embedded server.
type External struct {
	URL         string
	Credentials string // a .creds file
	CA          string
	Cert, Key   string
	// Replicas is for streams that are yet to be created. Zero means three on a cluster, else one.
	Replicas int
}

// TLSMode says which listeners use TLS.
type TLSMode string

const (
	TLSAuto TLSMode = "auto" // those that other machines can reach
	TLSOn   TLSMode = "on"
	TLSOff  TLSMode = "off"
)

// TLS describes the certificate of the HTTP and NATS listeners.
type TLS struct {
	Mode TLSMode
	// Cert and Key are the user's files. Without them, a generated authority signs a certificate.
	Cert, Key string
	// Names are added to a generated certificate.
	Names []string
}

func (c *Config) mode() mode {
	switch {
	case c.External.URL != "":
		return external
	case len(c.Peers) > 0:
		return clustered
	}
	return standalone
}

const maxReplicas = 5

// settle fills the defaults and refuses what cannot work.
func (c *Config) settle() error {
	if c.Getenv == nil {
		c.Getenv = os.Getenv
	}
	c.Log = cmp.Or(c.Log, slog.Default())
	if err := cmp.Or(c.settleAllowed(), c.settlePublicURL()); err != nil {
		return err
	}
	c.TLS.Mode = TLSMode(strings.ToLower(string(cmp.Or(c.TLS.Mode, TLSAuto))))
	var peers []string
	for _, peer := range c.Peers {
		peer = strings.TrimPrefix(strings.TrimSpace(peer), "nats://")
		if peer != "" && !slices.Contains(peers, peer) {
			peers = append(peers, peer)
		}
	}
	c.Peers = peers
	if c.Name != "" {
		// A name goes into subjects, as a host's id does.
		if err := events.Within("--name", events.HostID(c.Name).Check()); err != nil {
			return err
		}
	}
	switch {
	case c.External.URL != "" && (len(c.Peers) > 0 || c.Cluster != ""):
		return errors.New("--nats-url uses an existing NATS cluster, and --cluster and --peers form a new one; give one or the other")
	case c.Cluster != "" && len(c.Peers) == 0:
		return errors.New("--cluster needs --peers: list the --cluster addresses of all three servers, this one's too")
	case len(c.Peers) > 0 && len(c.Peers) < 3:
		return fmt.Errorf("--peers lists %d, and a cluster needs three to outlive the loss of one; list the --cluster addresses of all the servers, this one's too", len(c.Peers))
	case c.mode() != standalone && c.env(SecretVariable) == "":
		return fmt.Errorf("%s is not set; give all the servers the same long random value, such as from `openssl rand -hex 32`", SecretVariable)
	case !slices.Contains([]TLSMode{TLSAuto, TLSOn, TLSOff}, c.TLS.Mode):
		return fmt.Errorf("--tls: %q is not a known value; use auto, on or off", c.TLS.Mode)
	case (c.TLS.Cert == "") != (c.TLS.Key == ""):
		return errors.New("--tls-cert and --tls-key go together; give both")
	case c.TLS.Cert != "" && c.TLS.Mode == TLSOff:
		return errors.New("--tls off leaves --tls-cert unused; drop one of them")
	case (c.External.Cert == "") != (c.External.Key == ""):
		return errors.New("--nats-cert and --nats-key go together; give both")
	case c.External.Replicas < 0 || c.External.Replicas > maxReplicas:
		return fmt.Errorf("--replicas: %d is outside 1 to %d", c.External.Replicas, maxReplicas)
	case c.Retain < 0 || c.Quota < 0:
		return errors.New("--retain and --max-disk cannot be negative")
	}
	return nil
}

// shortSecret is short enough to guess.
const shortSecret = 16

func (c *Config) warnOfWeakSecrets() {
	exposed := !isLoopback(c.HTTP) || !isLoopback(c.NATS) || c.Cluster != "" && !isLoopback(c.Cluster)
	for _, name := range []string{SecretVariable, AdminTokenVariable} {
		if length := len(c.env(name)); exposed && length > 0 && length < shortSecret {
			c.Log.Warn(name + " is short, and whoever guesses it is an admin; use a random value, such as from `openssl rand -hex 32`")
		}
	}
}

func (c *Config) env(name string) string { return strings.TrimSpace(c.Getenv(name)) }

// defaultName is the machine's, made unique where several servers of one machine could meet.
func (c *Config) defaultName() events.NodeName {
	name, _ := os.Hostname()
	name, _, _ = strings.Cut(name, ".")
	if events.HostID(name).Check() != nil || len(name) > 50 {
		name = "belfry"
	}
	if c.mode() != standalone {
		name += "-" + strings.ToLower(rand.Text()[:5])
	}
	return events.NodeName(name)
}

func isLoopback(address string) bool {
	host, _, _ := net.SplitHostPort(address)
	return trust.IsLoopback(host)
}

// dialable turns an address that listens everywhere into one that reaches it from this machine.
func dialable(address string) string {
	if host, port, _ := net.SplitHostPort(address); host == "" || net.ParseIP(host).IsUnspecified() {
		return net.JoinHostPort("127.0.0.1", port)
	}
	return address
}
