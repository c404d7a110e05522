package events

import (
	"slices"
	"strings"
	"time"
)

// AlertKind is something that people can ask to be told.
type AlertKind string

const (
	AlertFailure     AlertKind = "failure"
	AlertRecovery    AlertKind = "recovery"
	AlertUnplaced    AlertKind = "unplaced"
	AlertHostOffline AlertKind = "host_offline"
	AlertBlocked     AlertKind = "blocked"
	AlertOverdue     AlertKind = "overdue"
	AlertApproval    AlertKind = "approval"
	AlertPaused      AlertKind = "paused"
	AlertCardFailed  AlertKind = "card_failed"
	AlertBudget      AlertKind = "budget"
)

// AlertKinds lists every kind.
var AlertKinds = []AlertKind{AlertFailure, AlertPaused, AlertCardFailed, AlertBudget, AlertApproval, AlertUnplaced, AlertOverdue, AlertBlocked, AlertHostOffline, AlertRecovery}

// WebhookName stands for an address, which may hold a secret and so lives in the server's environment.
type WebhookName string

// Check refuses anything but a short name, and never repeats what may be the secret address.
func (w WebhookName) Check() error {
	if slug.check(string(w)) != nil {
		return Problemf(Invalid, "", "must be a short lowercase name, not an address").
			Try("write ops, and give the servers the address in %s", WebhookName("ops").Variable())
	}
	return nil
}

// Variable is the environment variable that holds the address.
func (w WebhookName) Variable() string {
	return "BELFRY_WEBHOOK_" + strings.ToUpper(strings.ReplaceAll(string(w), "-", "_"))
}

// AlertSink is where a project's alerts go: to a profile or to a webhook.
type AlertSink struct {
	Profile ProfileName `json:"profile,omitempty" doc:"A profile to run with the notice as its inputs"`
	Webhook WebhookName `json:"webhook,omitempty" doc:"The address is in the servers' BELFRY_WEBHOOK_<NAME>"`
	On      []AlertKind `json:"on,omitempty" enum:"failure,recovery,unplaced,host_offline,blocked,overdue,paused,approval,card_failed,budget" doc:"All kinds if left out"`
}

// Wants reports whether alerts of this kind go to the sink.
func (s AlertSink) Wants(kind AlertKind) bool { return len(s.On) == 0 || slices.Contains(s.On, kind) }

// SameReceiver reports whether both sinks name one webhook or one profile, whatever kinds they want.
func (s AlertSink) SameReceiver(other AlertSink) bool {
	return s.Profile == other.Profile && s.Webhook == other.Webhook
}

func (s AlertSink) check() error {
	if (s.Profile == "") == (s.Webhook == "") {
		return Problemf(Invalid, "", "an alert goes to either a profile or a webhook").Try("give one of them")
	}
	return first(ifSet("profile", s.Profile), ifSet("webhook", s.Webhook),
		checkEach("on", s.On, MaxListItems, func(kind AlertKind) error { return checkOneOf("", kind, AlertKinds...) }))
}

// AlertRaised waits to be grouped with whatever else is raised by GroupAt,
// which is left out when no sink wants it.
type AlertRaised struct {
	About
	Kind    AlertKind `json:"kind"`
	Message string    `json:"message"`
	GroupAt time.Time `json:"group_at,omitzero"`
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
}

// Notice is one message to one sink.
type Notice struct {
	ID   NoticeID   `json:"notice_id"`
	Sink AlertSink  `json:"sink"`
	Body NoticeBody `json:"body"`
}

// AlertsGrouped empties the project's raised alerts into notices.
type AlertsGrouped struct {
	About
	Notices []Notice `json:"notices"`
}

// NoticeAttempted comes before the webhook's post, or after the creation of the profile's run.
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
