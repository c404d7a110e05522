package api

import (
	"net"
	"net/url"
)

// hostAddresses are for a join command. Where the server has only guessed its name, which a new
// machine may not resolve, they have the one that the caller reached it by.
func (c *call) hostAddresses() []string {
	addresses := c.node.HostAddresses()
	reached, err := url.Parse(c.Origin)
	if err != nil || reached.Hostname() == "" {
		return addresses
	}
	for i, address := range addresses {
		if u, err := url.Parse(address); err == nil && u.Hostname() == c.service.config.GuessedHost {
			u.Host = net.JoinHostPort(reached.Hostname(), u.Port())
			addresses[i] = u.String()
		}
	}
	return addresses
}
