package projections

import (
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
)

func (s *State) renameSchedule(p *Project, at time.Time, e *events.ScheduleRenamed) error {
	if p.Schedule(e.Schedule) != nil {
		return exists("schedule", e.Schedule)
	}
	return with(p.Schedule(e.From), "schedule", e.From, func(schedule *Schedule) {
		s.capture.keepSchedule(schedule)
		s.indexSchedule(schedule, false)
		s.indexTrigger(schedule, false)
		p.schedules.Delete(e.From)
		schedule.Name, schedule.UpdatedAt = own(e.Schedule), at
		for i, alert := range schedule.Watched().Alerts {
			// Needs you and reminders repeat the message, which starts with the name.
			if rest, named := strings.CutPrefix(alert.Message, string(e.From)+" "); named {
				schedule.Watch.Alerts[i].Message = string(schedule.Name) + " " + rest
			}
		}
		s.adoptSchedule(p, schedule)
		for _, run := range schedule.Runs() {
			s.touch(run)
			run.Schedule = schedule.Name
		}
		s.changeAlerts(p, func(a *Alerts) { a.rename(e.From, schedule.Name) })
		for _, token := range s.Tokens {
			if i := slices.Index(token.Only, e.From.Scope()); i >= 0 && token.Project == p.Name {
				token.Only = slices.Clone(token.Only) // Copies of the token share it.
				token.Only[i] = schedule.Name.Scope()
			}
		}
		for i := range p.Unplaced {
			if p.Unplaced[i].Schedule == e.From {
				p.Unplaced[i].Schedule = schedule.Name
			}
		}
	})
}

// deleteProject leaves the empty project in the state, since its cancelled runs and late reports from hosts still name it.
func (s *State) deleteProject(p *Project, at time.Time) {
	s.pauseProject(p, nil)
	s.changeAlerts(p, func(a *Alerts) { *a = Alerts{} })
	p.DeletedAt, p.Unplaced, p.FailedCards, p.KeptPlans = at, nil, nil, nil
}

// Exists is false for a nil project and for a deleted one.
func (p *Project) Exists() bool { return p != nil && p.DeletedAt.IsZero() }
