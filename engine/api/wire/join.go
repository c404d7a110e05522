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

// OnlyLoopback reports a command that no other machine could use as it stands.
func (h JoinedHost) OnlyLoopback() bool {
	return !slices.ContainsFunc(h.Servers, func(server string) bool {
		u, err := url.Parse(server)
		return err != nil || !trust.IsLoopback(u.Hostname())
	})
}
