package wire

import (
	"time"

	"github.com/belfry/belfry/events"
)

// NewProject asks for a project.
type NewProject struct {
	Name  events.ProjectName `json:"name" doc:"1-63 lowercase letters, digits, _ or -, starting with a letter"`
	Reuse bool               `json:"reuse,omitempty" doc:"Take the name of a deleted project, whose runs and events the new members can then read"`
}

// Project is a namespace and how busy it is.
type Project struct {
	ID        events.ProjectID   `json:"id"`
	Name      events.ProjectName `json:"name"`
	CreatedAt time.Time          `json:"created_at"`
	Paused    *events.Pause      `json:"paused,omitempty"`
	Schedules int                `json:"schedules"`
	LiveRuns  int                `json:"live_runs"`
	Working   int                `json:"working" doc:"Runs that count against autonomy.concurrency"`
	Parked    int                `json:"parked" doc:"Runs that only wait for a machine"`
}

// SettingsQuery says how a patch of settings applies.
type SettingsQuery struct {
	MergeLocks bool `query:"merge_locks,omitempty" doc:"Keep the counts of the locks that the body does not name"`
}

// NewToken asks for a token.
type NewToken struct {
	Name          events.Actor    `json:"name" doc:"Who will use it; changes are recorded under this name"`
	Role          events.Role     `json:"role,omitempty" enum:"viewer,member,editor,admin" doc:"Required for a project's token; a server's is always admin, and one with only is a member unless it says otherwise"`
	ExpiresInSecs *int            `json:"expires_in_secs,omitempty" doc:"How long it works; until it is revoked if left out"`
	Only          *[]events.Scope `json:"only,omitempty" doc:"Lets it start these and read their runs, and nothing else: schedule:NAME or endpoint:METHOD /path"`
}

// Token is a credential without its secret.
type Token = events.Token

// IssuedToken is the only time that a token's secret is shown.
type IssuedToken struct {
	Token
	Secret string `json:"token"`
}

// Identity is who a token says its holder is.
type Identity struct {
	Token
	ServerAdmin bool         `json:"server_admin"`
	Roles       events.Roles `json:"roles,omitempty" doc:"A person's roles by project, where * is every project"`
}

// Lock is a named lock that has a count, is held or is wanted.
type Lock struct {
	Name    events.LockName `json:"name"`
	Count   int             `json:"count" doc:"How many may hold it at once"`
	Held    int             `json:"held"`
	Waiting int             `json:"waiting"`
	Holders []LockUser      `json:"holders" doc:"The oldest 20"`
	Waiters []LockUser      `json:"waiters" doc:"The next 20"`
}

// LockUser is a run, or one step of it.
type LockUser struct {
	Run      events.RunID        `json:"run_id"`
	Schedule events.ScheduleName `json:"schedule,omitempty"`
	Step     events.StepID       `json:"step,omitempty"`
}
