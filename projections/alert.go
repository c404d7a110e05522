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
	// Backlog holds the alerts of earlier releases, whose events name no receiver.
	Backlog
	// Outboxes has one for each receiver that has been sent an alert or asks for reminders.
	Outboxes []*Outbox        `json:"outboxes,omitempty"`
	Notices  []*PendingNotice `json:"notices,omitempty"`
	Silences []events.Silence `json:"silences,omitempty"`
	// Trouble is why some receiver's latest delivery failed.
	Trouble   string    `json:"trouble,omitempty"`
	TroubleAt time.Time `json:"trouble_at,omitzero"`
}

// Backlog is the alerts that await a notice.
type Backlog struct {
	// Raised counts them, the kind that was raised last at the end.
	// It has examples only if it was loaded from a snapshot that has no Quoted.
	Raised []events.AlertGroup `json:"raised,omitempty"`
	// Quoted has the latest few of each kind, in the order in which they were raised.
	Quoted  []events.Alert `json:"quoted,omitempty"`
	GroupAt time.Time      `json:"group_at,omitzero"`
	// Streak counts the groupings that have followed each other closely, the last at GroupedAt.
	Streak    int       `json:"streak,omitempty"`
	GroupedAt time.Time `json:"grouped_at,omitzero"`
}

// Outbox is what is kept for one receiver, so that a noisy one delays no other.
type Outbox struct {
	Receiver events.Receiver `json:"receiver"`
	Backlog
	RemindAt time.Time `json:"remind_at,omitzero"`
	// Incidents are the alerts that PagerDuty was sent, and that have yet to be resolved there.
	Incidents []events.Alert `json:"incidents,omitempty"`
	// AnsweredAt is when a delivery last ended, and Error why it failed, if it did.
	AnsweredAt time.Time `json:"answered_at,omitzero"`
	Error      string    `json:"error,omitempty"`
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

// WakeAt is when the project's alerts are next grouped, repeated or sent, a silence ends, or its budget is lifted.
func (p *Project) WakeAt() time.Time {
	at := p.Alerts.GroupAt
	if p.Exhausted != nil {
		at = timing.Earliest(at, p.Exhausted.Until)
	}
	for _, outbox := range p.Alerts.Outboxes {
		at = timing.Earliest(at, outbox.GroupAt, outbox.RemindAt)
	}
	for i := range p.Alerts.Silences {
		at = timing.Earliest(at, p.Alerts.Silences[i].Until)
	}
	for _, notice := range p.Alerts.Heads() {
		at = timing.Earliest(at, notice.NextAt)
	}
	return at
}

// Heads has the oldest pending notice of each receiver. The others wait behind it, so that they arrive in order.
func (a *Alerts) Heads() (heads []*PendingNotice) {
	seen := map[events.Receiver]bool{}
	for _, notice := range a.Notices {
		if receiver := notice.Sink.Receiver(); !seen[receiver] {
			seen[receiver], heads = true, append(heads, notice)
		}
	}
	return heads
}

// Queue has a receiver's pending notices, oldest first.
func (a *Alerts) Queue(receiver events.Receiver) []*PendingNotice {
	return slices.DeleteFunc(slices.Clone(a.Notices), func(n *PendingNotice) bool { return n.Sink.Receiver() != receiver })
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

// Outbox returns a receiver's, or else an empty one that is not kept.
func (a *Alerts) Outbox(receiver events.Receiver) *Outbox {
	for _, outbox := range a.Outboxes {
		if outbox.Receiver == receiver {
			return outbox
		}
	}
	return &Outbox{Receiver: receiver}
}

func (a *Alerts) keepOutbox(receiver events.Receiver) *Outbox {
	outbox := a.Outbox(receiver)
	if !slices.Contains(a.Outboxes, outbox) {
		a.Outboxes = append(a.Outboxes, outbox)
	}
	return outbox
}

// SilenceOf returns a silence that covers the alert now, or nil.
func (a *Alerts) SilenceOf(alert *events.Alert, labels events.Labels, now time.Time) *events.Silence {
	for i := range a.Silences {
		if silence := &a.Silences[i]; silence.Until.After(now) && silence.Covers(alert, labels) {
			return silence
		}
	}
	return nil
}

func (s *State) changeAlerts(p *Project, change func(*Alerts)) {
	s.timers.set(p.Order, p, false)
	change(&p.Alerts)
	s.timers.set(p.Order, p, true)
}

// applyToAlerts takes the events about a project's alerts, and passes on the rest.
func (a applying) applyToAlerts(event events.Event) error {
	switch e := event.(type) {
	case *events.AlertRaised:
		return a.withProject(func(p *Project) {
			a.noteStanding(p, a.at, e)
			a.raise(p, e)
		})
	case *events.AlertCleared:
		return a.onAlerts(func(alerts *Alerts) { alerts.keepOutbox(e.Receiver).GroupAt = e.GroupAt })
	case *events.AlertsGrouped:
		return a.onAlerts(func(alerts *Alerts) { alerts.group(a.at, e) })
	case *events.NoticeAttempted:
		return a.onAlerts(func(alerts *Alerts) { alerts.attempt(e) })
	case *events.NoticeAnswered:
		return a.onAlerts(func(alerts *Alerts) { alerts.answer(a.at, e) })
	case *events.SinkTested:
		return a.onAlerts(func(alerts *Alerts) { alerts.passTest(a.at, e.Receiver) })
	case *events.AlertsSilenced:
		return a.onAlerts(func(alerts *Alerts) { alerts.Silences = append(alerts.silencesBut(e.Silence.ID), e.Silence) })
	case *events.AlertsUnsilenced:
		return a.onAlerts(func(alerts *Alerts) { alerts.Silences = alerts.silencesBut(e.ID) })
	}
	return a.applyToHost(event)
}

func (a *Alerts) silencesBut(id events.SilenceID) []events.Silence {
	return slices.DeleteFunc(slices.Clone(a.Silences), func(s events.Silence) bool { return s.ID == id })
}

// configure forgets the receivers that are gone, and restarts the reminders whose interval has changed.
func (s *State) configure(p *Project, at time.Time, settings events.Settings) {
	was := map[events.Receiver]int{}
	for _, sink := range events.Receivers(p.Settings.Alerts) {
		was[sink.Receiver()] = sink.RemindEverySecs
	}
	p.Settings = settings
	s.changeAlerts(p, func(a *Alerts) {
		kept := map[events.Receiver]bool{}
		for _, sink := range events.Receivers(settings.Alerts) {
			receiver := sink.Receiver()
			kept[receiver] = true
			if sink.RemindEverySecs == 0 {
				a.Outbox(receiver).RemindAt = time.Time{}
			} else if sink.RemindEverySecs != was[receiver] {
				a.keepOutbox(receiver).RemindAt = at.Add(events.Seconds(sink.RemindEverySecs))
			}
		}
		before := len(a.Outboxes)
		a.Outboxes = slices.DeleteFunc(a.Outboxes, func(o *Outbox) bool { return !kept[o.Receiver] })
		if len(a.Outboxes) < before {
			a.sumUpTrouble("")
		}
	})
}

// rename follows a schedule to its new name.
func (a *Alerts) rename(from, to events.ScheduleName) {
	for i := range a.Silences {
		if a.Silences[i].Schedule == from {
			a.Silences[i].Schedule = to
		}
	}
	for _, outbox := range a.Outboxes {
		for _, alerts := range [][]events.Alert{outbox.Incidents, outbox.Quoted} {
			for i := range alerts {
				if alerts[i].Schedule == from {
					alerts[i].Schedule = to
				}
			}
		}
	}
}

// raise moves the project's timer only for the first alert of a notice, as a burst may have very many.
func (s *State) raise(p *Project, e *events.AlertRaised) {
	add := func(backlog *Backlog, groupAt time.Time) {
		backlog.Add(e.Alert())
		if !backlog.GroupAt.Equal(groupAt) {
			s.changeAlerts(p, func(*Alerts) { backlog.GroupAt = groupAt })
		}
	}
	if len(e.To) == 0 && !e.GroupAt.IsZero() {
		add(&p.Alerts.Backlog, e.GroupAt)
	}
	for _, to := range e.To {
		add(&p.Alerts.keepOutbox(to.Receiver).Backlog, to.GroupAt)
	}
}

// Count counts an alert that is not quoted.
func (b *Backlog) Count(kind events.AlertKind) {
	group := events.AlertGroup{Kind: kind}
	if i := slices.IndexFunc(b.Raised, func(g events.AlertGroup) bool { return g.Kind == kind }); i >= 0 {
		group = b.Raised[i]
		b.Raised = slices.Delete(b.Raised, i, i+1)
	}
	group.Count++
	b.Raised = append(b.Raised, group)
}

// Add counts and quotes an alert. It makes room by dropping the oldest quote of the kind, with all earlier ones about
// the same subject. So the last quote about a subject is always the latest alert about it.
func (b *Backlog) Add(alert events.Alert) {
	b.Count(alert.Kind)
	var ofKind []int
	for i := range b.Quoted {
		if b.Quoted[i].Kind == alert.Kind {
			ofKind = append(ofKind, i)
		}
	}
	if len(ofKind) == examplesKept {
		oldest := ofKind[0]
		subject := b.Quoted[oldest].Subject
		earlier := slices.DeleteFunc(b.Quoted[:oldest], func(q events.Alert) bool { return q.Subject == subject })
		b.Quoted = append(earlier, b.Quoted[oldest+1:]...)
	}
	b.Quoted = append(b.Quoted, alert)
}

func (b *Backlog) empty(at time.Time) {
	if at.Sub(b.GroupedAt) > alertsQuiet {
		b.Streak = 0
	}
	*b = Backlog{GroupedAt: at, Streak: b.Streak + 1}
}

func (a *Alerts) group(at time.Time, e *events.AlertsGrouped) {
	for _, notice := range e.Notices {
		a.Notices = append(a.Notices, &PendingNotice{Notice: notice, NextAt: at})
	}
	if e.Receiver == "" {
		a.empty(at)
		return
	}
	outbox := a.keepOutbox(e.Receiver)
	outbox.RemindAt = e.RemindAt
	if !outbox.GroupAt.IsZero() {
		outbox.empty(at)
	}
	for _, notice := range e.Notices {
		if notice.Sink.PagerDuty != "" {
			outbox.Incidents = Incidents(outbox.Incidents, notice.Body.Details)
		}
	}
}

// Incidents returns those that are open once the alerts have been sent.
func Incidents(open, sent []events.Alert) []events.Alert {
	open = slices.Clone(open)
	for _, alert := range sent {
		if !alert.Once {
			open = slices.DeleteFunc(open, func(old events.Alert) bool { return old.Kind == alert.Kind && old.Subject == alert.Subject })
		}
		if !alert.Once && !alert.Resolved {
			alert.Message, alert.Link = "", ""
			open = append(open, alert)
		}
	}
	return open
}

func (a *Alerts) attempt(e *events.NoticeAttempted) {
	if notice := a.Notice(e.Notice); notice != nil {
		notice.Attempts, notice.NextAt, notice.Run, notice.Error = e.Attempt, e.RetryAt, e.Run, ""
	}
}

func (a *Alerts) answer(at time.Time, e *events.NoticeAnswered) {
	unrouted := e.Error
	if notice := a.Notice(e.Notice); notice != nil {
		notice.NextAt, notice.Run, notice.Error = e.RetryAt, "", e.Error
		if len(notice.Body.Details) > 0 {
			outbox := a.Outbox(notice.Sink.Receiver())
			outbox.AnsweredAt, outbox.Error, unrouted = at, e.Error, ""
		}
	}
	if e.RetryAt.IsZero() {
		a.Notices = slices.DeleteFunc(a.Notices, func(n *PendingNotice) bool { return n.ID == e.Notice })
	}
	a.TroubleAt = at
	a.sumUpTrouble(unrouted)
}

// sumUpTrouble takes the error of a notice of an earlier release, which no outbox keeps.
func (a *Alerts) sumUpTrouble(unrouted string) {
	a.Trouble = unrouted
	for _, outbox := range a.Outboxes {
		a.Trouble = cmp.Or(a.Trouble, outbox.Error)
	}
	for _, notice := range a.Notices {
		if len(notice.Body.Details) == 0 {
			a.Trouble = cmp.Or(a.Trouble, notice.Error)
		}
	}
}

func (a *Alerts) passTest(at time.Time, receiver events.Receiver) {
	a.Outbox(receiver).Error = ""
	// One with no error is on its way, or has yet to be tried.
	if queue := a.Queue(receiver); len(queue) > 0 && queue[0].Error != "" {
		queue[0].NextAt = at
	}
	a.sumUpTrouble("")
}
