package process

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

// ownExecutable still names the running program after an upgrade has replaced its file.
func ownExecutable() (string, error) { return "/proc/self/exe", nil }

func newSession(user *syscall.Credential) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Credential: user, Pdeathsig: syscall.SIGTERM}
}

// adoptOrphans makes this process the parent of descendants whose own parent ends.
func adoptOrphans() { _ = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

func orphanParent() int { return os.Getpid() }

func listProcesses() ([]procInfo, error) {
	entries, err := os.ReadDir("/proc")
	var rows []procInfo
	for _, entry := range entries {
		if pid, err := strconv.Atoi(entry.Name()); err == nil {
			if row, alive := readProcess(pid); alive {
				rows = append(rows, row)
			}
		}
	}
	return rows, err
}

func readProcess(pid int) (row procInfo, alive bool) {
	// Fields of proc_pid_stat(5), counted from after the name, which may hold spaces and brackets.
	const state, parent, session, threads, started = 0, 1, 3, 17, 19
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= started {
		return row, false
	}
	number := func(field int) int {
		n, _ := strconv.Atoi(string(fields[field]))
		return n
	}
	row = procInfo{proc{pid, int64(number(started))}, number(parent), number(session)}
	// A zombie is dead, but one of ours is about to be collected, and is awaited so that its id is gone too.
	return row, fields[state][0] != 'Z' || number(threads) > 1 || row.parent == os.Getpid()
}

func environmentOf(pid int) []byte {
	environment, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
	return environment
}

func outputPipesOf(pid int) (pipes []uint64) {
	for _, fd := range []int{syscall.Stdout, syscall.Stderr} {
		target, _ := os.Readlink(fmt.Sprintf("/proc/%d/fd/%d", pid, fd))
		var pipe uint64
		if _, err := fmt.Sscanf(target, "pipe:[%d]", &pipe); err == nil {
			pipes = append(pipes, pipe)
		}
	}
	return pipes
}
