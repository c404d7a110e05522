package secrets

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"time"

	"github.com/belfry/belfry/engine/decide"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/journal"
	"github.com/belfry/belfry/internal/timing"
)

// errUnchanged ends a change that has nothing to do.
var errUnchanged = errors.New("nothing changes")

// Set creates or replaces a secret.
func (s *Store) Set(ctx context.Context, by events.Actor, project events.ProjectName, name events.SecretName, value events.SecretValue) error {
	if err := cmp.Or(events.Within("name", name.Check()), events.Within("value", value.Check())); err != nil {
		return err
	}
	return s.change(ctx, by, decide.ChangeSecrets{Project: project, Name: name}, func(_ *version, entries map[events.SecretName]entry) error {
		entries[name] = s.keys.encrypt(project, name, value)
		count, size := 0, 0
		for stored, e := range entries {
			if stored != pingName {
				count, size = count+1, size+len(e.Ciphertext)-s.keys[0].Overhead()
			}
		}
		if count > events.MaxSecrets || size > events.MaxProjectSecretsBytes {
			return events.Problemf(events.Invalid, "", "a project has at most %d secrets, of %d KiB in all", events.MaxSecrets, events.MaxProjectSecretsBytes>>10).
				Try("delete some that it no longer uses")
		}
		return nil
	})
}

// Delete removes a secret and erases its value.
func (s *Store) Delete(ctx context.Context, by events.Actor, project events.ProjectName, name events.SecretName) error {
	return s.change(ctx, by, decide.ChangeSecrets{Project: project, Name: name, Delete: true}, func(v *version, entries map[events.SecretName]entry) error {
		if _, set := v.Names[name]; !set {
			return decide.NotFound("secret", name)
		}
		delete(entries, name)
		return nil
	})
}

// Reencrypt moves every value that is under a previous cluster secret to the current one.
func (s *Store) Reencrypt(ctx context.Context) error {
	if !s.keys[len(s.keys)-1].retired {
		return nil
	}
	for _, v := range s.inUse() {
		err := s.change(ctx, "", decide.ChangeSecrets{Project: v.project}, func(_ *version, entries map[events.SecretName]entry) error {
			outcome := errUnchanged
			for name, e := range entries {
				if e.retiredKey {
					entries[name], outcome = s.keys.encrypt(v.project, name, e.value), nil
				}
			}
			return outcome
		})
		if err == nil {
			s.config.Log.Info("the project's secrets are now encrypted under the current cluster secret", "project", v.project)
		} else if !errors.Is(err, errUnchanged) {
			return err
		}
	}
	return nil
}

// change commits an edited copy of the project's bundle, and starts again if another server has changed it meanwhile.
func (s *Store) change(ctx context.Context, by events.Actor, command decide.ChangeSecrets, edit func(*version, map[events.SecretName]entry) error) error {
	if err := s.config.Sync(ctx); err != nil {
		return err
	}
	known := s.latest(command.Project)
	if known == nil {
		return decide.NotFound("project", command.Project)
	}
	if err := known.changing.Acquire(ctx, 1); err != nil {
		return context.Cause(ctx)
	}
	defer known.changing.Release(1)
	for {
		v, current, err := s.read(ctx, command.Project)
		if err != nil {
			return err
		}
		entries := map[events.SecretName]entry{}
		maps.Copy(entries, current)
		if err := edit(v, entries); err != nil {
			return err
		}
		committed, err := s.commit(ctx, by, command, v, entries)
		if err != nil {
			return err
		}
		// Once the change is committed, Run finishes what fails here.
		err = cmp.Or(s.config.Sync(ctx), s.eraseReplaced(ctx))
		if committed {
			return nil
		}
		if err != nil {
			return err
		}
	}
}

func (s *Store) commit(ctx context.Context, by events.Actor, command decide.ChangeSecrets, from *version, entries map[events.SecretName]entry) (bool, error) {
	next := journal.Bundle{Project: from.project, Revision: from.Revision + 1}
	if len(entries) > 0 {
		next.ID = events.BundleID(rand.Text())
		data, err := events.Marshal(entries)
		if err == nil {
			err = s.config.Bundles.Put(ctx, next, data)
		}
		if errors.Is(err, journal.ErrNoBundle) {
			return false, nil // Another change took the revision, and its server erased this bundle.
		}
		if err != nil {
			_ = s.config.Bundles.Erase(ctx, next) // Or else the project's next change does.
			return false, err
		}
	}
	command.From, command.Bundle = from.Revision, next.ID
	committed, err := s.config.Submit(ctx, by, command)
	if _, refused := errors.AsType[*events.Problem](err); refused {
		_ = s.config.Bundles.Erase(ctx, next) // Or else the project's next change does.
	}
	return committed, err
}

// eraseReplaced erases each bundle that can never be in force again. One of a later revision may be about to be committed.
func (s *Store) eraseReplaced(ctx context.Context) error {
	stored, err := s.config.Bundles.List(ctx)
	for _, b := range stored {
		if v := s.latest(b.Project); v != nil && b.Revision <= v.Revision && b != v.bundle() {
			err = errors.Join(err, s.config.Bundles.Erase(ctx, b))
		}
	}
	return err
}

const (
	upkeepTimeout = time.Minute
	upkeepPause   = time.Second
)

// Run finishes what a crash or a rotation has left to do, and reads new bundles ahead of their use, until ctx ends.
func (s *Store) Run(ctx context.Context) error {
	warned := map[events.ProjectName]uint64{}
	for {
		select {
		case <-s.changed:
		case <-ctx.Done():
			return nil
		}
		limited, cancel := context.WithTimeout(ctx, upkeepTimeout)
		err := errors.Join(s.eraseReplaced(limited), s.Reencrypt(limited), s.warnOfUnusable(limited, warned))
		cancel()
		if err != nil && timing.Sleep(ctx, upkeepPause) {
			s.config.Log.Warn("cannot finish erasing or encrypting secrets; trying again", "error", err)
			s.changed.Notify()
		}
	}
}

// warnOfUnusable logs one line for a revision that it has not checked yet.
func (s *Store) warnOfUnusable(ctx context.Context, checked map[events.ProjectName]uint64) error {
	for _, known := range s.inUse() {
		if checked[known.project] == known.Revision {
			continue
		}
		v, entries, err := s.read(ctx, known.project)
		if err != nil {
			return err
		}
		checked[v.project] = v.Revision
		for name := range v.Names {
			if problem := v.problem(name, entries[name]); problem != nil {
				s.config.Log.Error("work that needs a secret will fail: "+problem.Error(), "project", v.project)
				break
			}
		}
	}
	return nil
}
