package worktree

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/hostd/git"
)

// treesDir holds a checkout's worktrees. It lies inside the checkout, since the user may not be able to write the parent.
const treesDir = ".belfry-worktrees"

// Tree is a worktree as it is stored.
type Tree struct {
	Name string          `json:"name"`
	Repo events.RepoName `json:"repo"`
	// Checkout is the repository's path, and GitDir the directory that its worktrees share.
	Checkout string   `json:"checkout"`
	GitDir   string   `json:"git_dir"`
	User     git.User `json:"user"`
	// Commit is where its branch began, and Head where it was when judged.
	Commit string `json:"commit"`
	Head   string `json:"head,omitempty"`

	// Owner is the process that it is for, until that lets go of it. Claim is set for a board worker.
	Owner string `json:"owner,omitempty"`
	Claim Claim  `json:"claim,omitzero"`

	State       State         `json:"state"`
	Keep        time.Duration `json:"keep"`
	KeptUntil   time.Time     `json:"kept_until,omitzero"`
	KeptBecause string        `json:"kept_because,omitempty"`
}

// Claim is one attempt of a card.
type Claim struct {
	Card    events.CardID `json:"card_id"`
	Attempt int           `json:"attempt"`
}

// State is how far a tree has come.
type State string

const (
	// Partial is being made or removed, and holds nothing of value.
	Partial State = "partial"
	InUse   State = "in_use"
	// Finished is to be removed as soon as it has no owner.
	Finished State = "finished"
	Kept     State = "kept"
)

var unsafeInName = regexp.MustCompile(`[^a-z0-9]+`)

// nameFor makes any text safe as a file's name and as part of a ref. The random end keeps it apart from branches that
// other hosts have pushed.
func nameFor(label string) string {
	name := unsafeInName.ReplaceAllString(strings.ToLower(label), "-")
	return strings.TrimLeft(strings.Trim(name[:min(len(name), 80)], "-")+"-"+strings.ToLower(rand.Text()[:6]), "-")
}

// Path is where its files are.
func (t Tree) Path() string { return filepath.Join(t.Checkout, treesDir, t.Name) }

// Branch is the one that was made for it.
func (t Tree) Branch() string { return "belfry/" + t.Name }

func (t Tree) ref() string      { return "refs/heads/" + t.Branch() }
func (t Tree) adminDir() string { return filepath.Join(t.GitDir, "worktrees", t.Name) }

// Report is what the server, or a worker, is told.
func (t Tree) Report() *events.Worktree {
	report := &events.Worktree{Repo: t.Repo, Branch: t.Branch(), Commit: t.Commit, KeptUntil: t.KeptUntil, KeptBecause: t.KeptBecause}
	if t.Head != t.Commit {
		report.Head = t.Head
	}
	if t.State != Finished {
		report.Path = t.Path()
	}
	return report
}

// git names the tree's directories. If the work has deleted its .git, git would find the checkout around it.
func (t Tree) git(ctx context.Context, as git.User, args ...string) (string, error) {
	return gitIn(ctx, as, t.Path(), append([]string{"--git-dir=" + t.adminDir(), "--work-tree=" + t.Path()}, args...)...)
}

// create takes the user's whole environment, as a partial clone or a filter may fetch while files are checked out.
func (t Tree) create(ctx context.Context, as git.User) error {
	err := repositoryAt(t.GitDir).editing.take(ctx, func() error {
		if _, err := as.Run(ctx, "/bin/sh", "-ec", `mkdir -p "$1"; [ -s "$1/.gitignore" ] || echo '*' >"$1/.gitignore"`, "sh", filepath.Dir(t.Path())); err != nil {
			return err
		}
		_, err := gitIn(ctx, as, t.Checkout, "worktree", "add", "--quiet", "--no-checkout", "--no-track", "-b", t.Branch(), t.Path(), t.Commit)
		return err
	})
	if err == nil {
		_, err = t.git(ctx, as, "reset", "--quiet", "--hard", "--no-recurse-submodules")
	}
	return err
}

// inspect returns the tree's commit, and why it may not be removed, if there is a reason.
func (t Tree) inspect(ctx context.Context) (head, reason string) {
	head, noHead := t.git(ctx, t.User, "rev-parse", "--verify", "HEAD")
	changes, noStatus := t.git(ctx, t.User, "--no-optional-locks", "status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=none")
	unpushed, noList := t.git(ctx, t.User, "rev-list", "-1", "--ignore-missing", "HEAD", t.ref(), "--not", "--remotes", t.Commit, "--")
	// The repositories of its submodules go with it.
	if _, err := os.Stat(filepath.Join(t.adminDir(), "modules")); err == nil && noList == nil && unpushed == "" {
		unpushed, noList = t.git(ctx, t.User, "submodule", "--quiet", "foreach", "--recursive", "git rev-list -1 HEAD --branches --not --remotes --tags")
	}
	switch err := cmp.Or(noHead, noStatus, noList); {
	case err != nil:
		reason = "git cannot tell what it holds: " + err.Error()
	case unpushed != "" && changes != "":
		reason = "it has commits that were not pushed, and changes that were not committed"
	case unpushed != "":
		reason = "it has commits that were not pushed"
	case changes != "":
		reason = "it has changes that were not committed"
	}
	return head, reason
}

// remove can be repeated, and copes with a tree that is half made or that someone has deleted.
func (t Tree) remove(ctx context.Context) error {
	// Some tools, such as Go's module cache, leave directories that cannot be written.
	const removeAll = `rm -rf "$1" 2>/dev/null || { chmod -R u+rwX "$1"; rm -rf "$1"; }`
	if _, err := t.User.Run(ctx, "/bin/sh", "-c", removeAll, "sh", t.Path()); err != nil {
		return err
	}
	if _, err := os.Stat(t.GitDir); os.IsNotExist(err) {
		return nil
	}
	return repositoryAt(t.GitDir).editing.take(ctx, func() error {
		// `git worktree prune` would also forget the worktrees of others, on a disk that is not mounted.
		if _, err := t.User.Run(ctx, "rm", "-rf", t.adminDir()); err != nil {
			return err
		}
		return retry(ctx, func() error { return t.removeBranch(ctx) })
	})
}

// removeBranch leaves a branch that has commits of its own, which cost little to keep, or that someone has checked out.
func (t Tree) removeBranch(ctx context.Context) error {
	unpushed, err := gitIn(ctx, t.User, t.Checkout, "rev-list", "-1", "--ignore-missing", t.ref(), "--not", "--remotes", t.Commit, "--")
	if err != nil || unpushed != "" {
		return err
	}
	user, err := gitIn(ctx, t.User, t.Checkout, "for-each-ref", "--format=%(worktreepath)", t.ref())
	if err != nil || user != "" {
		return err
	}
	// `git branch -D` always locks the configuration, which would fail a `git push -u` of running work.
	if _, err := gitIn(ctx, t.User, t.Checkout, "config", "--local", "--get", "branch."+t.Branch()+".remote"); err == nil {
		if _, err := gitIn(ctx, t.User, t.Checkout, "config", "--local", "--remove-section", "branch."+t.Branch()); err != nil {
			return fmt.Errorf("forget the branch's upstream: %w", err)
		}
	}
	_, err = gitIn(ctx, t.User, t.Checkout, "update-ref", "-d", t.ref())
	return err
}
