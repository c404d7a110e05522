package decide

import (
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// surveys caches what the fleet can do for each demand.
type surveys struct {
	version, wokenAt uint64
	byDemand         map[projections.Demand]*projections.Survey
	standings        int
	// explained lasts a round, in which a burst of steps would all say the same.
	explained map[*projections.Survey]explanation
	reserved  reservations
}

type explanation struct {
	summary string
	events.PassedOver
}

// mostStandings bounds the cache at about 16 MiB.
const mostStandings = 200_000

func (s *surveys) of(state *projections.State, d projections.Demand) *projections.Survey {
	if s.byDemand == nil || s.version != state.FleetVersion || s.standings > mostStandings {
		s.version, s.byDemand, s.standings = state.FleetVersion, map[projections.Demand]*projections.Survey{}, 0
	}
	survey := s.byDemand[d]
	if survey == nil {
		survey = state.Survey(d)
		s.byDemand[d], s.standings = survey, s.standings+len(survey.Standings)+4
	}
	return survey
}

func (s *surveys) explain(survey *projections.Survey, now time.Time) explanation {
	known, found := s.explained[survey]
	if !found {
		if s.explained == nil {
			s.explained = map[*projections.Survey]explanation{}
		}
		known = explanation{survey.Summary(now), survey.Explain(now, events.MaxListedHosts)}
		s.explained[survey] = known
	}
	return s.reserved.amend(known, survey.Able)
}

func (s *surveys) forgetExplanations() { s.explained = nil }
