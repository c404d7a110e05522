package trust

import (
	"cmp"
	"crypto/tls"
	"fmt"
	"log/slog"
	"os"
	"sync"
	"time"
)

// renewing hands out a certificate, replacing it whenever it has gone stale.
type renewing struct {
	mu      sync.Mutex
	current *tls.Certificate
	stale   func(*tls.Certificate) bool
	load    func() (*tls.Certificate, error)
}

// serve returns settings that present the certificate, on either end of a connection.
func (r *renewing) serve(config *tls.Config) (_ *tls.Config, err error) {
	r.current, err = r.load()
	config.GetCertificate = func(*tls.ClientHelloInfo) (*tls.Certificate, error) { return r.get(), nil }
	config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return r.get(), nil }
	return config, err
}

func (r *renewing) get() *tls.Certificate {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.stale(r.current) {
		if fresh, err := r.load(); err != nil {
			slog.Warn("keeping the current certificate", "error", err)
		} else {
			r.current = fresh
		}
	}
	return r.current
}

func (a *Authority) renewing(names []string, endorsements []byte) *renewing {
	return &renewing{
		stale: func(c *tls.Certificate) bool {
			return time.Until(c.Leaf.NotAfter) < certificateLife/2 || time.Now().Before(c.Leaf.NotBefore)
		},
		load: func() (*tls.Certificate, error) { return a.issue(names, endorsements) },
	}
}

// Server returns the TLS settings of a listener known by names. The endorsements,
// from Endorse, keep it acceptable to holders of tokens that pin an earlier authority.
func (a *Authority) Server(names []string, endorsements []byte) (*tls.Config, error) {
	return a.renewing(names, endorsements).serve(&tls.Config{})
}

// ServerFromFiles returns the TLS settings of a listener that presents the user's certificate.
// Replacing the files takes effect at the next connection.
func ServerFromFiles(certFile, keyFile string) (*tls.Config, error) {
	versions := func() (v [2]time.Time) {
		for i, file := range []string{certFile, keyFile} {
			if info, err := os.Stat(file); err == nil {
				v[i] = info.ModTime()
			}
		}
		return v
	}
	var loaded [2]time.Time
	r := &renewing{
		stale: func(*tls.Certificate) bool { return versions() != loaded },
		load: func() (*tls.Certificate, error) {
			loaded = versions()
			certificate, err := tls.LoadX509KeyPair(certFile, keyFile)
			if err != nil {
				return nil, fmt.Errorf("load the certificate %s with the key %s: %w", certFile, keyFile, err)
			}
			return &certificate, nil
		},
	}
	return r.serve(&tls.Config{})
}

// Routes returns the TLS settings for both ends of a route between servers. Each end
// proves that it knows secret, or one of the others that are accepted during a rotation.
func Routes(secret string, accepted ...string) (*tls.Config, error) {
	var own *Authority
	var pins []string
	for _, s := range append([]string{secret}, accepted...) {
		authority, err := Derive(s, ForRoutes)
		if err != nil {
			return nil, err
		}
		pins, own = append(pins, authority.Pin()), cmp.Or(own, authority)
	}
	config := pinned(pins)
	config.ClientAuth = tls.RequireAnyClientCert
	config.MinVersion = tls.VersionTLS13
	return own.renewing(nil, nil).serve(config)
}
