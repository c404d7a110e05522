package remote

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/term"

	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/internal/userfile"
)

// Login is a request to save a context. It has a URL, or the Data of a server on this machine.
type Login struct {
	Server
	Data string
	// SSO insists on the identity provider, and WithToken on a token.
	SSO, WithToken bool
}

// Save gets the token, checks it with the server, and makes the context current.
func (l Login) Save(ctx context.Context) (_ Server, me wire.Identity, err error) {
	if err := l.complete(ctx); err != nil {
		return Server{}, me, err
	}
	api, err := l.Connect()
	if err != nil {
		return Server{}, me, err
	}
	defer api.Close()
	me, err = api.WhoAmI(ctx)
	if err == nil && l.Project != "" {
		_, err = api.Project(ctx, l.Project)
	}
	if err != nil {
		return Server{}, me, fmt.Errorf("%w\nNothing was saved", err)
	}
	l.Project = cmp.Or(l.Project, me.Project)
	return l.Server, me, EditContexts(func(all *Contexts) error {
		all.Saved[l.Name], all.Current = l.Context, l.Name
		return nil
	})
}

func (l *Login) complete(ctx context.Context) (err error) {
	if l.Data != "" {
		local, err := ReadLocal(InData(l.Data))
		if err != nil {
			return fmt.Errorf("%w; check that a server is running with this --data, and that you may read it", err)
		}
		l.URL, l.Token = local.URL, local.Token()
	}
	first, _, _ := strings.Cut(l.URL, ",")
	l.Name = cmp.Or(l.Name, strings.TrimRight(strings.TrimPrefix(strings.TrimPrefix(first, "https://"), "http://"), "/"))
	switch {
	case l.URL == "":
		return errors.New("say which server: belfry login https://belfry.example:7420, or on its own machine, belfry login --data DIR")
	case l.Name == DevContext:
		return errors.New("the name dev always means the local `belfry dev`; choose another with --name")
	case l.CAFile != "":
		l.CAFile, err = filepath.Abs(l.CAFile)
	}
	if l.Token == "" && err == nil {
		l.Token, err = l.credential(ctx)
	}
	return err
}

// credential offers a person at a terminal the identity provider first, and a token if that cannot be reached.
func (l Login) credential(ctx context.Context) (string, error) {
	// A token that came with BELFRY_URL is for that server alone.
	if token := strings.TrimSpace(os.Getenv("BELFRY_TOKEN")); token != "" && !l.SSO && cmp.Or(os.Getenv("BELFRY_URL"), l.URL) == l.URL {
		return token, nil
	}
	if l.SSO || !l.WithToken && term.IsTerminal(int(os.Stdin.Fd())) {
		secret, err := l.signIn(ctx)
		if l.SSO || !errors.Is(err, errCannotBegin) {
			return secret, err
		}
		if wire.Is(err, wire.Unavailable) {
			fmt.Fprintf(os.Stderr, "Note: %v.\n", err)
		}
	}
	return askToken(ctx, l.URL)
}

func askToken(ctx context.Context, url string) (string, error) {
	line, err := ReadHidden(ctx, "Token for "+url+": ", func() ([]byte, error) { return bufio.NewReader(io.LimitReader(os.Stdin, 4<<10)).ReadBytes('\n') })
	if ctx.Err() != nil {
		return "", err
	}
	line, _ = userfile.Text("the token", line)
	if token := strings.TrimSpace(string(line)); token != "" {
		return token, nil
	}
	return "", errors.New("no token was given; an admin makes one with `belfry token create NAME --role ROLE`")
}

// ReadHidden asks for a line without echoing it, or calls read if standard input is not a terminal.
func ReadHidden(ctx context.Context, prompt string, read func() ([]byte, error)) ([]byte, error) {
	stdin := int(os.Stdin.Fd())
	if echoing, err := term.GetState(stdin); err == nil {
		fmt.Fprint(os.Stderr, prompt)
		defer fmt.Fprintln(os.Stderr)
		defer term.Restore(stdin, echoing) //nolint:errcheck // Nothing more can be done for the terminal.
		read = func() ([]byte, error) { return term.ReadPassword(stdin) }
	}
	var text []byte
	done := make(chan error, 1)
	go func() {
		var err error
		text, err = read()
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, errors.New("interrupted; nothing was saved")
	case err := <-done:
		return text, err
	}
}
