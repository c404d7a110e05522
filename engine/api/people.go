package api

import (
	"math"
	"net/url"

	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/signin"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

func init() {
	handleForAnyone(op.StartSignIn, func(c *request, start wire.SignInStart) (wire.SignInPage, error) {
		if c.service.People() != nil && (start.Port < 1 || start.Port > math.MaxUint16) {
			return wire.SignInPage{}, events.Problemf(events.Invalid, "port", "%d is not a port", start.Port).Try("give the one that you listen on at 127.0.0.1")
		}
		page, err := c.service.People().Begin(c.ctx, Origin(c.r), start.Challenge, start.Port)
		return wire.SignInPage{URL: page}, err
	})
	handleForAnyone(op.FinishSignIn, func(c *request, answer wire.SignInAnswer) (wire.SignedIn, error) {
		attempt, err := c.service.People().Attempt(answer.State)
		if err != nil {
			return wire.SignedIn{}, err
		}
		secret, session, err := c.service.People().Finish(c.ctx, attempt, answer.Code, answer.Verifier)
		return wire.SignedIn{Session: session, Secret: c.service.node.PinToken(secret)}, err
	})
	handle(op.SignOut, signOut)
	handle(op.ListSessions, listSessions)
	handle(op.EndSession, func(c *call, _ none) (none, error) { return submitOnly(c, decide.EndSession{ID: c.Token}) })
}

// People is nil without an identity provider.
func (s *Service) People() *signin.Service { return s.config.People }

// handleForAnyone is handle for an operation that has a small body and no session.
func handleForAnyone[In, Out any](o op.Operation[In, Out], handler func(*request, In) (Out, error)) {
	httpHandlers[o.Route] = func(c *request) error {
		var in In
		if err := c.decodeBody(&in); err != nil {
			return err
		}
		out, err := handler(c, in)
		if err != nil {
			return err
		}
		return c.respond(&out)
	}
}

func signOut(c *call, _ none) (none, error) {
	if !c.IsPerson() {
		return none{}, events.Problemf(events.Conflict, "", "a token is not a session").Try("have an admin revoke it")
	}
	return submitOnly(c, decide.EndSession{ID: c.token.ID})
}

// listSessions escapes its cursor as listTokens does.
func listSessions(c *call, paging wire.Paging) (wire.Page[events.Session], error) {
	paging.Cursor, _ = url.QueryUnescape(paging.Cursor)
	page, err := read(c, func(state *projections.State) (wire.Page[events.Session], error) {
		var live []events.Session
		for _, session := range state.Sessions {
			if c.Now().Before(session.ExpiresAt) {
				live = append(live, session.Session)
			}
		}
		return pageByKey(live, paging, func(s events.Session) string { return string(s.Name) + " " + string(s.ID) }), nil
	})
	page.Next = url.QueryEscape(page.Next)
	return page, err
}
