package main

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/internal/words"
)

// TestThePipelinePage runs each block of the page. Only the ids of runs are changed.
func TestThePipelinePage(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/pipeline.md")
	succeed(t, err)
	site := harness.NewSite(t)
	server := site.Server()
	for _, block := range regexp.MustCompile("(?ms)^```(.*?)\n(.*?)\n```").FindAllStringSubmatch(string(page), -1) {
		fence, text := block[1], block[2]
		runs, err := server.API.Runs(t.Context(), events.DefaultProject, wire.RunQuery{})
		succeed(t, err)
		for i, run := range runs.Items {
			text = strings.ReplaceAll(text, []string{"3f2a9c1e", "8b41d07c"}[len(runs.Items)-1-i], words.ShortID(run.ID))
		}
		switch fence {
		case "yaml db1", "yaml worker1":
			site.Host(server, events.HostID(strings.TrimPrefix(fence, "yaml ")), text)
		case "sh":
			site.Run("sh", "-ec", text)
		case "console":
			for _, exchange := range strings.Split("\n"+text, "\n$ ")[1:] {
				command, lines, _ := strings.Cut(exchange, "\n")
				harness.Eventually(t, func() error { return checkPrints(site, command, lines) })
			}
		case "text crash":
			server.Kill()
			site.Restart(server.Process)
		default:
			t.Fatalf("the page has a block of the unknown kind %q", fence)
		}
	}
}

// checkPrints looks for the lines in order among a command's output. Spaces may vary, and … stands for any text.
func checkPrints(site *harness.Site, command, lines string) error {
	printed, err := site.Try("sh", "-ec", command)
	pattern := strings.NewReplacer("…", ".*", "\n", `\s*$(?s:.*)^`).Replace(regexp.MustCompile(" +").ReplaceAllString(regexp.QuoteMeta(lines), " +"))
	if err == nil && !regexp.MustCompile(`(?m)^`+pattern+`\s*$`).MatchString(printed) {
		err = fmt.Errorf("%s printed:\n%s\nand the page says:\n%s", command, printed, lines)
	}
	return err
}
