package decide

import (
	"github.com/belfry/belfry/events"
)

// EraseRun records that a finished run's output and files are to go. The sender has found the run in the history.
// Its project may have been deleted.
type EraseRun struct {
	Project  events.ProjectName
	Schedule events.ScheduleName
	Run      events.RunID
	Reason   string
}

func (c EraseRun) decide(e *Engine) (Done, error) {
	switch {
	case e.state.Projects[c.Project] == nil:
		return Done{}, NotFound("project", c.Project)
	case e.state.Runs[c.Run] != nil:
		return Done{}, events.Problemf(events.Conflict, "", "run %s has not finished", c.Run).Try("cancel it or wait for it, and then erase it")
	case len(c.Reason) > events.MaxErasureReasonBytes:
		return Done{}, events.Problemf(events.Invalid, "reason", "has %d bytes, and the limit is %d", len(c.Reason), events.MaxErasureReasonBytes).Try("shorten it")
	}
	e.emit(&events.RunErased{About: events.About{Project: c.Project, Schedule: c.Schedule, Run: c.Run, By: e.by}, Reason: c.Reason})
	return Done{}, nil
}
