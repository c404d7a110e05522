package signin

import (
	"context"
	"crypto/cipher"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"log/slog"
	"net/url"
	"sync/atomic"
	"time"

	"github.com/coreos/go-oidc/v3/oidc"
	"golang.org/x/oauth2"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/auth"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
)

// CallbackPath is where the provider sends a browser back to.
const CallbackPath = "/console/sign-in/callback"

// AttemptLife is how long a person may take at the provider.
const AttemptLife = 10 * time.Minute

// Service is one server's part in signing people in. It keeps nothing of a sign-in, so any server can finish one.
// A nil Service has no provider.
type Service struct {
	config   *Config
	node     *node.Node
	log      *slog.Logger
	seal     cipher.AEAD
	provider atomic.Pointer[provider]
}

// New returns nil for a nil config. Servers that share the secret finish each other's sign-ins.
func New(config *Config, n *node.Node, secret string, log *slog.Logger) *Service {
	if config == nil {
		return nil
	}
	return &Service{config: config, node: n, log: log, seal: auth.NewSeal(secret, "sign-in state 1")}
}

// Provider is the provider's host name, or empty if there is none.
func (s *Service) Provider() string {
	if s == nil {
		return ""
	}
	issuer, _ := url.Parse(s.config.Issuer) // ReadConfig has checked it.
	return issuer.Host
}

// ask bounds a question to the provider. Any error but a refusal becomes one that says that the provider cannot be asked.
func (s *Service) ask(ctx context.Context, question func(context.Context, *provider) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, providerTimeout)
	defer cancel()
	p := s.provider.Load()
	if p == nil {
		p, err = discover(ctx, s.config, s.node.Now)
	}
	if err == nil {
		s.provider.Store(p)
		err = question(ctx, p)
	}
	if err == nil || wire.Is(err, wire.Unauthenticated) {
		return err
	}
	s.log.Warn("cannot ask the identity provider", "issuer", s.config.Issuer, "error", events.Clip(err.Error()))
	return events.Problemf(wire.Unavailable, "", "the identity provider %s gave no usable answer", s.Provider()).Try("try again, or use a token; the server's log has the cause")
}

// Attempt is a sign-in that has begun. It travels through the browser, sealed, as the OAuth state.
type Attempt struct {
	// Challenge is the S256 hash of a verifier that only the browser or CLI that began it has.
	Challenge string `json:"challenge"`
	// Port is where the CLI listens on the person's own machine. It is zero for the console.
	Port     int       `json:"port,omitempty"`
	Callback string    `json:"callback"`
	Nonce    string    `json:"nonce"`
	Expires  time.Time `json:"expires"`
}

func noProvider() error {
	return events.Problemf(events.NotFound, "", "this server has no identity provider").Try("use a token, or start the server with --oidc")
}

// Begin returns the provider's page for a person who reached this server at origin.
func (s *Service) Begin(ctx context.Context, origin, challenge string, port int) (page string, err error) {
	if s == nil {
		return "", noProvider()
	}
	if hash, err := base64.RawURLEncoding.DecodeString(challenge); err != nil || len(hash) != sha256.Size {
		return "", events.Problemf(events.Invalid, "code_challenge", "is not an S256 challenge").Try("send the verifier's SHA-256 in base64url, without padding")
	}
	attempt := Attempt{Challenge: challenge, Port: port, Callback: origin + CallbackPath, Nonce: rand.Text(), Expires: s.node.Now().Add(AttemptLife)}
	text, err := events.Marshal(attempt)
	if err != nil {
		return "", err
	}
	err = s.ask(ctx, func(_ context.Context, p *provider) error {
		page = p.oauth.AuthCodeURL(sealText(s.seal, text), oidc.Nonce(attempt.Nonce), oauth2.SetAuthURLParam("redirect_uri", attempt.Callback),
			oauth2.SetAuthURLParam("code_challenge", challenge), oauth2.SetAuthURLParam("code_challenge_method", "S256"))
		return nil
	})
	return page, err
}

// Attempt opens the state that the provider sent back.
func (s *Service) Attempt(state string) (attempt Attempt, _ error) {
	if s == nil {
		return attempt, noProvider()
	}
	if events.Unmarshal(openText(s.seal, state), &attempt) != nil {
		return attempt, refused("this is not the answer to a sign-in that began here").Try("sign in again")
	}
	if !s.node.Now().Before(attempt.Expires) {
		return attempt, refused("the sign-in took more than %.0f minutes", AttemptLife.Minutes()).Try("sign in again")
	}
	return attempt, nil
}

// Finish exchanges the provider's code for a session, and returns the session's secret.
func (s *Service) Finish(ctx context.Context, attempt Attempt, code, verifier string) (secret string, _ events.Session, err error) {
	// The provider should check this too, but one that lacks PKCE would not say so.
	if oauth2.S256ChallengeFromVerifier(verifier) != attempt.Challenge {
		return "", events.Session{}, refused("this sign-in was begun somewhere else, or has been used").Try("sign in again")
	}
	var who person
	if err := s.ask(ctx, func(ctx context.Context, p *provider) (err error) {
		who, err = p.redeem(ctx, attempt, code, verifier)
		return err
	}); err != nil {
		return "", events.Session{}, err
	}
	if who.refresh == "" {
		s.log.Warn("the identity provider gave no refresh token, so this session ends after recheck_secs; allow the client refresh tokens and the scope offline_access", "person", who.name)
	}
	secret = secretPrefix + rand.Text()
	session, err := node.Submit(ctx, s.node, who.name, decide.StartSession{Subject: who.subject, Hash: events.HashToken(secret), Vouched: s.vouched(who, secret)})
	return secret, session, err
}

func (s *Service) vouched(who person, secret string) decide.Vouched {
	return decide.Vouched{Rights: who.rights, Refresh: sealText(refreshSeal(secret), []byte(who.refresh)), ForSecs: s.config.RecheckSecs}
}

func refreshSeal(sessionSecret string) cipher.AEAD {
	return auth.NewSeal(sessionSecret, "refresh token 1")
}

func sealText(seal cipher.AEAD, text []byte) string {
	return base64.RawURLEncoding.EncodeToString(seal.Seal(nil, nil, text, nil))
}

// openText gives nothing for what this seal did not make.
func openText(seal cipher.AEAD, sealed string) []byte {
	raw, _ := base64.RawURLEncoding.DecodeString(sealed)
	text, _ := seal.Open(nil, nil, raw, nil)
	return text
}
