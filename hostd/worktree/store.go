// Package worktree gives work a fresh git worktree, and removes it when nothing would be lost or its time is up.
//
// A tree is on record before it is made and until it is gone, so a daemon that restarts finishes what the last one began.
package worktree

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/git"
	"github.com/belfry/belfry/internal/fsutil"
	"github.com/belfry/belfry/internal/timing"
)

const (
	defaultKeep = 7 * 24 * time.Hour
	// localTimeout bounds the judging or removal of one tree.
	localTimeout = 10 * time.Minute
	// sweepEvery is how soon a removal that failed is tried again.
	sweepEvery = time.Minute
)

// Store knows a host's trees. It is safe for concurrent use.
type Store struct {
	dir      string
	log      *slog.Logger
	released chan struct{}

	mu sync.Mutex
	// An owner holds one tree at most. The trees of no owner belong to Sweep.
	held  map[string]*entry
	loose map[*entry]bool
}

type entry struct {
	// busy is held while the tree or its record is worked on.
	busy sync.Mutex
	Tree
}

// Open reads the records in dir. alive has the owners whose results have yet to be stored.
func Open(dir string, alive map[string]bool, log *slog.Logger) (*Store, error) {
	s := &Store{dir: dir, log: log, released: make(chan struct{}, 1), held: map[string]*entry{}, loose: map[*entry]bool{}}
	if err := cmp.Or(os.MkdirAll(dir, 0o700), fsutil.RemoveLeftovers(dir)); err != nil {
		return nil, err
	}
	files, err := os.ReadDir(dir)
	for _, file := range files {
		e := &entry{}
		text, err := os.ReadFile(filepath.Join(dir, file.Name()))
		err = cmp.Or(err, json.Unmarshal(text, &e.Tree))
		if err != nil || e.Name+".json" != file.Name() || e.Name == "" {
			log.Warn("a worktree's record cannot be read, so the tree will not be removed", "file", filepath.Join(dir, file.Name()), "error", err)
		} else if e.State != Partial && alive[e.Owner] {
			s.held[e.Owner] = e
		} else {
			s.loose[e] = true
		}
	}
	return s, err
}

func (s *Store) file(t Tree) string { return filepath.Join(s.dir, t.Name+".json") }

func (s *Store) save(t Tree) error {
	text, err := json.Marshal(t)
	if err != nil {
		return err
	}
	return fsutil.WriteFile(s.file(t), text)
}

// Request asks for a tree.
type Request struct {
	Repo  *config.Repo
	User  git.User
	Owner string
	Claim Claim
	// Label is any text to name the tree after.
	Label string
}

// ErrFetch is in the error of a tree whose commit could not be had.
var ErrFetch = errors.New("could not be fetched")

// Make fetches, and gives a new tree to an owner that holds none. The caller must end ctx before it calls Release.
func (s *Store) Make(ctx context.Context, request Request) (Tree, error) {
	repo := request.Repo
	e := &entry{Tree: Tree{
		Name: nameFor(request.Label), Repo: repo.Name, Checkout: repo.Path, User: request.User.Offline(), Owner: request.Owner, Claim: request.Claim,
		State: Partial, Keep: cmp.Or(time.Duration(repo.KeepSecs)*time.Second, defaultKeep),
	}}
	var err error
	e.GitDir, err = GitDir(ctx, request.User, repo.Path)
	if err != nil {
		return Tree{}, fmt.Errorf("git cannot use %s: %w", repo.Path, err)
	}
	e.Commit, err = repositoryAt(e.GitDir).fetch(ctx, request.User, repo.Path, repo.Ref)
	if err != nil {
		return Tree{}, fmt.Errorf("%s of %s %w: %w", cmp.Or(repo.Ref, "the default branch"), repo.Name, ErrFetch, err)
	}
	err = s.create(ctx, e, request.User)
	s.mu.Lock()
	defer s.mu.Unlock()
	err = cmp.Or(err, context.Cause(ctx))
	if err != nil {
		e.State = Partial
		s.loosen(e)
		return Tree{}, fmt.Errorf("no worktree of %s could be made: %w", repo.Name, err)
	}
	s.held[e.Owner] = e
	return e.Tree, nil
}

func (s *Store) create(ctx context.Context, e *entry, as git.User) error {
	if err := s.save(e.Tree); err != nil {
		return err
	}
	if err := e.create(ctx, as); err != nil {
		return err
	}
	e.State = InUse
	return s.save(e.Tree)
}

func (s *Store) entryOf(owner string) *entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.held[owner]
}

// Holds reports whether the owner has a tree. It does not block.
func (s *Store) Holds(owner string) bool { return s.entryOf(owner) != nil }

// Held returns the owner's tree.
func (s *Store) Held(owner string) (Tree, bool) {
	e := s.entryOf(owner)
	if e == nil {
		return Tree{}, false
	}
	e.busy.Lock()
	defer e.busy.Unlock()
	return e.Tree, true
}

// Judge decides whether the owner's tree is to be kept once it is released. One that is kept stays so.
// It reports false if the owner has none, or ctx ends.
func (s *Store) Judge(ctx context.Context, owner string, failed bool) (Tree, bool) {
	e := s.entryOf(owner)
	if e == nil {
		return Tree{}, false
	}
	e.busy.Lock()
	defer e.busy.Unlock()
	var reason string
	if failed {
		reason = "the work did not succeed"
	}
	err := s.judge(ctx, e, reason)
	return e.Tree, err == nil
}

// judge keeps the tree if it holds anything of its own, or else for the reason given. It fails only if ctx ends.
func (s *Store) judge(ctx context.Context, e *entry, reason string) error {
	if e.State == Kept {
		return nil
	}
	bounded, cancel := context.WithTimeout(ctx, localTimeout)
	defer cancel()
	head, holds := e.inspect(bounded)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	e.State, e.Head = Finished, head
	if because := strings.Trim(reason+"; "+holds, "; "); because != "" {
		e.State, e.KeptBecause, e.KeptUntil = Kept, because, time.Now().Add(e.Keep).UTC().Truncate(time.Second).Add(time.Second)
	}
	// If this is lost, a later daemon finds the tree in use by nobody, and keeps it.
	if err := s.save(e.Tree); err != nil {
		s.log.Warn("a worktree's record cannot be written", "worktree", e.Path(), "error", err)
	}
	return nil
}

// Release hands the owner's tree to Sweep, once the owner's result is stored. It does not block.
func (s *Store) Release(owner string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if e := s.held[owner]; e != nil {
		delete(s.held, owner)
		s.loosen(e)
	}
}

// Abandon is Release for an owner that goes on, and may be given another tree.
func (s *Store) Abandon(owner string) error {
	e := s.entryOf(owner)
	if e == nil {
		return nil
	}
	e.busy.Lock()
	defer e.busy.Unlock()
	e.Owner = ""
	if err := s.save(e.Tree); err != nil {
		return err
	}
	s.Release(owner)
	return nil
}

func (s *Store) loosen(e *entry) {
	s.loose[e] = true
	select {
	case s.released <- struct{}{}:
	default:
	}
}

// Sweep removes trees that have no owner, as they become due, until ctx ends.
func (s *Store) Sweep(ctx context.Context) {
	retryAt := map[*entry]time.Time{}
	for ctx.Err() == nil {
		s.mu.Lock()
		loose := slices.Collect(maps.Keys(s.loose))
		s.mu.Unlock()
		next := time.Now().Add(sweepEvery)
		for _, e := range loose {
			if time.Now().Before(retryAt[e]) {
				continue
			}
			delete(retryAt, e)
			due, err := s.sweep(ctx, e)
			if ctx.Err() != nil {
				return
			} else if err != nil {
				s.log.Warn("a worktree could not be removed, and will be tried again", "worktree", e.Path(), "error", err)
				retryAt[e] = time.Now().Add(sweepEvery)
			}
			next = timing.Earliest(next, due)
		}
		select {
		case <-ctx.Done():
		case <-s.released:
		case <-time.After(time.Until(next)):
		}
	}
}

// sweep removes a tree, or returns when that is due.
func (s *Store) sweep(ctx context.Context, e *entry) (due time.Time, err error) {
	e.busy.Lock()
	defer e.busy.Unlock()
	was := e.State
	switch e.State {
	case InUse:
		err = s.judge(ctx, e, "the work gave no result")
	case Finished: // A worker may have changed it after closing its card.
		err = s.judge(ctx, e, "")
	case Partial, Kept:
	}
	if e.State == Kept && was != Kept {
		s.log.Warn("a worktree is kept that no result names", "worktree", e.Path(), "until", e.KeptUntil, "because", e.KeptBecause)
	}
	if err != nil || e.State == Kept && time.Now().Before(e.KeptUntil) {
		return e.KeptUntil, err
	}
	ctx, cancel := context.WithTimeout(ctx, localTimeout)
	defer cancel()
	e.State = Partial
	_ = s.save(e.Tree) // On a full disk, the removal is what makes room.
	if err := e.remove(ctx); err != nil {
		return time.Time{}, err
	}
	s.mu.Lock()
	delete(s.loose, e)
	s.mu.Unlock()
	return time.Time{}, os.RemoveAll(s.file(e.Tree))
}
