package decide

import (
	"fmt"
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

// Forwarded is a command on its way to the leader.
type Forwarded struct {
	Name string `json:"name"`
	Body []byte `json:"body"`
}

// Forward encodes a command, which must be a struct and not a pointer to one.
func Forward[R any](command Command[R]) (Forwarded, error) {
	body, err := events.Marshal(command)
	return Forwarded{reflect.TypeOf(command).Name(), body}, err
}

// DoForwarded is Do for a forwarded command. The answer is its R, encoded.
func (e *Engine) DoForwarded(by events.Actor, command Forwarded) ([]byte, error) {
	do := forwardable[command.Name]
	if do == nil {
		return nil, events.Problemf(events.Conflict, "", "the leader runs an older release, which has no %s", command.Name).
			Try("finish upgrading the servers")
	}
	return do(e, by, command.Body)
}

var forwardable = map[string]func(*Engine, events.Actor, []byte) ([]byte, error){}

// register lets followers forward commands of this type. Each file of commands calls it from init.
func register[R any, C Command[R]](C) {
	forwardable[reflect.TypeFor[C]().Name()] = func(e *Engine, by events.Actor, body []byte) ([]byte, error) {
		var command C
		if err := events.Unmarshal(body, &command); err != nil {
			return nil, fmt.Errorf("forwarded %T: %w", command, err)
		}
		answer, err := Do(e, by, command)
		if err != nil {
			return nil, err
		}
		return events.Marshal(answer)
	}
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
