package events

import (
	"net/mail"
	"slices"
	"strings"

	"github.com/belfry/belfry/internal/words"
)

// Service is a kind of sink.
type Service string

const (
	ServiceEmail     Service = "email"
	ServiceSlack     Service = "slack"
	ServiceTeams     Service = "teams"
	ServiceDiscord   Service = "discord"
	ServiceNtfy      Service = "ntfy"
	ServicePagerDuty Service = "pagerduty"
	ServiceWebhook   Service = "webhook"
	ServiceProfile   Service = "profile"
)

// Services lists every kind of sink.
var Services = []Service{ServiceEmail, ServiceSlack, ServiceTeams, ServiceDiscord, ServiceNtfy, ServicePagerDuty, ServiceWebhook, ServiceProfile}

// The limits of a project's sinks.
const (
	MaxSinks      = 20
	maxRecipients = 10
	maxLogLines   = 100
	minRemindSecs = 60
)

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

// AlertSink sends some of a project's alerts to one service.
type AlertSink struct {
	Email     SecretName  `json:"email,omitempty" doc:"A secret that holds smtp://USER:PASSWORD@HOST:587, or smtps://"`
	Slack     SecretName  `json:"slack,omitempty" doc:"A secret that holds the URL of an incoming webhook"`
	Teams     SecretName  `json:"teams,omitempty" doc:"A secret that holds the URL of a workflow's webhook"`
	Discord   SecretName  `json:"discord,omitempty" doc:"A secret that holds the URL of a webhook"`
	Ntfy      SecretName  `json:"ntfy,omitempty" doc:"A secret that holds the URL of a topic"`
	PagerDuty SecretName  `json:"pagerduty,omitempty" doc:"A secret that holds https://KEY@events.pagerduty.com/v2/enqueue"`
	Profile   ProfileName `json:"profile,omitempty" doc:"A profile to run with the notice as its inputs"`
	Webhook   WebhookName `json:"webhook,omitempty" doc:"The address is in the servers' BELFRY_WEBHOOK_<NAME>"`

	From string   `json:"from,omitempty" doc:"The sender of an e-mail"`
	To   []string `json:"to,omitempty" doc:"The recipients of an e-mail"`

	On              []AlertKind `json:"on,omitempty" enum:"failure,recovery,unplaced,host_offline,blocked,overdue,slow,paused,approval,card_failed,budget,token_expiring" doc:"All kinds if left out"`
	Labels          Labels      `json:"labels,omitempty" doc:"Only alerts about schedules with all of these labels; an empty value stands for any"`
	LogLines        int         `json:"log_lines,omitempty" minimum:"0" maximum:"100" doc:"Add this many lines from the end of the run's output"`
	RemindEverySecs int         `json:"remind_every_secs,omitempty" minimum:"0" maximum:"2678400" doc:"Repeat the alerts that still stand this often; at least 60"`
}

// field is where the sink names a service's secret, webhook or profile. It is nil for an unknown service.
func (s *AlertSink) field(service Service) *string {
	switch service {
	case ServiceEmail:
		return (*string)(&s.Email)
	case ServiceSlack:
		return (*string)(&s.Slack)
	case ServiceTeams:
		return (*string)(&s.Teams)
	case ServiceDiscord:
		return (*string)(&s.Discord)
	case ServiceNtfy:
		return (*string)(&s.Ntfy)
	case ServicePagerDuty:
		return (*string)(&s.PagerDuty)
	case ServiceWebhook:
		return (*string)(&s.Webhook)
	case ServiceProfile:
		return (*string)(&s.Profile)
	}
	return nil
}

// ParseSink reads SERVICE:NAME. Its error does not repeat the text, which may be a secret address.
func ParseSink(text string) (sink AlertSink, _ error) {
	service, name, _ := strings.Cut(strings.TrimSpace(text), ":")
	field := sink.field(Service(strings.ToLower(service)))
	if field == nil || name == "" {
		return sink, Problemf(Invalid, "", "a sink is a service and a name").
			Try("write it like slack:OPS_SLACK, profile:page or webhook:ops, whose address the servers have in %s; `belfry alert add --help` lists the services", WebhookName("ops").Variable())
	}
	*field = name
	return sink, nil
}

// Service returns the sink's service, and the name of its secret, webhook or profile.
func (s AlertSink) Service() (Service, string) {
	for _, service := range Services {
		if name := *s.field(service); name != "" {
			return service, name
		}
	}
	return "", ""
}

// Secret holds the sink's address. A webhook and a profile have none.
func (s AlertSink) Secret() SecretName {
	return s.Email + s.Slack + s.Teams + s.Discord + s.Ntfy + s.PagerDuty
}

// Receiver names where a sink leads, as SERVICE:NAME, and for e-mail, to whom. Sinks with one receiver share their notices.
type Receiver string

// Receiver is where the sink leads.
func (s AlertSink) Receiver() Receiver {
	service, name := s.Service()
	if len(s.To) > 0 {
		name += " to " + strings.Join(s.To, ",")
	}
	return Receiver(string(service) + ":" + name)
}

// Includes reports whether r is the other, or names the secret of that e-mail receiver and no recipients.
func (r Receiver) Includes(other Receiver) bool {
	return r == other || strings.HasPrefix(string(other), string(r)+" to ")
}

// Receivers has the first sink of each receiver, with the most lines and the shortest reminder that any of them asks for.
func Receivers(sinks []AlertSink) (merged []AlertSink) {
	index := map[Receiver]int{}
	for _, sink := range sinks {
		at, seen := index[sink.Receiver()]
		if !seen {
			index[sink.Receiver()], merged = len(merged), append(merged, sink)
			continue
		}
		kept := &merged[at]
		kept.LogLines = max(kept.LogLines, sink.LogLines)
		if kept.RemindEverySecs == 0 || sink.RemindEverySecs > 0 && sink.RemindEverySecs < kept.RemindEverySecs {
			kept.RemindEverySecs = sink.RemindEverySecs
		}
	}
	return merged
}

// Wants reports whether an alert of this kind, about something with these labels, goes to the sink.
// PagerDuty takes no recovery, as its incidents are resolved instead.
func (s *AlertSink) Wants(kind AlertKind, labels Labels) bool {
	return (len(s.On) == 0 || slices.Contains(s.On, kind)) && labels.Has(s.Labels) && (s.PagerDuty == "" || kind != AlertRecovery)
}

// Checked returns the sink in the form in which it is stored.
func (s AlertSink) Checked() (AlertSink, error) {
	service, name := s.Service()
	if service == "" || slices.ContainsFunc(Services, func(other Service) bool { return other != service && *s.field(other) != "" }) {
		return s, Problemf(Invalid, "", "a sink goes to one service").Try("give one of email, slack, teams, discord, ntfy, pagerduty, webhook and profile")
	}
	if s.Secret() != "" && s.Secret().Check() != nil {
		return s, Problemf(Invalid, string(service), "must name a secret, not give an address").Try("store the address with `belfry secret set NAME`, and write that name")
	}
	var badOption error
	switch {
	case service == ServiceEmail && len(s.To) == 0:
		badOption = Problemf(Invalid, "to", "is required").Try("list who gets the e-mail")
	case service == ServiceEmail:
		badOption = first(checkEach("to", s.To, maxRecipients, checkMailbox), Within("from", checkMailbox(s.From)))
	case s.From != "" || len(s.To) > 0:
		badOption = Problemf(Invalid, "", "from and to apply only to e-mail").Try("remove them")
	case service == ServiceProfile && s.LogLines > 0:
		badOption = Problemf(Invalid, "log_lines", "would put output into the journal, as the inputs of profile %.80s", name).Try("have the profile run `belfry logs` on the notice's run_id")
	}
	if s.RemindEverySecs != 0 {
		badOption = first(badOption, checkRange("remind_every_secs", s.RemindEverySecs, minRemindSecs, 31*daySecs))
	}
	err := first(ifSet("profile", s.Profile), ifSet("webhook", s.Webhook), badOption, checkAlertKinds(s.On),
		Within("labels", s.Labels.Check()), checkRange("log_lines", s.LogLines, 0, maxLogLines))
	s.On, s.To, s.Labels = sortedSet(s.On), sortedSet(s.To), s.Labels.normalize()
	return s, err
}

func checkAlertKinds(kinds []AlertKind) error {
	return checkEach("on", kinds, MaxListItems, func(kind AlertKind) error { return checkOneOf("", kind, AlertKinds...) })
}

func checkMailbox(text string) error {
	if _, err := mail.ParseAddress(text); err != nil || Printable(text) != text {
		return Problemf(Invalid, "", "needs one e-mail address").Try("write it like ops@example.com")
	}
	return checkLength("", len(text), 254, "bytes")
}

// Words says what the sink gets, such as "failure alerts labelled team=data, with 20 lines of output".
func (s AlertSink) Words() string {
	text := SilenceScope{On: s.On, Labels: s.Labels}.Words()
	if s.LogLines > 0 {
		text += ", with " + words.Count(s.LogLines, "line") + " of output"
	}
	if s.RemindEverySecs > 0 {
		text += ", again every " + words.Duration(Seconds(s.RemindEverySecs))
	}
	return text
}
