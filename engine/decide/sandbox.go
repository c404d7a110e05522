package decide

import (
	"cmp"
	"reflect"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

// launchTimeout is how long a sandbox has to connect once its launch is asked for.
const launchTimeout = 15 * time.Minute

// SaveSandbox creates a sandbox and launches it, or with Replace, redefines one that exists.
type SaveSandbox struct {
	Spec    events.SandboxSpec
	Replace bool
	// IfVersion, when set, refuses to replace any other definition.
	IfVersion events.Digest
}

func (c SaveSandbox) decide(e *Engine) (Done, error) {
	spec, err := c.Spec.Normalize(e.config.DefaultZone)
	h := e.state.Hosts[spec.ID]
	var old []events.Window
	if h != nil && h.Sandbox != nil {
		old = h.Sandbox.Spec.Maintenance
	}
	err = cmp.Or(err, e.checkProjects(spec.Projects), events.CheckWindowDialects("maintenance", spec.Maintenance, old))
	switch {
	case err != nil:
		return Done{}, err
	case h != nil && (!c.Replace || h.Sandbox == nil):
		return Done{}, events.Problemf(events.Conflict, "id", "host %q exists already", spec.ID).Try("choose another id")
	case h == nil && c.Replace:
		return Done{}, NotFound("sandbox", spec.ID)
	case h != nil && c.IfVersion != "" && c.IfVersion != h.Sandbox.Spec.Version():
		return Done{}, stale("sandbox " + string(h.ID) + " changed")
	case h != nil && reflect.DeepEqual(h.Sandbox.Spec, spec):
		return Done{}, nil
	}
	e.emit(&events.SandboxSaved{About: e.aboutHost(spec.ID), Spec: spec})
	h = e.state.Hosts[spec.ID]
	e.followMaintenance(h)
	if !c.Replace {
		e.launch(h)
	}
	return Done{}, nil
}

func onSandbox(e *Engine, id events.HostID, decide func(*projections.Host)) (Done, error) {
	h := e.state.Hosts[id]
	if h == nil || h.Sandbox == nil {
		return Done{}, NotFound("sandbox", id)
	}
	decide(h)
	return Done{}, nil
}

// StartSandbox launches a sandbox that is stopped or has failed.
type StartSandbox struct{ ID events.HostID }

func (c StartSandbox) decide(e *Engine) (Done, error) {
	return onSandbox(e, c.ID, func(h *projections.Host) {
		if state := h.Sandbox.State; state == projections.SandboxStopped || state == projections.SandboxFailed {
			e.launch(h)
		}
	})
}

// StopSandbox shuts a sandbox down, ending its work. Only StartSandbox wakes it.
type StopSandbox struct{ ID events.HostID }

func (c StopSandbox) decide(e *Engine) (Done, error) {
	return onSandbox(e, c.ID, func(h *projections.Host) {
		if h.Sandbox.State == projections.SandboxStopped {
			return
		}
		e.emit(&events.SandboxStopped{About: e.aboutHost(h.ID)})
		e.cancelLaunch(h)
		if h.Online {
			e.orderTo(h, 0).Shutdown = true
		}
	})
}

func (e *Engine) launch(h *projections.Host) {
	e.cancelLaunch(h)
	spec := h.Sandbox.Spec
	launching := &events.SandboxLaunching{
		About: e.aboutHost(h.ID), Launch: freshID[events.LaunchID](e), LauncherRun: freshID[events.RunID](e), Deadline: e.now.Add(launchTimeout),
	}
	e.emit(launching)
	inputs, _ := events.Marshal(events.LaunchInputs{Sandbox: h.ID, Launch: launching.Launch, Projects: spec.Projects, Repos: spec.Repos, Inputs: spec.Inputs}) // checked at save
	e.createLooseRun(events.About{Project: spec.Projects[0], Run: launching.LauncherRun, By: e.by}, events.CauseLaunch,
		events.Target{Kind: events.TargetProfile, Name: string(spec.Launcher)}, events.JSON(inputs), &events.Execution{RunOn: spec.LauncherRunOn})
}

func (e *Engine) cancelLaunch(h *projections.Host) {
	if h.Sandbox == nil {
		return
	}
	if run := e.state.Runs[h.Sandbox.LauncherRun]; run != nil {
		e.stopRun(run, failure(events.Cancelled, "the launch is no longer wanted"))
	}
}

// launchedBy returns the sandbox whose present launch this run is, or nil.
func (e *Engine) launchedBy(run *projections.Run) *projections.Host {
	var inputs events.LaunchInputs
	if run.Cause != events.CauseLaunch || events.Unmarshal([]byte(run.Inputs), &inputs) != nil {
		return nil
	}
	if h := e.state.Hosts[inputs.Sandbox]; h != nil && h.Sandbox != nil && h.Sandbox.LauncherRun == run.ID {
		return h
	}
	return nil
}

func (e *Engine) launcherRan(run *projections.Run) {
	if h := e.launchedBy(run); h != nil && h.Sandbox.State == projections.SandboxLaunching && run.Status != events.Succeeded {
		why := run.Message
		if len(h.Granted) > 1 {
			// The run's message is for its own project, and all of the sandbox's read this one.
			why = strings.ReplaceAll(string(run.Reason), "_", " ")
		}
		e.failSandbox(h, "its launcher did not succeed: "+why)
	}
}

func (e *Engine) failSandbox(h *projections.Host, why string) {
	e.emit(&events.SandboxFailed{About: events.About{Host: h.ID}, Message: why})
}

// relaunchOne is for a step that waits as failed_relaunching.
func (e *Engine) relaunchOne(survey *projections.Survey) {
	for _, st := range survey.Standings {
		if st.Reason == events.FailedRelaunching && e.mayRelaunch(st.Host.Sandbox) {
			e.launch(st.Host)
			return
		}
	}
}

func (e *Engine) mayRelaunch(box *projections.Sandbox) bool {
	asked := box.Relaunches
	if len(asked) == 0 {
		return true
	}
	// After a launch that never came up, a pause keeps one fault from using up the hour's launches.
	rested := box.CameUp || e.now.Sub(asked[len(asked)-1]) >= projections.RuleFor(events.FailedRelaunching).Recheck
	return rested && (len(asked) < projections.MostRelaunches || e.now.Sub(asked[0]) > time.Hour)
}

func (e *Engine) wakeSandbox(h *projections.Host) {
	if e.reached(h.Sandbox.Deadline) {
		e.failSandbox(h, "it did not connect within "+launchTimeout.String()+" of its launch")
		e.cancelLaunch(h)
		return
	}
	e.followMaintenance(h)
}

func (e *Engine) followMaintenance(h *projections.Host) {
	var opensAt, closesAt time.Time
	for _, window := range h.Sandbox.Spec.Maintenance {
		if opens, closes := window.Next(e.now); e.reached(opens) {
			closesAt = timing.Later(closesAt, closes)
		} else {
			opensAt = timing.Earliest(opensAt, opens)
		}
	}
	open, until := !closesAt.IsZero(), cmp.Or(closesAt, opensAt)
	if open != h.Sandbox.InMaintenance || !until.Equal(h.Sandbox.MaintenanceUntil) {
		e.emit(&events.SandboxMaintenance{About: events.About{Host: h.ID}, Open: open, Until: until})
	}
}
