package ingest

import (
	"context"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

const maxKeyBytes = 1024

// NewKey looks in the history for the run that an idempotency key names. It returns nil for an empty key.
func NewKey(ctx context.Context, n *node.Node, project events.ProjectName, scope, key string) (*decide.Key, error) {
	if key == "" {
		return nil, nil
	}
	if len(key) > maxKeyBytes {
		return nil, events.Problemf(events.Invalid, "Idempotency-Key", "has %d bytes, and the limit is %d", len(key), maxKeyBytes).Try("use a UUID or a hash")
	}
	made := &decide.Key{Run: events.KeyedRunID(project, scope, key)}
	return made, search(ctx, n, made)
}

func search(ctx context.Context, n *node.Node, key *decide.Key) (err error) {
	key.Found, key.Searched, err = n.View().History.HasRun(ctx, key.Run)
	return err
}

// searchAgain waits for the history to catch up first. It passes over nil keys.
func searchAgain(ctx context.Context, n *node.Node, keys ...*decide.Key) error {
	err := n.View().Look(ctx, func(*projections.State) {})
	for _, key := range keys {
		if key != nil && err == nil {
			err = search(ctx, n, key)
		}
	}
	return err
}

// mostSearches allows for a change of leader during each of the first ones.
const mostSearches = 4

// Once calls submit, whose command has the key, until the history was recent enough to tell a repeat.
func Once[R any](ctx context.Context, n *node.Node, key *decide.Key, submit func() (R, error)) (R, error) {
	for searches := 1; ; searches++ {
		answer, err := submit()
		if !decide.IsStaleKey(err) || searches == mostSearches {
			return answer, err
		}
		if err := searchAgain(ctx, n, key); err != nil {
			return answer, err
		}
	}
}
