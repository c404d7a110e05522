package process

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// The directory only imitates a cgroup, so this shows what is asked of the kernel and not that it complies.
func TestMemoryLimitSetsUpAGroup(t *testing.T) {
	parent := t.TempDir()
	if err := writeControl(parent, "cgroup.controllers", "cpu memory pids\n"); err != nil {
		t.Fatal(err)
	}
	var attributes syscall.SysProcAttr
	limit, err := limitMemory(&attributes, parent, 64<<20)
	if err != nil {
		t.Fatal(err)
	}
	defer limit.release()
	if most, _ := os.ReadFile(filepath.Join(limit.dir.Name(), "memory.max")); string(most) != "67108864" || !attributes.UseCgroupFD {
		t.Errorf("memory.max is %q, and the attributes are %+v", most, attributes)
	}
	for counts, want := range map[string]bool{"max 5\noom 0\noom_kill 0\n": false, "max 5\noom 1\noom_kill 2\n": true} {
		if err := writeControl(limit.dir.Name(), "memory.events", counts); err != nil || limit.wasHit() != want {
			t.Errorf("%q: hit is %v, %v", counts, limit.wasHit(), err)
		}
	}
}

func TestTheRemedyFitsTheMachine(t *testing.T) {
	for membership, want := range map[string]string{"4:memory:/a\n0::/\n": "version 1", "0::/user.slice\n": "Delegate=memory"} {
		if _, err := memoryGroup("", membership); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", membership, err)
		}
	}
}

func TestOnlyADelegatedGroupIsUsed(t *testing.T) {
	for membership, want := range map[string]string{
		"0::/system.slice/belfry-host.service/daemon\n": "/sys/fs/cgroup/system.slice/belfry-host.service",
		"0::/user.slice/session-2.scope\n":              "",
		"4:memory:/daemon\n0::/\n":                      "",
	} {
		if got := delegatedGroup(membership); got != want {
			t.Errorf("%q gives %q", membership, got)
		}
	}
}
