package signin

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// providerTimeout bounds all that one sign-in or check asks of the provider.
const providerTimeout = 10 * time.Second

// provider is what discovery found.
type provider struct {
	*oidc.Provider
	config   *Config
	oauth    oauth2.Config
	verifier *oidc.IDTokenVerifier
}

func discover(ctx context.Context, config *Config, now func() time.Time) (*provider, error) {
	found, err := oidc.NewProvider(oidc.ClientContext(ctx, &http.Client{Timeout: providerTimeout}), config.Issuer)
	var document struct {
		Scopes []string `json:"scopes_supported"`
	}
	if err == nil {
		err = found.Claims(&document)
	}
	if err != nil {
		return nil, err
	}
	scopes := config.Scopes
	if scopes == nil {
		scopes = []string{"email", "profile"}
		for _, scope := range []string{"groups", oidc.ScopeOfflineAccess} {
			if slices.Contains(document.Scopes, scope) {
				scopes = append(scopes, scope)
			}
		}
	}
	return &provider{
		Provider: found, config: config, verifier: found.Verifier(&oidc.Config{ClientID: config.ClientID, Now: now}),
		oauth: oauth2.Config{
			ClientID: config.ClientID, ClientSecret: config.clientSecret, Endpoint: found.Endpoint(),
			Scopes: slices.Compact(append([]string{oidc.ScopeOpenID}, scopes...)),
		},
	}, nil
}

// person is whom the provider vouches for.
type person struct {
	subject string
	name    events.Actor
	rights  events.Rights
	refresh string
}

// refused is the provider's verdict on a person or an answer, as opposed to a failure to get one.
func refused(format string, args ...any) *events.Problem {
	return events.Problemf(wire.Unauthenticated, "", format, args...)
}

// redeem exchanges the code of a sign-in.
func (p *provider) redeem(ctx context.Context, attempt Attempt, code, verifier string) (person, error) {
	token, err := p.oauth.Exchange(ctx, code, oauth2.VerifierOption(verifier), oauth2.SetAuthURLParam("redirect_uri", attempt.Callback))
	if err != nil {
		return person{}, verdictIn(err)
	}
	raw, _ := token.Extra("id_token").(string)
	id, err := p.verifier.Verify(ctx, raw)
	switch {
	case err != nil:
		return person{}, refused("the identity provider's answer is not valid: %.200s", err)
	case id.Nonce != attempt.Nonce:
		return person{}, refused("the identity provider's answer belongs to another sign-in")
	}
	all, err := p.claimsOf(ctx, token, id, id.Subject)
	if err != nil {
		return person{}, err
	}
	name, err := p.nameIn(all)
	if err != nil {
		return person{}, err
	}
	return p.admit(person{subject: id.Subject, name: name, refresh: token.RefreshToken}, all)
}

// recheck spends a refresh token. The answer need not have an ID token, and the person keeps the name that they signed in with.
func (p *provider) recheck(ctx context.Context, session events.Session, refresh string) (person, error) {
	token, err := p.oauth.TokenSource(ctx, &oauth2.Token{RefreshToken: refresh}).Token()
	if err != nil {
		return person{}, verdictIn(err)
	}
	var id *oidc.IDToken
	if raw, _ := token.Extra("id_token").(string); raw != "" {
		id, err = p.verifier.Verify(ctx, raw)
	}
	if err != nil {
		return person{}, err
	}
	all, err := p.claimsOf(ctx, token, id, session.Subject)
	if err != nil {
		return person{}, err
	}
	return p.admit(person{subject: session.Subject, name: session.Name, refresh: token.RefreshToken}, all)
}

// verdictIn leaves out the provider's description, which may repeat the code or token.
func verdictIn(err error) error {
	answer, answered := errors.AsType[*oauth2.RetrieveError](err)
	switch {
	case !answered:
		return err
	case answer.ErrorCode == "invalid_client":
		return fmt.Errorf("it refuses Belfry's client_id or %s", SecretVariable)
	case answer.ErrorCode == "" || answer.Response.StatusCode == http.StatusTooManyRequests || answer.Response.StatusCode >= http.StatusInternalServerError:
		return fmt.Errorf("it answered %s", answer.Response.Status)
	}
	return refused("the identity provider refused (%.60s)", answer.ErrorCode)
}

type claims map[string]json.RawMessage

// list reads a claim that is one string or several.
func (c claims) list(name string) (values []string) {
	var one string
	if json.Unmarshal(c[name], &one) == nil {
		return []string{one}
	}
	_ = json.Unmarshal(c[name], &values) // A claim of another type has no values.
	return values
}

// claimsOf asks for user info too if the ID token lacks a claim, since a provider may put them in either.
func (p *provider) claimsOf(ctx context.Context, token *oauth2.Token, id *oidc.IDToken, subject string) (claims, error) {
	all, subjects := claims{}, []string{subject}
	if id != nil {
		subjects = append(subjects, id.Subject)
		if err := id.Claims(&all); err != nil {
			return nil, err
		}
	}
	if (all[p.config.NameClaim] == nil || all[p.config.GroupsClaim] == nil) && p.UserInfoEndpoint() != "" {
		info, err := p.UserInfo(ctx, oauth2.StaticTokenSource(token))
		if err == nil {
			subjects = append(subjects, info.Subject)
			err = info.Claims(&all)
		}
		if err != nil {
			return nil, err
		}
	}
	if subject == "" || len(slices.Compact(subjects)) > 1 {
		return nil, refused("the identity provider's answers are not about one person")
	}
	return all, nil
}

func (p *provider) nameIn(all claims) (events.Actor, error) {
	name := strings.Join(all.list(p.config.NameClaim), " ")
	switch {
	case strings.TrimSpace(name) == "" || len(name) > 254 || strings.ContainsFunc(name, unicode.IsControl):
		return "", refused("the identity provider gave no usable %s", p.config.NameClaim).Try("ask an admin to check scopes and name_claim")
	// Some providers send the flag as a string.
	case p.config.NameClaim == emailClaim && strings.Trim(string(all["email_verified"]), `"`) != "true":
		return "", refused("the identity provider has not verified the address %s", name).Try("verify it there, or ask an admin to set name_claim")
	}
	return events.Actor(events.PersonPrefix + name), nil
}

// admit gives a person the rights of their groups.
func (p *provider) admit(who person, all claims) (person, error) {
	who.rights = p.config.rightsOf(all.list(p.config.GroupsClaim))
	if who.rights.None() {
		return person{}, refused("%s is in no group that has a role here", strings.TrimPrefix(string(who.name), events.PersonPrefix)).Try("ask an admin to add you to one")
	}
	return who, nil
}
