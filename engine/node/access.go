package node

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"maps"
	"sync"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/trust"
	"github.com/belfry/belfry/projections"
)

// ErrBadToken is the answer to a token that is unknown or revoked.
var ErrBadToken = errors.New("the token is unknown or revoked")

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

func (n *Node) launchToken(launch events.LaunchID) string {
	return DeriveToken(n.config.Secret, "launch "+string(launch))
}

// PinToken returns a new token as it should be handed out: with the pin of the servers' authority, if they use one.
func (n *Node) PinToken(secret string) string { return trust.PinToken(secret, n.config.Pin) }

// keyring is a copy of the committed tokens, so that checking one never waits for a commit.
type keyring struct {
	mu       sync.RWMutex
	tokens   map[events.TokenHash]projections.Token
	admins   map[events.TokenHash]projections.Token
	ids      map[events.TokenID]bool // of both
	narrowed mark                    // rises when a token may have stopped working
}

func (k *keyring) find(hash events.TokenHash) (projections.Token, bool) {
	k.mu.RLock()
	defer k.mu.RUnlock()
	token, found := k.tokens[hash]
	if !found {
		token, found = k.admins[hash]
	}
	return token, found
}

// replace swaps one of the keyring's maps.
func (k *keyring) replace(which *map[events.TokenHash]projections.Token, with map[events.TokenHash]projections.Token) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if maps.Equal(*which, with) {
		return
	}
	*which = with
	clear(k.ids)
	for _, tokens := range []map[events.TokenHash]projections.Token{k.tokens, k.admins} {
		for _, token := range tokens {
			k.ids[token.ID] = true
		}
	}
	k.narrowed.raise(k.narrowed.get() + 1)
}

// SetAdminTokens replaces the admin tokens that this node takes by itself. They
// stay out of the journal, since one that a person chose may be easy to guess from its hash.
func (n *Node) SetAdminTokens(secrets ...string) {
	admins := map[events.TokenHash]projections.Token{}
	for _, secret := range secrets {
		if secret, _ = trust.SplitToken(secret); secret != "" {
			hash := events.HashToken(secret)
			id := events.DeriveID[events.TokenID](DeriveToken(n.config.Secret, string(hash)))
			admins[hash] = projections.Token{ID: id, Name: FirstAdmin, Role: events.RoleAdmin}
		}
	}
	n.keys.replace(&n.keys.admins, admins)
}

// copyTokens needs the state's lock.
func (n *Node) copyTokens() {
	tokens := make(map[events.TokenHash]projections.Token, len(n.state.Tokens))
	for hash, token := range n.state.Tokens {
		tokens[hash] = *token
	}
	for _, host := range n.state.Fleet {
		if box := host.Sandbox; box != nil && box.Launch != "" {
			tokens[events.HashToken(n.launchToken(box.Launch))] = projections.Token{
				ID: events.TokenID(box.Launch), Name: host.ID.Actor(), Role: events.RoleHost, Host: host.ID,
			}
		}
	}
	n.keys.replace(&n.keys.tokens, tokens)
}

// noteTokens brings the keyring up to a commit. It needs the state's lock.
func (n *Node) noteTokens(committed []events.Event) {
	for _, event := range committed {
		switch e := event.(type) {
		case *events.TokenCreated:
			if token := n.state.Tokens[e.Hash]; token != nil {
				n.keys.mu.Lock()
				n.keys.tokens[e.Hash], n.keys.ids[token.ID] = *token, true
				n.keys.mu.Unlock()
			}
		case *events.TokenRevoked, *events.HostRemoved, *events.SandboxLaunching, *events.SandboxStopped, *events.SandboxFailed:
			n.copyTokens()
			return
		}
	}
}

// Authenticate returns what a token stands for, or ErrBadToken. Any other error means that the node cannot tell.
func (n *Node) Authenticate(ctx context.Context, token string) (projections.Token, error) {
	secret, _ := trust.SplitToken(token)
	if secret == "" {
		return projections.Token{}, ErrBadToken
	}
	hash := events.HashToken(secret)
	if found, known := n.keys.find(hash); known {
		return found, nil
	}
	// It may have been issued a moment ago, through another node or in the data directory.
	if n.config.OnUnknownToken != nil {
		n.config.OnUnknownToken()
	}
	found, known := n.keys.find(hash)
	if !known {
		if err := n.Sync(ctx); err != nil {
			return found, err
		}
		if found, known = n.keys.find(hash); !known {
			return found, ErrBadToken
		}
	}
	return found, nil
}

// Honours reports whether a token that once authenticated still would.
func (n *Node) Honours(id events.TokenID) bool {
	n.keys.mu.RLock()
	defer n.keys.mu.RUnlock()
	return n.keys.ids[id]
}

// Revoked returns a channel that is closed when some token may have stopped working.
// Whoever keeps a connection open for a token authenticates it again then.
func (n *Node) Revoked() <-chan struct{} {
	_, changed := n.keys.narrowed.watch()
	return changed
}
