package launch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/remote"
	"github.com/belfry/belfry/engine/api/client"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Server is a `belfry server` or `belfry dev` on free loopback ports. Its data is in the site, under its name.
type Server struct {
	*Process
	remote.Local
	// Token is the admin's, and API uses it.
	Token string
	API   *client.Client
}

// NewServer prepares the command dev or server, which Start then runs. The arguments override the usual ones.
func (s *Site) NewServer(name, command string, args ...string) *Server {
	data := filepath.Join(s.Dir, name)
	server := &Server{Local: remote.Local{Data: data}}
	server.Process = &Process{
		Name: name, site: s, ready: server.awaitReady,
		args: slices.Concat([]string{command, "--data", data, "--http", "127.0.0.1:0"}, args),
	}
	if !slices.Contains(args, "--nats-url") && !slices.Contains(args, "--nats") {
		server.args = append(server.args, "--nats", "127.0.0.1:0")
	}
	return server
}

func (s *Server) awaitReady(ctx context.Context) error {
	return s.await(ctx, func() error {
		if s.API == nil {
			if err := s.learnAddresses(); err != nil {
				return err
			}
		}
		cluster, err := s.API.Cluster(ctx)
		if err == nil && !cluster.Ready {
			err = errors.New(cluster.Trouble)
		}
		return err
	})
}

// learnAddresses also keeps them for later starts.
func (s *Server) learnAddresses() error {
	local, err := remote.ReadLocal(remote.InData(s.Data))
	if err != nil {
		return err
	}
	s.Local, s.Token = local, cmp.Or(s.site.getenv("BELFRY_ADMIN_TOKEN"), local.Token())
	for flag, address := range map[string]string{"--http": s.URL, "--nats": s.NATS} {
		if parsed, err := url.Parse(address); err == nil && slices.Contains(s.args, flag) {
			s.args = append(s.args, flag, parsed.Host)
		}
	}
	s.API, err = client.New(client.Config{URL: s.URL, Token: s.Token})
	return err
}

func (s *Site) getenv(name string) (value string) {
	for _, pair := range s.Env {
		if rest, named := strings.CutPrefix(pair, name+"="); named {
			value = rest
		}
	}
	return value
}

// NewHost joins a host and prepares its daemon, which Start then runs until it is online.
// The configuration is the text of its file, which is kept in the site as <id>.yaml.
func (s *Server) NewHost(ctx context.Context, id events.HostID, config string, projects ...events.ProjectName) (*Process, error) {
	joined, err := s.API.JoinHost(ctx, wire.NewHost{ID: id, Projects: projects})
	if err != nil {
		return nil, err
	}
	data := filepath.Join(s.site.Dir, string(id))
	host := &Process{
		Name: string(id), site: s.site, env: []string{"BELFRY_HOST_TOKEN=" + joined.Token},
		args: []string{"host", "--data", data, "--config", data + ".yaml", "--server", s.NATS},
	}
	host.ready = func(ctx context.Context) error {
		return host.await(ctx, func() error {
			asked, cancel := context.WithTimeout(ctx, 10*time.Second)
			defer cancel()
			seen, err := s.API.Host(asked, id)
			if err == nil && !seen.Online {
				err = fmt.Errorf("it is %s", seen.State)
			}
			return err
		})
	}
	return host, os.WriteFile(data+".yaml", []byte(config), 0o600)
}
