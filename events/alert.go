package events

import (
	"cmp"
	"time"
)

// AlertKind is something that people can ask to be told.
type AlertKind string

const (
	AlertFailure       AlertKind = "failure"
	AlertRecovery      AlertKind = "recovery"
	AlertUnplaced      AlertKind = "unplaced"
	AlertHostOffline   AlertKind = "host_offline"
	AlertBlocked       AlertKind = "blocked"
	AlertOverdue       AlertKind = "overdue"
	AlertSlow          AlertKind = "slow"
	AlertApproval      AlertKind = "approval"
	AlertPaused        AlertKind = "paused"
	AlertCardFailed    AlertKind = "card_failed"
	AlertBudget        AlertKind = "budget"
	AlertTokenExpiring AlertKind = "token_expiring"
	// AlertTest is the kind in the notice that tests a sink. Nothing raises it.
	AlertTest AlertKind = "test"
)

// AlertKinds lists every kind.
var AlertKinds = []AlertKind{AlertFailure, AlertPaused, AlertCardFailed, AlertBudget, AlertApproval, AlertUnplaced, AlertOverdue, AlertSlow, AlertBlocked, AlertHostOffline, AlertTokenExpiring, AlertRecovery}

// AlertDetails say what an alert is about.
type AlertDetails struct {
	// Subject is the same for all alerts about one schedule, host, endpoint or the like.
	Subject string `json:"subject"`
	// Once marks an alert that does not stand, so that nothing repeats or clears it.
	Once         bool           `json:"once,omitempty"`
	Schedule     ScheduleName   `json:"schedule,omitempty"`
	Endpoint     string         `json:"endpoint,omitempty"`
	HostSchedule HostScheduleID `json:"host_schedule_id,omitempty"`
	Card         CardID         `json:"card_id,omitempty"`
	Run          RunID          `json:"run_id,omitempty"`
	Step         StepID         `json:"step,omitempty"`
	Host         HostID         `json:"host,omitempty"`
	DueAt        time.Time      `json:"due_at,omitzero"`
	DurationMs   int64          `json:"duration_ms,omitempty"`
}

// Alert is one that a notice spells out.
type Alert struct {
	Kind AlertKind `json:"kind"`
	AlertDetails
	Message string `json:"message"`
	// Since is set when an alert that still stands is repeated.
	Since time.Time `json:"since,omitzero"`
	Link  string    `json:"link,omitempty"`
	// Resolved ends an incident in PagerDuty.
	Resolved bool `json:"resolved,omitempty"`
	// Log is added as a notice is sent, and is never in the journal.
	Log []string `json:"log,omitempty"`
}

// Alert is the standing alert as a reminder has it.
func (s StandingAlert) Alert() Alert {
	return Alert{Kind: s.Kind, Message: s.Message, Since: s.Since, AlertDetails: orDefault(s.Details, AlertDetails{})}
}

// AlertRoute says when an alert goes into a notice for one receiver.
type AlertRoute struct {
	Receiver Receiver  `json:"sink"`
	GroupAt  time.Time `json:"group_at"`
}

// AlertRaised waits to be grouped with whatever else is raised for each of its receivers.
type AlertRaised struct {
	About
	Kind    AlertKind     `json:"kind"`
	Message string        `json:"message"`
	Details *AlertDetails `json:"details,omitempty"`
	// GroupAt is the earliest in To. Both are left out when no sink wants it, or a silence covers it.
	GroupAt time.Time    `json:"group_at,omitzero"`
	To      []AlertRoute `json:"to,omitempty"`
	Silence SilenceID    `json:"silence_id,omitempty"`
}

// Alert is the event as a notice has it. Earlier releases recorded no details.
func (e *AlertRaised) Alert() Alert {
	if e.Details == nil {
		return Alert{Kind: e.Kind, Message: e.Message, AlertDetails: AlertDetails{Subject: cmp.Or(string(e.Schedule), "host "+string(e.Host))}}
	}
	return Alert{Kind: e.Kind, Message: e.Message, AlertDetails: *e.Details}
}

// AlertCleared books a notice that will resolve the receiver's incidents whose alerts no longer stand.
type AlertCleared struct {
	About
	Receiver Receiver  `json:"sink"`
	GroupAt  time.Time `json:"group_at"`
}

// AlertGroup counts the alerts of one kind and quotes the latest few.
type AlertGroup struct {
	Kind     AlertKind `json:"kind"`
	Count    int       `json:"count"`
	Examples []string  `json:"examples"`
}

// NoticeBody is what a webhook or a profile receives. Slack shows its text.
type NoticeBody struct {
	Text    string       `json:"text"`
	Project ProjectName  `json:"project"`
	Alerts  []AlertGroup `json:"alerts"`
	// Details are in the order in which they were raised.
	Details []Alert `json:"details,omitempty"`
}

// Notice is one message to one sink.
type Notice struct {
	ID   NoticeID   `json:"notice_id"`
	Sink AlertSink  `json:"sink"`
	Body NoticeBody `json:"body"`
}

// AlertsGrouped empties a receiver's raised alerts into a notice. Earlier releases named none, and made the notices of all at once.
type AlertsGrouped struct {
	About
	Receiver Receiver `json:"sink,omitempty"`
	// RemindAt is when the receiver is next told of the alerts that still stand.
	RemindAt time.Time `json:"remind_at,omitzero"`
	Notices  []Notice  `json:"notices"`
}

// NoticeAttempted comes before the post, or after the creation of the profile's run.
type NoticeAttempted struct {
	About
	Notice  NoticeID `json:"notice_id"`
	Attempt int      `json:"attempt"`
	// RetryAt is when a post that got no answer is made again.
	RetryAt time.Time `json:"retry_at,omitzero"`
}

// NoticeAnswered settles the notice, unless it has a time to try again.
type NoticeAnswered struct {
	About
	Notice  NoticeID  `json:"notice_id"`
	Error   string    `json:"error,omitempty"`
	RetryAt time.Time `json:"retry_at,omitzero"`
}

// SinkTested says that a test has reached a receiver whose last delivery had failed.
type SinkTested struct {
	About
	Receiver Receiver `json:"sink"`
}
