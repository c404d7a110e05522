package main

import (
	"crypto/sha256"
	"debug/buildinfo"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
)

var checkRelease = flag.Bool("release", false, "test make install and make dist, which build for four platforms")

func runTool(t *testing.T, dir, program string, args ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir = dir
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s %v: %v\n%s", program, args, err, output)
	}
}

func TestRelease(t *testing.T) {
	if !*checkRelease {
		t.Skip("run make dist-check")
	}
	checkout, err := filepath.Abs("../..")
	if err != nil {
		t.Fatal(err)
	}
	clone, out := t.TempDir(), t.TempDir()
	runTool(t, out, "git", "clone", "file://"+checkout, clone)
	runTool(t, clone, "make", "install", "dist", "VERSION=v9.9.9", "PREFIX="+out, "DIST="+out)
	// Nothing that was built may need the source.
	runTool(t, out, "rm", "-rf", clone)

	tryFirstExample(t, filepath.Join(out, "bin", "belfry"))
	sums, _ := os.ReadFile(filepath.Join(out, "SHA256SUMS"))
	for _, platform := range [][2]string{{"linux", "amd64"}, {"linux", "arm64"}, {"darwin", "amd64"}, {"darwin", "arm64"}} {
		name := "belfry_v9.9.9_" + platform[0] + "_" + platform[1]
		archive, _ := os.ReadFile(filepath.Join(out, name+".tar.gz"))
		if line := fmt.Sprintf("%x  %s.tar.gz\n", sha256.Sum256(archive), name); !strings.Contains(string(sums), line) {
			t.Errorf("SHA256SUMS lacks %s", line)
		}
		runTool(t, out, "tar", "-xzf", name+".tar.gz")
		binary := filepath.Join(out, name, "belfry")
		info, err := buildinfo.ReadFile(binary)
		if err != nil || !strings.Contains(info.String(), "GOOS="+platform[0]) || !strings.Contains(info.String(), "GOARCH="+platform[1]) {
			t.Errorf("%s was built as %v, %v", name, info, err)
		}
		if platform == [2]string{runtime.GOOS, runtime.GOARCH} {
			tryFirstExample(t, binary)
		}
	}
}

func tryFirstExample(t *testing.T, binary string) {
	site := harness.NewSite(t)
	site.Binary = binary
	if got := site.Run("belfry", "version"); !strings.HasPrefix(got, "belfry v9.9.9 ") {
		t.Errorf("%s says it is %s", binary, got)
	}
	site.Dev()
	site.Run("belfry", "schedule", "create", "hello", "--every", "10s", "--", "date")
	harness.Eventually(t, func() error {
		if runs, err := site.Try("belfry", "runs"); err != nil || !strings.Contains(runs, "succeeded") {
			return fmt.Errorf("no run has succeeded: %s%w", runs, err)
		}
		return nil
	})
}

func TestGoClientExample(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	example := filepath.Join(site.Dir, "example")
	runTool(t, "../..", "go", "build", "-buildvcs=false", "-ldflags=-s", "-o", example, "./docs/examples/client")
	dev := site.Dev()
	site.Env = append(site.Env, "BELFRY_URL="+dev.URL, "BELFRY_TOKEN="+dev.Token)
	for range 2 {
		if got := site.Run(example); !strings.HasSuffix(got, "Hello from greet with {\"to\":\"world\"}\nStatus: succeeded\n") {
			t.Errorf("got %s", got)
		}
	}
}
