package node

import "github.com/belfry/belfry/events/journal"

// Shelf is where this node keeps its snapshots.
func (n *Node) Shelf() journal.Shelf { return n.shelf }
