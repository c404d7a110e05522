// Package launch runs real belfry processes that touch nothing outside one directory.
package launch

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"
)

// Site is a directory, and the binary and environment for the processes that work in it.
type Site struct {
	Binary, Dir string
	Env         []string
}

// NewSite gives processes a home in dir, and none of this process's settings but PATH.
func NewSite(binary, dir string) *Site {
	return &Site{binary, dir, []string{"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "HOME=" + filepath.Join(dir, "home"), "TZ=UTC"}}
}

// Process is a belfry that runs until it is stopped. Its output is added to <name>.log in the site.
type Process struct {
	Name string

	site      *Site
	args, env []string
	// ready returns once the process serves.
	ready   func(context.Context) error
	process *os.Process
	exited  chan struct{}
}

// Start runs belfry with these arguments and variables, and does not wait for it to be ready.
func (s *Site) Start(ctx context.Context, name string, env []string, args ...string) (*Process, error) {
	p := &Process{Name: name, site: s, args: args, env: env}
	return p, p.Start(ctx)
}

// Start runs a process that has ended again, at the same addresses. It returns when a server or host is ready.
func (p *Process) Start(ctx context.Context) error {
	if err := p.Spawn(); err != nil || p.ready == nil {
		return err
	}
	err := p.ready(ctx)
	if err != nil {
		p.Kill()
	}
	return err
}

// Spawn is Start without the wait, as for a host whose server is down.
func (p *Process) Spawn() error {
	log, err := os.OpenFile(p.logFile(), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.site.Binary, p.args...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.site.Dir, log, log
	cmd.Env = append(append(cmd.Env, p.site.Env...), p.env...)
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	p.process, p.exited = cmd.Process, exited
	go func() {
		_ = cmd.Wait() // A process that is killed on purpose has not failed.
		close(exited)
	}()
	return nil
}

func (p *Process) logFile() string { return filepath.Join(p.site.Dir, p.Name+".log") }

// Log is the end of what the process has written.
func (p *Process) Log() string {
	data, _ := os.ReadFile(p.logFile())
	return string(data[max(0, len(data)-8<<10):])
}

// PID changes with each start.
func (p *Process) PID() int { return p.process.Pid }

// Signal does nothing to a process that has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.process.Signal(signal) }

// Kill is kill -9, and waits for the end.
func (p *Process) Kill() { p.end(syscall.SIGKILL) }

// Stop asks for a clean stop, and kills a process that takes over half a minute.
func (p *Process) Stop() { p.end(syscall.SIGTERM) }

func (p *Process) end(signal syscall.Signal) {
	if p.process == nil {
		return
	}
	p.Signal(signal)
	p.Signal(syscall.SIGCONT)
	defer time.AfterFunc(30*time.Second, func() { p.Signal(syscall.SIGKILL) }).Stop()
	<-p.exited
}

// await tries check until it passes, the process ends or the context does.
func (p *Process) await(ctx context.Context, check func() error) error {
	for pause := time.Millisecond; ; pause = min(pause+time.Millisecond/4, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		select {
		case <-p.exited:
			return fmt.Errorf("%s ended before it was ready:\n%s", p.Name, p.Log())
		case <-ctx.Done():
			return fmt.Errorf("%s is not ready: %w\n%s", p.Name, err, p.Log())
		case <-time.After(pause):
		}
	}
}
