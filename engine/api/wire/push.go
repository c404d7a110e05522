package wire

import "github.com/belfry/belfry/events"

// Push is a set of changes to a project's definitions, made together or not at all.
type Push struct {
	Changes []events.Change `json:"changes" doc:"In any order, and at most one for each item"`
}
