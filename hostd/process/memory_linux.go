package process

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/belfry/belfry/hostd/container"
)

// daemonSubgroup is the leaf in which the service manager starts the daemon when the group above is the daemon's to
// divide. No other group is touched unless the host's file names it.
const daemonSubgroup = "daemon"

// memoryLimit is a cgroup (version 2) of one command. A nil one limits nothing.
type memoryLimit struct{ dir *os.File }

// MemoryGroup returns the cgroup below which commands are limited, or why there is none. named may be empty.
func MemoryGroup(named string) (string, error) {
	membership, _ := os.ReadFile("/proc/self/cgroup")
	return memoryGroup(named, string(membership))
}

func memoryGroup(named, membership string) (string, error) {
	group := cmp.Or(named, delegatedGroup(membership))
	controllers, _ := os.ReadFile(filepath.Join(group, "cgroup.controllers"))
	switch {
	case group != "" && slices.Contains(strings.Fields(string(controllers)), "memory"):
		return group, nil
	case strings.Contains(membership, ":memory:"):
		return "", errors.New("this machine controls memory with cgroups version 1; boot it with version 2 (systemd.unified_cgroup_hierarchy=1)")
	case group == "":
		return "", errors.New("no cgroup is delegated to this process; set Delegate=memory and DelegateSubgroup=" +
			daemonSubgroup + " in the host's systemd unit, or cgroup_dir in its file")
	}
	return "", fmt.Errorf("%s is not a version 2 cgroup with the memory controller", group)
}

// limitMemory arranges for the command to start inside a new cgroup.
func limitMemory(attributes *syscall.SysProcAttr, named string, limit int64) (*memoryLimit, error) {
	parent, err := MemoryGroup(named)
	if err != nil {
		return nil, err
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
	return m != nil && container.OOMKilled(filepath.Join(m.dir.Name(), "memory.events"))
}

func (m *memoryLimit) release() {
	if m != nil {
		m.dir.Close()
		os.Remove(m.dir.Name())
	}
}
