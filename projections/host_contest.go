package projections

import (
	"fmt"
	"time"

	"github.com/belfry/belfry/events"
)

// NeedHostContested is two daemons under one id.
const NeedHostContested events.NeedKind = "host_contested"

func (h *Host) contest(at time.Time, contested bool) {
	h.ContestedSince = time.Time{}
	if contested {
		h.ContestedSince = at
	}
}

func (h *Host) contestNeeds() []events.Need {
	if !h.Online || h.ContestedSince.IsZero() {
		return nil
	}
	return []events.Need{{
		Kind: NeedHostContested, About: events.About{Host: h.ID}, Since: h.ContestedSince,
		Message: fmt.Sprintf("a second daemon keeps connecting as %s, and is given no work", h.ID),
		Remedy:  fmt.Sprintf("stop it, or join its machine under its own id; if you do not know of it, replace the token with `belfry hosts join %s --rejoin`", h.ID),
	}}
}
