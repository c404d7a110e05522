package api

import (
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/ingest"
	"github.com/belfry/belfry/events"
)

// submitRun is submit for a command that starts a run. A repeated Idempotency-Key is answered with the first run.
func submitRun(c *call, command decide.Keyable) (events.RunID, error) {
	key, err := ingest.NewKey(c.ctx, c.node, c.Project, c.keyScope, c.idempotencyKey)
	if err != nil {
		return "", err
	}
	return ingest.Once(c.ctx, c.node, key, func() (events.RunID, error) { return submit(c, command.WithKey(key)) })
}
