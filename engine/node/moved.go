package node

import (
	"github.com/belfry/belfry/engine/auth"
	"github.com/belfry/belfry/events/journal"
)

// These have moved to package auth.
var (
	ErrBadToken = auth.ErrBadToken
	DeriveToken = auth.DeriveToken
)

// FirstAdmin has moved to package auth.
const FirstAdmin = auth.FirstAdmin

// Shelf is now Snapshots.
func (n *Node) Shelf() journal.SnapshotDir { return n.Snapshots() }
