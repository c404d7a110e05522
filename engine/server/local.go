package server

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/goccy/go-json"

	"github.com/belfry/belfry/engine/auth"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/projections"
)

// Announce starts serving requests. It leaves the server's Addresses
// in its data directory and in these other files, until it stops.
func (s *Server) Announce(others ...string) {
	s.web.routes.Store(&s.web.prepared)
	text, _ := json.Marshal(s.Addresses) // It is only strings.
	for _, path := range append(others, s.dir.path(addressesFile)) {
		dir, name := dataDir(filepath.Dir(path)), filepath.Base(path)
		if !filepath.IsAbs(path) {
			continue
		}
		if err := dir.write(name, string(text)); err != nil {
			s.config.Log.Warn("cannot write down where the server listens; give commands BELFRY_URL", "error", err)
		}
		s.onStop(func() error {
			// Another server may have taken the file over since.
			if now, _ := dir.read(name); now == string(text) {
				return os.Remove(path)
			}
			return nil
		})
	}
}

func (s *Server) localHostSecret() string { return auth.DeriveToken(s.creds.secret, "local host") }

// LocalHostToken is the join token of a host in the server's own process.
func (s *Server) LocalHostToken() string {
	return s.Node.PinToken(s.localHostSecret())
}

// JoinLocalHost admits the host that has LocalHostToken to every project. If an earlier
// start had a local host by another id, that one is removed.
func (s *Server) JoinLocalHost(ctx context.Context, id events.HostID) error {
	hash := events.HashToken(s.localHostSecret())
	var earlier events.HostID
	err := s.Node.Read(ctx, func(state *projections.State) {
		if token := state.Tokens[hash]; token != nil {
			earlier = token.Host
		}
	})
	if err == nil && earlier != "" && earlier != id {
		_, err = node.Submit(ctx, s.Node, auth.FirstAdmin, decide.RemoveHost{ID: earlier, Force: true})
	}
	if err == nil {
		_, err = node.Submit(ctx, s.Node, auth.FirstAdmin, decide.JoinHost{ID: id, AllProjects: true, Rejoin: true, Hash: hash})
	}
	if errors.Is(err, node.ErrDiskFull) && earlier == id {
		return nil
	}
	return err
}
