package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
)

// testImage is busybox and nothing else. No test pulls an image or gives a container a network.
const testImage = "localhost/belfry-test"

// These settings let podman run inside another container or a small virtual machine, and keep its state in the site.
const podmanSetup = `set -e
cat >containers.conf <<END
[containers]
default_ulimits = ["nofile=1024:1024", "nproc=1024:1024"]
[engine]
runtime = "runc"
cgroup_manager = "cgroupfs"
events_logger = "none"
lock_type = "file"
tmp_dir = "$PWD/podman/tmp"
END
cat >storage.conf <<END
[storage]
driver = "vfs"
graphroot = "$PWD/podman/graph"
rootless_storage_path = "$PWD/podman/graph"
runroot = "$PWD/podman/run"
END
mkdir -p home image/bin
cp "$(command -v busybox)" image/bin/busybox
for applet in $(busybox --list); do [ -e "image/bin/$applet" ] || busybox ln -s busybox "image/bin/$applet"; done
tar -C image -c . | podman import --quiet --change 'ENV FROM_IMAGE=yes' --change 'ENV PATH=/bin' --change 'ENTRYPOINT ["false"]' - ` + testImage

// podmanSite has a podman of its own, and a belfry that is static as a release is.
func podmanSite(t *testing.T) *harness.Site {
	for _, program := range []string{"podman", "runc", "busybox"} {
		if _, err := exec.LookPath(program); err != nil {
			t.Skipf("%s is not installed; these tests need podman, runc and busybox-static", program)
		}
	}
	site := harness.NewSite(t)
	site.Env = append(site.Env, "CONTAINERS_CONF="+filepath.Join(site.Dir, "containers.conf"), "CONTAINERS_STORAGE_CONF="+filepath.Join(site.Dir, "storage.conf"))
	if _, err := site.Try("sh", "-c", podmanSetup+"\npodman run --rm --pull=never --network=none --entrypoint=true "+testImage); err != nil {
		t.Skipf("podman cannot run a container here: %v", err)
	}
	t.Cleanup(func() {
		site.Run("podman", "rm", "--all", "--force", "--time=0")
		if os.Geteuid() != 0 {
			// Its files belong to mapped users, and only migrate ends the process that holds the mapping.
			site.Run("sh", "-ec", "podman unshare rm -rf podman/graph; podman system migrate")
		}
	})
	return site
}

func testServerImage(t *testing.T, site *harness.Site) {
	t.Parallel()
	deploy, _ := filepath.Abs("../../docs/deploy")
	// As in an unpacked archive. The image only has to hold the roots, so any file stands for them.
	site.Run("sh", "-ec", `mkdir -p release/docs; cp -R "$1" release/docs; cp "$2" release; echo roots >release/ca-certificates.crt`, "sh", deploy, site.Binary)
	site.Run("podman", "build", "--quiet", "--pull-never", "--network=none", "--layers=false", "-f", "release/docs/deploy/Dockerfile", "-t", "localhost/belfry", "release")
	site.Run("podman", "run", "--detach", "--name=server", "--pull=never", "--network=none", "--volume=belfry:/data", "localhost/belfry")
	var tokenFile string
	harness.Eventually(t, func() error {
		logs := site.Run("sh", "-c", "podman logs server 2>&1")
		_, rest, found := strings.Cut(logs, "Admin token in")
		if !found {
			return fmt.Errorf("the server has not started:\n%s", logs)
		}
		tokenFile = strings.Fields(rest)[0]
		return nil
	})
	read := func(path string) string {
		return strings.TrimSpace(site.Run("sh", "-c", `podman cp "server:$1" - | tar -xO`, "sh", path))
	}
	belfry := []string{"exec", "--env=BELFRY_URL=https://127.0.0.1:7420", "--env=BELFRY_TOKEN=" + read(tokenFile), "server", "belfry"}
	if got := site.Run("podman", append(belfry, "preview", "0 9 * * *", "--timezone=Asia/Kolkata", "--json")...); !strings.Contains(got, "T03:30:00Z") {
		t.Errorf("09:00 in Kolkata is %s", got)
	}
	site.Run("podman", append(belfry, "backup", "/tmp/belfry.backup")...)
	if roots := read("/etc/ssl/certs/ca-certificates.crt"); roots != "roots" {
		t.Errorf("the roots are %q", roots)
	}
	site.Run("podman", "stop", "--time=60", "server")
	if got := site.Run("podman", "inspect", "--format={{.Config.User}} {{.State.ExitCode}}", "server"); got != "7420:7420 0\n" {
		t.Errorf("its user and exit status are %q", got)
	}
}
