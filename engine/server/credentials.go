package server

import (
	"cmp"
	"crypto/rand"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/belfry/belfry/engine/auth"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/secrets"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/trust"
)

// credentials are a server's secret, and the certificates that come of it.
type credentials struct {
	secret     string
	secretKeys secrets.ClusterSecrets
	pin        string // empty unless a listener uses the generated authority
	http, nats *tls.Config
	routes     *tls.Config
}

func loadCredentials(c *Config, dir dataDir) (creds credentials, err error) {
	generated, err := dir.read(secretFile)
	creds.secret = cmp.Or(c.env(SecretVariable), generated)
	if err == nil && creds.secret == "" {
		creds.secret = rand.Text() + rand.Text()
		err = dir.write(secretFile, creds.secret)
	}
	if err != nil {
		return creds, err
	}
	// A server that is given a secret for the first time has its values under the one that it generated.
	previous := slices.DeleteFunc([]string{c.env(PreviousSecretVariable), generated}, func(s string) bool { return s == "" || s == creds.secret })
	creds.secretKeys = secrets.ClusterSecrets{Current: creds.secret, Next: c.env(NextSecretVariable), Previous: previous}
	if c.mode() == clustered {
		others := slices.DeleteFunc([]string{c.env(NextSecretVariable), c.env(PreviousSecretVariable)}, func(s string) bool { return s == "" })
		creds.routes, err = trust.Routes(creds.secret, others...)
		if err != nil {
			return creds, err
		}
	}
	protects := func(address string) bool {
		return c.TLS.Mode == TLSOn || c.TLS.Cert != "" || c.TLS.Mode == TLSAuto && !isLoopback(address)
	}
	forHTTP, forNATS := protects(c.HTTP), c.mode() != external && protects(c.NATS)
	var listener *tls.Config
	switch {
	case c.TLS.Cert != "":
		listener, err = trust.ServerFromFiles(c.TLS.Cert, c.TLS.Key)
	case forHTTP || forNATS:
		listener, creds.pin, err = generatedCertificate(c, dir, creds.secret)
	}
	if forHTTP {
		creds.http = listener.Clone()
	}
	if forNATS {
		creds.nats = listener.Clone()
	}
	return creds, err
}

func generatedCertificate(c *Config, dir dataDir, secret string) (_ *tls.Config, pin string, _ error) {
	authority, err := trust.Derive(secret, trust.ForClients)
	if err != nil {
		return nil, "", err
	}
	endorsements, err := dir.read(endorsementsFile)
	if err != nil {
		return nil, "", err
	}
	// The endorsement is kept, so that tokens which pin the old authority outlive the old secret.
	if previous := c.env(PreviousSecretVariable); previous != "" && previous != secret {
		note := "Endorses " + authority.Pin()
		if !strings.Contains(endorsements, note) {
			old, err := trust.Derive(previous, trust.ForClients)
			if err != nil {
				return nil, "", err
			}
			endorsement, err := old.Endorse(authority)
			if err != nil {
				return nil, "", err
			}
			endorsements = note + "\n" + string(endorsement) + endorsements
			if err := dir.write(endorsementsFile, endorsements); err != nil {
				return nil, "", err
			}
		}
	}
	if err := dir.write(authorityFile, string(authority.PEM())); err != nil {
		return nil, "", err
	}
	config, err := authority.Server(certificateNames(c), []byte(endorsements))
	return config, authority.Pin(), err
}

// certificateNames are for clients that check names, as browsers do. Holders of a pin do not.
func certificateNames(c *Config) []string {
	hostname, _ := os.Hostname()
	names := append([]string{"localhost", "127.0.0.1", "::1", hostname}, c.TLS.Names...)
	for _, address := range []string{c.HTTP, c.NATS} {
		host, _, _ := net.SplitHostPort(dialable(address))
		names = append(names, host)
	}
	own, _ := net.InterfaceAddrs() // --tls-name makes up for any that cannot be listed.
	for _, address := range own {
		if network, ok := address.(*net.IPNet); ok {
			names = append(names, network.IP.String())
		}
	}
	slices.Sort(names)
	return slices.DeleteFunc(slices.Compact(names), func(name string) bool { return name == "" })
}

// adminTokens are those that a server takes by itself: the variable's, and the one in its data directory.
type adminTokens struct {
	mu       sync.Mutex
	dir      dataDir
	variable string
}

// provide leaves a token in the data directory, unless the variable stands in for it.
func (a *adminTokens) provide(c *Config, creds credentials) error {
	token, err := a.dir.read(adminTokenFile)
	if err != nil {
		return err
	}
	// All members of a cluster derive the same one, and it changes with their secret.
	derived := auth.DeriveToken(creds.secret, "admin")
	wasDerived := strings.HasPrefix(token, auth.DerivedTokenPrefix)
	switch {
	case token == "" && a.variable != "" && !c.KeepAdminToken:
		return nil
	case wasDerived || token == "" && c.mode() != standalone:
		token = derived
	case token == "":
		token = events.NewTokenSecret()
	}
	token, _ = trust.SplitToken(token)
	return a.dir.write(adminTokenFile, trust.PinToken(token, creds.pin))
}

// refresh gives the node the tokens as they are now.
func (a *adminTokens) refresh(n *node.Node) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if token, err := a.dir.read(adminTokenFile); err == nil {
		n.SetAdminTokens(a.variable, token)
	}
}

// ReplaceAdminToken puts a new admin token in a data directory, and returns it.
// A server that is running there takes it at once, and drops the old one within a second.
func ReplaceAdminToken(path string) (string, error) {
	dir := dataDir(path)
	if !dir.has(identityFile) {
		return "", fmt.Errorf("%s is not the data directory of a server; give the --data that the server was started with", path)
	}
	var pin string
	if addresses, err := ReadAddresses(path); err == nil {
		pin = addresses.Pin
	}
	token := trust.PinToken(events.NewTokenSecret(), pin)
	if err := dir.write(adminTokenFile, token); err != nil {
		return "", err
	}
	return token, dir.giveToOwner(adminTokenFile)
}
