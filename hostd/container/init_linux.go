package container

import (
	"bufio"
	"cmp"
	"encoding/gob"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"syscall"
	"time"
)

// drainTime is how long something like a tee, which the command left behind, has to finish.
const drainTime = time.Second

// Any program that links this package can be a container's first process, and then skips the rest of its start-up.
// Only as process 1 is it safe to signal every other process.
func init() {
	if len(os.Args) != 2 || os.Args[0] != initPath || os.Args[1] != initArgument || os.Getpid() != 1 {
		return
	}
	// No one may be left to read a report, and the command is still owed its grace period.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE, syscall.SIGHUP, syscall.SIGQUIT)
	report := supervise()
	send(report)
	if report.Error != "" {
		os.Exit(1) // A keeper of an earlier release reads no reports, and must not see a success.
	}
	os.Exit(0) // The kernel kills whatever is left.
}

func send(report Report) {
	encoded, _ := json.Marshal(report)
	fmt.Fprintf(os.Stderr, "%s%s\n", reportPrefix, encoded)
}

func supervise() Report {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, syscall.SIGINT)
	input := bufio.NewReader(os.Stdin)
	var command Command
	if err := gob.NewDecoder(input).Decode(&command); err != nil {
		return Report{Error: fmt.Sprintf("the container was given no command (%v); a process keeper from before an upgrade gives none", err)}
	}
	pid, err := start(command)
	if err != nil {
		return Report{Error: fmt.Sprintf("cannot start %s in the container: %v", command.Args[0], err)}
	}
	send(Report{})
	go func() {
		_, _ = io.Copy(io.Discard, input)
		stop <- syscall.SIGTERM
	}()

	exited, empty := make(chan syscall.WaitStatus, 1), make(chan struct{})
	go reap(pid, exited, empty)
	awaitEmpty := func(limit time.Duration) {
		select {
		case <-empty:
		case <-time.After(limit):
		}
	}
	var status syscall.WaitStatus
	select {
	case status = <-exited:
		awaitEmpty(drainTime)
	case <-stop:
		_ = syscall.Kill(-1, syscall.SIGTERM)
		_ = syscall.Kill(-1, syscall.SIGCONT)
		awaitEmpty(command.Grace)
		_ = syscall.Kill(-1, syscall.SIGKILL)
		status = <-exited
	}
	return Report{Status: &status, OutOfMemory: OOMKilled("/sys/fs/cgroup/memory.events") || OOMKilled("/sys/fs/cgroup/memory/memory.oom_control")}
}

func start(command Command) (pid int, err error) {
	for _, variable := range command.Env {
		name, value, _ := strings.Cut(variable, "=")
		if err := os.Setenv(name, value); err != nil {
			return 0, fmt.Errorf("variable %s: %w", name, err)
		}
	}
	// The belfry command must match the daemon, whatever the image holds.
	if err := os.Setenv("PATH", binDir+":"+cmp.Or(os.Getenv("PATH"), "/usr/local/bin:/usr/bin:/bin")); err != nil {
		return 0, err
	}
	path, err := exec.LookPath(command.Args[0])
	if err != nil {
		return 0, errors.Unwrap(err)
	}
	noInput, err := os.Open(os.DevNull)
	if err != nil {
		return 0, err
	}
	defer noInput.Close()
	if command.Limited {
		defer raiseOOMScore()()
	}
	return ForkExec(path, command.Args, &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{noInput.Fd(), os.Stdout.Fd(), os.Stdout.Fd()}, Sys: &syscall.SysProcAttr{Setsid: true},
	})
}

// raiseOOMScore makes the kernel kill a child started before restore sooner than this process, which must report it.
func raiseOOMScore() (restore func()) {
	const file = "/proc/self/oom_score_adj"
	own, _ := os.ReadFile(file)
	_ = os.WriteFile(file, []byte("1000"), 0) // Without it the work still fails, as killed by SIGKILL.
	return func() { _ = os.WriteFile(file, own, 0) }
}

// reap collects every process of the container until none is left.
func reap(command int, exited chan<- syscall.WaitStatus, empty chan<- struct{}) {
	for {
		var status syscall.WaitStatus
		switch pid, err := syscall.Wait4(-1, &status, 0, nil); {
		case err == syscall.ECHILD:
			close(empty)
			return
		case pid == command:
			command = 0 // Its id may be used again.
			exited <- status
		}
	}
}
