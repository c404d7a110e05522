package api

import (
	"errors"

	"github.com/belfry/belfry/engine/api/view"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// outlooks are copies of the schedules in an answer, so that the search for their fires does not hold up firing.
type outlooks []*projections.Schedule

func (o *outlooks) show(state *projections.State, p *projections.Project, s *projections.Schedule) wire.Schedule {
	*o = append(*o, s.Copy())
	shown := view.Schedule(p.ID, s)
	shown.Halted = state.Halted(p)
	if problem, is := errors.AsType[*events.Problem](p.Obstacle(s)); is {
		shown.Obstacle = problem.Rule
		if problem.Field != "" && problem.Field != "target" {
			shown.Obstacle = problem.Field + ": " + problem.Rule
		}
	}
	return shown
}

// addFires takes what show returned, in order.
func (o outlooks) addFires(shown []wire.Schedule, n int) {
	for i := range shown {
		if shown[i].Halted == "" {
			shown[i].Upcoming = decide.ComingFires(o[i], n)
		}
	}
}

// stepsOf is how many steps of a workflow the search for an obstacle looks through.
func stepsOf(p *projections.Project, target events.Target) int {
	if workflow := p.Workflows[events.SourceName(target.Name)]; workflow != nil {
		return len(workflow.Steps)
	}
	if endpoint := p.Endpoint(target.Route()); endpoint != nil && endpoint.Published != nil {
		return len(endpoint.Published.Plan.Steps)
	}
	return 0
}

func showSchedule(c *call, find func(*projections.Project) *projections.Schedule) (wire.Schedule, error) {
	var found outlooks
	shown, err := readIn(c, func(state *projections.State, p *projections.Project) ([]wire.Schedule, error) {
		if schedule := find(p); schedule != nil {
			return []wire.Schedule{found.show(state, p, schedule)}, nil
		}
		return nil, decide.NotFound("schedule", c.Schedule)
	})
	if err != nil {
		return wire.Schedule{}, err
	}
	found.addFires(shown, wire.DefaultPreviewCount)
	return shown[0], nil
}

// readIn is readProject with the rest of the state.
func readIn[T any](c *call, copyOut func(*projections.State, *projections.Project) (T, error)) (T, error) {
	return read(c, func(state *projections.State) (nothing T, _ error) {
		if p := state.Projects[c.Project]; p != nil {
			return copyOut(state, p)
		}
		return nothing, decide.NotFound("project", c.Project)
	})
}
