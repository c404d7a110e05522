package decide

import (
	"errors"
	"fmt"
	"runtime/debug"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Culprit names a schedule, run, card, host or project.
type Culprit struct {
	events.About
	Card events.CardID
}

func culpritOf(timed projections.Timed) (c Culprit) {
	switch timed := timed.(type) {
	case *projections.Schedule:
		c.About = aboutSchedule(timed)
	case *projections.Run:
		c.About = timed.About()
	case *projections.Step:
		c.About = timed.Run().About()
	case *projections.Card:
		c.Project, c.Card = timed.Project, timed.ID
	case *projections.Host:
		c.Host = timed.ID
	case *projections.Project:
		c.Project = timed.Name
	}
	return c
}

func (c Culprit) String() string {
	switch {
	case c.Run != "":
		return "run " + string(c.Run)
	case c.Schedule != "":
		return "schedule " + string(c.Schedule)
	case c.Card != "":
		return "card " + string(c.Card)
	case c.Host != "":
		return "host " + string(c.Host)
	}
	return "the alerts of project " + string(c.Project)
}

// TimerFault is a mistake of the engine's own, made while it acted on one timer. It would recur in every round.
type TimerFault struct {
	Culprit
	Detail, Stack string
}

func (f *TimerFault) Error() string {
	return fmt.Sprintf("deciding about %s failed: %s\n%s", f.Culprit, f.Detail, f.Stack)
}

// blame turns a panic, or any other fault of the timers' part of a round, into a TimerFault.
func (e *Engine) blame(panicked any) {
	fault := &TimerFault{}
	switch {
	case panicked != nil:
		fault.Detail, fault.Stack = fmt.Sprint(panicked), string(debug.Stack())
	case e.broken != nil:
		fault.Detail = e.broken.Error()
	default:
		return
	}
	switch {
	case e.waking != nil:
		fault.Culprit = culpritOf(e.waking)
	case e.moving != nil:
		fault.About = e.moving.About()
	default:
		e.broken = errors.New(fault.Detail + "\n" + fault.Stack)
		return
	}
	e.broken = fault
}

// SetAside keeps a fault from recurring. It comes before End in the first round of each later engine, until it
// answers true: the schedule was paused or the run failed, which the journal keeps and Needs you shows. Other
// timers are passed over for as long as this engine lasts, and the caller must say so.
func (e *Engine) SetAside(fault *TimerFault) (recorded bool) {
	why := events.Clip("the engine failed while it decided about it (" + fault.Detail + "); please report this, with the server's log")
	// These go around the usual decisions, which may be what failed.
	switch p := e.state.Projects[fault.Project]; {
	case fault.Run != "":
		if run := e.state.Runs[fault.Run]; run != nil {
			for _, step := range run.Steps {
				if step.OnHost() {
					e.stopWork(step)
				}
			}
			e.finishRun(run, failure(events.EngineFault, "%s", why))
		}
	case fault.Schedule != "":
		if s := p.Schedule(fault.Schedule); s != nil && s.Paused == nil {
			e.emit(&events.SchedulePaused{About: fault.About, Reason: events.EngineFault, Message: why})
			e.clearRetries(s, events.WasPaused)
			e.raise(fault.About, alertOf(events.AlertPaused, s.Details(), "%s was paused: %s", s.Name, why))
		}
	default:
		if e.setAside == nil {
			e.setAside = map[Culprit]bool{}
		}
		e.setAside[fault.Culprit] = true
		return false
	}
	return true
}

func (e *Engine) nextTimed() projections.Timed {
	if len(e.setAside) == 0 {
		return e.state.NextTimed()
	}
	return e.state.NextTimedExcept(func(timed projections.Timed) bool { return e.setAside[culpritOf(timed)] })
}
