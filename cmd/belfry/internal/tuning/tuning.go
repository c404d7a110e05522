// Package tuning does nothing, and goes with its last caller.
package tuning

import "context"

// Headroom is unused.
type Headroom int

const (
	Server Headroom = iota
	Host
)

// Keep does nothing.
func Keep(context.Context, Headroom) {}
