// Package auth says what a token stands for.
package auth

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"sync"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/async"
	"github.com/belfry/belfry/internal/trust"
	"github.com/belfry/belfry/internal/words"
	"github.com/belfry/belfry/projections"
)

// ErrBadToken is the answer to a token that is unknown or revoked.
var ErrBadToken = errors.New("the token is unknown or revoked")

// ExpiredError is an ErrBadToken that says when the token expired.
type ExpiredError struct{ At time.Time }

func (e ExpiredError) Error() string { return "the token expired at " + words.Clock(e.At) }
func (e ExpiredError) Unwrap() error { return ErrBadToken }

// FirstAdmin is the name under which the holder of a server's own admin token acts.
const FirstAdmin events.Actor = "admin"

// DerivedTokenPrefix starts each token made by DeriveToken.
const DerivedTokenPrefix = "bfd_"

// DeriveToken returns the token that every holder of the cluster secret makes for a purpose.
func DeriveToken(secret, purpose string) string {
	mac := hmac.New(sha256.New, []byte(secret))
	mac.Write([]byte(purpose))
	return DerivedTokenPrefix + hex.EncodeToString(mac.Sum(nil)[:20])
}

// NewSeal returns the cipher that every holder of a secret makes for a purpose.
func NewSeal(secret, purpose string) cipher.AEAD {
	key := sha256.Sum256([]byte(DeriveToken(secret, purpose)))
	block, _ := aes.NewCipher(key[:])              // The key has a valid length.
	seal, _ := cipher.NewGCMWithRandomNonce(block) // The block is AES.
	return seal
}

// Config describes a Keyring.
type Config struct {
	// Secret is shared by all servers. Sandboxes' tokens derive from it.
	Secret string
	// Pin names the servers' generated authority, if they use one.
	Pin string
	// OnUnknownToken, if set, is a last chance to call SetAdminTokens before a token is refused.
	OnUnknownToken func()
	// Now is the server's time, by which tokens expire.
	Now func() time.Time
}

type tokensByHash = map[events.TokenHash]events.Token

// Keyring is a copy of the committed tokens, so that checking one never waits for a commit. It is safe for concurrent use.
type Keyring struct {
	config  Config
	catchUp func(context.Context) error

	mu             sync.RWMutex
	tokens, admins tokensByHash
	// expiries has both by id, with the zero time for one that never expires.
	expiries    map[events.TokenID]time.Time
	sessions    map[events.TokenHash]projections.Session
	revocations async.Watermark
	// sweptAt is when NoteExpiries last looked.
	sweptAt time.Time

	usesMu sync.Mutex
	uses   map[events.TokenID]time.Time
}

// NewKeyring returns an empty keyring. catchUp returns once every acknowledged commit has been applied to it.
func NewKeyring(config Config, catchUp func(context.Context) error) *Keyring {
	return &Keyring{config: config, catchUp: catchUp, tokens: tokensByHash{}, expiries: map[events.TokenID]time.Time{}, uses: map[events.TokenID]time.Time{}}
}

// LaunchToken is the token with which one launch of a sandbox connects.
func (k *Keyring) LaunchToken(launch events.LaunchID) string {
	return DeriveToken(k.config.Secret, "launch "+string(launch))
}

// PinToken returns a new token as it should be handed out: with the pin of the servers' authority, if they use one.
func (k *Keyring) PinToken(secret string) string { return trust.PinToken(secret, k.config.Pin) }

// SetAdminTokens replaces the admin tokens that only this server accepts. They
// stay out of the journal, since one that a person chose may be easy to guess from its hash.
func (k *Keyring) SetAdminTokens(secrets ...string) {
	admins := tokensByHash{}
	for _, token := range secrets {
		if secret, _ := trust.SplitToken(token); secret != "" {
			hash := events.HashToken(secret)
			id := events.DeriveID[events.TokenID](DeriveToken(k.config.Secret, string(hash)))
			admins[hash] = events.Token{ID: id, Name: FirstAdmin, Role: events.RoleAdmin}
		}
	}
	k.replace(&k.admins, admins)
}

// LoadTokens replaces the committed tokens with those of a state.
func (k *Keyring) LoadTokens(state *projections.State) {
	tokens := make(tokensByHash, len(state.Tokens))
	for hash, token := range state.Tokens {
		tokens[hash] = *token
	}
	for _, host := range state.Fleet {
		if box := host.Sandbox; box != nil && box.Launch != "" {
			tokens[events.HashToken(k.LaunchToken(box.Launch))] = events.Token{
				ID: events.TokenID(box.Launch), Name: host.ID.Actor(), Role: events.RoleHost, Host: host.ID,
			}
		}
	}
	k.replace(&k.tokens, tokens)
	k.loadSessions(state)
}

// UpdateTokens takes in a commit that has just been applied to the state.
func (k *Keyring) UpdateTokens(state *projections.State, committed []events.Event) {
	for _, event := range committed {
		switch e := event.(type) {
		case *events.TokenCreated:
			if token := state.Tokens[e.Hash]; token != nil {
				k.mu.Lock()
				k.tokens[e.Hash], k.expiries[token.ID] = *token, token.ExpiresAt
				k.mu.Unlock()
			}
		case *events.SessionStarted, *events.SessionConfirmed, *events.SessionEnded:
			k.loadSessions(state)
		case *events.TokenRevoked, *events.TokensUsed, *events.TokenExpiring, *events.ScheduleRenamed, *events.HostRemoved, *events.SandboxLaunching, *events.SandboxStopped, *events.SandboxFailed:
			k.LoadTokens(state)
			return
		}
	}
}

func (k *Keyring) replace(which *tokensByHash, with tokensByHash) {
	k.mu.Lock()
	defer k.mu.Unlock()
	same := maps.EqualFunc(*which, with, func(a, b events.Token) bool { return a.ID == b.ID })
	*which = with
	if same {
		return
	}
	clear(k.expiries)
	for _, tokens := range []tokensByHash{k.tokens, k.admins} {
		for _, token := range tokens {
			k.expiries[token.ID] = token.ExpiresAt
		}
	}
	k.signalRevocation()
}

// signalRevocation needs the lock.
func (k *Keyring) signalRevocation() { k.revocations.Raise(k.revocations.Get() + 1) }

// NoteExpiries signals Revoked if a token has expired, or a session's confirmation has run out, since the last call.
func (k *Keyring) NoteExpiries() {
	k.mu.Lock()
	defer k.mu.Unlock()
	from, now, found := k.sweptAt, k.config.Now(), false
	k.sweptAt = now
	passed := func(at time.Time) bool { return at.After(from) && !at.After(now) }
	for _, at := range k.expiries {
		found = found || passed(at)
	}
	for _, session := range k.sessions {
		found = found || passed(session.ValidUntil) || passed(session.ExpiresAt)
	}
	if found {
		k.signalRevocation()
	}
}

func (k *Keyring) find(secret string) (events.Token, error) {
	hash := events.HashToken(secret)
	k.mu.RLock()
	defer k.mu.RUnlock()
	for _, tokens := range []tokensByHash{k.tokens, k.admins} {
		if token, found := tokens[hash]; found {
			return token, nil
		}
	}
	return events.Token{}, ErrBadToken
}

// Authenticate returns what a token stands for, or ErrBadToken, and notes the use. Any other error means that the server cannot tell.
func (k *Keyring) Authenticate(ctx context.Context, secret string) (events.Token, error) {
	token, err := k.identify(ctx, secret)
	now := k.config.Now()
	switch {
	case err != nil:
		return events.Token{}, err
	case token.Expired(now):
		return events.Token{}, ExpiredError{token.ExpiresAt}
	}
	k.usesMu.Lock()
	defer k.usesMu.Unlock()
	k.uses[token.ID], token.LastUsedAt = now, now
	return token, nil
}

func (k *Keyring) identify(ctx context.Context, token string) (events.Token, error) {
	secret, _ := trust.SplitToken(token)
	if secret == "" {
		return events.Token{}, ErrBadToken
	}
	found, err := k.find(secret)
	// It may have been issued a moment ago, in the data directory or through another server.
	if err != nil && k.config.OnUnknownToken != nil {
		k.config.OnUnknownToken()
		found, err = k.find(secret)
	}
	if err == nil {
		return found, nil
	}
	if err := k.catchUp(ctx); err != nil {
		return found, err
	}
	return k.find(secret)
}

// Honours reports whether a token that once authenticated still would.
func (k *Keyring) Honours(id events.TokenID) bool {
	k.mu.RLock()
	defer k.mu.RUnlock()
	expiry, known := k.expiries[id]
	return known && (expiry.IsZero() || k.config.Now().Before(expiry))
}

// Revoked returns a channel that is closed when some token may have stopped working.
// Whoever keeps a connection open for a token authenticates it again then.
func (k *Keyring) Revoked() <-chan struct{} {
	_, changed := k.revocations.Watch()
	return changed
}
