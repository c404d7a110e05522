package decide

import (
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Command is a request whose answer is an R. It checks everything before it
// records anything, and refuses with an *events.Problem. Who may send it is for
// the caller to check. Commands and answers survive JSON, and share nothing
// with the state that can change.
type Command[R any] interface {
	decide(*Engine) (R, error)
}

// Done is the answer of a command that has nothing to say.
type Done struct{}

// Do decides a command, between Begin and End.
func Do[R any](e *Engine, by events.Actor, command Command[R]) (R, error) {
	e.by = by
	answer, err := command.decide(e)
	e.by = ""
	e.settle()
	return answer, err
}

// NotFound is the refusal for a name that names nothing.
func NotFound[Name ~string](kind string, name Name) *events.Problem {
	return events.Problemf(events.NotFound, "", "there is no %s %.100q", kind, name).Try("check it against the list of %ss", kind)
}

func (e *Engine) project(name events.ProjectName) (*projections.Project, error) {
	if p := e.state.Projects[name]; p != nil {
		return p, nil
	}
	return nil, NotFound("project", name)
}

// inProject decides a command that needs its project to exist.
func inProject[R any](e *Engine, name events.ProjectName, decide func(*projections.Project) (R, error)) (none R, err error) {
	p, err := e.project(name)
	if err != nil {
		return none, err
	}
	return decide(p)
}

// unbidden keeps the actor of the command in hand off what the engine decides by itself.
func (e *Engine) unbidden(decide func()) {
	by := e.by
	e.by = ""
	decide()
	e.by = by
}

// about heads an event that the command in hand asked for.
func (e *Engine) about(p *projections.Project) events.About {
	return events.About{Project: p.Name, By: e.by}
}
