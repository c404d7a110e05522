package wire

import (
	"cmp"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/trust"
)

// Command is the line to paste on the machine. It holds the token.
func (h JoinedHost) Command() string {
	servers := events.ShellWord(cmp.Or(strings.Join(h.Servers, ","), "nats://SERVER:4222"))
	return fmt.Sprintf("BELFRY_HOST_TOKEN=%s belfry host join --id %s --server %s", h.Token, h.ID, servers)
}

// Caveat says why the command may not work as it stands, or is empty.
func (h JoinedHost) Caveat() string {
	offLoopback := slices.ContainsFunc(h.Servers, func(server string) bool {
		u, err := url.Parse(server)
		return err != nil || !trust.IsLoopback(u.Hostname())
	})
	switch {
	case h.ExternalNATS:
		return "Your NATS does not know that token. If it needs a login, set BELFRY_NATS_CREDS there, or in place of --server, BELFRY_SERVER with USER:PASSWORD@ in the address."
	case !offLoopback:
		return "That address works on the server's own machine alone. For another, the server's --nats must not be loopback, and --server must name it as that machine knows it."
	}
	return ""
}
