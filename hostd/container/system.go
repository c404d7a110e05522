package container

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
)

// Binary returns this program's file, or why an image could not run it.
func Binary() (string, error) {
	if runtime.GOOS != "linux" {
		return "", errors.New("containers need a host that runs Linux")
	}
	path, err := os.Executable()
	if err != nil {
		return "", err
	}
	file, err := elf.Open(path)
	if err != nil {
		return "", err
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return "", fmt.Errorf("%s needs this machine's C library, which an image lacks; use a release, or build it with CGO_ENABLED=0", path)
	}
	return path, nil
}

// ForkExec also starts a script with no #! line, as cron's shell would.
func ForkExec(path string, args []string, attributes *syscall.ProcAttr) (pid int, err error) {
	pid, err = syscall.ForkExec(path, args, attributes)
	if err == syscall.ENOEXEC {
		return syscall.ForkExec("/bin/sh", append([]string{"sh", path}, args[1:]...), attributes)
	}
	return pid, err
}

// OOMKilled reports whether a cgroup's file of counters shows a process killed for want of memory.
func OOMKilled(file string) bool {
	counts, _ := os.ReadFile(file)
	_, kills, found := strings.Cut(string(counts), "oom_kill ")
	return found && !strings.HasPrefix(kills, "0")
}
