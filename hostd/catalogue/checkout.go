package catalogue

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"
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
	git := exec.CommandContext(ctx, "/bin/sh", "-c", cloneScript, "sh", url, path, cloneDir)
	// With a session of its own, ssh has no terminal to ask on, and ends with git.
	git.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	git.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "BELFRY_") })
	if as != nil && as.Account.Credential != nil {
		git.Env, git.SysProcAttr.Credential = Environment(as.Variables), as.Account.Credential
	}
	git.Env = append(git.Env, "GIT_TERMINAL_PROMPT=0")
	git.Cancel = func() error { return syscall.Kill(-git.Process.Pid, syscall.SIGKILL) }
	git.Dir, git.WaitDelay = "/", time.Second
	if output, err := git.CombinedOutput(); err != nil {
		output = regexp.MustCompile(`://[^/@\s]*@`).ReplaceAll(bytes.Join(bytes.Fields(output), []byte(" ")), []byte("://"))
		return fmt.Errorf("git clone: %w: %s", err, output)
	}
	return nil
}
