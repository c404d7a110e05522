package decide

import (
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// restate follows a full host's going away or coming back. Each step in the line
// keeps its wait for room and its times, and says how the closest host now stands.
func (e *Engine) restate(first *projections.Step, survey *projections.Survey, closest events.Reason) {
	if closestReason(first.Wait) == closest {
		return
	}
	why := e.surveys.explain(survey, e.now)
	for _, step := range e.state.WaitLine(first).Members() {
		if wait := *step.Wait; closestReason(&wait) != closest {
			wait.Message, wait.PassedOver = why.summary, why.PassedOver
			e.emit(&events.CrewWaiting{About: step.Run().About(), Step: step.ID, Wait: wait})
		}
	}
}

func closestReason(wait *events.Wait) events.Reason {
	if len(wait.Hosts) == 0 {
		return events.NoMachine
	}
	return wait.Hosts[0].Reason
}
