package auth

import (
	"context"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func (k *Keyring) loadSessions(state *projections.State) {
	sessions := make(map[events.TokenHash]projections.Session, len(state.Sessions))
	for hash, session := range state.Sessions {
		sessions[hash] = *session
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	for hash, was := range k.sessions {
		if is := state.Sessions[hash]; is == nil || !is.Equal(was.Rights) {
			k.signalRevocation()
			break
		}
	}
	k.sessions = sessions
}

// FindSession returns a person's session, or ErrBadToken. The session may be past its ValidUntil.
func (k *Keyring) FindSession(ctx context.Context, secret string) (projections.Session, error) {
	session, found := k.session(secret)
	if !found {
		// It may have begun a moment ago, through another server.
		if err := k.catchUp(ctx); err != nil {
			return session, err
		}
		session, found = k.session(secret)
	}
	if !found || !k.config.Now().Before(session.ExpiresAt) {
		return session, ErrBadToken
	}
	return session, nil
}

func (k *Keyring) session(secret string) (projections.Session, bool) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	session, found := k.sessions[events.HashToken(secret)]
	return session, found
}
