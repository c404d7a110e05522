package projections

import (
	"slices"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

const (
	examplesKept = 10
	// alertsQuiet is the silence after which notices go out promptly again.
	alertsQuiet = 15 * time.Minute
)

// Alerts are a project's alerts on their way out.
type Alerts struct {
	Raised  []events.AlertGroup `json:"raised,omitempty"`
	GroupAt time.Time           `json:"group_at,omitzero"`
	// Streak counts the groupings that have followed each other closely, the last at GroupedAt.
	Streak    int              `json:"streak,omitempty"`
	GroupedAt time.Time        `json:"grouped_at,omitzero"`
	Notices   []*PendingNotice `json:"notices,omitempty"`
	// Trouble is why the latest delivery failed, until one succeeds.
	Trouble   string    `json:"trouble,omitempty"`
	TroubleAt time.Time `json:"trouble_at,omitzero"`
}

// PendingNotice is one that has not been delivered.
type PendingNotice struct {
	events.Notice
	Attempts int `json:"attempts,omitempty"`
	// NextAt is zero while Run delivers it.
	NextAt time.Time    `json:"next_at,omitzero"`
	Run    events.RunID `json:"run_id,omitempty"`
}

// WakeAt is when the project's alerts are next grouped or sent.
func (p *Project) WakeAt() time.Time {
	at := p.Alerts.GroupAt
	for _, notice := range p.Alerts.Notices {
		at = timing.Earliest(at, notice.NextAt)
	}
	return at
}

// Notice returns the pending notice with this id, or nil.
func (a *Alerts) Notice(id events.NoticeID) *PendingNotice {
	for _, notice := range a.Notices {
		if notice.ID == id {
			return notice
		}
	}
	return nil
}

func (s *State) changeAlerts(p *Project, change func(*Alerts)) {
	s.timers.set(p.Order, p, false)
	change(&p.Alerts)
	s.timers.set(p.Order, p, true)
}

func (s *State) raise(p *Project, at time.Time, e *events.AlertRaised) {
	if schedule := p.Schedule(e.Schedule); schedule != nil {
		s.changeSchedule(schedule, func(schedule *Schedule) {
			if e.Kind == events.AlertRecovery {
				schedule.clearAlerts(events.AlertFailure, events.AlertUnplaced, events.AlertOverdue)
			} else {
				schedule.watch().Alerts = append(schedule.watch().Alerts, StandingAlert{e.Kind, e.Message, at})
			}
		})
	}
	if h := s.Hosts[e.Host]; h != nil && e.Kind == events.AlertHostOffline {
		s.changeHost(h, func(h *Host) { h.AlertAt = time.Time{} })
	}
	if !e.GroupAt.IsZero() {
		s.changeAlerts(p, func(a *Alerts) { a.add(e) })
	}
}

func (a *Alerts) add(e *events.AlertRaised) {
	i := slices.IndexFunc(a.Raised, func(g events.AlertGroup) bool { return g.Kind == e.Kind })
	if i < 0 {
		i, a.Raised = len(a.Raised), append(a.Raised, events.AlertGroup{Kind: e.Kind})
	}
	group := &a.Raised[i]
	if group.Count++; len(group.Examples) < examplesKept {
		group.Examples = append(group.Examples, e.Message)
	}
	a.GroupAt = e.GroupAt
}

func (a *Alerts) group(at time.Time, notices []events.Notice) {
	if at.Sub(a.GroupedAt) > alertsQuiet {
		a.Streak = 0
	}
	a.Raised, a.GroupAt, a.GroupedAt, a.Streak = nil, time.Time{}, at, a.Streak+1
	for _, notice := range notices {
		a.Notices = append(a.Notices, &PendingNotice{Notice: notice, NextAt: at})
	}
}

func (a *Alerts) attempt(e *events.NoticeAttempted) {
	if notice := a.Notice(e.Notice); notice != nil {
		notice.Attempts, notice.NextAt, notice.Run = e.Attempt, e.RetryAt, e.Run
	}
}

func (a *Alerts) answer(at time.Time, e *events.NoticeAnswered) {
	a.Trouble, a.TroubleAt = e.Error, at
	if e.RetryAt.IsZero() {
		a.Notices = slices.DeleteFunc(a.Notices, func(n *PendingNotice) bool { return n.ID == e.Notice })
	} else if notice := a.Notice(e.Notice); notice != nil {
		notice.NextAt, notice.Run = e.RetryAt, ""
	}
}
