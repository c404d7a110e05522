package process

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
)

// daemonSubgroup is the leaf in which the service manager starts the daemon when the group above is the daemon's to
// divide. No other group is touched unless the host's file names it.
const daemonSubgroup = "daemon"

// memoryLimit is a cgroup (version 2) of one command. A nil one limits nothing.
type memoryLimit struct{ dir *os.File }

// limitMemory arranges for the command to start inside a new cgroup below parent.
func limitMemory(attributes *syscall.SysProcAttr, parent string, limit int64) (*memoryLimit, error) {
	if parent == "" {
		membership, _ := os.ReadFile("/proc/self/cgroup")
		if parent = delegatedGroup(string(membership)); parent == "" {
			return nil, errors.New("no cgroup is delegated to this host; set Delegate=memory and DelegateSubgroup=" +
				daemonSubgroup + " in its systemd unit, or cgroup_dir in its file")
		}
	}
	controllers, _ := os.ReadFile(filepath.Join(parent, "cgroup.controllers"))
	if !slices.Contains(strings.Fields(string(controllers)), "memory") {
		return nil, fmt.Errorf("%s is not a version 2 cgroup with the memory controller", parent)
	}
	if err := writeControl(parent, "cgroup.subtree_control", "+memory"); err != nil {
		return nil, err
	}
	path, err := os.MkdirTemp(parent, "run-")
	if err != nil {
		return nil, err
	}
	var dir *os.File
	if err = errors.Join(os.Chmod(path, 0o755), writeControl(path, "memory.max", strconv.FormatInt(limit, 10))); err == nil {
		dir, err = os.Open(path)
	}
	if err != nil {
		os.Remove(path)
		return nil, err
	}
	// Not every kernel has these two: no escape into swap, and the whole tree ends together.
	_ = writeControl(path, "memory.swap.max", "0")
	_ = writeControl(path, "memory.oom.group", "1")
	attributes.UseCgroupFD, attributes.CgroupFD = true, int(dir.Fd())
	return &memoryLimit{dir}, nil
}

func delegatedGroup(membership string) string {
	for line := range strings.Lines(membership) {
		if own, unified := strings.CutPrefix(strings.TrimSpace(line), "0::"); unified && filepath.Base(own) == daemonSubgroup {
			return filepath.Join("/sys/fs/cgroup", filepath.Dir(own))
		}
	}
	return ""
}

func writeControl(group, name, value string) error {
	return os.WriteFile(filepath.Join(group, name), []byte(value), 0o644)
}

func (m *memoryLimit) wasHit() bool {
	if m == nil {
		return false
	}
	counts, _ := os.ReadFile(filepath.Join(m.dir.Name(), "memory.events"))
	_, kills, found := strings.Cut(string(counts), "oom_kill ")
	return found && !strings.HasPrefix(kills, "0")
}

func (m *memoryLimit) release() {
	if m != nil {
		m.dir.Close()
		os.Remove(m.dir.Name())
	}
}
