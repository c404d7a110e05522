package op

import "github.com/belfry/belfry/engine/api/wire"

// GetStats sums up finished runs.
var GetStats = declare[wire.StatsQuery, wire.Stats]("Runs", "getStats",
	"GET /projects/{project}/stats", Viewer, "Give success rate, duration and lateness, by schedule and over time", large)
