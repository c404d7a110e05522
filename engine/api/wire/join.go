package wire

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/belfry/belfry/events"
)

// Command is the line to paste on the machine. It holds the token.
func (h JoinedHost) Command() string {
	servers := events.ShellWord(cmp.Or(strings.Join(h.Servers, ","), "nats://SERVER:4222"))
	return fmt.Sprintf("BELFRY_HOST_TOKEN=%s belfry host join --id %s --server %s", h.Token, h.ID, servers)
}
