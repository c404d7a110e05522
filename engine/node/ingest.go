package node

import "github.com/belfry/belfry/events"

// Dir is the node's data directory.
func (n *Node) Dir() string { return n.config.Dir }

// SetSourceNeeds replaces what this node says in Needs of the streams that it reads for triggers.
func (n *Node) SetSourceNeeds(needs []events.Need) { n.sourceNeeds.Store(&needs) }
