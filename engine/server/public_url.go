package server

import (
	"errors"
	"net"
	"net/url"
	"os"
	"strings"

	"github.com/belfry/belfry/internal/trust"
)

// settlePublicURL refuses anything but an origin, as the console is always at its root.
func (c *Config) settlePublicURL() error {
	c.PublicURL = strings.TrimRight(strings.TrimSpace(c.PublicURL), "/")
	u, err := url.Parse(c.PublicURL)
	if c.PublicURL != "" && (err != nil || u.Hostname() == "" || !strings.EqualFold(c.PublicURL, "http://"+u.Host) && !strings.EqualFold(c.PublicURL, "https://"+u.Host)) {
		return errors.New("--public-url is a scheme and a host with no path, such as https://belfry.example.com")
	}
	return nil
}

// publicURL is where people on other machines reach this server, as far as it knows.
func (s *Server) publicURL() string {
	if s.config.PublicURL != "" {
		return s.config.PublicURL
	}
	scheme, address, _ := strings.Cut(s.URL, "://")
	_, port, _ := net.SplitHostPort(address)
	host, _, _ := net.SplitHostPort(s.config.HTTP)
	if names := s.config.TLS.Names; len(names) > 0 && !trust.IsLoopback(host) {
		host = names[0]
	} else if host == "" || net.ParseIP(host).IsUnspecified() {
		host, _ = os.Hostname()
	}
	return scheme + "://" + net.JoinHostPort(host, port)
}

// publicHost is a name under which the console must answer, for the links in alerts to work.
func (s *Server) publicHost() string {
	u, err := url.Parse(s.publicURL())
	if err != nil {
		return "localhost"
	}
	return u.Hostname()
}
