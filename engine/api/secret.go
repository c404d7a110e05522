package api

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/secrets"
	"github.com/belfry/belfry/events"
)

func init() {
	handle(op.ListSecrets, listSecrets)
	handle(op.SetSecret, func(c *call, asked wire.NewSecret) (none, error) {
		return changeSecret(c, func(ctx context.Context) error {
			return c.node.Secrets().Set(ctx, c.token.Name, c.Project, c.Secret, asked.Value)
		})
	})
	handle(op.DeleteSecret, func(c *call, _ none) (none, error) {
		if err := c.checkNoSinkUses(c.Secret); err != nil {
			return none{}, err
		}
		return changeSecret(c, func(ctx context.Context) error {
			return c.node.Secrets().Delete(ctx, c.token.Name, c.Project, c.Secret)
		})
	})
}

// secretsTimeout outlasts an election in NATS and a commit after it.
const secretsTimeout = 45 * time.Second

var errSecretsSlow = fmt.Errorf("%w: its store of secrets does not answer", node.ErrUnavailable)

func changeSecret(c *call, change func(context.Context) error) (none, error) {
	ctx, cancel := context.WithTimeoutCause(c.ctx, secretsTimeout, errSecretsSlow)
	defer cancel()
	err := change(ctx)
	if errors.Is(err, context.Canceled) {
		err = node.ErrOutcomeUnknown
	}
	return none{}, err
}

func listSecrets(c *call, paging wire.Paging) (wire.Page[wire.Secret], error) {
	ctx, cancel := context.WithTimeoutCause(c.ctx, secretsTimeout, errSecretsSlow)
	defer cancel()
	all, err := c.node.Secrets().List(ctx, c.Project)
	return mapPage(pageByKey(all, paging, func(s secrets.Listed) events.SecretName { return s.Name }), func(s secrets.Listed) wire.Secret {
		shown := wire.Secret{Name: s.Name, UpdatedAt: s.UpdatedAt, UpdatedBy: s.UpdatedBy}
		if s.Problem != nil {
			shown.Problem = s.Problem.Error()
		}
		return shown
	}), err
}
