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

// Account is who git runs as. The zero value is the daemon's user.
type Account struct {
	Credential *syscall.Credential
	Home       string
}

var cloning sync.Map // path → chan struct{} with room for one

// Clone clones url to path unless a checkout is there. The checkout appears whole or not at all.
func Clone(ctx context.Context, url, path string, as Account) error {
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
	if present, _ := os.ReadDir(path); len(present) > 0 {
		return fmt.Errorf("%s holds files and is no git checkout; empty it, or give the repository another path", path)
	}
	partial := filepath.Join(filepath.Dir(path), "."+filepath.Base(path)+".cloning")
	if err := os.RemoveAll(partial); err != nil {
		return err
	}
	defer os.RemoveAll(partial)

	git := exec.CommandContext(ctx, "git", "clone", "--quiet", "--", url, partial)
	git.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "BELFRY_") }), "GIT_TERMINAL_PROMPT=0")
	if as.Credential != nil {
		git.Env = append(git.Env, "HOME="+as.Home)
	}
	// With a session of its own, ssh has no terminal to ask on, and ends with git.
	git.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: as.Credential}
	git.Cancel = func() error { return syscall.Kill(-git.Process.Pid, syscall.SIGKILL) }
	git.Dir, git.WaitDelay = "/", time.Second
	if said, err := git.CombinedOutput(); err != nil {
		said = regexp.MustCompile(`://[^/@\s]*@`).ReplaceAll(bytes.Join(bytes.Fields(said), []byte(" ")), []byte("://"))
		return fmt.Errorf("git clone: %w: %s", err, said)
	}
	// Unlike os.Rename, this replaces an empty directory.
	if err := syscall.Rename(partial, path); err != nil {
		return fmt.Errorf("move the clone to %s: %w", path, err)
	}
	return nil
}
