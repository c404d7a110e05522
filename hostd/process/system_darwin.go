package process

import (
	"errors"
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

func ownExecutable() (string, error) { return os.Executable() }

func newSession(user *syscall.Credential) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setsid: true, Credential: user}
}

// adoptOrphans does nothing: on macOS they always go to launchd.
func adoptOrphans() {}

func orphanParent() int { return 1 }

func listProcesses() ([]procInfo, error) {
	const zombie = 5 // SZOMB in sys/proc.h
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	var rows []procInfo
	for _, p := range all {
		pid := int(p.Proc.P_pid)
		if session, err := unix.Getsid(pid); err == nil && pid > 0 && p.Proc.P_stat != zombie {
			rows = append(rows, procInfo{proc{pid, p.Proc.P_starttime.Nano()}, int(p.Eproc.Ppid), session})
		}
	}
	return rows, err
}

func environmentOf(pid int) []byte {
	argumentsAndEnvironment, _ := unix.SysctlRaw("kern.procargs2", pid)
	return argumentsAndEnvironment
}

func outputPipesOf(int) []uint64 { return nil }

type memoryLimit struct{}

func limitMemory(*syscall.SysProcAttr, string, int64) (*memoryLimit, error) {
	return nil, errNoCgroups
}

var errNoCgroups = errors.New("macOS has no cgroups")

// MemoryGroup says why commands cannot be limited.
func MemoryGroup(string) (string, error) { return "", errNoCgroups }

func (*memoryLimit) wasHit() bool { return false }
func (*memoryLimit) release()     {}
