package events

import (
	"slices"
	"time"
)

// BlackedOut says whether any of the instants falls in a blackout. An occurrence is
// skipped if either its due time or the time at which it would fire does.
func (o *Options) BlackedOut(instants ...time.Time) bool {
	return slices.ContainsFunc(o.Blackouts, func(w Window) bool { return slices.ContainsFunc(instants, w.Contains) })
}
