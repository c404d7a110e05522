package wire

import (
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Need is something that a person must act on.
type Need = projections.Need

// Cluster is how the servers stand, as the one that answered sees it.
type Cluster struct {
	Node        events.NodeName      `json:"node" doc:"The server that answered"`
	Version     string               `json:"version"`
	Now         time.Time            `json:"now"`
	Ready       bool                 `json:"ready" doc:"Whether a write would succeed"`
	Trouble     string               `json:"trouble,omitempty" doc:"Why it is not ready"`
	Leader      projections.Leader   `json:"leader"`
	Journal     projections.Position `json:"journal" doc:"The last commit that it holds"`
	Hold        *projections.Hold    `json:"hold,omitempty"`
	DefaultZone string               `json:"default_timezone"`
	Members     []Member             `json:"members,omitempty"`
}

// Member is one server of a cluster.
type Member struct {
	Node     events.NodeName `json:"node"`
	Version  string          `json:"version,omitempty"`
	Seq      uint64          `json:"seq" doc:"The last commit that it holds"`
	LastSeen time.Time       `json:"last_seen,omitzero"`
}

// Firing says whether firing is held, and what a release would set off.
type Firing struct {
	Held    bool              `json:"held"`
	Hold    *projections.Hold `json:"hold,omitempty"`
	Overdue []Overdue         `json:"overdue" doc:"The schedules whose time has passed, longest first; at most 1000"`
	More    bool              `json:"more,omitempty" doc:"There are more overdue schedules than are listed"`
	// Unreconciled hosts may have started work that a restored journal lacks.
	Unreconciled []events.HostID `json:"unreconciled_hosts,omitempty" doc:"Hosts that have not yet said what they did since the backup"`
}

// Overdue is a schedule with occurrences that have not been settled.
type Overdue struct {
	Project     events.ProjectName  `json:"project"`
	Schedule    events.ScheduleName `json:"schedule"`
	Occurrences int                 `json:"occurrences"`
	FirstDue    time.Time           `json:"first_due_at"`
	LastDue     time.Time           `json:"last_due_at"`
	Fires       bool                `json:"fires" doc:"Whether its catch-up policy would fire the last of them"`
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
