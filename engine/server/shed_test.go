package server_test

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/belfry/belfry/engine/doctor"
	"github.com/belfry/belfry/engine/server/servertest"
	"github.com/belfry/belfry/events"
	"github.com/belfry/belfry/events/hostproto"
	"github.com/belfry/belfry/internal/timing/timingtest"
)

// A member keeps each message twice, in its stream and in that stream's Raft log.
func TestAClusterShedsAFloodOfOutputAndGoesOnFiring(t *testing.T) {
	t.Parallel()
	const quota = 64 << 20
	configs := servertest.ClusterConfigs(t, nil)
	for i := range configs {
		configs[i].Quota = quota
	}
	servers := servertest.StartAll(t, configs)
	withHost(t, servers...)
	leader := servers[leaderOf(t, servers)]
	noise := make([]byte, 512<<10)
	rand.Read(noise)
	for i := range 2 * quota / len(noise) {
		chunks := []hostproto.LogChunk{{Dispatch: "loud/main/1/1", Offset: int64(i * len(noise)), Data: noise}}
		check(leader.Node.Storage().StoreOutput(t.Context(), "db1", chunks, map[events.RunID]events.ProjectName{"loud": "heavy"}))
		for at, s := range servers {
			if disk := s.Node.Storage().Disk(); disk.Full() {
				t.Fatalf("after message %d the disk of server %d is full: %+v", i, at, disk)
			}
		}
		if i%64 == 0 {
			fire(t, leader, events.ScheduleName(fmt.Sprint("meanwhile-", i)))
		}
	}
	last := fire(t, leader, "quiet")
	for _, s := range servers {
		timingtest.Eventually(t, "every member has the newest output", func() bool { return logOf(t, s, finishedRun(t, s, last.Schedule)) == "hello\n" })
	}
	timingtest.Eventually(t, "doctor says what was shed", func() bool {
		return slices.ContainsFunc(leader.Node.Diagnose(t.Context()), func(c doctor.Check) bool { return strings.Contains(c.Detail, "of output of project heavy") })
	})
}
