package remote

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/pkg/browser"
	"golang.org/x/oauth2"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/op"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/engine/signin"
)

// errCannotBegin is in the error of a sign-in that never reached the provider.
var errCannotBegin = errors.New("cannot sign in through an identity provider")

// signIn takes the person through the server's identity provider in their browser, and returns the session's secret.
func (c Context) signIn(ctx context.Context) (string, error) {
	// Any token makes the client refuse an address that would carry the session in the clear.
	c.Token = "none"
	api, err := c.Connect()
	if err != nil {
		return "", err
	}
	defer api.Close()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	defer listener.Close()
	verifier := oauth2.GenerateVerifier()
	page, err := client.Do(ctx, api.Operations, op.StartSignIn, op.Path{}, wire.SignInStart{
		Challenge: oauth2.S256ChallengeFromVerifier(verifier), Port: listener.Addr().(*net.TCPAddr).Port,
	})
	if err != nil {
		return "", fmt.Errorf("%w: %w", errCannotBegin, err)
	}
	answer, err := awaitAnswer(ctx, listener, page.URL)
	if err != nil {
		return "", err
	}
	if code := answer.Get("error"); code != "" {
		return "", fmt.Errorf("the identity provider did not sign you in (%.60q)", code)
	}
	session, err := client.Do(ctx, api.Operations, op.FinishSignIn, op.Path{}, wire.SignInAnswer{Code: answer.Get("code"), State: answer.Get("state"), Verifier: verifier})
	return session.Secret, err
}

// awaitAnswer opens the provider's page, and returns the query that the browser brings back or that the person pastes.
func awaitAnswer(ctx context.Context, listener net.Listener, page string) (url.Values, error) {
	asked, err := url.Parse(page)
	if err != nil || asked.Scheme != "https" && asked.Scheme != "http" {
		return nil, fmt.Errorf("the server named %.80q as its identity provider, which is not a web page", page)
	}
	answers := make(chan url.Values, 1)
	take := func(answer url.Values) bool {
		if answer.Get("state") != asked.Query().Get("state") {
			return false
		}
		select {
		case answers <- answer:
		default: // A reload brought it twice.
		}
		return true
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if take(r.URL.Query()) {
			fmt.Fprintln(w, "You can close this tab. The terminal says whether you are signed in to Belfry.")
		} else {
			http.Error(w, "This is not the sign-in that `belfry login` is waiting for.", http.StatusBadRequest)
		}
	})}
	go server.Serve(listener) //nolint:errcheck // It ends with the Shutdown.
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		_ = server.Shutdown(ctx) // It only lets the browser have its page.
	}()
	fmt.Fprintf(os.Stderr, "Sign in on this page:\n\n  %s\n\nIf the browser is on another machine, it ends on an address that does not load. Paste that here.\n", asked)
	browser.Stdout, browser.Stderr = io.Discard, io.Discard
	go browser.OpenURL(asked.String()) //nolint:errcheck // The address is printed for a machine with no browser.
	go func() {
		for lines := bufio.NewScanner(os.Stdin); lines.Scan(); {
			if pasted, err := url.Parse(strings.TrimSpace(lines.Text())); err == nil && take(pasted.Query()) {
				return
			}
			fmt.Fprintln(os.Stderr, "That is not this sign-in's answer. Paste the whole address, which starts with http://127.0.0.1.")
		}
	}()
	select {
	case answer := <-answers:
		return answer, nil
	case <-time.After(signin.AttemptLife):
		return nil, errors.New("nobody signed in in time; nothing was saved")
	case <-ctx.Done():
		return nil, errors.New("interrupted; nothing was saved")
	}
}

// SignOut ends the context's session on the server. It reports false for a token, which only an admin can end.
func (c Context) SignOut(ctx context.Context) (wasSession bool, _ error) {
	if !signin.IsSession(c.Token) {
		return false, nil
	}
	api, err := c.Connect()
	if err != nil {
		return true, err
	}
	defer api.Close()
	return true, api.SignOut(ctx)
}
