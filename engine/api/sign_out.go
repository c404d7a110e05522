package api

import (
	"context"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// SignOut ends one of the token's console sessions on every server. It has no route.
func (s *Session) SignOut(ctx context.Context, session events.Digest, until time.Time) error {
	return onlyError(submitAs(ctx, s, decide.SignOut{Project: s.token.Project, Session: session, Until: until}))
}

// SignedOut reports whether a console session has been ended.
func (s *Session) SignedOut(ctx context.Context, session events.Digest) (bool, error) {
	return look(ctx, s, func(state *projections.State) (bool, error) {
		_, ended := state.SignedOut[session]
		return ended, nil
	})
}
