package client

import (
	"context"
	"unicode/utf8"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Secrets lists a project's secrets, without their values.
func (c Operations) Secrets(ctx context.Context, project events.ProjectName, paging wire.Paging) (wire.Page[wire.Secret], error) {
	return Do(ctx, c, op.ListSecrets, op.Path{Project: project}, paging)
}

// SetSecret creates or replaces a secret.
func (c Operations) SetSecret(ctx context.Context, project events.ProjectName, name events.SecretName, value events.SecretValue) error {
	// JSON would silently replace bytes that are not UTF-8.
	if !utf8.ValidString(string(value)) {
		return events.Within("value", value.Check())
	}
	return errorOf(Do(ctx, c, op.SetSecret, op.Path{Project: project, Secret: name}, wire.NewSecret{Value: value}))
}

// DeleteSecret deletes a secret and erases its value.
func (c Operations) DeleteSecret(ctx context.Context, project events.ProjectName, name events.SecretName) error {
	return errorOf(Do(ctx, c, op.DeleteSecret, op.Path{Project: project, Secret: name}, none{}))
}
