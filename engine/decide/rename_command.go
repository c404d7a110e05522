package decide

import (
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// RenameSchedule refuses a name that another schedule has.
type RenameSchedule struct {
	ScheduleRef
	To events.ScheduleName
}

func (c RenameSchedule) decide(e *Engine) (*projections.Schedule, error) {
	return onSchedule(e, c.ScheduleRef, func(p *projections.Project, s *projections.Schedule) (*projections.Schedule, error) {
		if c.To == s.Name {
			return s.Copy(), nil
		}
		if err := checkNewName(p, c.To); err != nil {
			return nil, err
		}
		e.rename(p, s, c.To)
		return s.Copy(), nil
	})
}

func checkNewName(p *projections.Project, name events.ScheduleName) error {
	if p.Schedule(name) != nil {
		return events.Problemf(events.Conflict, "name", "schedule %q exists already", name).Try("choose another name")
	}
	// Taking them over could close a cycle, and would start work that nobody asked for.
	if followers := p.Followers(name); len(followers) > 0 {
		return events.Problemf(events.Conflict, "name", "%s runs after a schedule %s that no longer exists", followers[0].Name, name).Try("change or delete it first")
	}
	return events.Within("name", name.Check())
}

// rename also points the schedule's followers at its new name.
func (e *Engine) rename(p *projections.Project, s *projections.Schedule, to events.ScheduleName) {
	followers, about := p.Followers(s.Name), e.about(p)
	about.Schedule = to
	e.emit(&events.ScheduleRenamed{About: about, ID: s.ID, From: s.Name})
	for _, follower := range followers {
		spec := follower.Spec()
		about.Schedule, spec.Trigger.Schedule = follower.Name, string(to)
		e.emit(&events.ScheduleUpdated{About: about, Spec: spec, Arming: follower.Arming})
	}
	// Its queue may have waited for the runs of a deleted schedule with the old name.
	e.promote(s)
}

// checkRename lets each schedule take part in one change of a push. taken has the keys of its changes, and the old names so far.
func (t *pushTrial) checkRename(change events.Change, taken map[events.ItemKey]bool) error {
	old := change.Stored()
	switch {
	case change.Kind != events.ItemSchedule || change.Save == nil || change.Was == "":
		return events.Problemf(events.Invalid, "renamed_from", "belongs to the save of a schedule that exists").Try("give save, and the old schedule's version as was")
	case taken[old]:
		return events.Problemf(events.Invalid, "renamed_from", "the push has another change to %s", old).Try("push one of the two first")
	}
	taken[old] = true
	t.renamed[change.RenamedFrom] = events.ScheduleName(change.Name)
	return checkNewName(t.project, events.ScheduleName(change.Name))
}
