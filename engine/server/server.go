// Package server assembles a running server from its parts: a data directory,
// NATS, a node, and the HTTP API and console.
package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/goccy/go-json"
	"github.com/nats-io/nats.go"

	"github.com/belfry/belfry/engine/archive"
	"github.com/belfry/belfry/engine/auth"
	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/engine/node"
	"github.com/belfry/belfry/engine/signin"
	"github.com/belfry/belfry/events/trigger"
	"github.com/belfry/belfry/internal/broker"
)

// Addresses say how to reach a server. It leaves them in its data directory while it runs.
type Addresses struct {
	URL  string `json:"url"`
	NATS string `json:"nats,omitempty"` // of the embedded NATS
	Data string `json:"data"`
	// TokenFile holds an admin token, unless the server was given one in its environment.
	TokenFile string `json:"token_file,omitempty"`
	// Pin and Authority name the generated authority, if a listener uses it.
	Pin       string `json:"pin,omitempty"`
	Authority string `json:"ca_file,omitempty"`
}

// ReadAddresses returns those of the server that runs in a data directory, or last crashed there.
func ReadAddresses(dir string) (a Addresses, err error) {
	text, err := dataDir(dir).read(addressesFile)
	if err == nil && text == "" {
		err = fmt.Errorf("no server is running in %s", dir)
	}
	if err == nil {
		err = json.Unmarshal([]byte(text), &a)
	}
	return a, err
}

// Server is a running server.
type Server struct {
	Addresses
	Node *node.Node

	config   Config
	dir      dataDir
	creds    credentials
	admins   adminTokens
	oidc     *signin.Config   // nil without an identity provider
	embedded *broker.Embedded // nil on an external NATS
	conn     *nats.Conn
	archive  *archive.Archive // nil without one
	web      web
	preload  *node.Preload // until the node has it
	// started is closed once Node is set.
	started chan struct{}
	// undo takes the server apart, last step first.
	undo []func() error
	stop func() error
}

// Start returns once the server has read the journal and serves requests. In a
// cluster, that waits for a majority of the members, for as long as ctx lasts.
func Start(ctx context.Context, config Config) (*Server, error) {
	s := &Server{config: config, started: make(chan struct{})}
	s.stop = sync.OnceValue(func() (err error) {
		for _, undo := range slices.Backward(s.undo) {
			err = errors.Join(err, undo())
		}
		return err
	})
	for _, step := range []func(context.Context) error{s.openDataDir, s.readOIDC, s.openArchive, s.listen, s.preloadSnapshot, s.connect, s.prepareJournal, s.startNode, s.readSources, s.reencryptSecrets, s.serve} {
		if err := step(ctx); err != nil {
			return nil, errors.Join(err, s.Stop())
		}
	}
	return s, nil
}

// Stop drains requests, hands over leadership and closes everything. It returns the error that ended the server, if one did.
func (s *Server) Stop() error { return s.stop() }

// Wait stops the server when ctx ends or its node fails.
func (s *Server) Wait(ctx context.Context) error {
	select {
	case <-ctx.Done():
	case <-s.Node.Done():
	}
	return s.Stop()
}

func (s *Server) onStop(undo func() error) { s.undo = append(s.undo, undo) }

// background runs work until the stop reaches this step.
func (s *Server) background(work func(context.Context)) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() { work(ctx) })
	s.onStop(func() error {
		cancel()
		running.Wait()
		return nil
	})
}

func (s *Server) openDataDir(context.Context) error {
	c := &s.config
	if err := c.settle(); err != nil {
		return err
	}
	if zone := c.env(DefaultZoneVariable); zone != "" {
		if _, err := trigger.Zone(zone); err != nil {
			return fmt.Errorf("%s: %w", DefaultZoneVariable, err)
		}
	}
	c.warnOfWeakSecrets()
	dir, unlock, err := lockDataDir(c.Dir)
	if err != nil {
		return err
	}
	s.onStop(unlock)
	s.dir, s.Data = dir, string(dir)
	id, err := dir.identity()
	if err != nil {
		return err
	}
	if err := id.admits(dir, c.mode(), c.Name); err != nil {
		return err
	}
	c.Name = cmp.Or(c.Name, id.Name, c.defaultName())
	s.creds, err = loadCredentials(c, dir)
	if err != nil {
		return err
	}
	s.Pin = s.creds.pin
	if s.Pin != "" {
		s.Authority = dir.path(authorityFile)
	}
	s.admins.dir, s.admins.variable = dir, c.env(AdminTokenVariable)
	if err := s.admins.provide(c, s.creds); err != nil {
		return err
	}
	if dir.has(adminTokenFile) {
		s.TokenFile = dir.path(adminTokenFile)
	}
	text, err := json.Marshal(identity{DataFormat, c.mode(), c.Name})
	if err != nil {
		return err
	}
	return dir.write(identityFile, string(text))
}

// AdminToken is a token that this server takes as a server admin's.
func (s *Server) AdminToken() (string, error) {
	if s.admins.variable != "" {
		return s.admins.variable, nil
	}
	return s.dir.read(adminTokenFile)
}

// preloadSnapshot has the snapshot read while NATS checks its store, which after a crash is all of it.
func (s *Server) preloadSnapshot(context.Context) error {
	s.preload = node.StartPreload(s.Data)
	return nil
}

func (s *Server) startNode(ctx context.Context) (err error) {
	defer func() { s.preload = nil }()
	c := &s.config
	s.Node, err = node.Start(ctx, node.Config{
		Name: c.Name, Version: c.Version, Dir: s.Data, Preload: s.preload, Conn: s.conn, Replicas: s.replicas(), Sole: c.mode() == standalone,
		ExternalNATS: c.mode() == external, HostAddresses: s.hostAddresses(),
		Engine: decide.Config{DefaultZone: c.env(DefaultZoneVariable), PublicURL: s.publicURL()}, Allowed: c.allowed, SecretKeys: s.creds.secretKeys,
		Retain: c.Retain, Archive: s.archive, Quota: c.Quota, Getenv: c.Getenv, Log: c.Log, Clock: c.Clock, Generation: c.Generation,
		Auth: auth.Config{Secret: s.creds.secret, Pin: s.Pin, OnUnknownToken: func() { s.admins.refresh(s.Node) }},
	})
	if err != nil {
		return explainDamage(err)
	}
	s.onStop(func() error { return explainDamage(s.Node.Stop()) })
	s.admins.refresh(s.Node)
	close(s.started)
	s.background(s.sweepClients)
	s.background(s.tendTokens)
	// Alone, a server leads at once. Without room it cannot, but it can still be read and trimmed.
	if c.mode() == standalone && !s.Node.Status().Disk.Full() {
		return s.Node.AwaitReady(ctx)
	}
	return nil
}

// reencryptSecrets comes before the server is ready, so that a rotation which waits for each server cannot drop the old secret too soon.
func (s *Server) reencryptSecrets(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	if err := s.Node.Secrets().Reencrypt(ctx); err != nil {
		s.config.Log.Warn("some secrets are still encrypted under the previous cluster secret; keep "+PreviousSecretVariable+" until the log says that they have moved", "error", err)
	}
	return nil
}
