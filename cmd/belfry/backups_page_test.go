package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/cmd/belfry/internal/remote"
	"github.com/belfry/belfry/events"
)

// TestTheBackupsPage runs each block of the page on the machine that its fence names. Machines
// are sites with their own homes, and only addresses are changed.
func TestTheBackupsPage(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/backups.md")
	succeed(t, err)
	notices := make(chan string, 100)
	webhook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var notice events.NoticeBody
		_ = json.NewDecoder(r.Body).Decode(&notice)
		notices <- notice.Text
	}))
	t.Cleanup(webhook.Close)
	local := strings.NewReplacer("https://hooks.example/belfry", webhook.URL, " :7420", " 127.0.0.1:0", " :4222", " 127.0.0.1:0")
	admin, hosts := harness.NewSite(t), map[string]*harness.Site{"db1": harness.NewSite(t), "db2": harness.NewSite(t)}

	var printed string
	for _, block := range regexp.MustCompile("(?ms)^```(.*?)\n(.*?)\n```").FindAllStringSubmatch(string(page), -1) {
		switch fence, text := block[1], local.Replace(block[2]); fence {
		case "sh":
			printed += admin.Run("sh", "-ec", text)
		case "sh server":
			admin.Daemon("server", text)
			harness.Eventually(t, func() error {
				_, err := remote.ReadLocal(remote.InData(filepath.Join(admin.Dir, "home", "belfry")))
				return err
			})
		case "sh hosts":
			for id, host := range hosts {
				host.Run("sh", "-ec", strings.ReplaceAll(text, "db1", id))
			}
		case "sh join":
			shape, added, _ := strings.Cut(text, " --config")
			for id, host := range hosts {
				pasted := regexp.MustCompile(strings.NewReplacer("…", `\S+`, "db1", id).Replace(shape)).FindString(printed)
				host.Daemon(id, pasted+" --config"+added)
				awaitOutput(t, admin, "^"+id+" +online", "hosts")
			}
		case "sh db1":
			hosts["db1"].Run("sh", "-ec", text)
		case "text webhook":
			select {
			case notice := <-notices:
				if !strings.HasPrefix(notice, text) {
					t.Fatalf("the webhook got %q, and the page says %q", notice, text)
				}
			case <-time.After(harness.Timeout):
				t.Fatalf("the webhook never got %q", text)
			}
		default:
			t.Fatalf("the page has a block of the unknown kind %q", fence)
		}
	}
	for id, host := range hosts {
		if files, _ := filepath.Glob(filepath.Join(host.Dir, "home", "backups", "data-????-??-??.tar.gz")); len(files) == 0 {
			t.Errorf("%s has no backup", id)
		}
		if !strings.Contains(printed, fmt.Sprintf("wrote %s/home/backups/", host.Dir)) {
			t.Errorf("the output of %s was not shown:\n%s", id, printed)
		}
	}
}
