package auth

import (
	"maps"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
)

// LastUse is the later of a token's recorded use and the last that this server saw.
func (k *Keyring) LastUse(token *events.Token) time.Time {
	k.usesMu.Lock()
	defer k.usesMu.Unlock()
	return timing.Later(token.LastUsedAt, k.uses[token.ID])
}

// UnrecordedUses are the uses that the journal lacks, of tokens whose recorded use is at least so old.
func (k *Keyring) UnrecordedUses(age time.Duration) map[events.TokenID]time.Time {
	k.mu.RLock()
	defer k.mu.RUnlock()
	k.usesMu.Lock()
	defer k.usesMu.Unlock()
	maps.DeleteFunc(k.uses, func(id events.TokenID, _ time.Time) bool {
		_, known := k.expiries[id]
		return !known
	})
	now, uses := k.config.Now(), map[events.TokenID]time.Time{}
	for _, token := range k.tokens {
		// A sandbox's token was never created, so the journal has no record to update.
		if at := k.uses[token.ID]; at.After(token.LastUsedAt) && now.Sub(token.LastUsedAt) >= age && !token.CreatedAt.IsZero() {
			uses[token.ID] = at
		}
	}
	return uses
}

// WarningDue reports whether some token's expiry is yet to be warned of.
func (k *Keyring) WarningDue() bool {
	k.mu.RLock()
	defer k.mu.RUnlock()
	now := k.config.Now()
	for _, token := range k.tokens {
		if token.NeedsWarning(now) {
			return true
		}
	}
	return false
}
