package signin

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/auth"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/timing"
	"github.com/belfry/belfry/internal/trust"
	"github.com/belfry/belfry/projections"
)

const secretPrefix = "bfs_"

// IsSession tells a person's session from a token.
func IsSession(secret string) bool { return strings.HasPrefix(secret, secretPrefix) }

const signInAgain = "sign in again"

// Authenticate returns the session that a secret stands for. If the provider's word is too old, it asks again first.
func (s *Service) Authenticate(ctx context.Context, token string) (events.Session, error) {
	if s == nil {
		return events.Session{}, refused("this server has no identity provider").Try("use a token")
	}
	secret, _ := trust.SplitToken(token)
	for began := time.Now(); ; {
		session, err := s.node.FindSession(ctx, secret)
		if errors.Is(err, auth.ErrBadToken) {
			return events.Session{}, refused("the session has ended").Try(signInAgain)
		}
		if err != nil || s.node.Now().Before(session.ValidUntil) {
			return session.Session, err
		}
		// A caller who leaves must not lose a claim, or a refresh token that has been spent.
		lasting := context.WithoutCancel(ctx)
		claimed, err := node.Submit(lasting, s.node, session.Name, decide.ClaimSession{ID: session.ID, ValidUntil: session.ValidUntil})
		switch {
		case err != nil:
			return events.Session{}, err
		case claimed:
			return s.confirm(lasting, session, secret)
		case time.Since(began) > providerTimeout || !timing.Sleep(ctx, 100*time.Millisecond):
			return events.Session{}, s.unconfirmed()
		}
	}
}

func (s *Service) unconfirmed() error {
	return refused("the identity provider %s cannot be asked whether you are still let in", s.Provider()).Try("try again, or use a token")
}

// confirm ends the session if the provider refuses, and keeps it for another try if the provider does not answer.
func (s *Service) confirm(ctx context.Context, session projections.Session, secret string) (events.Session, error) {
	var who person
	var err error = refused("the identity provider gave no refresh token")
	if refresh := string(openText(refreshSeal(secret), session.Refresh)); refresh != "" {
		err = s.ask(ctx, func(ctx context.Context, p *provider) (err error) {
			who, err = p.recheck(ctx, session.Session, refresh)
			return err
		})
	}
	problem, failed := errors.AsType[*events.Problem](err)
	switch {
	case !failed:
		confirmed, err := node.Submit(ctx, s.node, session.Name, decide.ConfirmSession{ID: session.ID, Vouched: s.vouched(who, secret)})
		if wire.Is(err, events.NotFound) {
			err = refused("the session has ended").Try(signInAgain)
		}
		return confirmed, err
	case problem.Kind == wire.Unauthenticated:
		_, _ = node.Submit(ctx, s.node, "", decide.EndSession{ID: session.ID, Reason: problem.Rule}) // If this fails, the next use is refused alike.
		return events.Session{}, refused("the session has ended: %s", problem.Rule).Try(signInAgain)
	}
	_, _ = node.Submit(ctx, s.node, session.Name, decide.ClaimSession{ID: session.ID, Release: true}) // A claim also runs out by itself.
	return events.Session{}, s.unconfirmed()
}
