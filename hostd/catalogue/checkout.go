package catalogue

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/config"
	"github.com/belfry/belfry/hostd/git"
)

// isWorkTree reports whether path is the top of a work tree.
func isWorkTree(path string) bool {
	git, err := os.Stat(filepath.Join(path, ".git"))
	if err == nil && git.IsDir() { // A linked work tree has a file there.
		_, err = os.Stat(filepath.Join(path, ".git", "HEAD"))
	}
	return err == nil
}

// cloneDir holds a clone's repository until its files are checked out. It lies inside the checkout, since the job
// may not be able to write the parent.
const cloneDir = ".belfry-clone"

// cloneScript runs as the job's user, so that the daemon follows no link of that user's. .git appears last.
const cloneScript = `set -e; umask 022
mkdir -p "$2"; cd "$2"; rm -rf "$3"
git clone --quiet --no-checkout -- "$1" "$3"
git --git-dir="$3/.git" --work-tree=. reset --quiet --hard
mv "$3/.git" .git; rmdir "$3"`

var cloning sync.Map // path → chan struct{} with room for one

// Clone clones url to path unless a checkout is there. It counts as one only once it is whole.
// Git runs as the task's user, or with no task as this process's.
func Clone(ctx context.Context, url, path string, as *Task) error {
	turn, _ := cloning.LoadOrStore(path, make(chan struct{}, 1))
	select {
	case turn.(chan struct{}) <- struct{}{}:
		defer func() { <-turn.(chan struct{}) }()
	case <-ctx.Done():
		return ctx.Err()
	}
	if isWorkTree(path) {
		return nil
	}
	_, err := os.Lstat(filepath.Join(path, cloneDir))
	if present, _ := os.ReadDir(path); len(present) > 0 && err != nil {
		return fmt.Errorf("%s holds files and is no git checkout; empty it, or give the repository another path", path)
	}
	if _, err := as.GitUser().Run(ctx, "/bin/sh", "-c", cloneScript, "sh", url, path, cloneDir); err != nil {
		return fmt.Errorf("git clone: %w", err)
	}
	return nil
}

// GitUser is who git runs as for the task, which may be nil. The daemon's own user also gets the daemon's environment.
func (t *Task) GitUser() git.User {
	t = cmp.Or(t, &Task{})
	user := git.User{Credential: t.Account.Credential, Env: Environment(t.Variables)}
	if user.Credential == nil {
		user.Env = append(user.Env, slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "BELFRY_") })...)
	}
	return user
}

// WorktreeRepo returns the repository of that name, if it has checkout: worktree.
func (c *Catalogue) WorktreeRepo(name events.RepoName) *config.Repo {
	for i, repo := range c.Repos {
		if repo.Name == name && repo.Checkout == config.CheckoutWorktree {
			return &c.Repos[i]
		}
	}
	return nil
}

// RepoAround returns the innermost repository that dir lies in, and the way from its top to dir. It follows links, and
// so may wait for a file system.
func (c *Catalogue) RepoAround(dir string) (name events.RepoName, below string) {
	real, _ := realDirectory(dir)
	for _, repo := range c.Repos {
		way, err := filepath.Rel(repo.Path, dir)
		if err != nil || !filepath.IsLocal(way) {
			way, err = filepath.Rel(cmp.Or(leadsTo(repo.Path), repo.Path), real)
		}
		if err == nil && filepath.IsLocal(way) && (name == "" || way == "." || len(way) < len(below)) {
			name, below = repo.Name, way
		}
	}
	return name, below
}
