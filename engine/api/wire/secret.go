package wire

import (
	"time"

	"github.com/belfry/belfry/events"
)

// NewSecret sets a secret.
type NewSecret struct {
	Value events.SecretValue `json:"value" doc:"Text of up to 64 KiB. No operation returns it"`
}

// Secret is a secret without its value.
type Secret struct {
	Name      events.SecretName `json:"name"`
	UpdatedAt time.Time         `json:"updated_at"`
	UpdatedBy events.Actor      `json:"updated_by"`
	Problem   string            `json:"problem,omitempty" doc:"Why the servers cannot read its value, if they cannot"`
}
