// Package git runs git, and the commands that tidy up after it, as the user of some work. The daemon thereby follows no
// link and runs no hook of that user's with its own rights.
package git

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/belfry/belfry/internal/fsutil"
)

// User is who commands run as.
type User struct {
	// Credential is nil for the daemon's own user.
	Credential *syscall.Credential `json:"credential,omitempty"`
	Env        []string            `json:"env"`
}

// Offline has only the variables that git needs for local work. None is secret, so it can be stored.
func (u User) Offline() User {
	u.Env = slices.DeleteFunc(slices.Clone(u.Env), func(variable string) bool {
		name, _, _ := strings.Cut(variable, "=")
		return !slices.Contains([]string{"PATH", "HOME", "XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"}, name)
	})
	return u
}

var userInfo = regexp.MustCompile(`://[^/@\s]*@`)

// Run finds a program on the user's PATH, and returns its trimmed output. Its error has what the program said, on one
// line and without the passwords of URLs.
func (u User) Run(ctx context.Context, args ...string) (string, error) {
	var output, stderr bytes.Buffer
	command := exec.CommandContext(ctx, "/usr/bin/env", args...)
	// With a session of its own, ssh has no terminal to ask on, and ends with git.
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: u.Credential}
	command.Env = append(slices.Clip(u.Env), "GIT_TERMINAL_PROMPT=0")
	// On TERM, git deletes its lock files.
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGTERM) }
	command.Dir, command.WaitDelay, command.Stdout, command.Stderr = "/", time.Second, &output, &stderr
	err := fsutil.Until(ctx, func() error {
		// An ssh that shares its connection may hold the pipes open after a success.
		if err := command.Run(); err != nil && !errors.Is(err, exec.ErrWaitDelay) {
			return fmt.Errorf("%w: %s", err, userInfo.ReplaceAllString(strings.Join(strings.Fields(stderr.String()), " "), "://"))
		}
		return nil
	})
	if err != nil {
		return "", cmp.Or(context.Cause(ctx), err)
	}
	return strings.TrimSpace(output.String()), nil
}
