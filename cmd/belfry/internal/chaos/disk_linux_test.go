package chaos

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

// Another program takes the last byte at once, so a write meets the full disk before the server has seen it coming.
func TestAServerRecoversUnaidedFromARealFullDisk(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	disk := filepath.Join(site.Dir, "server")
	check(os.Mkdir(disk, 0o700))
	if err := unix.Mount("tmpfs", disk, "tmpfs", 0, "size=32m"); err != nil {
		t.Skipf("it needs the right to mount a small file system: %v", err)
	}
	t.Cleanup(func() { check(unix.Unmount(disk, unix.MNT_DETACH)) })
	s, r := site.Server(), newReceiver(t)
	startHost(t, site, s.API, wire.NewHost{ID: "db1"}, r.hostConfig(), s.NATS)
	fireOnce(t, s.API, r, "before")

	filler := filepath.Join(disk, "filler")
	if err := os.WriteFile(filler, make([]byte, 32<<20), 0o600); !errors.Is(err, unix.ENOSPC) {
		t.Fatalf("filling the disk: %v", err)
	}
	save := func(name events.SourceName) error {
		_, err := s.API.SaveScript(t.Context(), events.DefaultProject, name, "# "+strings.Repeat("x", 100<<10))
		return err
	}
	if save("disk/first") == nil {
		t.Fatal("a write was acknowledged on a full disk")
	}
	harness.Eventually(t, func() error {
		if status, _ := site.Try("belfry", "status"); !strings.Contains(status, "is full") {
			return fmt.Errorf("the status is %s", status)
		}
		return nil
	})
	if err := save("disk/second"); err == nil || !strings.Contains(err.Error(), "disk is full") {
		t.Errorf("a write on a full disk: %v", err)
	}
	site.Run("belfry", "runs")

	check(os.Remove(filler))
	harness.Eventually(t, func() error { return save("disk/third") })
	fireOnce(t, s.API, r, "after")
	site.Run("belfry", "audit", "verify")
}
