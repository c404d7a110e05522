package main

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/engine/signin/signintest"
)

func TestLoginThroughAProvider(t *testing.T) {
	t.Parallel()
	provider := signintest.Start(t)
	server, site := servertest.StartWith(t, provider.Configure(servertest.Config(t, nil))), harness.NewSite(t)
	belfry := harness.Binary(t)
	// login plays the browser up to the CLI's own address, and hands that to arrive.
	login := func(groups string, arrive func(address string, keyboard io.Writer)) string {
		t.Helper()
		cmd := site.Command(t.Context(), belfry, "login", server.URL, "--sso", "--name", "work")
		cmd.Env = append(cmd.Environ(), "PATH="+t.TempDir()) // It finds no real browser.
		keyboard, noInput := cmd.StdinPipe()
		screen, noOutput := cmd.StdoutPipe()
		cmd.Stderr = cmd.Stdout
		if err := cmp.Or(noInput, noOutput, cmd.Start()); err != nil {
			t.Fatal(err)
		}
		var said strings.Builder
		for lines := bufio.NewScanner(screen); lines.Scan(); said.WriteString(lines.Text() + "\n") {
			if page := strings.TrimSpace(lines.Text()); strings.HasPrefix(page, "http://") {
				provider.Expect(signintest.Person("ada", groups))
				arrive(provider.Follow(provider.Follow(page).String()).String(), keyboard)
			}
		}
		return fmt.Sprint(said.String(), cmd.Wait())
	}
	visit := func(address string, _ io.Writer) {
		for _, address := range []string{strings.Replace(address, "state=", "state=x", 1), address} {
			response, err := http.Get(address)
			if err != nil {
				t.Fatal(err)
			}
			response.Body.Close()
		}
	}
	paste := func(address string, keyboard io.Writer) { fmt.Fprintf(keyboard, "oops\n %s\r\n", address) }
	expect := func(said, want string) {
		t.Helper()
		if !strings.Contains(said, want) {
			t.Errorf("want %q in:\n%s", want, said)
		}
	}

	said := login("unknown", visit)
	expect(said, "in no group that has a role")
	said = login("members", visit)
	expect(said, "as user:ada@example.com, member of default")
	site.Run(belfry, "schedule", "create", "sync", "--every", "1h", "--profile", "sync")
	expect(site.Run(belfry, "schedule", "history", "sync"), "user:ada@example.com")
	expect(site.Run(belfry, "logout"), "Signed out")

	said = login("platform", paste)
	expect(said, "admin of the server")
	if people := site.Run(belfry, "people"); strings.Count(people, "user:ada") != 1 {
		t.Errorf("signed in are:\n%s", people)
	}
	site.Run(belfry, "people", "sign-out", "ada@example.com")
	said, err := site.Try(belfry, "runs")
	expect(fmt.Sprint(said, err), "Run `belfry login")
}
