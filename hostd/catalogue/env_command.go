package catalogue

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/belfry/belfry/hostd/secret"
)

const (
	envCommandTimeout = time.Minute
	maxEnvOutput      = 1 << 20
)

var errEnvCommandSlow = errors.New("it did not end within a minute")

// RunEnvCommand returns the variables that the task's env_command prints, other than Belfry's own.
// It runs as the task's user. Its standard output is in no error.
func (t *Task) RunEnvCommand(ctx context.Context, variables map[string]string, dir string) (map[string]string, error) {
	name := "env_command " + t.EnvCommand[0]
	path, err := t.Program(t.EnvCommand[0], dir)
	if err != nil {
		return nil, fmt.Errorf("env_command: %w", err)
	}
	ctx, cancel := context.WithTimeoutCause(ctx, envCommandTimeout, errEnvCommandSlow)
	defer cancel()
	var stdout, stderr cappedBuffer
	command := exec.CommandContext(ctx, path, t.EnvCommand[1:]...)
	command.Dir, command.Env, command.Stdout, command.Stderr = dir, Environment(variables), &stdout, &stderr
	command.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Credential: t.Account.Credential}
	command.Cancel = func() error { return syscall.Kill(-command.Process.Pid, syscall.SIGKILL) }
	command.WaitDelay = time.Second // An agent that it starts may keep its pipes open.
	err = command.Run()
	printed, unreadable := secret.ParseEnv("the output of "+name, stdout.kept)
	switch {
	case ctx.Err() != nil:
		return nil, fmt.Errorf("%s: %w", name, context.Cause(ctx))
	case err != nil && !errors.Is(err, exec.ErrWaitDelay):
		// What it says may quote what it printed, which can be masked only if that could be read.
		if said := bytes.TrimSpace(stderr.kept); unreadable == nil && len(said) > 0 {
			values, _ := secret.Choose(printed)
			err = fmt.Errorf("%w: %s", err, secret.NewMasker(values).Bytes(said))
		}
		return nil, fmt.Errorf("%s: %w", name, err)
	case stdout.overflowed:
		return nil, fmt.Errorf("%s printed more than %d MiB", name, maxEnvOutput>>20)
	}
	maps.DeleteFunc(printed, func(name, _ string) bool { return strings.HasPrefix(name, "BELFRY_") })
	return printed, unreadable
}

// cappedBuffer drops what is written past maxEnvOutput.
type cappedBuffer struct {
	kept       []byte
	overflowed bool
}

func (b *cappedBuffer) Write(data []byte) (int, error) {
	fits := min(len(data), maxEnvOutput-len(b.kept))
	b.kept, b.overflowed = append(b.kept, data[:fits]...), b.overflowed || fits < len(data)
	return len(data), nil
}
