package decide_test

import (
	"fmt"
	"maps"
	"slices"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
)

// simGuest is a project that comes and goes. It shares a host with the default project, and has one of its own.
const (
	simGuest     events.ProjectName = "guest"
	simGuestHost events.HostID      = "dune"
)

func (s *simulation) someUpkeepCommand() func(*decide.Engine) {
	switch {
	case !s.state.Projects[simGuest].Exists():
		return s.furnishGuest
	case s.oneIn(2):
		return command(decide.DeleteProject{Project: simGuest, Force: !s.oneIn(5)})
	}
	// A run that is still going must be refused.
	runs := pick(s, s.finished, s.finished, s.state.Runs)
	var erase decide.EraseRun
	if run := runs[pick(s, append(slices.Sorted(maps.Keys(runs)), "none")...)]; run != nil {
		erase = decide.EraseRun{Project: run.Project, Schedule: run.Schedule, Run: run.ID}
	}
	return command(erase)
}

func (s *simulation) furnishGuest(e *decide.Engine) {
	flow := s.someWorkflow()
	flow.Project = simGuest
	must(decide.Do(e, "ada", decide.CreateProject{Name: simGuest, Reuse: true}))
	must(decide.Do(e, "ada", decide.JoinHost{ID: simGuestHost, Projects: []events.ProjectName{simGuest}, Hash: events.HashToken(fmt.Sprint(s.Uint64()))}))
	must(decide.Do(e, "ada", decide.GrantHost{ID: "cedar", Projects: []events.ProjectName{home, simGuest}}))
	must(decide.Do(e, "ada", decide.CreateToken{Project: simGuest, Name: "ci", Role: events.RoleAdmin, Hash: events.HashToken(fmt.Sprint(s.Uint64()))}))
	must(decide.Do(e, "ada", decide.AddSink{Project: simGuest, Sink: events.AlertSink{Profile: "job"}}))
	must(decide.Do(e, "ada", decide.SaveScript{Project: simGuest, Name: "sim/script", Source: fmt.Sprint("echo ", s.Int())}))
	must(decide.Do(e, "ada", flow))
	must(decide.Do(e, "ada", decide.AddCard{Project: simGuest, Spec: events.CardSpec{Title: "chore", Profile: "agent", Start: true}}))
	must(decide.Do(e, "ada", decide.RunTarget{Project: simGuest, Target: events.Target{Kind: events.TargetWorkflow, Name: "sim/flow"}}))
	for _, name := range []string{"a", "b"} {
		must(decide.Do(e, "ada", decide.CreateSchedule{Project: simGuest, Draft: s.someDraft(name)}))
	}
}

// checkDeleted holds after every round: a deleted project keeps nothing but work that is stopping.
func (s *simulation) checkDeleted() {
	p := s.state.Projects[simGuest]
	if p == nil || p.Exists() {
		return
	}
	for _, run := range s.state.Runs {
		if run.Project == simGuest && run.Stopping == nil {
			s.tb.Fatalf("run %s goes on in a deleted project", run.ID)
		}
	}
	if left := p.ScheduleCount() + len(p.Cards) + len(p.Alerts.Notices); left > 0 || s.state.Hosts[simGuestHost] != nil || s.state.Hosts["cedar"].Serves(simGuest) {
		s.tb.Fatalf("a deleted project keeps %d schedules, cards and notices, or a host", left)
	}
}
