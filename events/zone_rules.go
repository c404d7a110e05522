package events

import (
	"fmt"
	"sync"
	"time"

	"github.com/belfry/belfry/events/trigger"
)

var zoneRules sync.Map

// ZoneRules is a short digest of how this process reads a zone's offsets in this century.
// It is empty for UTC, which has no rules, and for a zone that is unknown here.
func ZoneRules(name string) Digest {
	if name == "" || name == "UTC" {
		return ""
	}
	if known, found := zoneRules.Load(name); found {
		return known.(Digest)
	}
	zone, err := trigger.Zone(name)
	if err != nil {
		return ""
	}
	var changes []byte
	for at, last := time.Date(2000, 1, 1, 0, 0, 0, 0, zone), 1; at.Year() < 2100; {
		if _, offset := at.Zone(); offset != last {
			changes, last = fmt.Appendln(changes, at.Unix(), offset), offset
		}
		_, end := at.ZoneBounds()
		if end.IsZero() {
			break
		}
		// On the last day of a leap year, ZoneBounds can give an end that has passed.
		if !end.After(at) {
			end = at.Add(24 * time.Hour)
		}
		at = end
	}
	digest := DigestOf(changes)[:8]
	zoneRules.Store(name, digest)
	return digest
}
