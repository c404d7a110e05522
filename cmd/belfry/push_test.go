package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
)

// writeSchedules fills a checkout with schedules that each have a script of that many bytes, or share a profile.
func writeSchedules(t testing.TB, dir string, count, scriptBytes int) {
	write := func(name, content string) {
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(content), 0o666); err != nil {
			t.Fatal(err)
		}
	}
	zones := []string{"UTC", "Europe/London", "America/New_York", "Asia/Kolkata"}
	for i := range count {
		target := "{kind: profile, name: ping}"
		if scriptBytes > 0 {
			target = fmt.Sprintf("{kind: script, name: all/s%d}", i)
			write(fmt.Sprintf("scripts/all/s%d", i), strings.Repeat("#", scriptBytes))
		}
		write(fmt.Sprintf("schedules/s%d.yaml", i), fmt.Sprintf(
			"trigger:\n  kind: cron\n  cron: \"%d %d %d 6 * 2090\"\n  timezone: %s\ntarget: %s\ninputs:\n  customer: %d\n",
			i%60, i%24, 1+i%28, zones[i%len(zones)], target, i))
	}
}

func TestAPushLargerThanAMessageSurvivesACrash(t *testing.T) {
	t.Parallel()
	site := harness.NewSite(t)
	server := site.Server()
	writeSchedules(t, filepath.Join(site.Dir, "jobs"), 25, 400<<10)
	site.Run("belfry", "push", "jobs")
	server.Kill()
	site.Restart(server.Process)
	if got := site.Run("belfry", "push", "jobs", "--dry-run"); got != "No changes: 50 unchanged.\n" {
		t.Errorf("got %.300s", got)
	}
}

// BenchmarkFiles times the built binary, against a server with fsync on.
func BenchmarkFiles(b *testing.B) {
	site := harness.NewSite(b)
	site.Server()
	writeSchedules(b, filepath.Join(site.Dir, "jobs"), 10000, 0)
	projects := 0
	b.Run("push of 10000", func(b *testing.B) {
		for b.Loop() {
			b.StopTimer()
			projects++
			site.Run("belfry", "project", "create", fmt.Sprint("p", projects))
			b.StartTimer()
			site.Run("belfry", "push", "jobs", "--project", fmt.Sprint("p", projects))
		}
	})
	site.Run("belfry", "push", "jobs")
	for _, call := range []struct{ name, args string }{{"unchanged push of 10000", "push jobs"}, {"simple call", "schedule show s1"}} {
		b.Run(call.name, func(b *testing.B) {
			for b.Loop() {
				site.Run("belfry", strings.Fields(call.args)...)
			}
		})
	}
}
