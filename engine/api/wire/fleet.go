package wire

import (
	"time"

	"github.com/belfry/belfry/events"
)

// NewHost asks for a host's join token.
type NewHost struct {
	ID          events.HostID        `json:"id"`
	Projects    []events.ProjectName `json:"projects,omitempty" doc:"The projects it may serve; default [default]"`
	AllProjects bool                 `json:"all_projects,omitempty" doc:"It may serve every project, now and later"`
	Rejoin      bool                 `json:"rejoin,omitempty" doc:"If the host exists, replace its token, and its projects if any are given"`
}

// JoinedHost is the only time that a join token is shown.
type JoinedHost struct {
	ID       events.HostID        `json:"id"`
	Projects []events.ProjectName `json:"projects"`
	Token    string               `json:"token" doc:"For BELFRY_HOST_TOKEN"`
	Servers  []string             `json:"servers,omitempty" doc:"For belfry host --server"`

	ExternalNATS bool `json:"external_nats,omitempty" doc:"The servers are a NATS that Belfry does not run, so the host needs a login of its own there"`
}

// HostState is a host's standing in a word.
type HostState string

const (
	HostOnline   HostState = "online"
	HostDraining HostState = "draining"
	HostOffline  HostState = "offline"
	// HostJoined has never connected.
	HostJoined HostState = "joined"
)

// Host is a machine in the fleet. It names only those projects that the caller can see.
type Host struct {
	ID       events.HostID        `json:"id"`
	State    HostState            `json:"state" enum:"online,draining,offline,joined"`
	Online   bool                 `json:"online"`
	Sentence string               `json:"sentence,omitempty" doc:"Why it takes no work"`
	Since    time.Time            `json:"since,omitzero" doc:"When it came online, or was last heard"`
	JoinedAt time.Time            `json:"joined_at"`
	Projects []events.ProjectName `json:"projects"`
	Grant    *HostGrant           `json:"grant,omitempty" doc:"What it may serve, before its own file narrows that; for server admins"`
	// Offer is the host's last word on what it can do. Its own Projects is always nil.
	events.Offer
	Used      int           `json:"workers" doc:"Busy workers, of max_workers"`
	Drained   *events.Pause `json:"drained,omitempty"`
	Schedules int           `json:"schedules"`
	Unheard   int           `json:"unheard_edits,omitempty" doc:"Edits of its schedules that it has not heard of"`
	Sandbox   *Sandbox      `json:"sandbox,omitempty"`
	Editable  bool          `json:"editable" doc:"Whether the caller may change its schedules, drain it and drive its sandbox"`
}

// Sandbox is a host that the engine launches.
type Sandbox struct {
	events.SandboxSpec
	Version          events.Digest       `json:"version,omitempty" doc:"Changes with the definition; left out for a token that does not see all of that"`
	State            events.SandboxState `json:"state" enum:"launching,running,failed,stopped"`
	Online           bool                `json:"online"`
	Message          string              `json:"message,omitempty" doc:"Why it failed"`
	StoppedBy        events.Actor        `json:"stopped_by,omitempty"`
	LauncherRun      events.RunID        `json:"launcher_run_id,omitempty"`
	Relaunches       []time.Time         `json:"relaunches,omitempty" doc:"The latest launches that the engine asked for by itself"`
	InMaintenance    bool                `json:"in_maintenance,omitempty"`
	MaintenanceUntil time.Time           `json:"maintenance_until,omitzero" doc:"When in_maintenance next changes"`
}

// SandboxPrecondition keeps a replacement from overwriting an edit that its sender has not seen.
type SandboxPrecondition struct {
	Version events.Digest `query:"if_version,omitempty" doc:"Refuse with 409 unless its version is still this"`
}

// EligibilityQuery describes some work.
type EligibilityQuery struct {
	Paging
	Profile events.ProfileName `query:"profile,omitempty" doc:"A profile, or with kind crew, a crew"`
	Kind    events.WorkKind    `query:"kind,omitempty" enum:"profile,crew,script" doc:"Default profile"`
	Repo    events.RepoName    `query:"repo,omitempty"`
	RunOn   events.RunOn       `query:"runOn,omitempty"`
	Project events.ProjectName `query:"project,omitempty" doc:"Only hosts that serve this project"`
}

// HostSchedule is a schedule that a host keeps and fires.
type HostSchedule struct {
	events.HostScheduleView

	Heard     bool               `json:"heard" doc:"False while the host still fires an earlier definition"`
	Timezone  string             `json:"timezone,omitempty" doc:"The host's local zone"`
	Project   events.ProjectName `json:"project,omitempty" doc:"The project that holds its runs"`
	LastRun   events.RunID       `json:"last_run_id,omitempty"`
	UpdatedAt time.Time          `json:"updated_at"`
	UpdatedBy events.Actor       `json:"updated_by,omitempty"`
	Deleted   bool               `json:"deleted,omitempty" doc:"It was deleted, and its host has not heard so"`
	Halted    string             `json:"halted,omitempty" doc:"Why its host fires nothing, whatever next_run_at last said"`
}

// HostScheduleQuery selects host schedules.
type HostScheduleQuery struct {
	Paging
	Deleted bool `query:"deleted,omitempty" doc:"Include deleted schedules that a host still has, since it has not heard"`
}

// NewHostSchedule adds a schedule to a host.
type NewHostSchedule struct {
	Profile events.ProfileName `json:"profile"`
	Cron    string             `json:"cron" doc:"In the host's local time"`
	Dir     string             `json:"dir" doc:"One of the directories that the host offers"`
	Enabled *bool              `json:"enabled,omitempty" doc:"Default true"`
}

// HostSchedulePatch changes the fields that it names.
type HostSchedulePatch struct {
	Profile   *events.ProfileName `json:"profile,omitempty"`
	Cron      *string             `json:"cron,omitempty"`
	Dir       *string             `json:"dir,omitempty"`
	Enabled   *bool               `json:"enabled,omitempty"`
	IfVersion events.EditVersion  `json:"if_version,omitempty" doc:"Refuse with 409 unless its version is still this"`
}

// HostRunRequested names the run that a host was asked to start. It exists once the host has reported it.
type HostRunRequested struct {
	Run     events.RunID       `json:"run_id"`
	Project events.ProjectName `json:"project"`
}
