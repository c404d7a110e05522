// Package secrets keeps projects' secrets, encrypted, beside the journal.
//
// All of a project's values are in one bundle, which never changes. A change stores a new bundle, then commits an event
// that names it, and then erases the old one. So the journal alone says which values are in force, whatever crashes.
package secrets

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/async"
	"github.com/belfry/belfry/projections"
)

// Config describes a Store.
type Config struct {
	Keys    ClusterSecrets
	Bundles journal.Bundles
	// Sync returns once every acknowledged commit has been passed to Update.
	Sync   func(context.Context) error
	Submit func(context.Context, events.Actor, decide.ChangeSecrets) (bool, error)
	Log    *slog.Logger
}

// Store has the values in memory, so that reading one waits for no commit. It is safe for concurrent use.
type Store struct {
	config  Config
	keys    keys
	changed async.Signal

	mu       sync.RWMutex
	versions map[events.ProjectName]*version
}

// version is a project's secrets at one revision.
type version struct {
	projections.Secrets
	project events.ProjectName
	// changing is shared by a project's versions. It spares this server's changes from conflicting with each other.
	changing *semaphore.Weighted

	reading *semaphore.Weighted
	entries map[events.SecretName]entry // nil until read
}

func (v *version) bundle() journal.Bundle {
	return journal.Bundle{Project: v.project, Revision: v.Revision, ID: v.Bundle}
}

// entry is one secret of a bundle, which is stored as a JSON object of them.
type entry struct {
	Ciphertext []byte `json:"ciphertext"`
	value      events.SecretValue
	retiredKey bool
}

// New returns a store that knows no project yet.
func New(config Config) (*Store, error) {
	derived, err := deriveKeys(config.Keys)
	return &Store{config: config, keys: derived, changed: async.NewSignal(), versions: map[events.ProjectName]*version{}}, err
}

// Load takes in a committed state.
func (s *Store) Load(state *projections.State) {
	for _, p := range state.Projects {
		s.note(p)
	}
}

// Update takes in a commit that has just been applied to the state.
func (s *Store) Update(state *projections.State, committed []events.Event) {
	for _, event := range committed {
		switch event.(type) {
		case *events.ProjectCreated, *events.SecretSet, *events.SecretDeleted, *events.SecretsReencrypted:
			s.note(state.Projects[event.Concerns().Project])
		}
	}
}

func (s *Store) note(p *projections.Project) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := &version{Secrets: p.Secrets, project: p.Name, changing: semaphore.NewWeighted(1), reading: semaphore.NewWeighted(1)}
	if known := s.versions[p.Name]; known != nil {
		if known.Revision == next.Revision {
			return
		}
		next.changing = known.changing
	}
	s.versions[p.Name] = next
	if next.Revision > 0 {
		s.changed.Notify()
	}
}

func (s *Store) latest(project events.ProjectName) *version {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.versions[project]
}

// inUse lists the projects that have, or once had, a secret.
func (s *Store) inUse() []*version {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.DeleteFunc(slices.Collect(maps.Values(s.versions)), func(v *version) bool { return v.Revision == 0 })
}

// read returns the project's latest version with its entries, of which there are none if its bundle is lost.
func (s *Store) read(ctx context.Context, project events.ProjectName) (*version, map[events.SecretName]entry, error) {
	for {
		v := s.latest(project)
		if v == nil {
			return nil, nil, decide.NotFound("project", project)
		}
		entries, err := s.entriesOf(ctx, v)
		if !errors.Is(err, journal.ErrNoBundle) {
			return v, entries, err
		}
		// Another server may have replaced it.
		if err := s.config.Sync(ctx); err != nil || s.latest(project) == v {
			return v, nil, err
		}
	}
}

func (s *Store) entriesOf(ctx context.Context, v *version) (map[events.SecretName]entry, error) {
	if err := v.reading.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	defer v.reading.Release(1)
	if v.entries != nil || v.Bundle == "" {
		return v.entries, nil
	}
	data, err := s.config.Bundles.GetKnown(ctx, v.bundle(), func() bool { return s.latest(v.project) == v })
	if err != nil {
		return nil, err
	}
	var entries map[events.SecretName]entry
	if err := events.Unmarshal(data, &entries); err != nil {
		return nil, err
	}
	for name, stored := range entries {
		entries[name] = s.keys.decrypt(v.project, name, stored.Ciphertext)
	}
	v.entries = entries
	return entries, nil
}

// problem says why a secret cannot be used, if it cannot.
func (v *version) problem(name events.SecretName, e entry) *events.Problem {
	remedy := "set the secret again"
	if name == pingName {
		remedy = "delete the secret, which gives every monitor a new ping address"
	}
	switch _, set := v.Names[name]; {
	case !set:
		return events.NoSecret(v.project, name)
	case e.Ciphertext == nil:
		return events.Problemf(events.Conflict, "", "the value of secret %s is missing from the servers' store", name).Try("%s", remedy)
	case e.value == "":
		return events.Problemf(events.Conflict, "", "secret %s was encrypted under another cluster secret", name).
			Try("restart the servers with that one in BELFRY_CLUSTER_SECRET_PREVIOUS, or %s", remedy)
	}
	return nil
}

// Get returns a secret as of the last commit that this server has applied.
// An *events.Problem says that it is not set or cannot be decrypted. After any other error, the server cannot tell yet.
func (s *Store) Get(ctx context.Context, project events.ProjectName, name events.SecretName) (events.SecretValue, error) {
	values, err := s.GetAll(ctx, project, []events.SecretName{name})
	return values[name], err
}

// GetAll is Get for several secrets, all of one revision.
func (s *Store) GetAll(ctx context.Context, project events.ProjectName, names []events.SecretName) (map[events.SecretName]events.SecretValue, error) {
	// It may have been set a moment ago, through another server.
	if v := s.latest(project); v == nil || v.Missing(names) != "" {
		if err := s.config.Sync(ctx); err != nil {
			return nil, err
		}
	}
	v, entries, err := s.read(ctx, project)
	if err != nil {
		return nil, err
	}
	values := make(map[events.SecretName]events.SecretValue, len(names))
	for _, name := range names {
		if problem := v.problem(name, entries[name]); problem != nil {
			return nil, problem
		}
		values[name] = entries[name].value
	}
	return values, nil
}

// Listed is all that may be shown of a secret.
type Listed struct {
	Name events.SecretName
	projections.Secret
	// Problem says why it cannot be used, if it cannot.
	Problem *events.Problem
}

// List has every change acknowledged before the call, in the order of names.
func (s *Store) List(ctx context.Context, project events.ProjectName) (listed []Listed, err error) {
	if err := s.config.Sync(ctx); err != nil {
		return nil, err
	}
	v, entries, err := s.read(ctx, project)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(v.Names)) {
		if problem := v.problem(name, entries[name]); problem != nil || name != pingName {
			listed = append(listed, Listed{name, v.Names[name], problem})
		}
	}
	return listed, nil
}
