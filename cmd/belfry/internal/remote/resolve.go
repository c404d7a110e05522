package remote

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/events"
)

// Choice is what a command's flags say. Each overrides the environment.
type Choice struct{ URL, Context, Project string }

// Server is the outcome of a Choice.
type Server struct {
	Context
	// Name is the context that supplied the address or the token, if one did.
	Name string
}

// ErrNoServer means that nothing says where a server is.
var ErrNoServer = errors.New("no server to talk to; start one with `belfry dev`, or name one with `belfry login URL` or BELFRY_URL")

// Resolve takes the first of --url, --context, BELFRY_URL, BELFRY_CONTEXT, the current context and a
// local `belfry dev`. A saved token goes only to the address that it was saved with.
func Resolve(choice Choice) (server Server, err error) {
	token := strings.TrimSpace(os.Getenv("BELFRY_TOKEN"))
	switch url := cmp.Or(choice.URL, os.Getenv("BELFRY_URL")); {
	case choice.URL != "" && choice.Context != "":
		return server, errors.New("--url and --context both name a server; give one of them")
	case url != "" && choice.Context == "" && token != "":
		server.URL, server.Token = url, token
	case url != "" && choice.Context == "":
		server, err = byAddress(url)
	default:
		name := cmp.Or(choice.Context, os.Getenv("BELFRY_CONTEXT"))
		server, err = byName(name)
		// A token that came with BELFRY_URL is for that server, and not for a context named in its place.
		if url == "" {
			server.Token = cmp.Or(token, server.Token)
		}
	}
	server.Project = events.ProjectName(cmp.Or(choice.Project, os.Getenv("BELFRY_PROJECT"), string(server.Project)))
	server.CAFile = cmp.Or(os.Getenv("BELFRY_CA"), server.CAFile)
	return server, err
}

func byName(name string) (Server, error) {
	if name == DevContext {
		return dev()
	}
	all, err := ReadContexts()
	if err != nil {
		return Server{}, err
	}
	name = cmp.Or(name, all.Current)
	if name == "" {
		return dev()
	}
	saved, err := all.Find(name)
	return Server{saved, name}, err
}

func byAddress(url string) (Server, error) {
	same := func(other string) bool { return strings.TrimRight(url, "/") == strings.TrimRight(other, "/") }
	all, err := ReadContexts()
	for _, name := range slices.Insert(slices.Sorted(maps.Keys(all.Saved)), 0, all.Current) {
		if same(all.Saved[name].URL) {
			return Server{all.Saved[name], name}, err
		}
	}
	if local, _ := dev(); same(local.URL) {
		return local, err
	}
	return Server{Context: Context{URL: url}}, err
}

func dev() (Server, error) {
	path, _ := DevFile()
	local, err := ReadLocal(path)
	if errors.Is(err, fs.ErrNotExist) {
		return Server{}, ErrNoServer
	}
	return Server{Context{URL: local.URL, Token: cmp.Or(local.Token(), os.Getenv("BELFRY_ADMIN_TOKEN"))}, DevContext}, err
}

// Connect makes a client, but no connection yet.
func (c Context) Connect() (*client.Client, error) {
	return client.New(client.Config{URL: c.URL, Token: c.Token, CAFile: c.CAFile, AllowCleartext: os.Getenv("BELFRY_ALLOW_CLEARTEXT") == "1"})
}
