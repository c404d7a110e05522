package events

import (
	"fmt"
	"slices"
	"strings"

	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/words"
)

// Limits on events.
const (
	// MaxInlineBodyBytes bounds a body that is kept in the journal. A larger one is stored like a step's files.
	MaxInlineBodyBytes = 4 << 10
	MaxBodyBytes       = 25 << 20
	MaxHeadersBytes    = 16 << 10
	// MaxFollowers bounds the schedules that follow one, and MaxChain a chain of them.
	MaxFollowers = 100
	MaxChain     = 100
	// MaxConsumers bounds a project's NATS triggers, each of which has a connection.
	MaxConsumers = 100
)

// BodyStep is the name under which a large body travels among a step's files. No step can have it.
const BodyStep StepID = "_event"

// BodyFileName is the one file of such a body's archive.
const BodyFileName = "body"

// SkipTooLarge is for a message whose body or headers are over the limit.
const SkipTooLarge Reason = "too_large"

// Delivery is the webhook, message or end of a run that started a run. It never changes.
type Delivery struct {
	Kind trigger.Kind `json:"kind" enum:"webhook,nats,after"`
	// ID is the sender's name for a webhook.
	ID string `json:"id,omitempty"`
	// Headers is an object of strings, with names in lower case and no credentials.
	Headers  JSON   `json:"headers,omitempty"`
	Subject  string `json:"subject,omitempty"`
	Sequence uint64 `json:"sequence,omitempty"`
	// Body is given if it is small, and else BodyFile. Bytes is the size of either.
	Body     []byte `json:"body,omitempty"`
	BodyFile *Files `json:"body_file,omitempty"`
	Bytes    int    `json:"bytes,omitempty"`

	// The rest describe the run that was followed. Output is that of its only step, or else an object by step id.
	Schedule ScheduleName `json:"schedule,omitempty"`
	Run      RunID        `json:"run_id,omitempty"`
	Status   Status       `json:"status,omitempty"`
	Reason   Reason       `json:"reason,omitempty"`
	Output   JSON         `json:"output,omitempty"`
	// OutputOmitted says that the outputs were too large to pass on.
	OutputOmitted bool `json:"output_omitted,omitempty"`
}

// Size is roughly the memory that it takes. It is zero for nil.
func (d *Delivery) Size() int {
	if d == nil {
		return 0
	}
	return 256 + len(d.ID) + len(d.Headers) + len(d.Subject) + len(d.Body) + len(d.Output)
}

// WithoutBody is a copy that only describes the event. It is nil for nil.
func (d *Delivery) WithoutBody() *Delivery {
	if d == nil {
		return nil
	}
	described := *d
	described.Body, described.BodyFile = nil, nil
	return &described
}

// Words describes the event in a line. It is empty for nil.
func (d *Delivery) Words() string {
	switch {
	case d == nil:
		return ""
	case d.Kind == trigger.After:
		return fmt.Sprintf("run %s of %s, which %s", words.ShortID(d.Run), d.Schedule, d.Status)
	case d.Kind == trigger.NATS:
		return fmt.Sprintf("message %d on %.200s, of %s", d.Sequence, d.Subject, words.Count(d.Bytes, "byte"))
	}
	return fmt.Sprintf("%s, of %s", strings.TrimSpace(fmt.Sprintf("webhook %.200s", d.ID)), words.Count(d.Bytes, "byte"))
}

// Cause is that of the run that it starts.
func (d *Delivery) Cause() Cause { return Cause(d.Kind) }

// KeyedRunID names the one run that all requests with this key share. The scope says what they ask for, such as a schedule's webhook.
func KeyedRunID(project ProjectName, scope, key string) RunID {
	return DeriveID[RunID]("key\x00" + string(project) + "\x00" + scope + "\x00" + key)
}

// FollowerRunID names the run with which a schedule follows a request of another.
func FollowerRunID(follower ScheduleID, followed RunID) RunID {
	return DeriveID[RunID]("after/" + string(follower) + "/" + string(followed))
}

func checkEventTrigger(t trigger.Trigger) error {
	var err error
	switch t.Kind {
	case trigger.Webhook:
		err = first(checkOneOf("verify", t.Verify, trigger.GitHub, trigger.GitLab, trigger.Stripe, trigger.Standard, trigger.Token), Within("secret", SecretName(t.Secret).Check()))
	case trigger.NATS:
		err = first(Within("url_secret", SecretName(t.URLSecret).Check()), Within("stream", streamName.check(t.Stream)), checkSubject(t.Subject))
	case trigger.After:
		err = first(Within("schedule", ScheduleName(t.Schedule).Check()), checkOneOf("on", t.On, trigger.OnSuccess, trigger.OnFailure, trigger.OnAny))
	}
	return first(err, checkLength("if", len(t.If), MaxTextBytes, "bytes"))
}

var streamName = spelling{lower + upper + digits + "_-$", lower + upper + digits + "_-$:=+@", 255, "the stream's name, with no spaces, dots or wildcards"}

func checkSubject(subject string) error {
	tokens := strings.Split(subject, ".")
	if subject != "" && (slices.Contains(tokens, "") || slices.Contains(tokens[:len(tokens)-1], ">") || strings.ContainsFunc(subject, func(r rune) bool { return r <= ' ' })) {
		return Problemf(Invalid, "subject", "%.80q is not a NATS subject", subject).Try("write it like orders.*.paid or orders.>")
	}
	return checkLength("subject", len(subject), 255, "bytes")
}
