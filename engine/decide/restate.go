package decide

import (
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// restate follows a full host's going away or coming back. Each step in the queue, in turn,
// keeps its wait for room and its times, and says how the closest host now stands.
func (e *Engine) restate(step *projections.Step, survey *projections.Survey, closest events.Reason) {
	if closestReason(step.Wait) == closest {
		return
	}
	why, wait := e.surveys.explain(survey, e.now), *step.Wait
	wait.Message, wait.PassedOver = why.summary, why.PassedOver
	e.emit(&events.CrewWaiting{About: step.Run().About(), Step: step.ID, Wait: wait})
	for next := range e.state.WaitQueue(step).After(step.Order) {
		if closestReason(next.Wait) != closest {
			e.consider(next)
			break
		}
	}
}

func closestReason(wait *events.Wait) events.Reason {
	if len(wait.Hosts) == 0 {
		return events.NoMachine
	}
	return wait.Hosts[0].Reason
}
