package explain

import (
	"maps"
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/projections"
)

const (
	// maxSchedules and maxLiveSteps bound a forecast's memory.
	maxSchedules = 50_000
	maxLiveSteps = 50_000
	// itemsPerLook keeps a look at the state short, since nothing fires during one.
	itemsPerLook = 2000
)

// copyProject returns a private state with the project, its live runs, its hosts and the schedules that wake by f.To.
// It has no other project's work, and no alerts, cards or monitors, which hold nothing up.
func (f *forecaster) copyProject() *projections.State {
	var projects []*projections.Project
	var hosts []*projections.Host
	var runs []*projections.Run
	var lastOrder projections.Order
	f.look(func(state *projections.State, p *projections.Project) {
		f.hold, projects = state.Hold, append(projects, copyDefinitions(p))
		for run := range p.Runs(projections.RunCursor{}) {
			if run.Target.Kind == events.TargetPing {
				continue
			}
			f.count(run)
			if f.liveSteps > maxLiveSteps {
				f.fail(events.Problemf(events.Conflict, "", "project %s has over %d steps under way, which is too many to forecast from", p.Name, maxLiveSteps).Try("ask again when its backlog is shorter"))
				return
			}
			runs = append(runs, run.Copy())
		}
		others := map[events.ProjectName]bool{p.Name: true}
		for _, h := range state.Fleet {
			if !h.Serves(p.Name) && h.HomeProject() != p.Name && len(workOf(h, p.Name)) == 0 {
				continue
			}
			hosts = append(hosts, copyHost(h, p.Name))
			for _, name := range h.Granted {
				if !others[name] {
					others[name], projects = true, append(projects, &projections.Project{Name: name, Order: state.Projects[name].Order, Settings: events.DefaultSettings()})
				}
			}
		}
	})
	var schedules []*projections.Schedule
	kept := map[events.ScheduleName]bool{}
	for _, run := range runs {
		kept[run.Schedule] = true
		for _, step := range run.Steps {
			step.ClaimBy, step.Claim, step.Earlier = time.Time{}, nil, nil
		}
	}
	wakeAt := func(s *projections.Schedule) time.Time {
		if kept[s.Name] {
			return f.From
		}
		retry, _ := s.NextRetry()
		return timing.Earliest(s.FireAt(), retry.RetryAt)
	}
	for last, more := events.ScheduleName(""), true; more && f.err == nil; {
		f.look(func(state *projections.State, p *projections.Project) {
			seen := 0
			more, lastOrder = false, state.LastOrder
			for s := range p.Schedules(last) {
				if at := wakeAt(s); kept[s.Name] || s.Paused == nil && !s.IsMonitor() && !at.IsZero() && !at.After(f.To) {
					schedules = append(schedules, s.Copy())
				}
				last, seen = s.Name, seen+1
				if seen == itemsPerLook {
					more = true
					return
				}
			}
		})
		if len(schedules) > 2*maxSchedules || !more {
			schedules = keepSoonest(f, schedules, wakeAt)
		}
	}
	if f.err != nil {
		return nil
	}
	state := projections.Assemble(lastOrder, projects, hosts, schedules, runs)
	state.Hold = f.hold
	return state
}

// keepSoonest drops all past maxSchedules, and ends the forecast where the first of those would wake.
func keepSoonest[T any](f *forecaster, all []T, wakeAt func(T) time.Time) []T {
	if len(all) <= maxSchedules {
		return all
	}
	slices.SortStableFunc(all, func(a, b T) int { return wakeAt(a).Compare(wakeAt(b)) })
	f.To = timing.Later(f.From, timing.Earliest(f.To, wakeAt(all[maxSchedules])))
	return slices.Delete(all, maxSchedules, len(all))
}

func copyDefinitions(p *projections.Project) *projections.Project {
	copied := &projections.Project{
		ID: p.ID, Name: p.Name, Order: p.Order, Settings: p.Settings, Paused: p.Paused, Secrets: p.Secrets,
		Scripts: maps.Clone(p.Scripts), Workflows: maps.Clone(p.Workflows), Endpoints: map[string]*projections.Endpoint{},
	}
	copied.Settings.Alerts = nil
	for route, endpoint := range p.Endpoints {
		copied.Endpoints[route] = new(*endpoint)
	}
	return copied
}

func workOf(h *projections.Host, project events.ProjectName) map[events.DispatchID]*projections.Dispatch {
	work := map[events.DispatchID]*projections.Dispatch{}
	for id, d := range h.Work {
		if d.Project == project {
			work[id] = new(*d)
			work[id].Holding = nil
		}
	}
	return work
}

func copyHost(h *projections.Host, project events.ProjectName) *projections.Host {
	copied := &projections.Host{
		ID: h.ID, Order: h.Order, Granted: h.Granted, Offer: h.Offer, Online: h.Online, Since: h.Since, Left: h.Left,
		Ledger: h.Ledger, Boot: h.Boot, Drained: h.Drained, Work: workOf(h, project), Schedules: map[events.HostScheduleID]*projections.HostSchedule{},
	}
	if h.Sandbox != nil {
		copied.Sandbox = new(*h.Sandbox)
		copied.Sandbox.Relaunches = slices.Clone(h.Sandbox.Relaunches)
	}
	return copied
}
