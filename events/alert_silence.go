package events

import (
	"slices"
	"strings"
	"time"
)

// The limits of a project's silences.
const (
	MaxSilences    = 100
	longestSilence = 366 * 24 * time.Hour
)

// SilenceID identifies a silence.
type SilenceID string

// SilenceScope covers the alerts that match all of its fields, or with none, all of a project's.
type SilenceScope struct {
	Schedule ScheduleName `json:"schedule,omitempty"`
	Host     HostID       `json:"host,omitempty" doc:"The host's own alerts, and those about work on it"`
	Labels   Labels       `json:"labels,omitempty" doc:"Schedules with all of these labels; an empty value stands for any"`
	On       []AlertKind  `json:"on,omitempty" enum:"failure,recovery,unplaced,host_offline,blocked,overdue,slow,paused,approval,card_failed,budget,token_expiring" doc:"All kinds if left out"`
}

// Covers takes the labels of the alert's schedule.
func (s *SilenceScope) Covers(alert *Alert, labels Labels) bool {
	return (s.Schedule == "" || s.Schedule == alert.Schedule) && (s.Host == "" || s.Host == alert.Host) &&
		(len(s.On) == 0 || slices.Contains(s.On, alert.Kind)) && labels.Has(s.Labels)
}

// Words says which alerts it covers, such as "failure alerts of nightly".
func (s SilenceScope) Words() string {
	text := "all alerts"
	if len(s.On) > 0 {
		kinds := make([]string, len(s.On))
		for i, kind := range s.On {
			kinds[i] = string(kind)
		}
		text = strings.Join(kinds, ", ") + " alerts"
	}
	for _, part := range [][2]string{{" of ", string(s.Schedule)}, {" on host ", string(s.Host)}, {" labelled ", s.Labels.String()}} {
		if part[1] != "" {
			text += part[0] + part[1]
		}
	}
	return text
}

// SilenceDraft asks that some alerts be told to nobody for a while.
type SilenceDraft struct {
	SilenceScope
	Until   time.Time `json:"until,omitzero" doc:"When it ends, at most 366 days from now"`
	ForSecs int       `json:"for_secs,omitempty" doc:"How long it lasts, in place of until"`
	Reason  string    `json:"reason"`
}

// Silence keeps alerts from their sinks. They are still recorded, and still show in a project's status.
type Silence struct {
	ID SilenceID `json:"id"`
	SilenceScope
	Until     time.Time `json:"until"`
	Reason    string    `json:"reason"`
	CreatedAt time.Time `json:"created_at"`
	CreatedBy Actor     `json:"created_by,omitempty"`
}

// Silence checks the draft. The result has no id or author.
func (d SilenceDraft) Silence(now time.Time) (Silence, error) {
	s := Silence{SilenceScope: d.SilenceScope, Until: d.Until.UTC(), Reason: strings.TrimSpace(d.Reason), CreatedAt: now}
	s.Labels, s.On = s.Labels.normalize(), sortedSet(s.On)
	if d.ForSecs != 0 {
		s.Until = now.Add(Seconds(d.ForSecs))
	}
	switch {
	case d.Until.IsZero() == (d.ForSecs == 0):
		return s, Problemf(Invalid, "until", "a silence needs one end").Try("say until when, or for how long")
	case d.ForSecs != 0 && (d.ForSecs < 0 || d.ForSecs > int(longestSilence/time.Second)):
		return s, checkRange("for_secs", d.ForSecs, 1, int(longestSilence/time.Second))
	case !s.Until.After(now) || s.Until.Sub(now) > longestSilence:
		return s, Problemf(Invalid, "until", "is not within the next 366 days").Try("check the date")
	case s.Reason == "":
		return s, Problemf(Invalid, "reason", "is required").Try("say why, for whoever is on call")
	}
	return s, first(checkLength("reason", len(s.Reason), MaxTextBytes, "bytes"), Within("labels", s.Labels.Check()), checkAlertKinds(d.On))
}

// AlertsSilenced begins a silence, or replaces the one with its id.
type AlertsSilenced struct {
	About
	Silence Silence `json:"silence"`
}

// AlertsUnsilenced ends a silence: early, if a person did it.
type AlertsUnsilenced struct {
	About
	ID SilenceID `json:"silence_id"`
}
