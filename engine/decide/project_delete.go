package decide

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// DeleteProject refuses a project that holds anything, unless forced. So that other projects go on firing, it removes
// only so much at a time, and answers false if it must be sent again. The project is paused meanwhile.
type DeleteProject struct {
	Project events.ProjectName
	Force   bool
}

const removalsPerCommand = 1000

func (c DeleteProject) decide(e *Engine) (bool, error) {
	return inProject(e, c.Project, func(p *projections.Project) (bool, error) {
		if p.Name == events.DefaultProject {
			return false, events.Problemf(events.Conflict, "", "project default always exists").Try("delete what it holds")
		}
		if held := e.holdings(p); !c.Force && len(held) > 0 {
			return false, events.Problemf(events.Conflict, "", "project %s has %s", p.Name, strings.Join(held, ", ")).
				Try("remove them first, or force the deletion, which removes them and cancels its work")
		}
		if c.Force && p.Paused == nil {
			e.emit(&events.ProjectPaused{About: e.about(p)})
		}
		if !e.removeSome(p) {
			return false, nil
		}
		for _, name := range slices.Sorted(maps.Keys(p.Secrets.Names)) {
			e.emit(&events.SecretDeleted{About: e.about(p), Name: name})
		}
		e.saveSettings(p, events.DefaultSettings())
		e.revoke(func(t *events.Token) bool { return t.Project == p.Name })
		for _, h := range slices.Clone(e.state.Fleet) {
			e.withdraw(h, p.Name)
		}
		e.emit(&events.ProjectDeleted{About: e.about(p)})
		return true, nil
	})
}

// holdings counts what a deletion would destroy.
func (e *Engine) holdings(p *projections.Project) (held []string) {
	hostSchedules, ownHosts := 0, 0
	for _, h := range e.state.Fleet {
		hostSchedules += len(hostSchedulesOf(h, p.Name))
		if slices.Equal(h.Granted, []events.ProjectName{p.Name}) {
			ownHosts++
		}
	}
	count := func(n int, one, many string) {
		if n > 0 {
			held = append(held, words.Counted(n, one, many))
		}
	}
	count(p.ScheduleCount(), "schedule", "schedules")
	count(len(p.Scripts), "script", "scripts")
	count(len(p.Workflows), "workflow", "workflows")
	count(len(p.Endpoints), "endpoint", "endpoints")
	count(len(p.Secrets.Names), "secret", "secrets")
	count(hostSchedules, "host schedule", "host schedules")
	count(p.RunCount(), "unfinished run", "unfinished runs")
	count(len(p.Cards), "card", "cards")
	count(ownHosts, "host that serves no other project", "hosts that serve no other project")
	return held
}

func hostSchedulesOf(h *projections.Host, project events.ProjectName) (ids []events.HostScheduleID) {
	if !slices.Contains(h.Granted, project) {
		return nil
	}
	for id, s := range h.Schedules {
		if !s.Spec.Deleted && h.ProjectOf(s.Spec.Profile) == project {
			ids = append(ids, id)
		}
	}
	slices.Sort(ids)
	return ids
}

// removeSome removes what starts work before the work, and that before what it runs. It reports whether all is gone or stopping.
func (e *Engine) removeSome(p *projections.Project) bool {
	left := removalsPerCommand
	var schedules []*projections.Schedule
	for s := range p.Schedules("") {
		if left <= 0 {
			break
		}
		schedules, left = append(schedules, s), left-1-s.Queued().Len()
	}
	for _, s := range schedules {
		e.deleteSchedule(s)
	}
	var cards []events.CardID
	for card := range p.Board.After(0) {
		if left <= 0 {
			break
		}
		cards, left = append(cards, card.ID), left-1
	}
	for _, id := range cards {
		// Closing one card may have closed another, so a refusal is no fault. The first stops its worker, and the second does not wait for that.
		_, _ = CloseCard{Project: p.Name, Card: id, Status: events.CardCancelled}.decide(e)
		_, _ = CloseCard{Project: p.Name, Card: id, Status: events.CardDropped}.decide(e)
	}
	var runs []*projections.Run
	for run := range p.Runs(projections.RunCursor{}) {
		if left <= 0 {
			break
		}
		if run.Stopping == nil || run.Stopping.Reason != events.Cancelled || run.OpenFinals() > 0 {
			runs, left = append(runs, run), left-1-len(run.Steps)
		}
	}
	for _, run := range runs {
		// The second cancel stops the failure and always steps, which would have no host or secrets.
		for range 2 {
			if e.state.Runs[run.ID] != nil {
				e.stopRun(run, failure(events.Cancelled, "%s deleted its project", e.by))
			}
		}
	}
	if left <= 0 {
		return false
	}
	drafts := p.KeysOfDrafts()[1:] // The first is the settings.
	for _, key := range slices.Backward(drafts[max(0, len(drafts)-left):]) {
		e.emit(e.deletion(p, key.Target()))
	}
	return len(drafts) <= left
}

// withdraw takes a project from those that a host serves, and removes a host that would be left with none.
func (e *Engine) withdraw(h *projections.Host, project events.ProjectName) {
	others := slices.DeleteFunc(slices.Clone(h.Granted), func(name events.ProjectName) bool { return name == project })
	if len(others) == len(h.Granted) {
		return
	}
	if len(others) == 0 {
		_, err := RemoveHost{ID: h.ID, Force: true}.decide(e)
		e.broken = cmp.Or(e.broken, err)
		return
	}
	for _, id := range hostSchedulesOf(h, project) {
		_, err := DeleteHostSchedule{HostScheduleRef{Host: h.ID, ID: id}}.decide(e)
		e.broken = cmp.Or(e.broken, err)
	}
	if h.Sandbox == nil {
		e.emit(&events.HostJoined{About: e.aboutHost(h.ID), Projects: others, AllProjects: h.AllProjects})
		return
	}
	spec := h.Sandbox.Spec
	spec.Projects = others
	e.emit(&events.SandboxSaved{About: e.aboutHost(h.ID), Spec: spec})
}
