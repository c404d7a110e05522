package projections

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// Host is a machine that has been joined to the fleet.
type Host struct {
	ID    events.HostID `json:"id"`
	Order Order         `json:"order"`
	// Granted is what the join allows; see Projects.
	Granted     []events.ProjectName `json:"granted"`
	AllProjects bool                 `json:"all_projects,omitempty"`
	JoinedAt    time.Time            `json:"joined_at"`
	// Offer is the last one, and nil until the host first connects.
	Offer  *events.Offer `json:"offer,omitempty"`
	Online bool          `json:"online,omitempty"`
	// Since is when the host came online, or when it was last heard before it went offline.
	Since   time.Time       `json:"since,omitzero"`
	Left    bool            `json:"left,omitempty"`
	Ledger  events.LedgerID `json:"ledger,omitempty"`
	Boot    uint64          `json:"boot,omitempty"`
	Drained *events.Pause   `json:"drained,omitempty"`
	// ContestedSince is set while a second daemon keeps connecting under its id.
	ContestedSince time.Time `json:"contested_since,omitzero"`
	// Fault is the reason that the host gave for going offline.
	Fault string `json:"fault,omitempty"`
	// FullUntil follows a refusal, and FullFor one that concerned a single profile or crew. Scripts have the empty name.
	FullFor    map[events.ProfileName]time.Time `json:"full_for,omitempty"`
	FullUntil  time.Time                        `json:"full_until,omitzero"`
	AlertAt    time.Time                        `json:"alert_at,omitzero"`
	Epoch      events.EpochID                   `json:"epoch,omitempty"`
	LastReport events.ReportNumber              `json:"last_report,omitempty"`
	Shed       events.Shed                      `json:"shed,omitzero"`
	ShedAt     time.Time                        `json:"shed_at,omitzero"`

	Work map[events.DispatchID]*Dispatch `json:"work"`
	// Schedules include tombstones.
	Schedules map[events.HostScheduleID]*HostSchedule `json:"schedules"`
	Requests  []events.RunNow                         `json:"requests,omitempty"`
	Sandbox   *Sandbox                                `json:"sandbox,omitempty"`

	// Projects are those that the host serves.
	Projects []events.ProjectName `json:"-"`
	// Used counts the slots that Work takes in the present ledger.
	Used int `json:"-"`
	// Unanswered is the work that has not been seen to start, or is being stopped.
	Unanswered Queue[*Dispatch] `json:"-"`
	// Unheard are the schedules whose latest edit the host lacks.
	Unheard Queue[*HostSchedule] `json:"-"`

	abilities map[ability]events.ProfileOffer
	repos     map[events.RepoName]events.RepoOffer
	// liveSchedules counts the Schedules that are not tombstones.
	liveSchedules int
}

// Dispatch is work that a host has, or may have. It can outlive its step.
type Dispatch struct {
	ID       events.DispatchID  `json:"id"`
	Order    Order              `json:"order"`
	Project  events.ProjectName `json:"project"`
	Ledger   events.LedgerID    `json:"ledger"`
	Workers  int                `json:"workers"`
	PlacedAt time.Time          `json:"placed_at"`
	Started  bool               `json:"started,omitempty"`
	Stopping bool               `json:"stopping,omitempty"`
	// TookLastSlot says that it filled the host, and Claimed that one of its workers has had a card.
	TookLastSlot bool `json:"took_last_slot,omitempty"`
	Claimed      bool `json:"claimed,omitempty"`
	// HostSchedule is set when the host fired the work itself.
	HostSchedule events.HostScheduleID `json:"host_schedule_id,omitempty"`
	// Holding are the cards that its workers have claimed.
	Holding []HeldCard `json:"holding,omitempty"`
	// Cancelled are the cards whose workers were told to stop.
	Cancelled []HeldCard `json:"cancelled,omitempty"`
}

// HeldCard is the card that one worker has.
type HeldCard struct {
	Member  int                `json:"member"`
	Project events.ProjectName `json:"project"`
	Card    events.CardID      `json:"card_id"`
}

// Serves reports whether the host may take the project's work.
func (h *Host) Serves(project events.ProjectName) bool { return slices.Contains(h.Projects, project) }

// HomeProject holds the runs of the host's own schedules, and a sandbox's launches.
func (h *Host) HomeProject() events.ProjectName {
	if len(h.Projects) > 0 {
		return h.Projects[0]
	}
	return h.Granted[0]
}

// Offered returns the host's last word on some work.
func (h *Host) Offered(kind events.WorkKind, name events.ProfileName) (events.ProfileOffer, bool) {
	offer, offered := h.abilities[ability{kind: kind, name: name}]
	return offer, offered
}

// Unassigned reports whether a profile has secrets or rights, and does not say which of the host's projects may use them.
func (h *Host) Unassigned(offer events.ProfileOffer) bool {
	return offer.Private && len(offer.Projects) == 0 && len(h.Projects) > 1
}

// ProjectOf holds the runs of a host schedule of this profile: the first of the host's projects that may run it.
func (h *Host) ProjectOf(profile events.ProfileName) events.ProjectName {
	offer, _ := h.Offered(events.WorkProfile, profile)
	if at := slices.IndexFunc(h.Projects, offer.Allows); at >= 0 {
		return h.Projects[at]
	}
	return h.HomeProject()
}

// RefusalEnded reports whether the host is to be asked again for some work that it refused.
func (h *Host) RefusalEnded(now time.Time) bool {
	for _, until := range h.FullFor {
		if !until.After(now) {
			return true
		}
	}
	return !h.FullUntil.IsZero() && !h.FullUntil.After(now)
}

// HasCheckout reports whether the repository was checked out when the host last said.
func (h *Host) HasCheckout(repo events.RepoName) bool { return h.repos[repo].CheckedOut }

// HasRoom reports whether an online host can start this many workers.
func (h *Host) HasRoom(workers int, now time.Time) bool {
	return h.Used+workers <= h.Offer.MaxWorkers && (h.FullUntil.IsZero() || !now.Before(h.FullUntil))
}

// Dispatches returns Work, oldest first.
func (h *Host) Dispatches() []*Dispatch {
	return slices.SortedFunc(maps.Values(h.Work), func(a, b *Dispatch) int { return cmp.Compare(a.Order, b.Order) })
}

// WakeAt is the host's next alert, or its sandbox's next deadline or window.
func (h *Host) WakeAt() time.Time {
	if h.Sandbox == nil {
		return h.AlertAt
	}
	return timing.Earliest(h.AlertAt, h.Sandbox.Deadline, h.Sandbox.MaintenanceUntil)
}

// StepOf returns the live step that is on this dispatch, or nil.
func (s *State) StepOf(id events.DispatchID) *Step {
	runID, stepID := id.Parts()
	if run := s.Runs[runID]; run != nil {
		if step := run.Step(stepID); step != nil && step.Dispatch == id && step.OnHost() {
			return step
		}
	}
	return nil
}

const (
	SandboxLaunching events.SandboxState = "launching"
	SandboxRunning   events.SandboxState = "running"
	SandboxFailed    events.SandboxState = "failed"
	SandboxStopped   events.SandboxState = "stopped"
)

// MostRelaunches bounds the engine's own launches of one sandbox in an hour.
const MostRelaunches = 6

// Sandbox is the part of a host that the engine launches.
type Sandbox struct {
	Spec  events.SandboxSpec  `json:"spec"`
	State events.SandboxState `json:"state"`
	// Message says why it failed, and By who stopped it.
	Message string       `json:"message,omitempty"`
	By      events.Actor `json:"by,omitempty"`
	// Launch is the only launch whose token is good.
	Launch      events.LaunchID `json:"launch_id,omitempty"`
	LauncherRun events.RunID    `json:"launcher_run_id,omitempty"`
	Deadline    time.Time       `json:"deadline,omitzero"`
	// CameUp says that the latest launch connected.
	CameUp bool `json:"came_up,omitempty"`
	// Relaunches are the latest that the engine asked for by itself, oldest first.
	Relaunches       []time.Time `json:"relaunches,omitempty"`
	InMaintenance    bool        `json:"in_maintenance,omitempty"`
	MaintenanceUntil time.Time   `json:"maintenance_until,omitzero"`
}
