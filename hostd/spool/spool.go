// Package spool has moved into uplink.
package spool

import "github.com/belfry/belfry/hostd/uplink"

// MaxChunk is uplink.MaxChunk.
const MaxChunk = uplink.MaxChunk
