package wire

import (
	"time"

	"github.com/belfry/belfry/events"
)

// Need is something that a person must act on.
type Need = events.Need

// Cluster is how the servers stand, as the one that answered sees it.
type Cluster struct {
	Node        events.NodeName `json:"node" doc:"The server that answered"`
	Version     string          `json:"version"`
	Now         time.Time       `json:"now"`
	Ready       bool            `json:"ready" doc:"Whether a write would succeed"`
	Trouble     string          `json:"trouble,omitempty" doc:"Why it is not ready"`
	Leader      events.Leader   `json:"leader"`
	Journal     events.Position `json:"journal" doc:"The last commit that it holds"`
	Hold        *events.Hold    `json:"hold,omitempty"`
	DefaultZone string          `json:"default_timezone"`
	Members     []Member        `json:"members,omitempty"`
}

// Member is one server of a cluster.
type Member struct {
	Node     events.NodeName `json:"node"`
	Version  string          `json:"version,omitempty"`
	Seq      uint64          `json:"seq" doc:"The last commit that it holds"`
	Leading  bool            `json:"leading"`
	Silent   bool            `json:"silent,omitempty" doc:"It has stopped answering"`
	LastSeen time.Time       `json:"last_seen,omitzero"`
}

// Firing says whether firing is held, and what a release would set off.
type Firing struct {
	Held    bool         `json:"held"`
	Hold    *events.Hold `json:"hold,omitempty"`
	Overdue int          `json:"overdue" doc:"How many schedules are past their time"`
	CatchUp []CatchUp    `json:"catch_up" doc:"The first 1000 of them, longest overdue first"`
	// Unreconciled hosts may have started work that a restored journal lacks.
	Unreconciled []events.HostID `json:"unreconciled_hosts,omitempty" doc:"Hosts that have not yet said what they did since the backup"`
}

// CatchUp is what a schedule would do if firing were released now.
type CatchUp struct {
	Project  events.ProjectName  `json:"project"`
	Schedule events.ScheduleName `json:"schedule"`
	DueAt    time.Time           `json:"due_at"`
	Missed   int                 `json:"missed" doc:"Earlier occurrences, which are only recorded"`
	Skip     events.Reason       `json:"skip,omitempty" doc:"Why it would not run"`
	Message  string              `json:"message,omitempty"`
}

// FiringHold stops all firing by hand.
type FiringHold struct {
	Detail string `json:"detail,omitempty" doc:"Why, for Needs you"`
}

// FiringRelease ends a hold.
type FiringRelease struct {
	Reset bool `json:"reset,omitempty" doc:"The clock was wrong: work out every due time again from now"`
	Force bool `json:"force,omitempty" doc:"After a restore, release although some hosts have not reported"`
}
