package edit

import (
	"strings"
	"time"

	"github.com/belfry/belfry/events"
)

// labels is a repeatable --label.
func labels[T any](usage string, field func(*T) *events.Labels) Field[T] {
	return Field[T]{"label key=value", "labels", usage + "; repeatable", func(into *T, given []string) (err error) {
		*field(into), err = events.ParseLabels(strings.Join(given, ","))
		return err
	}, func(into *T) { *field(into) = nil }}
}

// Sink is every field of a sink but its service and name.
func Sink() []Field[events.AlertSink] {
	type sink = events.AlertSink
	return []Field[sink]{
		Many("on kinds", "on", "only these kinds of alert", Commas(Word[events.AlertKind]), func(s *sink) *[]events.AlertKind { return &s.On }),
		labels("only alerts about schedules with this label", func(s *sink) *events.Labels { return &s.Labels }),
		One("log-lines n", "log_lines", "add this many lines from the end of the run's output", Int, func(s *sink) *int { return &s.LogLines }),
		One("remind-every duration", "remind_every_secs", "repeat the alerts that still stand this often", Seconds, func(s *sink) *int { return &s.RemindEverySecs }),
		One("from address", "from", "the sender of an e-mail", Text, func(s *sink) *string { return &s.From }),
		Many("to addresses", "to", "the recipients of an e-mail; repeatable", Commas(Text[string]), func(s *sink) *[]string { return &s.To }),
	}
}

// Silence is every field of a silence but its schedule.
func Silence() []Field[events.SilenceDraft] {
	type silence = events.SilenceDraft
	return []Field[silence]{
		One("for duration", "for_secs", "how long it lasts", Seconds, func(s *silence) *int { return &s.ForSecs }),
		One("until time", "until", `when it ends, such as "tomorrow 09:00"`, FutureTime, func(s *silence) *time.Time { return &s.Until }),
		One("reason text", "reason", "why, for whoever is on call", Text, func(s *silence) *string { return &s.Reason }),
		labels("only alerts about schedules with this label", func(s *silence) *events.Labels { return &s.Labels }),
		One("host id", "host", "only alerts about this host, or work on it", Text, func(s *silence) *events.HostID { return &s.Host }),
		Many("on kinds", "on", "only these kinds of alert", Commas(Word[events.AlertKind]), func(s *silence) *[]events.AlertKind { return &s.On }),
	}
}

// setAlerts reads each sink as SERVICE:NAME, then perhaps " on KIND,KIND".
func setAlerts(c *SettingsChange, given []string) error {
	var sinks []events.AlertSink
	for _, text := range given {
		where, kinds, narrowed := strings.Cut(text, " on ")
		sink, err := events.ParseSink(where)
		if err != nil {
			return err
		}
		if narrowed {
			sink.On, _ = Commas(Word[events.AlertKind])(kinds)
		}
		sinks = append(sinks, sink)
	}
	c.Patch.Alerts = &sinks
	return nil
}
