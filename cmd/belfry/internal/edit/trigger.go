package edit

import (
	"errors"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/trigger"
)

// ofKind is a field of an event trigger that also chooses its kind. A trigger that has the kind already keeps its other fields.
func ofKind[V any](kind trigger.Kind, flag, path, usage string, parse func(string) (V, error), field func(*trigger.Trigger) *V) Field[trigger.Trigger] {
	return One(flag, path, usage, parse, func(t *trigger.Trigger) *V {
		if t.Kind != kind {
			*t = trigger.Trigger{Kind: kind}
		}
		return field(t)
	}).Required()
}

func eventFields() []Field[trigger.Trigger] {
	type T = trigger.Trigger
	return []Field[T]{
		ofKind(trigger.Webhook, "webhook github|gitlab|stripe|standard|token", "trigger.verify", "fire on each webhook, verified as github, gitlab, stripe, standard or token", Word,
			func(t *T) *trigger.Verify { return &t.Verify }),
		ofKind(trigger.NATS, "stream name", "trigger.stream", "fire on each message of this stream of your own NATS", Text, func(t *T) *string { return &t.Stream }),
		ofKind(trigger.After, "after schedule", "trigger.schedule", "fire when a run of this schedule ends", Text, func(t *T) *string { return &t.Schedule }),
		One("webhook-secret name", "trigger.secret", "the project's secret that the webhook's sender also has", Text, func(t *T) *string { return &t.Secret }).Required(),
		One("url-secret name", "trigger.url_secret", "the project's secret with the URL of the stream's NATS", Text, func(t *T) *string { return &t.URLSecret }).Required(),
		One("subject filter", "trigger.subject", "only the stream's messages on this subject, such as orders.*", Text, func(t *T) *string { return &t.Subject }),
		One("on success|failure|any", "trigger.on", "how that run must end: success (default), failure or any", Word, func(t *T) *trigger.On { return &t.On }),
		One("if condition", "trigger.if", `skip an event unless this CEL holds, such as 'event.body.ref == "main"'`, Text, func(t *T) *string { return &t.If }),
	}
}

// MonitorFlag is one more choice of target, for schedules only.
const MonitorFlag = "monitor"

func monitorFields() []Field[events.Target] {
	return []Field[events.Target]{
		{Flag: MonitorFlag, Path: "target.kind", Usage: "run nothing, and expect a ping from a job that runs elsewhere", Set: func(t *events.Target, given []string) error {
			if on, err := Bool(given[len(given)-1]); err != nil || !on {
				return errors.New("takes no value; to end a monitor, give it something to run")
			}
			*t = events.Target{Kind: events.TargetPing, GraceSecs: t.GraceSecs}
			return nil
		}},
		One("grace duration", "target.grace_secs", "how late a monitor's ping may be (default 1h)", NotZero(Seconds), func(t *events.Target) *int { return &t.GraceSecs }),
	}
}

// missingSecretFlag names the flag that a new event trigger lacks.
func missingSecretFlag(t trigger.Trigger) error {
	switch {
	case t.Kind == trigger.Webhook && t.Secret == "":
		return errors.New("--webhook needs --webhook-secret NAME; store the sender's secret with `belfry secret set NAME`")
	case t.Kind == trigger.NATS && t.URLSecret == "":
		return errors.New("--stream needs --url-secret NAME; store the NATS server's URL with `belfry secret set NAME`")
	}
	return nil
}

// ApplySchedule is Apply for a schedule. One that changes from a clock to events takes their default overlap, or it would skip some.
func ApplySchedule(flags *Flags[draft], d *draft) error {
	was := d.Trigger
	if err := flags.Apply(d); err != nil {
		return err
	}
	if !was.IsEvent() && d.Trigger.IsEvent() && flags.Given("on-overlap") == nil && d.OnOverlap != nil && *d.OnOverlap == events.OverlapSkip {
		d.OnOverlap = nil
	}
	return missingSecretFlag(d.Trigger)
}
