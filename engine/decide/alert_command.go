package decide

import (
	"reflect"
	"slices"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Silence keeps some alerts from their sinks for a while. Asked again by the same actor for the same reason, it moves the end.
type Silence struct {
	Project events.ProjectName
	Draft   events.SilenceDraft
}

func (c Silence) decide(e *Engine) (events.Silence, error) {
	return inProject(e, c.Project, func(p *projections.Project) (events.Silence, error) {
		silence, err := c.Draft.Silence(e.now)
		silence.ID, silence.CreatedBy = freshID[events.SilenceID](e), e.by
		same := slices.IndexFunc(p.Alerts.Silences, func(old events.Silence) bool {
			return old.CreatedBy == e.by && old.Reason == silence.Reason && reflect.DeepEqual(old.SilenceScope, silence.SilenceScope)
		})
		switch h := e.state.Hosts[silence.Host]; {
		case err != nil:
			return silence, err
		case silence.Schedule != "" && p.Schedule(silence.Schedule) == nil:
			return silence, unknownIn("schedule", silence.Schedule)
		case silence.Host != "" && (h == nil || !slices.Contains(h.Granted, p.Name)):
			return silence, unknownIn("host", silence.Host)
		case same >= 0:
			silence.ID = p.Alerts.Silences[same].ID
		case len(p.Alerts.Silences) >= events.MaxSilences:
			return silence, events.Problemf(events.Conflict, "", "the project has %d silences, which is the limit", events.MaxSilences).Try("end some, or cover many schedules with a label")
		}
		e.emit(&events.AlertsSilenced{About: e.about(p), Silence: silence})
		return silence, nil
	})
}

// unknownIn refuses a field of a request's body that names nothing.
func unknownIn[Name ~string](field string, name Name) error {
	problem := NotFound(field, name)
	problem.Kind, problem.Field = events.Invalid, field
	return problem
}

// Unsilence ends a silence early.
type Unsilence struct {
	Project events.ProjectName
	ID      events.SilenceID
}

func (c Unsilence) decide(e *Engine) (Done, error) {
	return inProject(e, c.Project, func(p *projections.Project) (Done, error) {
		at := slices.IndexFunc(p.Alerts.Silences, func(s events.Silence) bool { return s.ID == c.ID })
		if at < 0 {
			return Done{}, NotFound("silence", c.ID)
		}
		e.endSilences(p, []events.Silence{p.Alerts.Silences[at]})
		return Done{}, nil
	})
}

// endSilences tells the sinks of what they covered that still stands, as nothing would raise that again.
func (e *Engine) endSilences(p *projections.Project, ended []events.Silence) {
	for _, silence := range ended {
		e.emit(&events.AlertsUnsilenced{About: e.about(p), ID: silence.ID})
	}
	released := slices.DeleteFunc(e.unsilenced(p), func(s standingAlert) bool {
		return !slices.ContainsFunc(ended, func(silence events.Silence) bool { return silence.Covers(&s.Alert, labelsOf(s.schedule)) })
	})
	for _, sink := range events.Receivers(p.Settings.Alerts) {
		if wanted := wantedBy(sinksOf(p, sink.Receiver()), released); len(wanted) > 0 {
			e.group(p, sink, wanted, p.Alerts.Outbox(sink.Receiver()).RemindAt)
		}
	}
}

// PassSinkTest says that a test has reached a receiver, which is so no longer failing.
type PassSinkTest struct {
	Project  events.ProjectName
	Receiver events.Receiver
}

func (c PassSinkTest) decide(e *Engine) (Done, error) {
	return inProject(e, c.Project, func(p *projections.Project) (Done, error) {
		if p.Alerts.Outbox(c.Receiver).Error != "" {
			e.emit(&events.SinkTested{About: e.about(p), Receiver: c.Receiver})
		}
		return Done{}, nil
	})
}

// AddSink adds to a project's sinks, or replaces the one that sends the same alerts to the same receiver.
type AddSink struct {
	Project events.ProjectName
	Sink    events.AlertSink
}

func (c AddSink) decide(e *Engine) (events.Settings, error) {
	return inProject(e, c.Project, func(p *projections.Project) (events.Settings, error) {
		sink, err := c.Sink.Checked()
		if err != nil {
			return p.Settings, err
		}
		sinks := append(slices.DeleteFunc(slices.Clone(p.Settings.Alerts), func(old events.AlertSink) bool {
			return old.Receiver() == sink.Receiver() && slices.Equal(old.On, sink.On) && reflect.DeepEqual(old.Labels, sink.Labels)
		}), sink)
		return ConfigureProject{Project: p.Name, Patch: events.SettingsPatch{Alerts: &sinks}}.decide(e)
	})
}

// RemoveSinks removes every sink that leads to a receiver.
type RemoveSinks struct {
	Project  events.ProjectName
	Receiver events.Receiver
}

func (c RemoveSinks) decide(e *Engine) (events.Settings, error) {
	return inProject(e, c.Project, func(p *projections.Project) (events.Settings, error) {
		sinks := append([]events.AlertSink{}, p.Settings.Alerts...)
		sinks = slices.DeleteFunc(sinks, func(sink events.AlertSink) bool { return c.Receiver.Includes(sink.Receiver()) })
		if len(sinks) == len(p.Settings.Alerts) {
			return p.Settings, NoSuchSink()
		}
		return ConfigureProject{Project: p.Name, Patch: events.SettingsPatch{Alerts: &sinks}}.decide(e)
	})
}

// NoSuchSink does not repeat the name, which may be an address given by mistake.
func NoSuchSink() error {
	return events.Problemf(events.NotFound, "sink", "the project has no such sink").Try("write it as the list of sinks does, like slack:OPS_SLACK")
}
