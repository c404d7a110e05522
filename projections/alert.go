package projections

import (
	"cmp"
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
	// Raised counts what awaits the next notice, the kind that was raised last at the end.
	// It has examples only if it was loaded from a snapshot that has no Quoted.
	Raised []events.AlertGroup `json:"raised,omitempty"`
	// Quoted has the latest few of each kind, in the order in which they were raised.
	Quoted  []QuotedAlert `json:"quoted,omitempty"`
	GroupAt time.Time     `json:"group_at,omitzero"`
	// Streak counts the groupings that have followed each other closely, the last at GroupedAt.
	Streak    int              `json:"streak,omitempty"`
	GroupedAt time.Time        `json:"grouped_at,omitzero"`
	Notices   []*PendingNotice `json:"notices,omitempty"`
	// Trouble is why the latest delivery failed, until one succeeds and no other is failing.
	Trouble   string    `json:"trouble,omitempty"`
	TroubleAt time.Time `json:"trouble_at,omitzero"`
}

// QuotedAlert is one that the next notice spells out.
type QuotedAlert struct {
	Kind events.AlertKind `json:"kind"`
	// Subject identifies the schedule or host that it is about.
	Subject string `json:"subject"`
	Message string `json:"message"`
}

// PendingNotice is one that has not been delivered.
type PendingNotice struct {
	events.Notice
	Attempts int `json:"attempts,omitempty"`
	// NextAt is zero while Run delivers it.
	NextAt time.Time    `json:"next_at,omitzero"`
	Run    events.RunID `json:"run_id,omitempty"`
	// Error is why the latest attempt failed. It is empty while that has no answer.
	Error string `json:"error,omitempty"`
}

// WakeAt is when the project's alerts are next grouped or sent, or its budget is lifted.
func (p *Project) WakeAt() time.Time {
	at := p.Alerts.GroupAt
	if p.Exhausted != nil {
		at = timing.Earliest(at, p.Exhausted.Until)
	}
	for _, notice := range p.Alerts.Heads() {
		at = timing.Earliest(at, notice.NextAt)
	}
	return at
}

// Heads has the oldest pending notice of each receiver. The others wait behind it, so that they arrive in order.
func (a *Alerts) Heads() (heads []*PendingNotice) {
	for _, notice := range a.Notices {
		if !slices.ContainsFunc(heads, func(head *PendingNotice) bool { return head.Sink.SameReceiver(notice.Sink) }) {
			heads = append(heads, notice)
		}
	}
	return heads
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
	if schedule := p.Schedule(e.Schedule); schedule != nil && e.Kind != events.AlertApproval {
		s.changeSchedule(schedule, func(schedule *Schedule) {
			if e.Kind == events.AlertRecovery {
				schedule.clearAlerts(events.AlertFailure, events.AlertUnplaced, events.AlertOverdue)
			} else {
				schedule.watch().Alerts = append(schedule.watch().Alerts, events.StandingAlert{Kind: e.Kind, Message: e.Message, Since: at})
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
	group := events.AlertGroup{Kind: e.Kind}
	if i := slices.IndexFunc(a.Raised, func(g events.AlertGroup) bool { return g.Kind == e.Kind }); i >= 0 {
		group = a.Raised[i]
		a.Raised = slices.Delete(a.Raised, i, i+1)
	}
	group.Count++
	a.Raised, a.GroupAt = append(a.Raised, group), e.GroupAt
	a.quote(QuotedAlert{e.Kind, cmp.Or(string(e.Schedule), "host "+string(e.Host)), e.Message})
}

// quote makes room by dropping the oldest quote of the kind, with all earlier ones about the same subject.
// So the last quote about a subject is always the latest alert about it.
func (a *Alerts) quote(alert QuotedAlert) {
	var ofKind []int
	for i, quoted := range a.Quoted {
		if quoted.Kind == alert.Kind {
			ofKind = append(ofKind, i)
		}
	}
	if len(ofKind) == examplesKept {
		oldest := ofKind[0]
		subject := a.Quoted[oldest].Subject
		earlier := slices.DeleteFunc(a.Quoted[:oldest], func(q QuotedAlert) bool { return q.Subject == subject })
		a.Quoted = append(earlier, a.Quoted[oldest+1:]...)
	}
	a.Quoted = append(a.Quoted, alert)
}

func (a *Alerts) group(at time.Time, notices []events.Notice) {
	if at.Sub(a.GroupedAt) > alertsQuiet {
		a.Streak = 0
	}
	a.Raised, a.Quoted, a.GroupAt, a.GroupedAt, a.Streak = nil, nil, time.Time{}, at, a.Streak+1
	for _, notice := range notices {
		a.Notices = append(a.Notices, &PendingNotice{Notice: notice, NextAt: at})
	}
}

func (a *Alerts) attempt(e *events.NoticeAttempted) {
	if notice := a.Notice(e.Notice); notice != nil {
		notice.Attempts, notice.NextAt, notice.Run, notice.Error = e.Attempt, e.RetryAt, e.Run, ""
	}
}

func (a *Alerts) answer(at time.Time, e *events.NoticeAnswered) {
	a.Trouble, a.TroubleAt = e.Error, at
	if e.RetryAt.IsZero() {
		a.Notices = slices.DeleteFunc(a.Notices, func(n *PendingNotice) bool { return n.ID == e.Notice })
	} else if notice := a.Notice(e.Notice); notice != nil {
		notice.NextAt, notice.Run, notice.Error = e.RetryAt, "", e.Error
	}
	for _, notice := range a.Notices {
		a.Trouble = cmp.Or(a.Trouble, notice.Error)
	}
}
