// Package harness tests the built belfry binary, from Go or from scripts.
package harness

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/launch"
	"github.com/belfry/belfry/events"
)

// Timeout bounds every wait. It is long so that tests pass on a loaded machine.
const Timeout = time.Minute

var buildDir string

// Main runs a package's tests, and then deletes the binary that they built.
func Main(m *testing.M) {
	// These tests mostly wait, so more of them than there are cores can go at once. The command line still decides.
	_ = flag.Set("test.parallel", "8")
	m.Run()
	os.RemoveAll(buildDir)
}

var build = sync.OnceValues(func() (binary string, err error) {
	if built := os.Getenv("BELFRY_TEST_BINARY"); built != "" {
		return filepath.Abs(built)
	}
	buildDir, err = os.MkdirTemp("", "belfry-build-")
	if err != nil {
		return "", err
	}
	binary = filepath.Join(buildDir, "belfry")
	cmd := exec.Command("go", "build", "-trimpath", "-buildvcs=false", "-ldflags=-s", "-o", binary, "github.com/belfry/belfry/cmd/belfry")
	cmd.Env = append(os.Environ(), "CGO_ENABLED=0") // Static, as a release is, which containers need.
	if output, err := cmd.CombinedOutput(); err != nil {
		return "", fmt.Errorf("build belfry: %w\n%s", err, output)
	}
	return binary, nil
})

// Binary builds belfry once, unless BELFRY_TEST_BINARY names a file called belfry that is built already.
func Binary(t testing.TB) string {
	t.Helper()
	binary, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return binary
}

// Site is a temporary directory whose processes end with the test. A test that fails shows their logs.
type Site struct {
	*launch.Site
	t testing.TB
}

// NewSite starts nothing yet.
func NewSite(t testing.TB) *Site {
	// The paths of t.TempDir can be too long for a socket.
	dir, err := os.MkdirTemp("", "belfry-")
	s := &Site{launch.NewSite(Binary(t), dir), t}
	s.must(err)
	t.Cleanup(func() { os.RemoveAll(dir) })
	return s
}

func (s *Site) must(err error) {
	s.t.Helper()
	if err != nil {
		s.t.Fatal(err)
	}
}

// Dev starts `belfry dev`, which the site's commands then find by themselves.
func (s *Site) Dev(args ...string) *launch.Server {
	s.t.Helper()
	server := s.NewServer("dev", "dev", args...)
	s.Keep(server.Process)
	s.Restart(server.Process)
	return server
}

// Server starts `belfry server`, and points the site's commands at it.
func (s *Site) Server(args ...string) *launch.Server {
	s.t.Helper()
	server := s.NewServer("server", "server", args...)
	s.Keep(server.Process)
	s.Restart(server.Process)
	s.Env = append(s.Env, "BELFRY_URL="+server.URL, "BELFRY_TOKEN="+server.Token)
	return server
}

// Host joins and starts a host with this text as its file, and waits until it is online.
func (s *Site) Host(server *launch.Server, id events.HostID, config string, projects ...events.ProjectName) *launch.Process {
	s.t.Helper()
	host, err := server.NewHost(s.t.Context(), id, config, projects...)
	s.must(err)
	s.Keep(host)
	s.Restart(host)
	return host
}

// Daemon starts shell commands, the last of which is a belfry that keeps running. It does not wait.
func (s *Site) Daemon(name, commands string) {
	s.t.Helper()
	last := strings.LastIndexByte(commands, '\n') + 1
	shell := *s.Site
	shell.Binary = "sh"
	p, err := shell.Start(s.t.Context(), name, nil, "-ec", commands[:last]+"exec env "+commands[last:])
	s.must(err)
	s.Keep(p)
}

// Keep stops the process when the test ends.
func (s *Site) Keep(p *launch.Process) {
	s.t.Cleanup(func() {
		p.Stop()
		if s.t.Failed() {
			s.t.Logf("%s wrote:\n%s", p.Name, p.Log())
		}
	})
}

// Restart starts a process that is not running, and waits until it is ready.
func (s *Site) Restart(p *launch.Process) {
	s.t.Helper()
	s.must(start(p))
}

func start(p *launch.Process) error {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	return p.Start(ctx)
}

// Command prepares a program to run in the site. "belfry" is the built binary.
func (s *Site) Command(ctx context.Context, program string, args ...string) *exec.Cmd {
	if program == "belfry" {
		program = s.Binary
	}
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = s.Dir, s.Env, time.Second
	return cmd
}

// Try runs a program to its end and returns its standard output. An error holds its standard error.
func (s *Site) Try(program string, args ...string) (string, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	var stderr bytes.Buffer
	cmd := s.Command(ctx, program, args...)
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w\n%s%s", program, strings.Join(args, " "), err, stdout, &stderr)
	}
	return string(stdout), err
}

// Run is Try for a program that must succeed.
func (s *Site) Run(program string, args ...string) string {
	s.t.Helper()
	stdout, err := s.Try(program, args...)
	s.must(err)
	return stdout
}

// Eventually fails the test unless check passes within Timeout.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := eventually(check); err != nil {
		t.Fatal(err)
	}
}

func eventually(check func() error) error {
	giveUpAt := time.Now().Add(Timeout)
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, 250*time.Millisecond) {
		if err := check(); err == nil || time.Now().After(giveUpAt) {
			return err
		}
		time.Sleep(pause)
	}
}
