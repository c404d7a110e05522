package console

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// alertsPage has all of a project's sinks and silences, whose limits keep them to one page.
type alertsPage struct {
	Sinks    []wire.Sink
	Silences []events.Silence
	Kinds    []events.AlertKind
	Admin    bool
}

func (v *visit) alerts() error {
	sinks, noSinks := client.Do(v.ctx, v.api, op.ListSinks, op.Path{Project: v.project}, wire.Paging{})
	silences, noSilences := client.Do(v.ctx, v.api, op.ListSilences, op.Path{Project: v.project}, wire.Paging{})
	if err := cmp.Or(noSinks, noSilences); err != nil {
		return err
	}
	return v.render("alerts", "Alerts", alertsPage{sinks.Items, silences.Items, events.AlertKinds, v.session.Has(v.project, events.RoleAdmin)})
}

// alertScope reads the fields that a sink and a silence have in common.
func (f *form) alertScope() (kinds []events.AlertKind, labels events.Labels) {
	labels, err := events.ParseLabels(f.text("labels"))
	f.err = cmp.Or(f.err, events.Within("labels", err))
	return listOf[events.AlertKind](f, "on"), labels
}

func (v *visit) addSink() error {
	f := v.form
	service := f.text("service")
	if f.text(service) == "" {
		return events.Problemf(events.Invalid, service, "is required")
	}
	sink, err := events.ParseSink(service + ":" + f.text(service))
	sink.On, sink.Labels = f.alertScope()
	sink.From, sink.To, sink.LogLines, sink.RemindEverySecs = f.text("from"), listOf[string](f, "to"), f.number("log_lines"), f.seconds("remind_every_secs")
	if err := cmp.Or(err, f.err, errorOf(sink.Checked())); err != nil {
		return err
	}
	if address := textOf[events.SecretValue](f, "value"); address != "" {
		if err := v.setSinkAddress(sink, address); err != nil {
			return err
		}
	}
	return v.done(errorOf(client.Do(v.ctx, v.api, op.AddSink, op.Path{Project: v.project}, sink)), "Added the sink", "alerts")
}

// setSinkAddress stores a new secret. It replaces none, as nobody could get the old value back, and keeps none that is of no use.
func (v *visit) setSinkAddress(sink events.AlertSink, address events.SecretValue) error {
	secrets, err := v.api.Secrets(v.ctx, v.project, wire.Paging{})
	if err != nil {
		return err
	}
	for _, secret := range secrets.Items {
		if secret.Name == sink.Secret() {
			return events.Problemf(events.Conflict, "value", "secret %s has a value already", secret.Name).Try("leave this empty to use it, or choose another name")
		}
	}
	if err := v.console.Node.Sender().ResolveValue(v.ctx, sink, address); err != nil {
		return events.Within("value", err)
	}
	return v.api.SetSecret(v.ctx, v.project, sink.Secret(), address)
}

func (v *visit) removeSink() error {
	name := wire.SinkName{Sink: textOf[events.Receiver](v.form, "sink")}
	return v.done(errorOf(client.Do(v.ctx, v.api, op.RemoveSinks, op.Path{Project: v.project}, name)), "Removed the sink", "")
}

func (v *visit) testSink() error {
	name := wire.SinkName{Sink: textOf[events.Receiver](v.form, "sink")}
	tested, err := client.Do(v.ctx, v.api, op.TestSinks, op.Path{Project: v.project}, name)
	var said []string
	for _, answer := range tested.Answers {
		if !answer.Delivered {
			return events.Problemf(events.Conflict, "", "The test was not delivered: %s", answer.Answer)
		}
		said = append(said, fmt.Sprintf("The test reached %s: %s", answer.Sink, answer.Answer))
	}
	return v.done(err, strings.Join(said, ". "), "")
}

func (v *visit) silence() error {
	f := v.form
	draft := events.SilenceDraft{ForSecs: f.seconds("for_secs"), Reason: f.text("reason")}
	draft.Schedule, draft.Host = textOf[events.ScheduleName](f, "schedule"), textOf[events.HostID](f, "host")
	draft.On, draft.Labels = f.alertScope()
	if draft.ForSecs == 0 {
		f.err = cmp.Or[error](f.err, events.Problemf(events.Invalid, "for_secs", "is required").Try("write it like 30m, 2h or 1d"))
	}
	if f.err != nil {
		return f.err
	}
	silence, err := client.Do(v.ctx, v.api, op.Silence, op.Path{Project: v.project}, draft)
	return v.done(err, "Silenced "+silence.Words(), "alerts")
}

func (v *visit) unsilence() error {
	path := op.Path{Project: v.project, Silence: events.SilenceID(v.r.PathValue("silence"))}
	return v.done(errorOf(client.Do(v.ctx, v.api, op.Unsilence, path, op.None{})), "Ended the silence", "")
}
