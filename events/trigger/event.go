package trigger

// Verify is how a webhook's sender proves itself.
type Verify string

const (
	GitHub   Verify = "github"
	GitLab   Verify = "gitlab"
	Stripe   Verify = "stripe"
	Standard Verify = "standard"
	Token    Verify = "token"
)

// On says which endings of a schedule's runs another one follows.
type On string

const (
	OnSuccess On = "success"
	OnFailure On = "failure"
	OnAny     On = "any"
)

// IsEvent reports whether events start the schedule, and no clock.
func (t Trigger) IsEvent() bool { return t.Kind == Webhook || t.Kind == NATS || t.Kind == After }
