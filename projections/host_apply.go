package projections

import (
	"cmp"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
)

func (s *State) fleetIndex(id events.HostID) (int, bool) {
	return slices.BinarySearchFunc(s.Fleet, id, func(h *Host, id events.HostID) int { return cmp.Compare(h.ID, id) })
}

func (s *State) adoptHost(h *Host) {
	at, _ := s.fleetIndex(h.ID)
	s.Fleet = slices.Insert(s.Fleet, at, h)
	s.changeHost(h, func(*Host) {})
	h.indexAll(true)
}

func (h *Host) indexAll(present bool) {
	for _, dispatch := range h.Work {
		h.indexDispatch(dispatch, present)
	}
	for _, schedule := range h.Schedules {
		h.indexSchedule(schedule, present)
	}
}

func (h *Host) indexDispatch(d *Dispatch, present bool) {
	if d.Ledger != h.Ledger {
		return
	}
	h.Used += delta(present) * d.Workers
	if !d.Started || d.Stopping || len(d.Cancelled) > 0 {
		h.Unanswered.set(d.Order, d, present)
	}
}

// changeHost is for changes that can alter a survey or a timer.
func (s *State) changeHost(h *Host, change func(*Host)) {
	s.timers.set(h.Order, h, false)
	change(h)
	h.readOffer()
	s.timers.set(h.Order, h, true)
	s.FleetVersion++
}

func (h *Host) readOffer() {
	h.Projects = h.Granted
	h.abilities = map[ability]events.ProfileOffer{{host: h.ID}: {}}
	h.repos = map[events.RepoName]events.RepoOffer{}
	if h.Sandbox != nil {
		for _, name := range h.Sandbox.Spec.Repos {
			h.repos[name] = events.RepoOffer{Name: name}
		}
	}
	if h.Offer == nil {
		return
	}
	if narrowed := h.Offer.Projects; len(narrowed) > 0 {
		h.Projects = slices.DeleteFunc(slices.Clone(h.Granted), func(p events.ProjectName) bool { return !slices.Contains(narrowed, p) })
	}
	for _, repo := range h.Offer.Repos {
		h.repos[repo.Name] = repo
	}
	if h.Offer.AllowScripts {
		h.abilities[ability{kind: events.WorkScript}] = events.ProfileOffer{}
	}
	for _, profile := range h.Offer.Profiles {
		h.abilities[ability{kind: events.WorkProfile, name: profile.Name}] = profile
	}
	for _, crew := range h.Offer.Crews {
		h.abilities[ability{kind: events.WorkCrew, name: crew.Name}] = crew
	}
}

func (s *State) joinHost(at time.Time, id events.HostID, projects []events.ProjectName) *Host {
	h := s.Hosts[id]
	if h == nil {
		h = &Host{
			ID: id, Order: s.nextOrder(), JoinedAt: at, Epoch: s.Epoch.ID,
			Work: map[events.DispatchID]*Dispatch{}, Schedules: map[events.HostScheduleID]*HostSchedule{},
		}
		s.Hosts[id] = h
		s.adoptHost(h)
	}
	s.changeHost(h, func(h *Host) { h.Granted = projects })
	return h
}

func (s *State) removeHost(h *Host, ledger events.LedgerID) {
	if ledger != "" {
		if s.RemovedLedgers == nil {
			s.RemovedLedgers = map[events.LedgerID]bool{}
		}
		s.RemovedLedgers[ledger] = true
	}
	s.timers.set(h.Order, h, false)
	at, _ := s.fleetIndex(h.ID)
	s.Fleet = slices.Delete(s.Fleet, at, at+1)
	delete(s.Hosts, h.ID)
	s.FleetVersion++
}

func (s *State) connect(h *Host, at time.Time, e *events.HostOnline) {
	delete(s.RemovedLedgers, e.Ledger)
	if e.Ledger != h.Ledger {
		h.indexAll(false)
		h.Ledger, h.LastReport = e.Ledger, 0
		for _, schedule := range h.Schedules {
			schedule.Heard = schedule.Spec.Deleted
		}
		h.indexAll(true)
	}
	h.Online, h.Left, h.Boot, h.Since, h.FullUntil, h.AlertAt = true, false, e.Boot, at, time.Time{}, time.Time{}
	h.FullFor, h.Fault = nil, ""
	if box := h.Sandbox; box != nil && box.State != SandboxStopped {
		box.State, box.Message, box.Deadline, box.CameUp = SandboxRunning, "", time.Time{}, true
	}
	s.leaseCards(h, h.Ledger, time.Time{})
}

func (s *State) disconnect(h *Host, e *events.HostOffline) {
	h.Online, h.Left, h.Since, h.AlertAt, h.Fault = false, e.Clean, e.LastSeen, e.AlertAt, e.Fault
	s.leaseCards(h, h.Ledger, e.CardsReturnAt)
}

func (s *State) addDispatch(h *Host, d *Dispatch) {
	d.Order, d.Ledger = s.nextOrder(), h.Ledger
	h.Work[d.ID] = d
	h.indexDispatch(d, true)
	d.TookLastSlot = h.Offer != nil && h.Used >= h.Offer.MaxWorkers
}

func (h *Host) changeDispatch(id events.DispatchID, change func(*Dispatch)) {
	if d := h.Work[id]; d != nil {
		h.indexDispatch(d, false)
		change(d)
		h.indexDispatch(d, true)
	}
}

// endDispatch allows for events that name no dispatch.
func (s *State) endDispatch(of *events.OfDispatch, outcome events.Outcome) {
	h := s.Hosts[of.Host]
	if h == nil || h.Work[of.Dispatch] == nil {
		return
	}
	d := h.Work[of.Dispatch]
	h.indexDispatch(d, false)
	delete(h.Work, d.ID)
	if d.Ledger == h.Ledger {
		h.FullUntil, h.FullFor = time.Time{}, nil
	}
	if schedule := h.Schedules[d.HostSchedule]; schedule != nil {
		schedule.noteOutcome(of.Run, cmp.Or(outcome, events.OutcomeError))
	}
}

// refuse keeps the host's other refusals, or two profiles that have no room would take turns for ever.
func (s *State) refuse(h *Host, step *Step, e *events.StepRefused) {
	others := h.FullFor
	s.endDispatch(&e.OfDispatch, "")
	h.FullFor = others
	if !e.WorkOnly {
		h.FullUntil = e.AskAgainAt
		return
	}
	if h.FullFor == nil {
		h.FullFor = map[events.ProfileName]time.Time{}
	}
	_, name := step.Work()
	h.FullFor[name] = e.AskAgainAt
}

func (s *State) saveSandbox(at time.Time, spec events.SandboxSpec) {
	s.changeHost(s.joinHost(at, spec.ID, spec.Projects), func(h *Host) {
		if h.Sandbox == nil {
			h.Sandbox = &Sandbox{State: SandboxFailed, Message: "it has not been launched"}
		}
		h.Sandbox.Spec = spec
	})
}

func (b *Sandbox) launch(at time.Time, e *events.SandboxLaunching) {
	b.State, b.Message, b.By, b.CameUp = SandboxLaunching, "", "", false
	b.Launch, b.LauncherRun, b.Deadline = e.Launch, e.LauncherRun, e.Deadline
	if e.By == "" {
		b.Relaunches = append(b.Relaunches[max(0, len(b.Relaunches)-MostRelaunches+1):], at)
	}
}

func (b *Sandbox) goDown(state events.SandboxState, message string, by events.Actor) {
	b.State, b.Message, b.By, b.Deadline = state, message, by, time.Time{}
}
