// Package trigger defines what starts a schedule, and says when a cron, interval or once fires.
package trigger

import (
	"cmp"
	"fmt"
	"strings"
	"time"
)

// Kind tells the forms of trigger apart.
type Kind string

const (
	Cron     Kind = "cron"
	Interval Kind = "interval"
	Once     Kind = "once"
	Webhook  Kind = "webhook"
	NATS     Kind = "nats"
	After    Kind = "after"
)

// The bounds of a trigger.
const (
	MinEverySecs  = 10
	MaxEverySecs  = 86400
	MaxYearsAhead = 10
)

// Trigger is the definition that a schedule stores. Normalized triggers compare with ==.
type Trigger struct {
	Kind       Kind      `json:"kind" enum:"cron,interval,once,webhook,nats,after" doc:"Which of the other fields apply."`
	Cron       string    `json:"cron,omitempty" doc:"For cron: minute, hour, day, month, weekday and an optional year, or a macro such as @daily."`
	Timezone   string    `json:"timezone,omitempty" doc:"For cron: an IANA zone such as Europe/London. The server's default is stored if it is left out."`
	EverySecs  int       `json:"every_secs,omitempty" doc:"For interval: seconds between fires, 10 to 86400."`
	At         time.Time `json:"at,omitzero" required:"false" doc:"For once: an RFC 3339 instant at most ten years ahead. A past instant fires at once."`
	RepeatHour bool      `json:"repeat_hour,omitempty" doc:"For cron: also fire in the second pass of an hour that repeats when clocks go back."`

	Verify    Verify `json:"verify,omitempty" enum:"github,gitlab,stripe,standard,token" doc:"For webhook: how the sender proves itself."`
	Secret    string `json:"secret,omitempty" doc:"For webhook: the name of the project's secret that the sender also has."`
	URLSecret string `json:"url_secret,omitempty" doc:"For nats: the name of the project's secret that holds the server's URL."`
	Stream    string `json:"stream,omitempty" doc:"For nats: the JetStream stream to read."`
	Subject   string `json:"subject,omitempty" doc:"For nats: only messages on this subject, which may have wildcards."`
	Schedule  string `json:"schedule,omitempty" doc:"For after: the schedule to follow."`
	On        On     `json:"on,omitempty" enum:"success,failure,any" doc:"For after: how its run must end. The default is success."`
	If        string `json:"if,omitempty" doc:"For webhook, nats and after: CEL over event. If it is false, the event is skipped."`
}

// Error is why a trigger was refused. Field is the JSON name of the field at fault.
type Error struct{ Field, Rule, Remedy string }

func (e *Error) Error() string { return e.Field + ": " + e.Rule + "; " + e.Remedy }

// Normalize checks t and returns the form to store: a cron has its zone named and an instant is in UTC.
func (t Trigger) Normalize(defaultZone string, now time.Time) (Trigger, error) {
	if err := t.checkKind(); err != nil {
		return Trigger{}, err
	}
	t.At = t.At.UTC()
	if t.Kind == After {
		t.On = cmp.Or(t.On, OnSuccess)
	}
	if t.Kind == Cron {
		zone, err := Zone(cmp.Or(t.Timezone, defaultZone, "UTC"))
		if err != nil {
			return Trigger{}, err
		}
		t.Cron, t.Timezone = strings.Join(strings.Fields(t.Cron), " "), zone.String()
	}
	if t.At.After(now.AddDate(MaxYearsAhead, 0, 0)) {
		return Trigger{}, &Error{"at", t.At.Format(time.RFC3339) + " is more than ten years ahead", "choose an earlier instant"}
	}
	if _, err := t.Compile(); err != nil {
		return Trigger{}, err
	}
	return t, nil
}

func (t Trigger) checkKind() error {
	if t.Kind != Cron && t.Kind != Interval && t.Kind != Once && !t.IsEvent() {
		return t.unknownKind()
	}
	if t.If != "" && !t.IsEvent() {
		return &Error{"if", "belongs to the kinds webhook, nats and after", "put the condition on a step of a workflow"}
	}
	for _, field := range []struct {
		name string
		kind Kind
		set  bool
	}{
		{"cron", Cron, t.Cron != ""},
		{"timezone", Cron, t.Timezone != ""},
		{"repeat_hour", Cron, t.RepeatHour},
		{"every_secs", Interval, t.EverySecs != 0},
		{"at", Once, !t.At.IsZero()},
		{"verify", Webhook, t.Verify != ""},
		{"secret", Webhook, t.Secret != ""},
		{"url_secret", NATS, t.URLSecret != ""},
		{"stream", NATS, t.Stream != ""},
		{"subject", NATS, t.Subject != ""},
		{"schedule", After, t.Schedule != ""},
		{"on", After, t.On != ""},
	} {
		if field.set && field.kind != t.Kind {
			return &Error{field.name, fmt.Sprintf("belongs to kind %s, not %s", field.kind, t.Kind), "remove it or change the kind"}
		}
	}
	return nil
}

func (t Trigger) unknownKind() error {
	rule := fmt.Sprintf("%.40q is not a kind of trigger", t.Kind)
	if t.Kind == "" {
		rule = "is required"
	}
	return &Error{"kind", rule, "use cron, interval, once, webhook, nats or after"}
}

// Compile prepares t for working out its occurrences. It is cheap, since the costly part of a parse is shared.
func (t Trigger) Compile() (*Calendar, error) {
	switch t.Kind {
	case Cron:
		zone, err := Zone(t.Timezone)
		if err != nil {
			return nil, err
		}
		calendar, err := CompileIn(t.Cron, zone)
		if err != nil {
			return nil, err
		}
		calendar.repeatHour = t.RepeatHour
		return calendar, nil
	case Interval:
		if t.EverySecs < MinEverySecs || t.EverySecs > MaxEverySecs {
			rule := fmt.Sprintf("%d is outside %d-%d", t.EverySecs, MinEverySecs, MaxEverySecs)
			return nil, &Error{"every_secs", rule, "choose from ten seconds to a day, or use a cron for longer periods"}
		}
		return &Calendar{kind: Interval, every: time.Duration(t.EverySecs) * time.Second}, nil
	case Once:
		const remedy = "give the date and time at which it is to fire"
		if t.At.IsZero() {
			return nil, &Error{"at", "is required", remedy}
		}
		if t.At.Unix() < 0 {
			return nil, &Error{"at", t.At.Format(time.RFC3339) + " is before 1970", remedy}
		}
		return &Calendar{kind: Once, at: t.At.UTC()}, nil
	case Webhook, NATS, After:
		return &Calendar{kind: Once}, nil // It has no occurrence.
	}
	return nil, t.unknownKind()
}

// CompileIn prepares a cron in a zone that need not have a name, such as a host's local time.
func CompileIn(cron string, zone *time.Location) (*Calendar, error) {
	parsed, err := parseCron(cron)
	if err != nil {
		return nil, err
	}
	days, err := sharedDays(parsed)
	if err != nil {
		return nil, err
	}
	return &Calendar{kind: Cron, zone: zone, wall: wallPattern{parsed.minute.bits(), parsed.hour.bits(), days}}, nil
}

// String is the short form for tables: "every 10s" or "0 2 * * * Europe/London".
func (t Trigger) String() string {
	switch t.Kind {
	case Interval:
		return "every " + shortDuration(t.EverySecs)
	case Once:
		return "once at " + t.At.UTC().Format(time.RFC3339)
	case Webhook:
		return "webhook (" + string(t.Verify) + ")"
	case NATS:
		return strings.TrimSpace("nats " + t.Stream + " " + t.Subject)
	case After:
		return "after " + t.Schedule + " (" + string(t.On) + ")"
	}
	return strings.TrimSpace(t.Cron + " " + t.Timezone)
}

func shortDuration(secs int) string {
	text := (time.Duration(secs) * time.Second).String()
	text = strings.Replace(text, "m0s", "m", 1)
	return strings.Replace(text, "h0m", "h", 1)
}
