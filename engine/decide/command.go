package decide

import (
	"reflect"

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

// Err is the fault, if any, that has made the state untrustworthy in this round. End returns it too.
func (e *Engine) Err() error { return e.broken }

type untyped struct {
	command any
	do      func(*Engine) (any, error)
}

func (u untyped) decide(e *Engine) (any, error) { return u.do(e) }

// Untyped lets commands with different answers share a queue.
func Untyped[R any](command Command[R]) Command[any] {
	return untyped{command, func(e *Engine) (any, error) { return command.decide(e) }}
}

func unwrap(command any) any {
	if u, wrapped := command.(untyped); wrapped {
		return u.command
	}
	return command
}

// ProjectOf is a command's Project field. It is empty for a command about the fleet.
func ProjectOf[R any](command Command[R]) events.ProjectName {
	if field := reflect.Indirect(reflect.ValueOf(unwrap(command))).FieldByName("Project"); field.Kind() == reflect.String {
		return events.ProjectName(field.String())
	}
	return ""
}

// NotFound is the refusal for a name that names nothing.
func NotFound[Name ~string](kind string, name Name) *events.Problem {
	return events.Problemf(events.NotFound, "", "there is no %s %.100q", kind, name).Try("check it against the list of %ss", kind)
}

func (e *Engine) project(name events.ProjectName) (*projections.Project, error) {
	if p := e.state.Projects[name]; p.Exists() {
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

// asSystem keeps the actor of the command in hand off what the engine decides by itself.
func (e *Engine) asSystem(decide func()) {
	by := e.by
	e.by = ""
	decide()
	e.by = by
}

// about heads an event that the command in hand asked for.
func (e *Engine) about(p *projections.Project) events.About {
	return events.About{Project: p.Name, By: e.by}
}
