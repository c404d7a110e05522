package worktree

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"sync"
	"time"

	"github.com/belfry/belfry/hostd/git"
)

// fetchTimeout keeps a remote that has stalled from holding up all work in its repository.
const fetchTimeout = 15 * time.Minute

var errFetchTimeout = fmt.Errorf("it took more than %s", fetchTimeout)

// retryPauses get past a lock that the git of some running work holds, and a brief fault of the network.
var retryPauses = []time.Duration{200 * time.Millisecond, time.Second}

// repository makes the daemon's commands on one checkout take turns, where git would fail on a lock.
type repository struct {
	// fetching guards fetched, and editing the list of worktrees and their branches.
	fetching, editing turn
	fetched           fetch
}

type fetch struct {
	ref, commit string
	began       time.Time
}

// turn is a mutex that a context can give up on.
type turn chan struct{}

func (t turn) take(ctx context.Context, work func() error) error {
	select {
	case t <- struct{}{}:
		defer func() { <-t }()
		return work()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

var repositories sync.Map // git directory → *repository

func repositoryAt(gitDir string) *repository {
	found, _ := repositories.LoadOrStore(gitDir, &repository{fetching: make(turn, 1), editing: make(turn, 1)})
	return found.(*repository)
}

// GitDir is the directory that a checkout's worktrees share.
func GitDir(ctx context.Context, as git.User, checkout string) (string, error) {
	return gitIn(ctx, as, checkout, "rev-parse", "--path-format=absolute", "--git-common-dir")
}

// fetch returns the commit that origin has for ref now. Those who wait for their turn share the next fetch.
func (r *repository) fetch(ctx context.Context, as git.User, checkout, ref string) (commit string, err error) {
	asked := time.Now()
	err = r.fetching.take(ctx, func() error {
		if r.fetched.ref == ref && r.fetched.began.After(asked) {
			commit = r.fetched.commit
			return nil
		}
		ctx, cancel := context.WithTimeoutCause(ctx, fetchTimeout, errFetchTimeout)
		defer cancel()
		began := time.Now()
		err := retry(ctx, func() (err error) {
			commit, err = fetchRef(ctx, as, checkout, ref)
			return err
		})
		if err == nil {
			r.fetched = fetch{ref, commit, began}
		}
		return err
	})
	return commit, err
}

var defaultBranch = regexp.MustCompile(`(?m)^ref: (refs/heads/\S+)\tHEAD$`)

// fetchRef also brings origin/REF up to date. It uses a ref of its own, as any other fetch overwrites FETCH_HEAD.
func fetchRef(ctx context.Context, as git.User, checkout, ref string) (string, error) {
	if ref == "" {
		listed, err := gitIn(ctx, as, checkout, "ls-remote", "--symref", "origin", "HEAD")
		if err != nil {
			return "", err
		}
		found := defaultBranch.FindStringSubmatch(listed)
		if found == nil {
			return "", errors.New("origin has no default branch; give the repository a ref in the host's file")
		}
		ref = found[1]
	}
	own := fmt.Sprintf("refs/belfry/%.8x", sha256.Sum256([]byte(ref)))
	if _, err := gitIn(ctx, as, checkout, "fetch", "--quiet", "--no-prune", "--no-recurse-submodules", "origin", "+"+ref+":"+own); err != nil {
		return "", err
	}
	return gitIn(ctx, as, checkout, "rev-parse", "--verify", own+"^{commit}")
}

func retry(ctx context.Context, work func() error) error {
	err := work()
	for i := 0; err != nil && i < len(retryPauses); i++ {
		select {
		case <-time.After(retryPauses[i]):
			err = work()
		case <-ctx.Done():
			return err
		}
	}
	return err
}

// gitIn runs no hook or monitor, since earlier work may have left one.
func gitIn(ctx context.Context, as git.User, dir string, args ...string) (string, error) {
	return as.Run(ctx, append([]string{"git", "-C", dir, "-c", "core.hooksPath=/dev/null", "-c", "core.fsmonitor=false"}, args...)...)
}
