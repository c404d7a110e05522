package events

import "time"

// SandboxSpec is a host that the engine launches by running a profile on another host.
type SandboxSpec struct {
	ID            HostID        `json:"id"`
	Projects      []ProjectName `json:"projects,omitempty" doc:"The projects it serves; default [default]. Launches are runs in the first"`
	Launcher      ProfileName   `json:"launcher" doc:"The profile that launches it"`
	LauncherRunOn RunOn         `json:"launcher_run_on,omitempty" doc:"Where the launcher runs; default own"`
	Repos         []RepoName    `json:"repos,omitempty" doc:"Repositories attached to it"`
	Profiles      []ProfileName `json:"profiles,omitempty" doc:"Profiles and crews that it is expected to offer, until it says itself"`
	Inputs        JSON          `json:"inputs,omitempty" doc:"A JSON object for the launcher"`
	Maintenance   []Window      `json:"maintenance,omitempty" doc:"Windows in which it takes no new work"`
}

// LaunchInputs are the inputs of a launcher's run.
type LaunchInputs struct {
	Sandbox  HostID        `json:"sandbox"`
	Launch   LaunchID      `json:"launch_id"`
	Projects []ProjectName `json:"projects"`
	Repos    []RepoName    `json:"repos"`
	Inputs   JSON          `json:"inputs"`
}

// Normalize checks the sandbox's form and fills its defaults.
func (s SandboxSpec) Normalize(defaultZone string) (SandboxSpec, error) {
	var badInputs, badWindow error
	if len(s.Projects) == 0 {
		s.Projects = []ProjectName{DefaultProject}
	}
	if s.LauncherRunOn == "" {
		s.LauncherRunOn = RunOnOwn
	}
	if s.Inputs == "" {
		s.Inputs = EmptyObject
	}
	s.Inputs, badInputs = s.Inputs.AsInputs()
	s.Maintenance, badWindow = normalizeWindows("maintenance", s.Maintenance, defaultZone)
	s.Repos, s.Profiles = sortedSet(s.Repos), sortedSet(s.Profiles)
	return s, first(Within("id", s.ID.Check()), Within("launcher", s.Launcher.Check()), ifSet("launcher_run_on", s.LauncherRunOn),
		checkEach("projects", s.Projects, MaxListItems, ProjectName.Check), checkEach("repos", s.Repos, MaxListItems, RepoName.Check),
		checkEach("profiles", s.Profiles, MaxListItems, ProfileName.Check), badInputs, badWindow)
}

// SandboxSaved also joins the sandbox to the fleet.
type SandboxSaved struct {
	About
	Spec SandboxSpec `json:"spec"`
}

// SandboxLaunching makes the token derived from Launch the sandbox's only one.
type SandboxLaunching struct {
	About
	Launch      LaunchID  `json:"launch_id"`
	LauncherRun RunID     `json:"launcher_run_id"`
	Deadline    time.Time `json:"deadline"`
}

// SandboxFailed leaves the sandbox down until a step needs it or someone starts it.
type SandboxFailed struct {
	About
	Message string `json:"message"`
}

// SandboxStopped keeps the engine from waking the sandbox.
type SandboxStopped struct{ About }

// SandboxMaintenance says whether a window is open, and when that next changes.
type SandboxMaintenance struct {
	About
	Open  bool      `json:"open"`
	Until time.Time `json:"until,omitzero"`
}

// Version is equal for equal definitions.
func (s SandboxSpec) Version() Digest {
	encoded, _ := Marshal(s) // Its inputs were checked when it was saved.
	return DigestOf(encoded)
}
