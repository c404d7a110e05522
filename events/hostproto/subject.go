package hostproto

import (
	"strings"

	"github.com/belfry/belfry/events"
)

// AllMessages matches the MessageSubject of every host.
const AllMessages = "belfry.host.*.up"

// MessageSubject is the only subject on which a host may publish.
func MessageSubject(h events.HostID) string { return "belfry.host." + string(h) + ".up" }

// OrderSubject is the only subject to which a host may subscribe.
func OrderSubject(h events.HostID) string { return "belfry.host." + string(h) + ".down" }

// Sender returns the host that a subject matching AllMessages belongs to.
func Sender(subject string) events.HostID {
	return events.HostID(strings.TrimSuffix(strings.TrimPrefix(subject, "belfry.host."), ".up"))
}
