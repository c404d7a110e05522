package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/belfry/belfry/cmd/belfry/internal/harness"
	"github.com/belfry/belfry/engine/api/wire"
	"github.com/belfry/belfry/events"
)

func TestOverlapHoldsAcrossAFailover(t *testing.T) {
	t.Parallel()
	c := startCluster(t)
	starts := filepath.Join(c.Dir, "starts")
	// It runs until its file is gone, which the site's removal sees to at the latest.
	c.startHost("db1", fmt.Sprintf("profiles:\n  call: {command: [sh, -c, 'echo start >>%s; while [ -e %[1]s ]; do sleep 0.2; done']}\n", starts))
	leader := c.arrange(false)
	must(c.api.CreateSchedule(t.Context(), events.DefaultProject, calling("long", everyPeriod, events.OverlapSkip)))
	long := must(c.api.TriggerSchedule(t.Context(), events.DefaultProject, "long", wire.RunOptions{}))
	harness.Eventually(t, func() error { _, err := os.Stat(starts); return err })

	leader.Kill()
	elected := must(leaderOf(t, c.without(leader)).API.Cluster(t.Context())).Leader.Since
	harness.Eventually(t, func() error {
		runs, err := c.api.Runs(t.Context(), events.DefaultProject, wire.RunQuery{Status: events.Skipped})
		if err == nil && !slices.ContainsFunc(runs.Items, func(r wire.Run) bool { return !r.StartedAt.Before(elected) }) {
			err = fmt.Errorf("the new leader has skipped no tick")
		}
		return err
	})
	must(c.api.PauseSchedule(t.Context(), events.DefaultProject, "long"))
	if started := strings.Count(string(must(os.ReadFile(starts))), "start"); started != 1 {
		t.Errorf("%d processes started", started)
	}
	check(os.Remove(starts))
	if run := must(c.api.AwaitRun(t.Context(), events.DefaultProject, long.Request)); run.Status != events.Succeeded {
		t.Errorf("the long run %s", run.Status)
	}
}
